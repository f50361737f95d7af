import { ArrowDownToDot, FileWarning, Plus } from "lucide-react";
import { type ComponentProps, type KeyboardEvent, use, useMemo, useState } from "react";
import { type Decoration, type Gap, samePointer, type Target, WorkflowGraph } from "../graph";
import { runMarks } from "../run/marks";
import { progressOf, type Run } from "../run/progress";
import { Button, Empty, Menu, Notice, type Point } from "../ui";
import { isWithin, useDraft } from "./draft";
import { FindingIcon } from "./Findings";
import { BeginContext, commandsFor, nameOf, remove, shift, targetAt } from "./targets";

/** `moving` is the step that "Move to…" picked up; `trial` is drawn on the steps. */
export function Canvas({ moving, trial }: { moving?: Target; trial?: Run }) {
  const { draft, sketch, diagram, selected } = useDraft();
  const begin = use(BeginContext);
  const [menu, setMenu] = useState<{ target: Target; at: Point }>();
  const [dragged, setDragged] = useState<Target>();
  const ranAs = useMemo(() => trial && runMarks(progressOf(trial)), [trial]);
  if (!diagram) {
    return (
      <Empty icon={FileWarning} tone="bad" title="The text cannot be read">
        <p>The graph is drawn once the mistake below is mended.</p>
      </Empty>
    );
  }
  const editable = draft.editable && Boolean(sketch.diagram);
  const carried = dragged ?? moving;
  const chosen = targetAt(diagram, selected);
  const takers = (chosen.type === "step" && sketch.fates?.[chosen.step.id]?.flatMap((fate) => fate.takers)) || [];

  function onKeyDown(event: KeyboardEvent, target: Target) {
    const by = event.altKey && ({ ArrowUp: -1, ArrowDown: 1 } as const)[event.key as "ArrowUp"];
    const isDelete = event.key === "Delete" || event.key === "Backspace";
    const work = by
      ? shift(draft, target, by)
      : isDelete && target.type !== "workflow" && (() => remove(draft, target));
    if (!work) return;
    event.preventDefault();
    void work().then(refocus);
  }

  function decorate(target: Target): Decoration {
    const props: ComponentProps<"button"> = editable
      ? {
          draggable: target.type === "step",
          onDragStart: (event) => {
            event.dataTransfer.setData("application/x-step", nameOf(target));
            setDragged(target);
          },
          onDragEnd: () => setDragged(undefined),
          onKeyDown: (event) => onKeyDown(event, target),
        }
      : {};
    if (ranAs) return { ...ranAs(target), props };
    const findings = sketch.findings.filter(({ pointer }) => samePointer(pointer, target.pointer));
    const worst = findings.find((each) => each.is_error) ?? findings[0];
    const takes = takers.some(({ pointer }) => samePointer(pointer, target.pointer));
    return {
      props,
      dim: samePointer(carried?.pointer, target.pointer),
      tone: worst?.is_error ? "bad" : takes ? "warn" : undefined,
      mark: worst && (
        <span className="row" title={findings.map((each) => each.message).join("\n")}>
          <FindingIcon finding={worst} />
        </span>
      ),
      extra: takes && <span className="takes">takes the error</span>,
    };
  }

  function renderGap({ list, index, lane }: Gap) {
    const where = `position ${index + 1}${lane ? ` of ${nameOf(targetAt(diagram, lane.pointer))}` : ""}`;
    const shared = { className: "gap", "data-gap": [...list, index].join("/"), disabled: !editable };
    if (!carried) {
      const add = () => begin({ type: "add step", into: list, index });
      return <Button {...shared} icon={Plus} label={`Add a step at ${where}`} onClick={add} />;
    }
    if (isWithin(list, carried.pointer)) return null;
    const drop = () => {
      void draft.change({ op: "move", at: carried.pointer, into: list, index }, (at) => at).then(refocus);
      setDragged(undefined);
      begin();
    };
    return (
      <Button
        {...shared}
        className="gap drop"
        icon={ArrowDownToDot}
        label={`Move it to ${where}`}
        onClick={drop}
        onDrop={drop}
        onDragOver={(event) => event.preventDefault()}
      />
    );
  }

  function onMenu(target: Target, at: Point) {
    draft.select(target.pointer);
    setMenu({ target, at });
  }

  return (
    <>
      <WorkflowGraph
        {...{ diagram, selected, decorate }}
        onSelect={({ pointer }) => draft.select(pointer)}
        onMenu={editable ? onMenu : undefined}
        renderGap={draft.editable ? renderGap : undefined}
      />
      <div className="canvas-note" role="status">
        {!sketch.diagram ? (
          <Notice tone="warn">The text cannot be read, so this is the graph from before.</Notice>
        ) : moving ? (
          <Notice tone="busy">
            Choose the new place of {nameOf(moving)}.{" "}
            <button type="button" className="link" onClick={() => begin()}>
              Cancel
            </button>
          </Notice>
        ) : (
          editable && !diagram.steps.length && <Notice>Add the first step with the + below Start.</Notice>
        )}
      </div>
      {menu && (
        <Menu
          at={menu.at}
          label={`Change ${nameOf(menu.target)}`}
          items={commandsFor(draft, menu.target, begin)}
          onClose={() => setMenu(undefined)}
        />
      )}
    </>
  );
}

/** The part that had the focus is gone after a change, so the selected one takes it. */
const refocus = () =>
  requestAnimationFrame(() =>
    document.querySelector<HTMLElement>(".graph-part[aria-pressed=true]")?.focus({ preventScroll: true }),
  );
