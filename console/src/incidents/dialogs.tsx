// The one open dialog about an incident. It belongs to no row or bar, as those vanish when the incident changes.

import { useIsMutating } from "@tanstack/react-query";
import { type ComponentProps, type ComponentType, useEffect, useState } from "react";
import { useLocation } from "react-router";
import { data, http } from "../api/client";
import { ofIncidents, useLive } from "../api/live";
import { Button, Changed, Confirm, messageOfError } from "../ui";
import { answerOf, type Incident, someOf, stateOf } from "./state";

export interface DialogProps {
  /** As the person has seen it. Requests name its `revision`, so the server refuses them once it has changed. */
  incident: Incident;
  onClose: () => void;
}

interface Open {
  Dialog: ComponentType<DialogProps>;
  incident: Incident;
}

let change: ((next: (open?: Open) => Open | undefined) => void) | undefined;

export const openDialog = (Dialog: Open["Dialog"], incident: Incident) => change?.(() => ({ Dialog, incident }));

function Host() {
  const [open, setOpen] = useState<Open>();
  useEffect(() => {
    change = setOpen;
  }, []);
  if (!open) return null;
  const { Dialog, incident } = open;
  return <Dialog key={`${incident.id} ${incident.run}`} incident={incident} onClose={() => setOpen(undefined)} />;
}

/** Leaving the page closes it. */
export function IncidentDialogs() {
  return <Host key={useLocation().pathname} />;
}

function whatChanged(seen: Incident, now: Incident) {
  if (now.closed_at) return now.resolution === "recovered" ? "it has recovered" : `it was ${stateOf(now)}`;
  if (now.busy_with) return `it is being ${now.busy_with === now.run ? "rolled back" : "redriven"}`;
  const error = `${now.error.type}: ${messageOfError(now.error)}`;
  if (now.run !== seen.run) return `it was redriven, and is open again with ${error}`;
  if (now.error.message !== seen.error.message) return `its error is now ${error}`;
  const before = new Map(seen.doubts.map((each) => [each.path, each.answer]));
  const answered = now.doubts.filter(({ path, answer }) => answer && answer !== before.get(path));
  const answers = answered.map((each) => `for ${each.path}, ${answerOf(each)}`);
  return someOf(answers, "; ") || (now.doubts.length ? "an answer was replaced" : "its details are different");
}

type Props<T> = Pick<DialogProps, "incident"> & ComponentProps<typeof Confirm<T>>;

/** A `Confirm` that says what has changed since it was opened, and is not ready until the person has taken that in. */
export function IncidentConfirm<T>({ incident, ready = true, children, ...confirm }: Props<T>) {
  const { id, revision } = incident;
  const read = () => data(http.GET("/api/v1/incidents/{id}", { params: { path: { id } } }));
  const { data: now } = useLive(["incident", id, revision], read, ofIncidents);
  const acting = useIsMutating() > 0; // what its own request changes is no news
  const changed = now && now.revision !== revision && !acting;
  return (
    <Confirm {...confirm} project={now?.project} ready={ready && !changed}>
      {changed && (
        <Changed>
          <div className="row wrap">
            <p>
              <strong>This incident has changed since you opened this:</strong> {whatChanged(incident, now)}.
            </p>
            {!now.closed_at && !now.busy_with && (
              <Button onClick={() => change?.((open) => open && { ...open, incident: now })}>Go on from there</Button>
            )}
          </div>
        </Changed>
      )}
      {children}
    </Confirm>
  );
}
