// How an incident stands, in a word.

import type { Schemas } from "../api/client";
import { StatusBadge, type StatusName } from "../ui";

export type Incident = Schemas["Incident"];

const CLOSED: Record<NonNullable<Incident["resolution"]>, StatusName> = {
  redriven: "resolved",
  recovered: "recovered",
  rolled_back: "rolled back",
  cancelled: "cancelled",
  dismissed: "dismissed",
};

export function stateOf({ state, kind, resolution, run, busy_with, in_doubt, closed_at }: Incident): StatusName {
  if (closed_at) return resolution ? CLOSED[resolution] : state;
  if (busy_with) return busy_with === run ? "rolling back" : "redriving";
  if (in_doubt.length) return "in doubt";
  return kind === "incomplete" && state === "open" ? "parked" : state;
}

export const IncidentState = ({ incident }: { incident: Incident }) => <StatusBadge status={stateOf(incident)} />;

const ANSWERERS = { person: "a person says", verify: "its verify found", attempt: "its late result shows" };

/** The answer that an action in doubt has, and who gave it. */
export const answerOf = ({ answer, answered_by }: Schemas["Doubt"]) =>
  `${ANSWERERS[answered_by ?? "person"]} that it ${answer === "applied" ? "happened" : "did not happen"}`;

const MOST_NAMED = 5;

/** The first few, and the number of the rest. */
export const someOf = (names: string[], separator = ", ") =>
  names.slice(0, MOST_NAMED).join(separator) +
  (names.length > MOST_NAMED ? ` and ${(names.length - MOST_NAMED).toLocaleString()} more` : "");
