"""A run as a tree: its steps, with their attempts, handlers, undo and children, and its error workflows."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mendflow.api.views import Place, Run, Step
from mendflow.cli.display import keys
from mendflow.cli.display.lines import Line, Node, colour, line, marked
from mendflow.cli.display.text import between, brief, cause, count, labelled, one_line
from mendflow.journal.address import from_path, indexes, outer_scope, path_of

if TYPE_CHECKING:
    from mendflow.api.protocol import Api

_MOST_RUNS = 30
_MOST_ITEMS = 5
_MOST_NOTES = 4
_LATEST_STEPS_OF_A_CHILD = 200
_ROLES = {
    "handler": "on error",
    "undo": "undo",
    "finalize": "finalize",
    "message": "on message",
    "verify": "verify",
    "remind": "reminder",
}
_DIRECTIVES = {
    "resume": "resumed with a substitute output",
    "ignore": "ignored",
    "break": "parked for a redrive",
    "commit": "committed",
    "rollback": "rolled back",
    "catch": "caught",
    "continue": "went on",
    "late": "after the run had begun to stop",
    "finalize": "while finalizing",
    "verify": "while verifying",
}


@dataclass(slots=True)
class Relatives:
    """What a tree needs besides its run."""

    in_full: bool = False
    with_starter: bool = False  # whoever has just started a run knows who did
    children: dict[str, Run] = field(default_factory=dict)
    outlines: dict[str, dict[str, Place]] = field(default_factory=dict)  # by version, then by step

    async def gather(self, engine: "Api", run: Run) -> "Relatives":
        engine, pending = engine if self.in_full else engine.omitting_over(0), [run]
        for each in pending:
            if each.version not in self.outlines:
                self.outlines[each.version] = {place.id: place for place in await engine.outline(each.id)}
            pending += each.handlers or ()
            calls = sorted((step for step in each.steps or () if step.child), key=lambda step: not _stands_out(step))
            for id in (str(step.child) for step in calls):
                if len(pending) >= _MOST_RUNS and not self.in_full:
                    break
                if id not in self.children or self.children[id].ended_at is None:
                    latest = None if self.in_full else _LATEST_STEPS_OF_A_CHILD
                    self.children[id] = await engine.show(id, last_steps=latest)
                pending.append(self.children[id])
        return self


def run_tree(run: Run, relatives: Relatives, role: str = "") -> Node:
    took = between(run.started_at, run.ended_at)
    state = f"{run.status} in {took}" if run.ended_at else f"{run.status}, {took} so far"
    label = [(role and f"{role}: ", "blue"), *marked(run.status, run.workflow), (f"  {state}", colour(run.status))]
    node = Node([*label, (f"  {'dev ' * run.is_dev}run {run.id}", "dim")])
    links = {"redrive of": run.redrive_of, "child of": run.parent, "handles the failure of": run.error_handler_for}
    node.notes = [line(f"{link} run {id}", "dim") for link, id in links.items() if id and not role]
    node.notes += [line(remark, "dim") for remark in keys.remarks(run)]
    node.notes += [line(labelled(run.labels), "dim")] if run.labels else []
    node.notes += [line(f"started by {run.started_by}", "dim")] if run.started_by and relatives.with_starter else []
    node.children = _Steps(run, relatives).under(None)
    node.children += [run_tree(handler, relatives, "error workflow") for handler in run.handlers or ()]
    return node


def settled(directive: str) -> str:
    return _DIRECTIVES.get(directive, directive)


class _Steps:
    def __init__(self, run: Run, relatives: Relatives) -> None:
        self._run = run
        self._relatives = relatives
        self._outline = relatives.outlines[run.version]
        self._inside: dict[int, list[Step]] = {}  # by the identity of the step that they lie in
        order = {id: number for number, id in enumerate(self._outline)}
        steps = sorted(run.steps or (), key=lambda step: (step.started_at, order.get(step.id, 0)))
        self._by_path: dict[str, list[Step]] = {}
        for step in steps:
            self._by_path.setdefault(step.path, []).append(step)
        # Kept steps have the times of an earlier run, so the order written counts first.
        for step in sorted(steps, key=lambda step: (_indexes(step), self._is_aside(step), self._rank(step, order))):
            holder = self._holder(step)
            self._inside.setdefault(id(holder), []).append(step)

    def under(self, holder: Step | None) -> list[Node]:
        steps = self._inside.get(id(holder), [])
        depth = len(_indexes(holder)) if holder else 0
        own = [self._node(step) for step in steps if len(_indexes(step)) <= depth]
        looped = (step for step in steps if len(_indexes(step)) > depth)
        items = {index: list(group) for index, group in itertools.groupby(looped, lambda step: _indexes(step)[depth])}
        return [*self._items(items), *own]

    def _is_aside(self, step: Step) -> bool:
        return step.id in self._outline and self._outline[step.id].aside

    def _rank(self, step: Step, order: dict[str, int]) -> float:
        return step.started_at.timestamp() if self._is_aside(step) else order.get(step.id, 0)

    def _holder(self, step: Step) -> Step | None:
        """A handler's steps stand under the step that failed, whoever owns the handler."""
        place = self._outline.get(step.id)
        name = step.because_of if place is None or place.aside else place.parent
        while name is not None:
            scope = from_path(step.path).scope
            while not (found := self._by_path.get(path_of(name, scope))) and scope:
                scope = outer_scope(scope)
            if found:  # a handler that ran for two steps has each of its paths twice
                return next((each for each in found if each.because_of == step.because_of), found[0])
            name = self._outline[name].parent if name in self._outline else None
        return None

    def _items(self, items: dict[int, list[Step]]) -> Iterator[Node]:
        """Of a long loop: those that need attention, else the latest."""
        shown = list(items)
        if len(items) > _MOST_ITEMS and not self._relatives.in_full:
            notable = [index for index, steps in items.items() if any(map(self._needs_attention, steps))]
            shown = sorted({*notable[:_MOST_ITEMS][:-1], *notable[-1:]}) or shown[-1:]
        if (items and len(shown) <= max(items) and self._run.redrive_of is None) or len(shown) < len(items):
            yield Node(line(f"{count(max(items) + 1, 'item')} begun, {len(shown):,} shown", "dim"))
        for index in shown:
            nodes = list(map(self._node, items[index]))
            yield nodes[0] if len(nodes) == 1 else Node(line(f"item {index}", "dim"), children=nodes)

    def _needs_attention(self, step: Step) -> bool:
        return _stands_out(step) or any(map(self._needs_attention, self._inside.get(id(step), ())))

    def _node(self, step: Step) -> Node:
        role = f"{_ROLES[step.role]}: " if step.role in _ROLES and self._is_aside(step) else ""
        node = Node([(role, "blue"), *marked(step.status, step.path), *self._state(step)], list(self._notes(step)))
        node.children = self.under(step)
        if step.child in self._relatives.children:
            node.children.insert(0, run_tree(self._relatives.children[step.child], self._relatives, "child"))
        elif step.child is not None:
            node.notes.append(line(f"child run {step.child}", "dim"))
        return node

    def _is_held_back(self) -> bool:
        """Whether an action in doubt kept the run's rollback from starting."""
        run = self._run
        return any(each.doubts for each in run.incidents or ()) and all(each.role != "undo" for each in run.steps or ())

    def _state(self, step: Step) -> Line:
        words: list[str] = [] if step.status == "completed" else [step.status]
        if step.waits_until is not None:
            words = [f"{'next attempt in' if step.attempts else 'waiting, at most'} {between(None, step.waits_until)}"]
        if step.directive == "rollback" and self._is_held_back():
            words.append("not rolled back")
        elif step.directive in _DIRECTIVES:
            words.append(settled(step.directive))
        if step.status == "completed" and len(step.attempts) > 1:
            words.append(f"succeeded on attempt {len(step.attempts)}")
        if step.ended_at is not None and step.ended_at < self._run.started_at:
            took = "kept"
        else:
            took = between(step.started_at, step.ended_at or self._run.ended_at)
        state = line(f"  {', '.join(words)}", colour(step.status)) if words else []
        return state if step.status == "skipped" or step.waits_until else [*state, (f"  {took}", "dim")]

    def _notes(self, step: Step) -> Iterator[Line]:
        full = self._relatives.in_full
        most = 10_000 if full else 300
        if full and step.input is not None:
            yield line(f"with {brief(step.input, most)}", "dim")
        notes = []
        for number, attempt in enumerate(step.attempts, 1):
            for log in attempt.logs:
                text = log.message if isinstance(log.message, str) else brief(log.message, most)
                notes.append([(f"{log.level}: ", "dim"), (one_line(text, most), "")])
            if attempt.error is not None and (len(step.attempts) > 1 or step.error is None):
                notes.append([(f"attempt {number}: ", "yellow"), (cause(attempt.error, most), "")])
        if len(notes) > _MOST_NOTES + 1 and not full:
            notes[:-_MOST_NOTES] = [line(f"{len(notes) - _MOST_NOTES:,} earlier lines", "dim")]
        yield from notes
        last = step.attempts[-1].error if len(step.attempts) > 1 else None
        if (error := step.error) and error.step in (None, step.id) and (last is None or last.message != error.message):
            yield line(cause(error, most), "red")
        if full and step.output is not None:
            yield line(f"gave {brief(step.output, most)}", "dim")


def _stands_out(step: Step) -> bool:
    return step.status in ("failed", "running", "waiting")


def _indexes(step: Step) -> list[int]:
    return indexes(from_path(step.path).scope)
