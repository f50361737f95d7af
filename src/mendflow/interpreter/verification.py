"""`verify`: steps that find out whether an attempt with an unknown outcome took effect."""

from mendflow.base.errors import Failure
from mendflow.definition.tree import Action, Steps, last_steps
from mendflow.interpreter import doubts, ladder, recollection
from mendflow.interpreter.frames import Frame, Names, Unwind
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import Aside
from mendflow.journal.directives import Directive
from mendflow.journal.fields import ANSWER, DECISION, ENDED, STARTED, attempt
from mendflow.journal.records import Answer, Decision, Doubt

DEFAULT_AFTER = 10


async def find_out(walk: Walk, frame: Frame[Action], doubt: Doubt, label: str) -> Answer | None:
    """Runs the `verify` of the frame's action; `label` tells this time from others. None if it cannot tell."""
    step = frame.step
    assert step.verify is not None
    if key := doubt.error.idempotency_key:
        await doubts.outlast_threads(walk, key)
    if given := await _given(walk, frame):
        return given
    await walk.tasks.wait(None, _earliest(frame, step))

    names = Names(frame.names, recollection.of_call(frame) | {"error": doubt.error.public()})
    aside = frame.aside(Aside.VERIFY, names, label)
    output = await walk.sequence(walk, walk.recall_halt(aside), step.verify.steps)
    if given := await _given(walk, frame):
        return given
    failure = aside.halt.error if aside.halt else None
    if failure is None and (isinstance(output, Unwind) or not _last_step_finished(aside, step.verify.steps)):
        message = f"The `verify` of {frame.path} gave no answer, as its last step did not finish"
        failure = Failure("VerifyError", message, step=step.id, path=frame.path)
    if failure is None:
        return Answer(doubt=doubt, applied=bool(output), by="verify", value=output or None)
    if not aside.has(DECISION):
        ladder.record(walk, aside, Decision(directive=Directive.VERIFY, error=failure))
    return None


async def _given(walk: Walk, frame: Frame[Action]) -> Answer | None:
    """The answer that the attempt's own thread has given meanwhile, if it has."""
    answer = await walk.host.stored(frame.address, ANSWER)
    return answer if answer is not None and answer.state == "given" else None


def _earliest(frame: Frame[Action], step: Action) -> float:
    """The earliest time to verify, so that a request that was still on its way has had time to arrive."""
    assert step.verify is not None
    started = frame.get(STARTED)
    if started is None or (last := frame.get(attempt(started.failures))) is None:
        return 0
    if step.verify.after is not None:
        return last.at + step.verify.after
    # Nobody saw a cut-off request end, so the service may work on it for the whole of the attempt's timeout.
    was_cut_off = step.action == "http" and last.error.kind in ("server", "terminated")
    return max(last.at, last.since + (step.timeout.attempt or 0) * was_cut_off) + DEFAULT_AFTER


def _last_step_finished(aside: Frame, steps: Steps) -> bool:
    """A step that was skipped, or that the run went on from, gives null. That must not be read as a no."""
    for step in last_steps(steps):
        inner = aside.enter(step)
        ended, decision = inner.get(ENDED), inner.get(DECISION)
        has_substitute = decision is not None and decision.directive in (Directive.RESUME, Directive.CATCH)
        if ended is not None and ended.status != "completed" and not has_substitute:
            return False
    return True
