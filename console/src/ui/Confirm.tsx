import type { ReactNode } from "react";
import { isUnanswered, withSentence } from "../api/client";
import { useChange } from "../api/live";
import { Button } from "./Button";
import { Dialog } from "./Dialog";
import { useIsShown } from "./shown";
import { InSight, Notice, Refusal } from "./states";
import { toast } from "./toast";
import { inConsoleWords } from "./wording";

const UNKNOWN = "It is not known whether this was carried out.";

interface Props<T> {
  title: string;
  /** See `Dialog`. */
  project?: string;
  /** On the button. */
  verb: string;
  request: () => Promise<{ data?: T }>;
  /** What to say if that gets no answer. */
  unanswered?: string;
  onDone?: (result: T) => unknown;
  onClose: () => void;
  ready?: boolean;
  danger?: boolean;
  wide?: boolean;
  children: ReactNode;
}

/** A dialog that sends one request. If that is refused, it stays open and says why; once closed, it still does. */
export function Confirm<T>(props: Props<T>) {
  const { title, project, verb, request, onDone, onClose, ready = true, danger, wide, children } = props;
  const isShown = useIsShown();
  const send = () =>
    request().catch((error: Error) => {
      const told = isUnanswered(error) ? withSentence(error, props.unanswered ?? UNKNOWN) : error;
      if (!isShown()) toast(`${verb}: ${inConsoleWords(told.message)}`, "bad");
      throw told;
    });
  const change = useChange(send, (result) => {
    if (isShown()) onClose(); // by now that would close another dialog
    onDone?.(result);
  });
  const actions = (
    <>
      <Button onClick={onClose}>Back</Button>
      <Button type="submit" variant={danger ? "danger" : "primary"} disabled={!ready} busy={change.isPending}>
        {verb}
      </Button>
    </>
  );
  return (
    <Dialog {...{ title, project, onClose, wide, actions }} onSubmit={() => ready && change.mutate()}>
      {children}
      {change.error && (
        <InSight>
          <Refusal error={change.error} />
        </InSight>
      )}
    </Dialog>
  );
}

/** In a dialog: what someone else has done since it was opened. */
export const Changed = ({ children }: { children: ReactNode }) => (
  <InSight role="status">
    <Notice tone="warn">{children}</Notice>
  </InSight>
);
