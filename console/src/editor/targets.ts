// The parts of the graph, and what can be done to each.

import {
  ArrowDown,
  ArrowUp,
  FlagTriangleRight,
  FlaskConical,
  Move,
  Plus,
  SearchCheck,
  ShieldPlus,
  Trash2,
  Undo2,
} from "lucide-react";
import { createContext } from "react";
import { type Diagram, type Lane, type Pointer, samePointer, stepsOf, type Target } from "../graph";
import type { MenuItem } from "../ui";
import { type Draft, valueAt } from "./draft";

/** What the person is in the middle of. All but `move` are dialogs. */
export type Task =
  | { type: "add step"; into: Pointer; index?: number }
  | { type: "add handler" | "move"; target: Target }
  | { type: "test"; step?: string }
  | { type: "drill" | "stale" | "gone" };

export const BeginContext = createContext<(task?: Task) => void>(() => undefined);

const WORKFLOW: Target = { type: "workflow", pointer: [] };
const LANE_NAMES: Partial<Record<Lane["role"], string>> = { handler: "Error handler", route: "Route" };

export function targetAt(diagram: Diagram | null, at: Pointer): Target {
  if (!diagram) return WORKFLOW;
  const lane = (each: Lane) => ({ type: "lane" as const, lane: each, pointer: each.pointer });
  const steps = stepsOf(diagram);
  const all: Target[] = [
    ...steps.map((step) => ({ type: "step" as const, step, pointer: step.pointer })),
    ...steps.flatMap((owner) => [...owner.lanes, ...owner.asides].map((each) => ({ ...lane(each), owner }))),
    ...diagram.asides.map(lane),
  ];
  return all.find(({ pointer }) => samePointer(pointer, at)) ?? WORKFLOW;
}

export function nameOf(target: Target) {
  if (target.type !== "lane") return target.type === "step" ? target.step.id : "the workflow";
  return `${LANE_NAMES[target.lane.role] ?? target.lane.role} of ${target.owner?.id ?? "the workflow"}`;
}

export function remove(draft: Draft, target: Target) {
  const isNeeded = target.type === "lane" && ["then", "try"].includes(target.lane.role);
  const { pointer } = target;
  const before =
    typeof pointer.at(-1) === "number" ? pointer.with(-1, Number(pointer.at(-1)) - 1) : pointer.slice(0, -1);
  return draft.change({ op: "set", at: pointer, value: isNeeded ? [] : undefined }, () => before);
}

/** Undefined at the end of its list. */
export function shift(draft: Draft, { pointer }: Target, by: 1 | -1) {
  const [into, index] = [pointer.slice(0, -1), pointer.at(-1)];
  if (typeof index !== "number" || valueAt(draft.state.sketch.document, [...into, index + by]) === undefined) return;
  return () => draft.change({ op: "move", at: pointer, into, index: by > 0 ? index + 2 : index - 1 }, (at) => at);
}

export function commandsFor(draft: Draft, target: Target, begin: (task: Task) => void): MenuItem[] {
  const { pointer } = target;
  const step = target.type === "step" ? target.step : undefined;
  const item = (label: string, icon: MenuItem["icon"], onSelect: () => unknown) => ({ label, icon, onSelect });
  const adding = (label: string, icon: MenuItem["icon"], key: string) =>
    item(label, icon, () => begin({ type: "add step", into: [...pointer, key] }));
  const moving = (label: string, icon: MenuItem["icon"], move?: () => unknown) => ({
    ...item(label, icon, () => move?.()),
    disabled: !move,
  });
  function addRoute() {
    const routes = valueAt(draft.state.sketch.document, [...pointer, "router"]);
    const fallback = Array.isArray(routes) ? routes.findIndex((route) => valueAt(route, ["fallback"])) : -1;
    const index = fallback < 0 ? undefined : fallback;
    return draft.change({ op: "insert", into: [...pointer, "router"], index, value: { steps: [] } }, (at) => at);
  }
  // A `verify` is a list of steps, or a map that holds one.
  const verifySteps = step?.asides.find(({ role }) => role === "verify")?.steps_pointer ?? [...pointer, "verify"];
  const inList = typeof pointer.at(-1) === "number";
  return [
    target.type !== "lane" && item("Add error handler", ShieldPlus, () => begin({ type: "add handler", target })),
    step?.kind === "router" && item("Add route", Plus, addRoute),
    step?.kind === "parallel" && adding("Add branch", Plus, "parallel"),
    step?.kind === "wait_for" && adding("Add step for the message", Plus, "steps"),
    step?.kind === "action" &&
      item("Add verify step", SearchCheck, () => begin({ type: "add step", into: verifySteps })),
    (step?.kind === "action" || step?.kind === "call") && adding("Add undo step", Undo2, "undo"),
    target.type !== "lane" && adding("Add finalize step", FlagTriangleRight, "finalize"),
    step?.kind === "action" &&
      item("Simulate an error here", FlaskConical, () => begin({ type: "test", step: step.id })),
    inList && moving("Move earlier", ArrowUp, shift(draft, target, -1)),
    inList && moving("Move later", ArrowDown, shift(draft, target, 1)),
    step && item("Move to…", Move, () => begin({ type: "move", target })),
    target.type !== "workflow" && { ...item("Delete", Trash2, () => remove(draft, target)), danger: true },
  ].filter((each) => each !== false && each !== undefined);
}
