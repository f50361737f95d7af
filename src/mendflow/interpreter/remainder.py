"""Going straight to the parked scope that a redrive finishes, with all that its steps could see."""

from mendflow.base.errors import Failed
from mendflow.base.values import Json
from mendflow.definition.layout import ways
from mendflow.definition.tree import ForEach, Parallel, Repeat, Set, Step, Steps, Try, WaitFor
from mendflow.interpreter.frames import Frame, Names
from mendflow.interpreter.ladder import caught_by
from mendflow.interpreter.loops import item_names
from mendflow.interpreter.waits import message_frame
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import WORKFLOW, indexes
from mendflow.journal.fields import DECISION, ENDED, PREVIOUS, STARTED, TAKEN
from mendflow.journal.records import Scope


async def reach(walk: Walk, scope: Scope) -> tuple[Frame, Steps]:
    """The scope's frame and its steps."""
    assert scope.step is not None
    way = ways(walk.workflow)[scope.step]
    numbers = iter(indexes(scope.indexes))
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
        frame = await _inside(walk, frame, body, next(numbers) if isinstance(step, ForEach | Repeat) else 0)
        siblings = step.bodies()[body]
    rest = frame.part("remainder", scope.part)
    rest.step, rest.address = way[-1][0], WORKFLOW.part("remainder", rest.records.scope)
    return walk.recall_halt(rest), siblings


async def _inside(walk: Walk, frame: Frame, body: int, index: int) -> Frame:
    step = frame.step
    if isinstance(step, ForEach | Repeat):
        inside = frame.address.in_item(index)
        inner = await walk.records_of(inside.scope)
        if isinstance(step, ForEach):
            return frame.part("item", index, inner, item_names(frame.names, step, frame.need(STARTED).items, index))
        names = Names(frame.names, {"index": index, "previous": inner.of(inside).need(PREVIOUS).value})
        return frame.part("round", index, inner, names)
    if isinstance(step, Try) and body == 1:
        return frame.part("catch", names=Names(frame.names, {"error": caught_by(frame).public()}))
    if isinstance(step, WaitFor):
        accepted = message_frame(frame, frame.need(TAKEN))
        accepted.role = "route"  # its message was accepted long ago, so errors climb on
        return accepted
    return frame


def _recall(walk: Walk, frame: Frame, steps: Steps, *, passed: bool = False) -> None:
    """Gives earlier steps their recorded outputs. A `set` is computed again; nothing else runs.

    `passed` says that the run came through these steps, so a `set` that is new among them is computed too.
    """
    for step in steps:
        inner = frame.enter(step)
        if (taken := inner.get(TAKEN)) is not None:
            inner = message_frame(inner, taken)
        if not isinstance(step, ForEach | Repeat):
            _recall(walk, inner, sum(step.bodies(), ()))
        if taken is not None:
            frame.names.update(inner.names)
        frame.names[step.id] = output = _output(walk, frame.enter(step), step, passed)
        if output is not None:
            frame.last = (step, output)


def _output(walk: Walk, frame: Frame, step: Step, passed: bool) -> Json:
    ended, decision = frame.get(ENDED), frame.get(DECISION)
    if isinstance(step, Set) and (ended.status == "completed" if ended else passed and step.when is None):
        try:
            return walk.render(frame, step.value)
        except Failed:
            pass  # it is outside the scope, so it cannot fail the redrive
    recorded = decision or ended
    return recorded and recorded.value
