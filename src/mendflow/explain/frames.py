"""The frames that the interpreter would be in at each step, and what lies before and after it there."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from mendflow.definition import tree
from mendflow.definition.layout import ways
from mendflow.engine.views.steps import step_role
from mendflow.interpreter.frames import Frame, Names, Role, root_frame
from mendflow.journal.address import Aside
from mendflow.journal.scopes import ScopeRecords, Unwritten

MOST_LISTED = 20
_PARTS: dict[str, Role] = {"for_each": "item", "repeat": "round", "parallel": "branch", "router": "route"}


class Listed(NamedTuple):
    """The first of some steps' ids, and the number of the others. A whole list for each step would be quadratic."""

    first: list[str]
    more: int


_Span = tuple[list[str], range]  # some of a list's ids, by their places


def _listed(spans: list[_Span]) -> Listed:
    first = list(islice((ids[place] for ids, places in spans for place in places), MOST_LISTED))
    return Listed(first, sum(len(places) for _, places in spans) - len(first))


class _Ids:
    """Several lists of ids laid end to end, so that those on either side of one are a single slice."""

    def __init__(self, lists: Iterable[list[str]]) -> None:
        lists = list(lists)
        self.all = list(chain.from_iterable(lists))
        self._starts = list(accumulate(map(len, lists), initial=0))

    def before(self, place: int) -> _Span:
        return self.all, range(self._starts[place])

    def after(self, place: int) -> _Span:
        return self.all, range(self._starts[place + 1], len(self.all))


class _Row:
    """What stands side by side: the steps of one list, or the routes, branches or bodies of one step."""

    def __init__(self, parts: Sequence[tree.Steps], owes: Callable[[tree.Step], bool]) -> None:
        self._parts = parts
        self._owes = owes

    @cached_property
    def steps(self) -> _Ids:
        return _Ids([step.id for step in part] for part in self._parts)

    @cached_property
    def owed(self) -> _Ids:
        return _Ids([step.id for step in tree.descend(part) if self._owes(step)] for part in self._parts)


class Layout:
    """`owes` says whether a rollback has something to take back for a step."""

    def __init__(self, workflow: tree.Workflow, owes: Callable[[tree.Step], bool] = lambda _: False) -> None:
        self.workflow = workflow
        self.frames: dict[str, Frame] = {}  # by step id, in the order written
        self._owes = owes
        self._places: dict[Frame, tuple[_Row, int]] = {}
        root = root_frame(ScopeRecords("", Unwritten()), Names(None, {}))
        self._enter(root, workflow.steps)
        self._asides(root, workflow)

    def _enter(self, outer: Frame, steps: tree.Steps) -> None:
        frames = [outer.enter(step) for step in steps]
        self._place({frame: (frame.step,) for frame in frames})
        for frame in frames:
            self.frames[frame.step.id] = frame
            parts = [(_part(frame, index), body) for index, body in enumerate(frame.step.bodies())]
            # A fallback runs only when no other route does, so the two sorts never stand beside each other.
            for fallback in (False, True) if parts else ():
                self._place(
                    {part: body for part, body in parts if part is not frame and _is_fallback(part) == fallback}
                )
            for part, body in parts:
                self._enter(part, body)
            self._asides(frame, frame.step)

    def _place(self, frames: dict[Frame, tree.Steps]) -> None:
        row = _Row(list(frames.values()), self._owes)
        self._places.update((frame, (row, place)) for place, frame in enumerate(frames))

    def _asides(self, frame: Frame, owner: tree.Step | tree.Workflow) -> None:
        if isinstance(owner, tree.Action) and owner.verify:
            self._enter(frame.aside(Aside.VERIFY, frame.names), owner.verify.steps)
        if isinstance(owner, tree.WaitFor) and owner.remind:
            self._enter(frame.aside(Aside.REMIND, frame.names), owner.remind.steps)
        for handler in owner.on_error:
            self._enter(frame.aside(Aside.HANDLER, frame.names), handler.steps)
        self._enter(frame.aside(Aside.FINALIZE, frame.names), owner.finalize)
        if isinstance(owner, tree.Effect):
            self._enter(frame.aside(Aside.UNDO, frame.names), owner.undo)

    def after(self, failed: Frame, scope: Frame) -> Listed:
        """The steps that do not run if everything up to `scope` ends here."""
        found: list[_Span] = []
        for frame in failed.outward():
            if frame is scope:
                break
            if frame.role in ("step", "route"):
                row, place = self._places[frame]
                found.append(row.steps.after(place))
        return _listed(found)

    def owed(self, failed: Frame) -> Listed:
        """The steps that may have finished by then and can be undone, latest first; other items and branches count."""
        found: list[_Span] = []
        for frame in filter(self._places.__contains__, failed.outward()):
            row, place = self._places[frame]
            if frame.role in ("item", "round"):
                found = [(row.owed.all, range(len(row.owed.all)))]
            elif frame.role == "branch":
                found[:0] = [row.owed.before(place), row.owed.after(place)]
            else:
                found[:0] = [row.owed.before(place)]
        return _listed([(ids, places[::-1]) for ids, places in reversed(found)])

    def parent(self, step: tree.Step) -> str | None:
        way = ways(self.workflow)[step.id]
        return way[-2][0].id if len(way) > 1 else None


def _is_fallback(part: Frame) -> bool:
    return isinstance(part.step, tree.Router) and part.index is not None and part.step.routes[part.index].fallback


def _part(frame: Frame, index: int) -> Frame:
    match frame.step.kind:
        case "try":
            return frame.part("catch" if index else "try", index)
        case "wait_for":
            return frame.aside(Aside.MESSAGE, frame.names)
        case kind if kind in _PARTS:
            return frame.part(_PARTS[kind], index)
    return frame


def role_of(frame: Frame) -> Any:
    """`step`, or the innermost aside that the frame is in."""
    return step_role(frame.holder)
