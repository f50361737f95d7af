// Which of a run's incidents belongs to which of its steps.

import { data, http } from "../api/client";
import { ofIncidents, useLive } from "../api/live";
import type { Step } from "../graph";
import type { Incident } from "../incidents/state";
import type { Occurrence, Run } from "./progress";

const NONE: Incident[] = [];

/** An incident names only its latest run. These are the ones that this run is an earlier try or a failed child of. */
export function useRelatedIncidents({ id, redrive_of, parent, redrives }: Run) {
  const read = async () =>
    (await data(http.GET("/api/v1/runs/{id}/related-incidents", { params: { path: { id } } }))).items;
  const enabled = Boolean(redrive_of || parent || redrives?.length);
  return useLive<Incident[]>(["related incidents", id], read, { ...ofIncidents, enabled }).data ?? NONE;
}

/** Gives the path of an incident's step in this run. For work that a child parked, that is the call. */
export function placing({ workflow, steps = [] }: Run) {
  const calls = new Map(steps.flatMap(({ child, path }) => (child ? [[child, path] as const] : [])));
  return (incident: Incident) =>
    calls.get(incident.run ?? "") ?? (incident.workflow === workflow ? incident.path : null);
}

const split = (path: string) => ({ id: path.split("[")[0] ?? "", indexes: path.match(/\[\d+]/g) ?? [] });
const holds = (outer: Step, inner?: Step) => outer.pointer.every((part, at) => inner?.pointer[at] === part);

const loopsOf = (drawn: Map<string, Step>) =>
  [...drawn.values()].filter(({ kind }) => kind === "for_each" || kind === "repeat");

/** The ids of the steps that lie in a loop. */
export function inLoops(drawn: Map<string, Step>) {
  const loops = loopsOf(drawn);
  const inside = [...drawn.values()].filter((step) => loops.some((loop) => loop !== step && holds(loop, step)));
  return new Set(inside.map(({ id }) => id));
}

/** Whether the two steps ran for the same item of every loop that is around both, and there is such a loop. */
function inSameItem(one: string, other: string, drawn: Map<string, Step>, loops: Step[]) {
  const [a, b] = [split(one), split(other)];
  const shared = loops.filter((loop) => [a, b].every(({ id }) => id !== loop.id && holds(loop, drawn.get(id)))).length;
  return shared > 0 && String(a.indexes.slice(0, shared)) === String(b.indexes.slice(0, shared));
}

const firstOpen = (some: Incident[]) => some.find(({ closed_at }) => !closed_at) ?? some[0];

/** The incident to show beside the selected step. It is never that of another item. */
export function incidentFor(run: Run, incidents: Incident[], drawn: Map<string, Step>, selected?: Occurrence) {
  const placeOf = placing(run);
  if (run.status !== "warning") {
    const own = incidents.filter((each) => run.error && placeOf(each) === run.error.path);
    return firstOpen(own) ?? firstOpen(incidents);
  }
  const path = selected?.step.path;
  const exact = firstOpen(incidents.filter((each) => path && placeOf(each) === path));
  if (exact) return exact;
  if (!path?.includes("[")) return incidents.length === 1 ? incidents[0] : undefined;
  const loops = loopsOf(drawn);
  return firstOpen(incidents.filter((each) => inSameItem(path, placeOf(each) ?? "", drawn, loops)));
}
