"""Refuses to go on with parked work that builds on a step which the parked work around it has since undone.

That undo may be recorded in the same run, in a run that called it, or in a redrive of either.
"""

from functools import partial

from mendflow.engine.redrive import history
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.occurrences import failed_step
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.journal.address import WORKFLOW, Address, scopes_to
from mendflow.journal.entries import Entries
from mendflow.journal.fields import ENDED, OUTCOME, PARKED, STARTED, UNDO
from mendflow.journal.records import Ended, Scope
from mendflow.store.database import Db
from mendflow.store.queries import journal, runs
from mendflow.store.queries.runs import RunRow


async def refuse(core: TxCore, past: Past) -> None:
    """Does nothing for a run that is neither parked work nor a redrive of some."""
    if (own := past.scope) is None or (failed := past.park.address if past.park else failed_step(past)) is None:
        return
    undoers, callers = await core.store.read(
        lambda db: (_own_undoers(core, db, past, own, failed), _callers(core, db, past.row))
    )
    if undoers:
        steps = {step: ended for step, ended in _built_on(past, failed).items() if not past.holds(own, step)}
        await core.store.read(partial(_refuse_if_undone, core, steps, failed, undoers))
    for caller, child, undoers in callers:
        above = await history.recall(core, caller)
        for call in (address for address, _ in above.entries.each(STARTED) if above.child_of(address) == child):
            await core.store.read(partial(_refuse_if_undone, core, _built_on(above, call), call, undoers))


def _own_undoers(core: TxCore, db: Db, past: Past, own: Scope, failed: Address) -> list[str]:
    """The runs that may have undone a step of this one. Most parked work has none around it, and needs no search."""
    lineage = runs.lineage(db, past.row)
    recorded = [past.entries, *(_on_the_way(core, db, run, failed) for run in lineage[1:])]
    parks = (park for entries in recorded for _, record in entries.each(PARKED) for park in record.parks)
    is_nested = any(park.scope != own and past.holds(park.scope, failed) for park in parks)
    return runs.rolled_back(db, lineage[-1]) if is_nested else []


def _callers(core: TxCore, db: Db, row: RunRow) -> list[tuple[str, str, list[str]]]:
    """The runs above this one in which something may have been undone, each with its child and the runs that did it."""
    found = []
    while child := next((each for id in runs.lineage(db, row) if (each := core.run(db, id)).awaited), None):
        caller = runs.get(db, str(child.parent))
        if caller is None or caller.status != "warning":  # a failed caller's redrive checks what its calls were given
            break
        if undoers := runs.rolled_back(db, runs.lineage(db, caller)[-1]):
            found.append((caller.id, child.id, undoers))
        row = caller
    return found


def _built_on(past: Past, address: Address) -> dict[Address, Ended]:
    """The finished steps up to this one that belong to no parked work beside it."""
    last, scopes = past.at(address, ENDED), scopes_to(address.scope)
    parks = (park for _, record in past.entries.each(PARKED) for park in record.parks)
    beside = [park.scope for park in parks if park.scope.indexes in scopes and not past.holds(park.scope, address)]
    return {
        step: ended
        for step, ended in past.entries.each(ENDED)
        if last and ended.status == "completed" and ended.seq <= last.seq and step.scope in scopes
        if not any(past.holds(scope, step) for scope in beside)
    }


def _refuse_if_undone(core: TxCore, steps: dict[Address, Ended], last: Address, undoers: list[str], db: Db) -> None:
    for run in undoers if steps else ():
        entries = _on_the_way(core, db, run, last)
        for step, owed in entries.each(UNDO):
            ended = entries.at(step, ENDED)
            # A step that was done anew after its undo has another time. A child's own steps are checked in the child.
            is_same = ended is not None and step in steps and ended.at == steps[step].at
            if is_same and owed.state == "undone" and not (step == last and owed.child):
                raise refusal(
                    f"{step.path} was undone by the rollback of the parked work around this, which builds on it. "
                    "Roll this back too, or dismiss it"
                )


def _on_the_way(core: TxCore, db: Db, run: str, address: Address) -> Entries:
    """The records of the step's scope and of those around it, without the outcome, which lists every park."""
    rows = (row for scope in scopes_to(address.scope) for row in journal.of_scope(db, run, scope))
    return journals.entries(core.unpacker(db), (row for row in rows if (row[0], row[1]) != WORKFLOW.at(OUTCOME)))
