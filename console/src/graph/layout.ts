// Places a workflow: steps run down a spine, a step's lanes stand side by side in its frame, and what runs
// because of a step (verify, handlers, undo, finalize) stands to its right. An edit moves only what lies after it.

import type { Schemas } from "../api/client";
import type { Tone } from "../ui";

export type Diagram = Schemas["Diagram"];
export type Step = Schemas["DiagramStep"];
export type Lane = Schemas["Lane"];
export type Pointer = Step["pointer"];

/** Before the step at `index` of a list. The workflow's own list has no `lane`. */
export interface Gap {
  list: Pointer;
  index: number;
  lane?: Lane;
}

export type Part =
  | { type: "start" | "end" }
  | { type: "step"; step: Step }
  | { type: "lane" | "aside"; lane: Lane; owner?: Step }
  | { type: "frame"; tone?: Tone }
  | { type: "gap"; gap: Gap };

export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Layout {
  parts: (Part & Box)[];
  wires: { path: string; tone?: Tone }[];
  width: number;
  height: number;
  spine: number;
}

/** Knows its size before its place. The flow enters at its top and leaves at its bottom, `spine` from its left. */
interface Block {
  width: number;
  height: number;
  spine: number;
  place: (x: number, y: number) => void;
}

const CARD = { width: 216, height: 46 };
const PAD = 12;
const SPACE = 24;
const LABEL = 22;
const BUTTON = 22;

export const LANE_TONES: Partial<Record<Lane["role"], Tone>> = {
  handler: "warn",
  catch: "warn",
  verify: "busy",
  remind: "busy",
  undo: "undo",
  finalize: "plain",
};

const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);
const most = (numbers: number[]) => numbers.reduce((top, each) => Math.max(top, each), 0);

