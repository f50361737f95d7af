"""Running a list of steps, and what every step has in common: `when`, its record, the ladder and `finalize`."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from mendflow.base.errors import Failed
from mendflow.definition.tree import Effect, Step, Steps, descend
from mendflow.interpreter import attempts, calls, cleanup, effects, flow, ladder, loops, waits
from mendflow.interpreter.frames import Frame, Result, Unwind
from mendflow.interpreter.tasks import Suspend
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import Aside
from mendflow.journal.fields import CARRY, ENDED, STARTED
from mendflow.journal.records import Ended

KINDS: dict[str, Callable[..., Awaitable[Result]]] = {
    "action": attempts.action,
    "set": flow.set_value,
    "if": flow.choose,
    "group": flow.group,
    "try": flow.guard,
    "router": flow.router,
    "for_each": loops.for_each,
    "parallel": flow.parallel,
    "repeat": loops.repeat,
    "call": calls.call,
    "sleep": waits.sleep,
    "wait_for": waits.wait_for,
    "fail": flow.fail,
    "exit": flow.exit_early,
}

# A replay goes through these again, as later steps can read the steps inside.
_WALKED_AGAIN = frozenset({"if", "group", "try", "router", "parallel", "wait_for", "exit"})


async def sequence(walk: Walk, frame: Frame, steps: Steps) -> Result:
    """Runs steps in order. Returns the last one's output, or the `Unwind` that stopped them."""
    result: Result = None
    passed_over = None
    for step in steps:
        if walk.halts and (halt := frame.halted()) and not _was_entered(frame, step, halt):
            if not halt.inherited:
                return halt
            passed_over = halt  # it may be new in the definition, with finished steps after it
            continue
        result = await _step(walk, frame.enter(step))
        if type(result) is Unwind:
            return result
        frame.names[step.id] = result
        if result is not None:
            frame.last = (step, result)
    return passed_over or result


def _was_entered(frame: Frame, step: Step, halt: Unwind) -> bool:
    inner = frame.enter(step)
    return inner.has(STARTED) or inner.has(ENDED) or (halt.inherited and inner.has(CARRY))


async def _step(walk: Walk, frame: Frame) -> Result:
    step, ended = frame.step, frame.get(ENDED)
    began = ended.began if ended is not None else step.when is None or frame.has(STARTED)
    try:
        if ended is not None and _stands(frame, ended):
            result = _recall(walk, frame, ended)
        else:
            if walk.tasks.suspending:
                raise Suspend
            if not (began := began or (step.when is not None and bool(walk.render(frame, step.when, "when")))):
                frame.put(ENDED, Ended(at=walk.host.now(), status="skipped", began=False))
                return None
            result = await KINDS[step.kind](walk, frame, step)
            if not frame.has(ENDED):
                frame.put(ENDED, _ending(walk, frame, result))
    except Failed as failed:
        error = failed.failure.but(step=step.id, path=frame.path)
        if not frame.has(ENDED):
            frame.put(ENDED, Ended(at=walk.host.now(), status="failed", error=error, began=began))
        result = await ladder.climb(walk, frame, error, own_handlers=not loops.gave_up(frame))
    result = frame.halt or result
    if step.finalize and began:
        result = await _finalize(walk, frame, result)
    return None if type(result) is Unwind and result.target is frame else result


def _stands(frame: Frame, ended: Ended) -> bool:
    """Whether the recorded ending is all that a replay needs of this step."""
    if not frame.has(STARTED):
        return True
    if ended.by is not None:
        return not frame.step.bodies() and frame.step.kind != "exit"
    return frame.step.kind not in _WALKED_AGAIN or (frame.step.kind == "wait_for" and ended.status == "failed")


def _recall(walk: Walk, frame: Frame, ended: Ended) -> Result:
    if ended.error is not None:
        raise Failed(ended.error)
    if ended.by is not None:
        return frame.halted()
    if isinstance(frame.step, Effect) and ended.began:
        return effects.recall(walk, frame, frame.step, ended)
    return ended.value


def _ending(walk: Walk, frame: Frame, result: Result) -> Ended:
    now = walk.host.now()
    result = frame.halt or result
    if type(result) is not Unwind:
        return Ended(at=now, value=result)
    origin = result.origin and result.origin.step
    arose_here = any(inner.id == origin for inner in descend((frame.step,)))
    if not arose_here:
        return Ended(at=now, status="cancelled", by=result.target.address)
    return Ended(at=now, status="failed" if result.error else "completed", by=result.target.address)


async def _finalize(walk: Walk, frame: Frame, result: Result) -> Result:
    earlier = result.error if type(result) is Unwind else None
    failure = await cleanup.finalize(walk, frame, frame.step.finalize, earlier)
    if failure is None:
        return result
    site = replace(frame, address=frame.address.aside(Aside.FINALIZE))
    substitute = await ladder.climb(walk, site, failure)
    if type(substitute) is Unwind:
        return substitute.to(frame) if substitute.target is site else substitute
    return result if type(result) is Unwind else substitute
