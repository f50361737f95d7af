"""`call`: a child run is the attempt, and a retry goes on where the last child stopped."""

from mendflow.base.errors import Failed, Failure
from mendflow.base.values import decode, encode
from mendflow.definition.tree import Call
from mendflow.interpreter import cleanup, doubts, effects, payloads, retry
from mendflow.interpreter.frames import Frame, Result, Unwind
from mendflow.interpreter.host import ChildRequest
from mendflow.interpreter.walk import Walk
from mendflow.journal.directives import Directive
from mendflow.journal.fields import CHILD_PARKS, DOUBTED, ENDED, STARTED, UNDO
from mendflow.journal.records import Ended, Outcome, Parked, Started


async def call(walk: Walk, frame: Frame[Call], step: Call) -> Result:
    """Starts the child run and waits for its output, retrying as the step's policy allows."""
    carry = effects.carried(frame)
    workflow = walk.render(frame, step.workflow, "workflow")
    started = frame.get(STARTED)
    if started is None:
        params = effects.parameters(walk, frame, step, carry)
        await payloads.check(walk, params, "input")
        started = effects.begin(walk, frame, params, carry)
    while True:
        if started.since is None:
            if started.until is not None and (halt := await walk.tasks.wait(frame, started.until)):
                return halt
            # A body's record may hold a long text in pieces.
            input = started.value if walk.workflow.body is None else decode(encode(started.value))
            request = ChildRequest(workflow, input, step.wait, started.child)
            if started.child is None and carry is not None:
                request.continues, request.edits = carry.child, carry.edits
            if not step.wait and request.continues is None:
                request.address = frame.address
            started.child = await walk.host.start_child(request)
            started.since = walk.host.now()
            frame.put(STARTED, started)
        if not step.wait:
            return _finish(walk, frame, {"run": started.child})
        outcome, expired = await _await_child(walk, frame, started)
        _inherit(walk, frame, started, outcome)
        if outcome.error is None:
            return _finish(walk, frame, outcome.value)
        if outcome.status == "cancelled" and (halt := frame.halted()):
            return halt
        if expired and outcome.status == "cancelled":
            error = retry.timed_out(frame, started, expired, in_flight=bool(outcome.doubts))
        else:
            error = _child_failed(workflow, started, outcome.status, outcome.error, bool(outcome.doubts))
        error = retry.note_failure(walk, frame, started, error)
        started.used += 1
        if outcome.undo_error is not None or not all(doubt.is_repeatable(walk.host.now()) for doubt in outcome.doubts):
            raise Failed(error)
        retry.schedule(walk, frame, started, error)


async def _await_child(walk: Walk, frame: Frame[Call], started: Started) -> tuple[Outcome, str | None]:
    """The child's outcome, and the timeout that it was stopped for."""
    step = frame.step
    child = started.child
    assert child is not None and started.since is not None
    limits = {
        "total": retry.deadline(step, started),
        "attempt": step.timeout.attempt and started.since + step.timeout.attempt,
    }
    until, which = min(((limit, which) for which, limit in limits.items() if limit), default=(None, None))
    found = await walk.tasks.wait(frame, until, child, lambda: walk.host.child_outcome(child))
    if isinstance(found, Outcome):
        late = until is not None and walk.host.now() >= until
        return found, which if late else None
    # Only a cancel has the child roll back by itself. Otherwise it just stops, and this run decides about undo.
    cancelled = isinstance(found, Unwind) and found.directive == Directive.CANCEL and not await doubts.standing(walk)
    await walk.host.ask_child(child, "cancel" if cancelled else "abandon")
    return await cleanup.child_ending(walk, child), which if found is None else None


def _inherit(walk: Walk, frame: Frame[Call], started: Started, outcome: Outcome) -> None:
    """Takes over what the child leaves open: its doubts, its parked work and its undo steps."""
    for field in (DOUBTED, CHILD_PARKS, UNDO):
        frame.drop(field)
    if outcome.doubts:
        doubts.inherit(walk, frame, outcome.doubts)
    if outcome.parks:
        frame.put(CHILD_PARKS, Parked(parks=outcome.parks))
        walk.count().parks = True
    has_own_undo = outcome.error is None and frame.step.undo
    may_owe = outcome.owes or outcome.doubts or outcome.status == "terminated"
    if may_owe and not has_own_undo and not cleanup.is_aside(frame):
        cleanup.owe(walk, frame, child=started.child)


def _finish(walk: Walk, frame: Frame[Call], output: Result) -> Result:
    ended = frame.put(ENDED, Ended(at=walk.host.now(), value=output))
    if frame.step.undo:
        cleanup.owe_undo(walk, frame, frame.step, ended)
    return output


def _child_failed(workflow: str, started: Started, status: str, cause: Failure, unknown: bool) -> Failure:
    what = "failed" if status == "failed" else f"was {status}"
    return Failure(
        "ChildWorkflowError",
        f"The child run of {workflow} {what}: {cause.message}",
        "child_workflow",
        retryable=cause.retryable,
        details={"workflow": workflow, "run": started.child},
        outcome_unknown=unknown,
        cause=cause,
        retry_after=cause.retry_after,
        from_code=cause.from_code,
    )
