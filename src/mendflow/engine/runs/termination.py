"""What a terminated run leaves behind. Each attempt that was cut off is recorded with an unknown outcome."""

import math

from msgspec.structs import replace

from mendflow.base.context import uuid_of
from mendflow.base.errors import Failure
from mendflow.definition.builtins import sends_key
from mendflow.definition.layout import is_main_step, ways
from mendflow.definition.tree import Action, Workflow
from mendflow.engine.core import Core
from mendflow.engine.runs import bodies, children, journals
from mendflow.engine.transaction import Tx
from mendflow.interpreter import keys
from mendflow.interpreter.doubts import KEY_LIFE
from mendflow.journal.address import Address, Aside
from mendflow.journal.entries import Entries
from mendflow.journal.fields import DOUBTED, ENDED, STARTED, UNDO, attempt
from mendflow.journal.records import Attempt, Doubt, Doubted, Ended, Outcome, PendingUndo, Started
from mendflow.journal.scopes import ScopeRecords
from mendflow.store.database import Db
from mendflow.store.queries import journal, runs
from mendflow.store.queries.runs import RunRow

TERMINATED = Failure("TerminatedError", "The run was terminated", "terminated")


def living_children(db: Db, run: str) -> list[str]:
    """The ids of the awaited children that have not ended. They end first, so the parent learns their doubts."""
    return [child.id for child in runs.open_children(db, run) if child.ended_at is None]


def pass_on(tx: Tx, row: RunRow) -> None:
    """Terminates the run's children, and releases it until one of them has ended."""
    living = living_children(tx.db, row.id)
    for child in living:
        tx.wake(child, ask="terminate")
    runs.release(tx.db, row, "waiting", None if living else tx.now, tx.now)
    tx.news.due = True


async def conclude(core: Core, row: RunRow, root: ScopeRecords) -> Outcome:
    """Records the attempts and undos that termination cut off, and returns the run's outcome. Commit before calling."""
    changes, outcome = await left_behind(core, row)
    root.put_all(changes)
    return outcome


async def left_behind(core: Core, row: RunRow) -> tuple[Entries, Outcome]:
    """The records that the run's termination would add now, and its outcome."""

    def read(db: Db) -> Entries:
        unpacker = journals.unpacker_for(core, db, core.catalog.version_in(db, row.version))
        return journals.of_kinds(unpacker, db, row.id, Started, Ended, Doubted, PendingUndo)

    entries = await core.store.read(read, heavy=await core.store.read(lambda db: journal.is_long(db, row.id)))
    workflow, cut_off, changes = await core.catalog.version(row.version), [], Entries()
    workflow = workflow if workflow.body is None else await bodies.of_run(core, row.id, workflow)
    for address, started in entries.each(STARTED):
        if entries.at(address, ENDED) is None:
            if started.child is not None:
                changes |= await _left_by_child(core, workflow, address, started.child)
            elif started.since is not None or started.unknown_since is not None:
                changes |= _cut_off(core, row, workflow, address, started)
                cut_off.append(address)
    changes |= _unfinished_undos(entries)
    entries |= changes
    doubted = sorted((record for _, record in entries.each(DOUBTED)), key=lambda record: record.seq or math.inf)
    origin = cut_off[0] if len(cut_off) == 1 and not cut_off[0].asides else None
    doubts = [doubt for record in doubted for doubt in record.doubts]
    return changes, Outcome(status="terminated", error=TERMINATED, doubts=doubts, origin=origin)


def _cut_off(core: Core, row: RunRow, workflow: Workflow, address: Address, started: Started) -> Entries:
    step, now = ways(workflow).step(address.step), core.now()
    assert isinstance(step, Action)
    key = uuid_of(keys.seed(row.id, address, started.salt))
    message = "The run was terminated while an attempt may have taken effect"
    error = TERMINATED.but(message=message, step=step.id, path=address.path, outcome_unknown=True, idempotency_key=key)
    since = started.unknown_since or started.since or now
    after = replace(started, since=None, unknown_since=since, verifying=None)
    changes = Entries({address.at(STARTED): after})
    if started.since is not None:
        after.failures += 1
        changes[address.at(attempt(after.failures))] = Attempt(since=started.since, at=now, error=error)
    changes[address.at(ENDED)] = Ended(at=now, status="failed", error=error)
    expires = since + KEY_LIFE if sends_key(step.action, started.value) else None
    doubt = Doubt(row.id, address, step.idempotent(started.value), error, "", bool(step.undo), expires)
    if doubt.matters:
        changes[address.at(DOUBTED)] = Doubted(doubts=[doubt])
    return changes


async def _left_by_child(core: Core, workflow: Workflow, call: Address, child: str) -> Entries:
    row, outcome = await core.store.read(lambda db: (runs.get(db, child), children.outcome(core, db, child)))
    if row is not None and row.awaited and row.ended_at is None:
        _, outcome = await left_behind(core, row)
    changes = Entries()
    if outcome is not None and outcome.doubts:
        doubts = [replace(doubt, via=f"{call.path}/{doubt.via}") for doubt in outcome.doubts]
        changes[call.at(DOUBTED)] = Doubted(doubts=doubts)
    if outcome is not None and is_main_step(workflow, ways(workflow)[call.step]):
        changes[call.at(UNDO)] = PendingUndo(child=child)
    return changes


def _unfinished_undos(entries: Entries) -> Entries:
    """A step that is half undone can be neither kept nor run again, so its undo counts as failed."""
    begun = [address for address in entries if address.lies_in_aside(Aside.UNDO)]
    return Entries(
        (step.at(UNDO), replace(owed, state="failed", error=TERMINATED))
        for step, owed in entries.each(UNDO)
        if owed.state == "asked"
        or (owed.state == "owed" and any(each.lies_in(step.aside(Aside.UNDO)) for each in begun))
    )
