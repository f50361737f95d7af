// Why an open run does not move, and what was sent to a run in vain.

import type { ReactNode } from "react";
import { Link } from "react-router";
import { withQuery } from "../api/links";
import { someOf } from "../incidents/state";
import { Unpause } from "../incidents/Unpause";
import { Ago, counted, JsonView } from "../ui";
import type { Run } from "./progress";

type Cause = NonNullable<Run["waits_for"]>;

const CAUSES: Record<Cause, string> = {
  key: "its turn among the runs with its key",
  parked_work: "an earlier run's parked work to be dealt with",
  quiet: "further starts to stop coming",
  unpause: "its workflow to be unpaused",
  release: "a person to release the restored store",
  cost_cap: "next month, or a higher limits.monthly_cost",
  earlier_run: "an earlier run to end, as its workflow is sequential",
  workflow_permit: "room under its workflow's concurrency limit",
  permit: "room under the project's concurrency limit",
  start_time: "its time to start",
  process: "a worker to take it",
  repair: "a fault to be mended, and is tried again meanwhile",
  message: "a message",
  child: "a child run",
  operation: "a Nexus operation to end",
  retry: "its next attempt",
  host: "a host's rate limit or circuit breaker",
  timer: "the end of a sleep",
};
const LEADS: Partial<Record<Cause, [string, string]>> = {
  parked_work: ["/", "Open the inbox"],
  release: ["/", "Open the inbox"],
  host: ["/breakers", "Open the breakers"],
};
const STOPPING = {
  cancelling: "It is being cancelled. It ends once its attempts in flight, its undo and its finalize steps have.",
  terminating: "It is being terminated.",
};
const MOST_COUNTED = 10_000;

function Bar({
  label,
  tone,
  action,
  children,
}: {
  label: string;
  tone: string;
  action?: ReactNode;
  children: ReactNode;
}) {
  return (
    <section className="incident-bar row wrap" data-tone={tone} aria-label={label}>
      <div className="grow stack tight">{children}</div>
      {action}
    </section>
  );
}

function Others({ run: { waiting_with: others, waits_for: cause, ...run } }: { run: Run }) {
  if (others == null) return null;
  const byKey = run.concurrency_key && (cause === "key" || cause === "parked_work");
  const among = byKey ? "with its key" : cause === "permit" ? "of this project" : "of this workflow";
  const status = cause === "permit" ? "queued" : run.status;
  if (!others)
    return (
      <span>
        No other run {among} is {status}
      </span>
    );
  const workflow = cause === "permit" ? undefined : run.workflow;
  return (
    <Link to={withQuery("/runs", { project: run.project, workflow, status })}>
      {others >= MOST_COUNTED && "At least "}
      {counted(others, "other run")} {among} {others === 1 ? "is" : "are"} {byKey ? "waiting" : status} too
    </Link>
  );
}

export function Waiting({ run, awaited }: { run: Run; awaited: string[] }) {
  const { waits_for: cause, stopping } = run;
  if (stopping)
    return (
      <Bar label="Waiting" tone="warn">
        <p>{STOPPING[stopping]}</p>
      </Bar>
    );
  if (!cause) return null;
  const ends = run.steps?.flatMap((step) => step.waits_until ?? []).toSorted()[0];
  const until = run.begins_at ?? (["retry", "timer", "message"].includes(cause) ? ends : undefined);
  const lead = LEADS[cause];
  const action = cause === "unpause" && <Unpause project={run.project} workflow={run.workflow} />;
  return (
    <Bar label="Waiting" tone={action ? "warn" : "busy"} action={action}>
      <p className="clamped">
        {cause === "message" && awaited.length ? (
          <>
            It waits for the message <code>{someOf(awaited, " or ")}</code>.
          </>
        ) : (
          `It waits for ${CAUSES[cause]}.`
        )}
      </p>
      <p className="row wrap muted">
        {until && (
          <span>
            {run.begins_at ? "It begins" : "Its next wait ends"} <Ago at={until} />
          </span>
        )}
        <Others run={run} />
        {lead && <Link to={lead[0]}>{lead[1]}</Link>}
      </p>
    </Bar>
  );
}

export function UnreadBar({
  run: { unread_count: count, unread_messages = [], ended_at },
  to,
}: {
  run: Run;
  to: string;
}) {
  if (!count) return null;
  const names = <code>{someOf([...new Set(unread_messages.map(({ name }) => name))])}</code>;
  return (
    <Bar label="Unread messages" tone="warn">
      <p className="clamped">
        {ended_at ? "It ended with" : "It holds"} {counted(count, "message")} that no step{" "}
        {ended_at ? "took" : "has taken"}: {names}.{" "}
        <Link to={to} replace>
          Show {count === 1 ? "it" : "them"}
        </Link>
      </p>
    </Bar>
  );
}

export const UnreadMessages = ({ run }: { run: Run }) =>
  run.unread_messages?.map(({ name, body, sent_at }, at) => (
    <div key={at} className="stack tight">
      <p>
        <code>{name}</code>{" "}
        <span className="muted">
          sent <Ago at={sent_at} />
        </span>
      </p>
      <JsonView label={`Message ${name}`} value={body} />
    </div>
  ));

/** The keys that it runs under, and the starts that were merged into it. */
export function Keys({ run: { concurrency_key, debounce_key, starts = 1 } }: { run: Run }) {
  const keys = Object.entries({ "Concurrency key": concurrency_key, "Debounce key": debounce_key });
  return (
    <>
      {keys.map(
        ([name, key]) =>
          key && (
            <span key={name} className="muted clip" title={key}>
              {name} <code>{key}</code>
            </span>
          ),
      )}
      {starts > 1 && <span className="tag">stands for {counted(starts, "start")}</span>}
    </>
  );
}
