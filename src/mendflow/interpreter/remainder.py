"""Going straight to the parked scope that a redrive finishes, with all that its steps could see."""

import re

from mendflow.base.errors import Failed
from mendflow.definition.layout import ways
from mendflow.definition.tree import ForEach, Parallel, Repeat, Set, Step, Steps, Try, WaitFor
from mendflow.interpreter.frames import Frame, Names
from mendflow.interpreter.loops import item_names
from mendflow.interpreter.waits import message_frame
from mendflow.interpreter.walk import Walk
from mendflow.journal.records import Scope


async def reach(walk: Walk, scope: Scope) -> tuple[Frame, Steps]:
    """The scope's frame and its steps."""
    assert scope.step is not None
    way = ways(walk.workflow)[scope.step]
    indexes = map(int, re.findall(r"\d+", scope.indexes))
    frame, siblings = walk.root, walk.workflow.steps
    for step, body in way:
        _recall(walk, frame, siblings[: siblings.index(step)], passed=True)
        if body is None and scope.part is None:
            siblings = (step,)
            break
        body = body if body is not None else 0 if isinstance(step, ForEach) else scope.part
        assert body is not None
        frame = frame.enter(step)
        frame.outside = True
        if not isinstance(step, Parallel):
            _recall(walk, frame, sum(step.bodies()[:body], ()))
        frame = await _inside(walk, frame, body, next(indexes) if isinstance(step, ForEach | Repeat) else 0)
        siblings = step.bodies()[body]
    rest = frame.part("remainder", scope.part)
    rest.step, rest.key = way[-1][0], ":remainder"
    return walk.recall_halt(rest), siblings


async def _inside(walk: Walk, frame: Frame, body: int, index: int) -> Frame:
    step, page, key = frame.step, frame.page, frame.key
    if isinstance(step, ForEach | Repeat):
        inner = await walk.page(f"{page.scope}[{index}]")
        if isinstance(step, ForEach):
            return frame.part("item", index, inner, item_names(frame.names, step, page[key].value, index))
        names = Names(frame.names, {"index": index, "previous": inner[f"{key}:previous"].value})
        return frame.part("round", index, inner, names)
    if isinstance(step, Try) and body == 1:
        return frame.part("catch", names=Names(frame.names, {"error": page[f"{key}:try:halt"].error.public()}))
    if isinstance(step, WaitFor):
        inside = message_frame(frame, page[f"{key}:taken"])
        inside.role = "route"  # its message was accepted long ago, so errors climb on
        return inside
    return frame


def _recall(walk: Walk, frame: Frame, steps: Steps, *, passed: bool = False) -> None:
    """Gives earlier steps their recorded outputs. A `set` is computed again; nothing else runs.

    `passed` says that the run came through these steps, so a `set` that is new among them is computed too.
    """
    for step in steps:
        inner = frame.enter(step)
        if (taken := frame.page.get(f"{inner.key}:taken")) is not None:
            inner = message_frame(inner, taken)
        if not isinstance(step, ForEach | Repeat):
            _recall(walk, inner, sum(step.bodies(), ()))
        if taken is not None:
            frame.names.update(inner.names)
        frame.names[step.id] = output = _output(walk, frame.enter(step), step, passed)
        if output is not None:
            frame.last = (step, output)


def _output(walk: Walk, frame: Frame, step: Step, passed: bool) -> object:
    ended, decision = frame.page.get(f"{frame.key}:end"), frame.page.get(f"{frame.key}:decision")
    if isinstance(step, Set) and (ended.status == "completed" if ended else passed and step.when is None):
        try:
            return walk.render(frame, step.value)
        except Failed:
            pass  # it is outside the scope, so it cannot fail the redrive
    recorded = decision or ended
    return recorded and recorded.value
