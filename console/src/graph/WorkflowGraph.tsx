import "@xyflow/react/dist/base.css";
import "./graph.css";

import { type Node, type NodeProps, ReactFlow, ReactFlowProvider, useReactFlow } from "@xyflow/react";
import { Maximize, Minus, Plus } from "lucide-react";
import { type FocusEvent, useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { Button } from "../ui";
import { FindStep } from "./FindStep";
import { type Box, type Layout, layOut, type Part, samePointer, type Step } from "./layout";
import { PartView, type Slots, SlotsContext } from "./parts";

const MARGIN = 24;
const READABLE = 0.75; // the least zoom at which it opens
const DRAWN_AT_ONCE = 500;

const nodeTypes = {
  part: ({ data }: NodeProps<Node<{ part: Part }>>) => <PartView part={data.part} />,
  wires: ({ data }: NodeProps<Node<Pick<Layout, "wires">>>) => (
    <svg className="graph-wires" aria-hidden>
      {data.wires.map(({ path, tone }, at) => (
        <path key={at} d={path} data-tone={tone} />
      ))}
    </svg>
  ),
};

const pointerOf = (part: Part) =>
  part.type === "step" ? part.step.pointer : "lane" in part ? part.lane.pointer : null;

function nodesOf({ parts, wires, width, height }: Layout): Node[] {
  const drawn = parts.map((part, at) => ({
    id: `${part.type} ${pointerOf(part) ?? (part.type === "gap" ? [part.gap.list, part.gap.index] : at)}`,
    type: "part",
    data: { part },
    position: { x: part.x, y: part.y },
    width: part.width,
    height: part.height,
    zIndex: part.type === "frame" ? 0 : 2,
  }));
  return [
    { id: "wires", type: "wires", data: { wires }, position: { x: 0, y: 0 }, width, height, zIndex: 1 },
    ...drawn,
  ];
}

/** Where to put something of `size` in a `window`: centred if it fits, else with `focus` as central as can be. */
function offset(size: number, window: number, focus: number) {
  if (size + 2 * MARGIN <= window) return (window - size) / 2;
  return Math.min(MARGIN, Math.max(window - size - MARGIN, window / 2 - focus));
}

function Canvas(slots: Slots) {
  const { diagram, selected } = slots;
  const withGaps = Boolean(slots.renderGap);
  const layout = useMemo(() => layOut(diagram, withGaps), [diagram, withGaps]);
  const nodes = useMemo(() => nodesOf(layout), [layout]);
  const flow = useReactFlow();
  const frame = useRef<HTMLDivElement>(null);
  const [placed, setPlaced] = useState(false);
  const [found, setFound] = useState<string>();
  const chosen = layout.parts.find((part) => samePointer(pointerOf(part), selected));

  function open() {
    if (!frame.current) return; // the page was left before it was drawn
    const { clientWidth: width, clientHeight: height } = frame.current;
    const zoom = Math.max(READABLE, Math.min(1, (width - 2 * MARGIN) / layout.width));
    const focus = chosen ? { x: chosen.x + chosen.width / 2, y: chosen.y } : { x: layout.spine, y: 0 };
    const y = Math.min(2 * MARGIN, offset(layout.height * zoom, height, focus.y * zoom));
    void flow.setViewport({ zoom, x: offset(layout.width * zoom, width, focus.x * zoom), y });
    setPlaced(true);
  }

  function reveal(box: Box) {
    const { clientWidth: width, clientHeight: height } = frame.current as HTMLElement;
    const { x, y, zoom } = flow.getViewport();
    const within = (now: number, start: number, size: number, window: number) =>
      Math.max(-start * zoom + MARGIN / 2, Math.min(now, window - (start + size) * zoom - MARGIN / 2));
    void flow.setViewport({ zoom, x: within(x, box.x, box.width, width), y: within(y, box.y, box.height, height) });
  }

  async function goTo(step: Step) {
    const box = layout.parts.find((part) => part.type === "step" && part.step === step) as Box;
    const zoom = Math.max(READABLE, flow.getZoom());
    await flow.setCenter(box.x + box.width / 2, box.y + box.height / 2, { zoom });
    setFound(step.pointer.join("/"));
    slots.onSelect?.({ type: "step", step, pointer: step.pointer });
  }

  // In a large graph, a card exists only once it is in sight.
  useEffect(() => {
    if (!found) return;
    let frameId = requestAnimationFrame(function focus() {
      const card = frame.current?.querySelector<HTMLElement>(`[data-step][data-pointer="${found}"]`);
      card?.focus({ preventScroll: true });
      if (card) setFound(undefined);
      else frameId = requestAnimationFrame(focus);
    });
    return () => cancelAnimationFrame(frameId);
  }, [found]);

  function followKeyboard({ target }: FocusEvent) {
    const id = target.matches(":focus-visible") && target.closest<HTMLElement>(".react-flow__node")?.dataset.id;
    const node = nodes.find((each) => each.id === id);
    if (node) reveal(node.data.part as Box);
  }

  const revealChosen = useEffectEvent(() => placed && chosen && reveal(chosen));
  const chosenKey = chosen && String(selected);
  useEffect(() => void revealChosen(), [chosenKey]);

  return (
    <div
      ref={frame}
      className={placed ? "graph" : "graph unplaced"}
      role="group"
      aria-label={`Graph of ${diagram.name}`}
      onFocus={followKeyboard}
    >
      <SlotsContext value={slots}>
        <ReactFlow
          nodes={nodes}
          nodeTypes={nodeTypes}
          onInit={open}
          minZoom={0.1}
          maxZoom={1.5}
          panOnScroll
          zoomOnDoubleClick={false}
          nodesDraggable={false}
          nodesConnectable={false}
          nodesFocusable={false}
          elementsSelectable={false}
          disableKeyboardA11y
          panActivationKeyCode={null}
          deleteKeyCode={null}
          selectionKeyCode={null}
          onlyRenderVisibleElements={nodes.length > DRAWN_AT_ONCE}
          proOptions={{ hideAttribution: true }}
        />
      </SlotsContext>
      <div className="graph-controls">
        <FindStep {...slots} onFound={goTo} />
        <Button variant="quiet" icon={Plus} label="Zoom in" onClick={() => flow.zoomIn()} />
        <Button variant="quiet" icon={Minus} label="Zoom out" onClick={() => flow.zoomOut()} />
        <Button variant="quiet" icon={Maximize} label="Show all" onClick={() => flow.fitView({ maxZoom: 1 })} />
      </div>
    </div>
  );
}

/** Fills its parent, which needs a height. It opens on the selected part, and keeps that in sight. */
export function WorkflowGraph(slots: Slots) {
  return (
    <ReactFlowProvider>
      <Canvas {...slots} />
    </ReactFlowProvider>
  );
}
