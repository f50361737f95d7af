import { CircleAlert, CircleCheck, Info, LoaderCircle, type LucideIcon, SearchX, TriangleAlert } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";
import { isRefusal } from "../api/client";
import { Button } from "./Button";
import type { Tone } from "./Status";
import { inConsoleWords } from "./wording";

const messageOf = (error: unknown) => inConsoleWords(error instanceof Error ? error.message : String(error));

export function Empty({
  icon: Icon,
  title,
  tone,
  children,
}: {
  icon: LucideIcon;
  title: string;
  tone?: Tone;
  children?: ReactNode;
}) {
  return (
    <div className="state" data-tone={tone}>
      <Icon />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loading() {
  return (
    <div className="state loading" role="status">
      <LoaderCircle className="spin" />
      Loading…
    </div>
  );
}

export function Failure({ error, retry }: { error: unknown; retry?: () => unknown }) {
  const missing = isRefusal(error, "NOT_FOUND");
  const mistaken = isRefusal(error, "INVALID_ARGUMENT"); // as a filter can be; trying again would not help
  return (
    <div role="alert">
      <Empty
        icon={missing || mistaken ? SearchX : CircleAlert}
        tone={missing || mistaken ? "plain" : "bad"}
        title={missing ? "Not found" : mistaken ? "This cannot be looked up" : "This could not be loaded"}
      >
        <p>{messageOf(error)}</p>
        {retry && !missing && !mistaken && <Button onClick={() => retry()}>Try again</Button>}
      </Empty>
    </div>
  );
}

const NOTICE_ICONS: Partial<Record<Tone, LucideIcon>> = { bad: CircleAlert, warn: TriangleAlert, good: CircleCheck };

export function Notice({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) {
  const Icon = NOTICE_ICONS[tone] ?? Info;
  return (
    <div className="notice" data-tone={tone} role={tone === "bad" ? "alert" : undefined}>
      <Icon />
      <div className="grow prose">{children}</div>
    </div>
  );
}

const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: "nearest" });

/** For news in a dialog that may be scrolled elsewhere. */
export const InSight = (props: ComponentProps<"div">) => <div ref={reveal} {...props} />;

/** Why the server said no, if it did. */
export const Refusal = ({ error }: { error: unknown }) =>
  error ? <Notice tone="bad">{messageOf(error)}</Notice> : null;

interface Query<T> {
  data: T | undefined;
  error: unknown;
  refetch: () => unknown;
}

/** A query's loading and error states. Data that can no longer be refreshed stays, and is marked as old. */
export function Loaded<T>({ query, children }: { query: Query<T>; children: (data: T) => ReactNode }) {
  if (query.data === undefined)
    return query.error ? <Failure error={query.error} retry={query.refetch} /> : <Loading />;
  return (
    <>
      {Boolean(query.error) && <Notice tone="warn">This may be out of date. {messageOf(query.error)}</Notice>}
      {children(query.data)}
    </>
  );
}
