"""An attempt whose work goes on elsewhere. It waits durably, like `wait_for`, and a crash does not cut it off."""

from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json
from mendflow.definition.tree import Action
from mendflow.interpreter import retry
from mendflow.interpreter.frames import Frame, Result, Unwind
from mendflow.interpreter.walk import Walk
from mendflow.journal.fields import STARTED
from mendflow.journal.records import Started


async def see_through(
    walk: Walk, frame: Frame[Action], started: Started, params: Json, context: Context, expendable: bool
) -> Result:
    """Waits for the outcome of work that goes on elsewhere, and asks it to stop on a halt or a timeout.

    After a halt the outcome is still awaited, so that it can be undone, unless the action is `expendable`.
    Gives the output, a `Failure` or an `Unwind`.
    """
    assert started.pending is not None
    work = walk.host.pending(params, context, started.pending)
    until, topic = retry.deadline(frame.step, started), context.idempotency_key
    while True:
        found = await walk.tasks.wait(None if started.called_off else frame, until, topic, work.outcome)
        if not isinstance(found, Unwind):
            break
        work.call_off()
        if expendable:
            return found
        started.called_off = True
        frame.put(STARTED, started)
    started.pending, started.called_off = None, False  # stored with the attempt's end, or not needed after it
    if found is None:
        return retry.timed_out(frame, started, "total", in_flight=True).but(cause=work.call_off())
    (outcome,) = found
    if isinstance(outcome, Failure):
        was_cancelled = any(link.kind == "cancelled" for link in outcome.chain())
        return (was_cancelled and not outcome.outcome_unknown and frame.halted()) or outcome
    try:
        walk.encoded(outcome, "output")
    except Failed as failed:
        return failed.failure.but(outcome_unknown=True)
    return outcome
