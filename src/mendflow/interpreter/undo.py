"""A rollback: running the pending `undo` of each finished step, latest first."""

from mendflow.base.context import uuid_of
from mendflow.base.errors import Failed, Failure
from mendflow.definition.layout import data_read, same_effect, ways
from mendflow.definition.tree import Effect, Workflow
from mendflow.interpreter import cleanup, doubts, keys, recollection
from mendflow.interpreter.frames import Frame, Names, lone_frame
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import Address, Aside
from mendflow.journal.fields import STARTED, UNDO
from mendflow.journal.records import PendingUndo

_MOST_LISTED = 20


def source_of(own: Workflow, current: Workflow, id: str) -> tuple[Effect, Workflow]:
    """The step whose `undo` takes this one back, and its definition: the current one, if that has an undo for it."""
    mended = same_effect(own, current, id)
    step = ways(own).step(id)
    assert isinstance(step, Effect)
    return (mended, current) if mended is not None and mended.undo else (step, own)


async def roll_back(walk: Walk, current: Workflow, request: str | None, reason: Failure | None) -> Failure | None:
    """Runs the undo steps that are due for that request, or else all pending ones. One failure stops no other."""
    failures: list[tuple[Address, Failure]] = []
    for address, owed in reversed(await walk.host.find(UNDO)):
        if request is not None and owed.request != request:
            continue
        if owed.state in ("due" if request else "owed", "asked"):
            frame = await _frame(walk, current, address, owed)
            owed.error = await _undo(walk, frame, owed, reason)
            owed.state = "failed" if owed.error else "undone"
            frame.put(UNDO, owed)
        if owed.state == "failed" and owed.error is not None:
            failures.append((address, owed.error))
    return _inconsistent(failures, reason) if failures else None


async def _frame(walk: Walk, current: Workflow, address: Address, owed: PendingUndo) -> Frame[Effect]:
    """The step's frame, with the names that it saw. Those that it did not store come from the journal."""
    step, definition = source_of(walk.workflow, current, address.step)
    saved = owed.value or {}
    if data_read(step.undo) <= saved.keys():
        records = await walk.records_of(address.scope) if address.scope else walk.root.records
        frame = lone_frame(address, step, records, walk.root.names)
    else:
        frame = await recollection.frame_at(walk, address, step, definition)
    frame.names = Names(frame.names, saved | recollection.of_call(frame) | {"vars": definition.vars})
    return frame


async def _undo(walk: Walk, frame: Frame[Effect], owed: PendingUndo, reason: Failure | None) -> Failure | None:
    try:
        if owed.child is not None:
            return await _undo_child(walk, frame, owed, owed.child)
        if owed.receipt is not None:
            await walk.host.revert(owed.receipt)
            return None
    except Failed as failed:
        return failed.failure
    started = frame.get(STARTED)
    if started is not None and (started.failures or started.salt):  # a thread of an earlier attempt may still act
        await doubts.outlast_threads(walk, uuid_of(keys.seed(walk.run_id, frame.address, started.salt)))
    names = frame.names
    names["error"] = names["error"] or (reason and reason.public())  # in a `catch`, the step saw an error of its own
    return await cleanup.run_aside(walk, frame.aside(Aside.UNDO, names), frame.step.undo)


async def _undo_child(walk: Walk, frame: Frame[Effect], owed: PendingUndo, child: str) -> Failure | None:
    if owed.state != "asked":
        await walk.host.ask_child(child, "rollback")
        owed.state = "asked"
        frame.put(UNDO, owed)
    outcome = await cleanup.child_ending(walk, child)
    if unsure := [doubt for doubt in outcome.doubts if doubt.address.lies_in_aside(Aside.UNDO)]:
        doubts.inherit(walk, frame, unsure)
    return outcome.undo_error


def has_failed(error: Failure) -> bool:
    """Whether this error of a run says that an undo has failed, in that run or in a child."""
    while error.kind == "child_workflow" and error.cause is not None:
        error = error.cause
    return error.type == "InconsistencyError" and isinstance(error.details, dict) and "failed_undos" in error.details


def _inconsistent(failures: list[tuple[Address, Failure]], reason: Failure | None) -> Failure:
    address, first = failures[0]
    more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
    listed = [{"path": where.path, "error": error.public()} for where, error in failures[:_MOST_LISTED]]
    return Failure(
        "InconsistencyError",
        f"The undo of {address.path} failed{more}: {first.type}: {first.message}",
        details={"failed_undos": listed, "count": len(failures)},
        step=address.step,
        path=address.path,
        cause=reason,
    )
