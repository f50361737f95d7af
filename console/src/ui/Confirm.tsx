import type { ReactNode } from "react";
import { useChange } from "../api/live";
import { Button } from "./Button";
import { Dialog } from "./Dialog";
import { InSight, Refusal } from "./states";

interface Props<T> {
  title: string;
  /** See `Dialog`. */
  project?: string;
  /** On the button. */
  verb: string;
  request: () => Promise<{ data?: T }>;
  onDone?: (result: T) => unknown;
  onClose: () => void;
  ready?: boolean;
  danger?: boolean;
  wide?: boolean;
  children: ReactNode;
}

/** A dialog that sends one request. If that is refused, it stays open and says why. */
export function Confirm<T>(props: Props<T>) {
  const { title, project, verb, request, onDone, onClose, ready = true, danger, wide, children } = props;
  const change = useChange(request, (result) => {
    onClose();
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
