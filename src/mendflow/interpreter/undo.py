"""A rollback: running the pending `undo` of each finished step, latest first."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from heapq import merge
from math import inf

from mendflow.base.context import uuid_of
from mendflow.base.errors import Failed, Failure
from mendflow.definition.layout import RESULT, data_read, same_effect, ways
from mendflow.definition.tree import Effect, Workflow
from mendflow.interpreter import cleanup, doubts, keys, recollection
from mendflow.interpreter.frames import Frame, Names, lone_frame
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import Address, Aside, scopes_to
from mendflow.journal.fields import ENDED, FOCUS, STARTED, UNDO
from mendflow.journal.records import PendingUndo
from mendflow.journal.scopes import ScopeRecords, Unwritten

Recall = Callable[[str], Awaitable[tuple[Workflow, dict[str, ScopeRecords]]]]  # as `Host.recall`

_MOST_LISTED = 20


def source_of(own: Workflow, current: Workflow, id: str) -> tuple[Effect, Workflow]:
    """The step whose `undo` takes this one back, and its definition: the current one, if that has an undo for it."""
    mended = same_effect(own, current, id)
    step = ways(own).step(id)
    assert isinstance(step, Effect)
    return (mended, current) if mended is not None and mended.undo else (step, own)


async def definition_of(own: Workflow, address: Address, owed: PendingUndo, recall: Recall) -> Workflow:
    """The definition that this undo is owed under. That is the run's own, unless it was taken over from another."""
    if (home := address.origin()[0]) is not None:
        own, _ = await recall(home)
    if owed.source is not None and not (isinstance(step := ways(own).find(address.step), Effect) and step.undo):
        own, _ = await recall(owed.source)
    return own


def remembering(recall: Recall) -> Recall:
    """Makes `recall` read a run once for all of its steps."""
    known: dict[str, tuple[Workflow, dict[str, ScopeRecords]]] = {}

    async def remembered(run: str) -> tuple[Workflow, dict[str, ScopeRecords]]:
        if run not in known:
            known[run] = await recall(run)
        return known[run]

    return remembered


async def roll_back(walk: Walk, current: Workflow, request: str | None, reason: Failure | None) -> Failure | None:
    """Runs the undo steps that are due for that request, or else all pending ones. One failure stops no other."""
    while request is None and walk.root.has(FOCUS) and not await walk.host.gather_undos():
        await walk.tasks.wait(None, walk.host.now() + cleanup.SECONDS_BETWEEN_LOOKS)
    failures: list[tuple[Address, Failure]] = []
    recall = remembering(walk.host.recall)
    for address, owed in await _latest_first(walk, request):
        if owed.state in ("due" if request else "owed", "asked"):
            frame = await _frame(walk, current, address, owed, recall)
            owed.error = await _undo(walk, frame, owed, reason)
            owed.state = "failed" if owed.error else "undone"
            frame.put(UNDO, owed)
        if owed.state == "failed" and owed.error is not None:
            failures.append((address, owed.error))
    return _inconsistent(failures, reason) if failures else None


async def _latest_first(walk: Walk, request: str | None) -> list[tuple[Address, PendingUndo]]:
    """The steps of one run go by the order of their records, and those of different runs by the clock."""
    found = [pair for pair in reversed(await walk.host.find(UNDO)) if request in (None, pair[1].request)]
    if all(owed.at is None for _, owed in found):
        return found
    ends = {address: ended.at for address, ended in await walk.host.find(ENDED)}
    by_run: dict[str | None, list[tuple[Address, PendingUndo]]] = defaultdict(list)
    for address, owed in found:
        by_run[address.origin()[0]].append((address, owed))
    return list(
        merge(*by_run.values(), key=lambda pair: (pair[1].at or ends.get(pair[0], inf), pair[1].seq), reverse=True)
    )


async def _frame(walk: Walk, current: Workflow, address: Address, owed: PendingUndo, recall: Recall) -> Frame[Effect]:
    """The step's frame, with the names that it saw. Those that it did not store come from its run's journal."""
    step, definition = source_of(await definition_of(walk.workflow, address, owed, recall), current, address.step)
    saved, (home, there) = owed.value or {}, address.origin()
    if home is None and not data_read(step.undo) <= saved.keys():
        seen = frame = await recollection.frame_at(walk, address, step, definition)
    else:
        records = await walk.records_of(address.scope) if address.scope else walk.root.records
        seen = frame = lone_frame(address, step, records, walk.root.names)
    if home is not None and owed.child is None:
        own, scopes = await recall(home)
        around = [scopes.get(scope) or ScopeRecords(scope, Unwritten()) for scope in scopes_to(there.scope)]
        seen = recollection.frame_in(walk, own, around, there, step, definition)
    frame.names = Names(seen.names, saved | recollection.of_call(seen) | {"vars": definition.vars})
    if home is not None and address.step in saved:  # an answer gave this output, and that run's records predate it
        frame.names[RESULT] = saved[address.step]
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
        owed.state = "asked"
        frame.put(UNDO, owed)
    outcome = await cleanup.child_rollback(walk, child, owed)
    unsure = [doubt for doubt in outcome.doubts if doubt.address.lies_in_aside(Aside.UNDO)]
    if unsure and (owed.within is None or outcome.undo_error):  # or they are of the child's other scopes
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