export function layOut(diagram: Diagram, withGaps: boolean): Layout {
  const parts: Layout["parts"] = [];
  const wires: Layout["wires"] = [];
  const between = withGaps ? 38 : 22;
  const down = (x: number, from: number, to: number) => wires.push({ path: `M${x} ${from}V${to}` });

  function single(part: Part, width: number, height: number): Block {
    return { width, height, spine: width / 2, place: (x, y) => parts.push({ ...part, x, y, width, height }) };
  }

  function column(blocks: Block[]): Block {
    const spine = most(blocks.map((block) => block.spine));
    return {
      spine,
      width: spine + most(blocks.map((block) => block.width - block.spine)),
      height: sum(blocks.map((block) => block.height)),
      place(x, y) {
        for (const block of blocks) {
          block.place(x + spine - block.spine, y);
          y += block.height;
        }
      },
    };
  }

  function wire(height: number, gap?: Gap): Block {
    return {
      width: 0,
      spine: 0,
      height,
      place(x, y) {
        down(x, y, y + height);
        if (gap) single({ type: "gap", gap }, BUTTON, BUTTON).place(x - BUTTON / 2, y + (height - BUTTON) / 2);
      },
    };
  }

  function sequence(steps: Step[], list: Pointer | null, lane?: Lane, ends = between): Block {
    const gap = (index: number) =>
      withGaps && list ? wire(between, { list, index, lane }) : wire(index % steps.length ? between : ends);
    return column([gap(0), ...steps.flatMap((step, at) => [stepBlock(step), gap(at + 1)])]);
  }

  function stepBlock(step: Step): Block {
    const card = single({ type: "step", step }, CARD.width, CARD.height);
    return step.lanes.length
      ? withAsides(framed(card, step), step.asides, PAD, step)
      : withAsides(card, step.asides, 0, step);
  }

  function laneBlock(lane: Lane, owner: Step): Block {
    const steps = sequence(lane.steps, lane.steps_pointer, lane, PAD);
    if (lane.role === "steps" || lane.role === "branch") return steps;
    const width = lane.steps.length || lane.label ? CARD.width : 64;
    return column([single({ type: "lane", lane, owner }, width, LABEL), steps]);
  }

  function framed(card: Block, step: Step): Block {
    const lanes = step.lanes.map((lane) => laneBlock(lane, step));
    let across = 0;
    const lefts = lanes.map((lane) => (across += lane.width + SPACE) - lane.width - SPACE);
    const spines = lanes.map((lane, at) => (lefts[at] ?? 0) + lane.spine);
    const middle = ((spines[0] ?? 0) + (spines.at(-1) ?? 0)) / 2;
    const fan = lanes.length > 1 ? SPACE : step.lanes[0]?.role === "steps" ? 0 : PAD;
    const tallest = most(lanes.map((lane) => lane.height));
    const body: Block = {
      width: across - SPACE,
      height: tallest + 2 * fan,
      spine: middle,
      place(x, y) {
        lanes.forEach((lane, at) => {
          const spine = x + (spines[at] ?? 0);
          lane.place(spine - lane.spine, y + fan);
          wires.push({ path: `M${x + middle} ${y}v${fan / 2}H${spine}v${fan / 2}` });
          wires.push({
            path: `M${spine} ${y + fan + lane.height}V${y + tallest + 1.5 * fan}H${x + middle}v${fan / 2}`,
          });
        });
      },
    };
    return inFrame(column([wire(PAD), card, body]));
  }

  function inFrame(inner: Block): Block {
    const frame = single({ type: "frame" }, inner.width + 2 * PAD, inner.height);
    return {
      ...frame,
      spine: inner.spine + PAD,
      place(x, y) {
        frame.place(x, y);
        inner.place(x + PAD, y);
      },
    };
  }

  function asideBlock(lane: Lane, owner?: Step): Block {
    const head = lane.label ? CARD.height : 30;
    const shown = withGaps || lane.steps.length ? sequence(lane.steps, lane.steps_pointer, lane, 0) : column([]);
    const left = Math.max(shown.spine, CARD.width / 2) - shown.spine + PAD;
    const width = Math.max(CARD.width + PAD, left + shown.width) + PAD;
    const height = head + shown.height + (lane.steps.length && !withGaps ? PAD : 0);
    return {
      width,
      height,
      spine: 0,
      place(x, y) {
        single({ type: "frame", tone: LANE_TONES[lane.role] }, width, height).place(x, y);
        single({ type: "aside", lane, owner }, CARD.width + 2 * PAD, head).place(x, y);
        shown.place(x + left, y + head);
      },
    };
  }

  /** `cardTop` is how far below the block's top its card lies. */
  function withAsides(main: Block, lanes: Lane[], cardTop: number, owner?: Step): Block {
    if (!lanes.length) return main;
    const asides = lanes.map((lane) => asideBlock(lane, owner));
    const level = cardTop + CARD.height / 2;
    const height = Math.max(main.height, level - 15 + sum(asides.map((aside) => aside.height + PAD)) - PAD);
    return {
      width: main.width + 1.5 * SPACE + most(asides.map((aside) => aside.width)),
      height,
      spine: main.spine,
      place(x, y) {
        main.place(x, y);
        down(x + main.spine, y + main.height, y + height);
        const left = x + main.width + 1.5 * SPACE;
        let top = y + level - 15;
        asides.forEach((aside, at) => {
          const path = `M${x + main.spine + CARD.width / 2} ${y + level}H${left - 0.75 * SPACE}V${top + 15}H${left}`;
          wires.push({ path, tone: LANE_TONES[lanes[at]?.role ?? "handler"] });
          aside.place(left, top);
          top += aside.height + PAD;
        });
      },
    };
  }

  const start = withAsides(single({ type: "start" }, CARD.width, CARD.height), diagram.asides, 0);
  const whole = column([start, sequence(diagram.steps, ["steps"]), single({ type: "end" }, 56, LABEL)]);
  whole.place(0, 0);
  return { parts, wires, width: whole.width, height: whole.height, spine: whole.spine };
}

/** Every step, in the order written. */
export function stepsOf(holder: { steps: Step[]; asides?: Lane[] }): Step[] {
  const inner = holder.steps.flatMap((step) => [step, ...[...step.lanes, ...step.asides].flatMap(stepsOf)]);
  return [...inner, ...(holder.asides ?? []).flatMap(stepsOf)];
}

export const samePointer = (a?: Pointer | null, b?: Pointer | null) => Boolean(a && b) && String(a) === String(b);
