// A run's steps, arranged for the graph and the timeline.

import { useRef } from "react";
import { api, data, http, queries, type Schemas } from "../api/client";
import { SMALL_VALUES } from "../api/json";
import { lastRead, pauseAfter, readAhead, readOnce, useLive } from "../api/live";
import { type Incident, stateOf } from "../incidents/state";
import type { StatusName } from "../ui";

export type Run = Schemas["Run"];

/** One time that a step ran. */
export interface Occurrence {
  /** Its path; a handler's step that ran for several steps has a number after that. */
  key: string;
  /** That number, or 1. */
  nth: number;
  step: Schemas["Step"];
  status: StatusName;
  /** Taken over from the run that this one redrives. */
  kept: boolean;
}

export interface Progress {
  all: Occurrence[];
  /** By step id. */
  byStep: Map<string, Occurrence[]>;
  /** The one that most needs a look. */
  focus?: Occurrence;
}

const URGENCY: StatusName[] = [
  "in doubt",
  "failed",
  "parked",
  "running",
  "waiting",
  "handled",
  "rolled back",
  "dismissed",
  "redriven",
  "undone",
  "cancelled",
  "completed",
  "skipped",
];

export const isProblem = ({ status, step }: Occurrence) =>
  status === "in doubt" || Boolean(step.error) || step.attempts.length > 1;

export const mostUrgent = (some: Occurrence[]) =>
  some.reduce((top, each) => (URGENCY.indexOf(each.status) < URGENCY.indexOf(top.status) ? each : top));

/** What has become of the work that was parked at a step. */
function fateOf(incident?: Incident): StatusName {
  if (!incident?.closed_at) return "parked";
  return incident.state === "resolved" ? "redriven" : stateOf(incident);
}

/** `incidents` are all those that the run is a part of. */
export function progressOf(run: Run, incidents = run.incidents): Progress {
  const open = incidents.filter((incident) => !incident.closed_at);
  const unanswered = open.flatMap((incident) => incident.doubts).filter(({ answer }) => !answer);
  const doubts = new Set(
    unanswered.filter((each) => (each.run ?? run.id) === run.id).map(({ path }) => path.replace(/^.*\//, "")),
  );
  const atPath = new Map(
    incidents.filter(({ workflow }) => workflow === run.workflow).map((each) => [each.path, each]),
  );
  const whole = run.status === "failed" ? atPath.get(run.error?.path ?? null) : undefined; // it covers the parked work
  const handled = new Set(
    run.errors
      .filter(({ directive }) => !["late", "finalize", "verify"].includes(directive ?? ""))
      .map(({ path }) => path),
  );
  const began = Date.parse(run.started_at);
  const seen = new Map<string, number>();
  const all = (run.steps ?? []).map((step): Occurrence => {
    const { path } = step;
    const times = (seen.get(path) ?? 0) + 1;
    seen.set(path, times);
    const kept = Boolean(run.redrive_of && step.ended_at && Date.parse(step.ended_at) < began);
    const parks = step.error && step.directive === "break";
    const isParked = parks && run.status !== "cancelled" && (!kept || atPath.has(path));
    return {
      step,
      nth: times,
      key: times > 1 ? `${path}~${times}` : path,
      status: doubts.has(path)
        ? "in doubt"
        : isParked
          ? fateOf(atPath.get(path) ?? whole)
          : step.error && !parks && handled.has(path) && path !== run.error?.path
            ? "handled"
            : step.status,
      kept,
    };
  });
  const at = (path?: string | null) => all.findLast(({ step }) => step.path === path);
  const focus =
    at(run.error?.path) ??
    all.find(({ status }) => status === "in doubt" || status === "parked") ??
    at(open[0]?.path) ??
    all.findLast(({ status }) => status === "waiting") ??
    at(run.errors[0]?.path);
  return { all, focus, byStep: Map.groupBy(all, ({ step }) => step.id) };
}

const readRun = (id: string, last_steps?: number) =>
  data(http.GET("/api/v1/runs/{id}", { params: { path: { id }, query: { last_steps, ...SMALL_VALUES } } }));

const concerns = (event: Schemas["Event"], run?: Run) =>
  !run || event.id === run.id || [...run.incidents, ...(run.handlers ?? [])].some(({ id }) => id === event.id);

/** Steps are not announced, so a run is polled until it has ended. */
export function useRun(id: string, lastSteps?: number, enabled = true) {
  const took = useRef(0);
  async function read() {
    const began = performance.now();
    const run = await readRun(id, lastSteps);
    took.current = performance.now() - began;
    return run;
  }
  const poll = (run?: Run) => run?.ended_at === null && pauseAfter(took.current) * (run.status === "running" ? 1 : 5);
  return useLive(["run", id, lastSteps], read, { affectedBy: concerns, poll, enabled });
}

const SHOWN_FIRST = 200;
/** More steps than these keep the server and the browser busy for seconds, so they come only when they are needed. */
const STEPS_READ_UNASKED = 10_000;

export const diagramOf = (id: string) =>
  api.queryOptions("get", "/api/v1/runs/{id}/diagram", { params: { path: { id } } }, { staleTime: Infinity });

export function readRunAhead(id: string, everyStep: boolean) {
  void readAhead(["run", id, SHOWN_FIRST], () => readRun(id, SHOWN_FIRST));
  void queries.prefetchQuery(diagramOf(id));
  if (everyStep) void readAhead(["run", id, undefined], () => readRun(id));
}

/** The run with at least the step at that path. A long one's other steps are read only if that takes them. */
export async function readRunWith(id: string, pathIn: (run: Run) => string | null | undefined) {
  const shown = lastRead<Run>(["run", id, SHOWN_FIRST]);
  const latest = shown?.ended_at ? shown : await readRun(id, SHOWN_FIRST);
  const path = pathIn(latest);
  if (!path || latest.steps?.some((step) => step.path === path && step.role === "step")) return latest;
  return readOnce(["run", id, undefined], () => readRun(id));
}

/** A long run shows an excerpt at once, with `steps_left_out`. A very long one stays so unless it `needsAll`. */
export function useLongRun(id: string, needsAll: (excerpt: Run) => boolean = () => false) {
  const excerpt = useRun(id, SHOWN_FIRST);
  const leftOut = excerpt.data?.steps_left_out;
  const wanted = Boolean(excerpt.data && leftOut && (leftOut <= STEPS_READ_UNASKED || needsAll(excerpt.data)));
  const whole = useRun(id, undefined, wanted);
  return { query: wanted && whole.data ? whole : excerpt, rest: wanted ? whole : undefined };
}
