"""Refuses to go on with parked work that builds on a step which the parked work around it has since undone.

That undo may be recorded in the same run, in a run that called it, or in a redrive of either. Only the scopes on the
way to the work are read, so the check costs the same however much other work those runs have parked.
"""

from collections.abc import Iterator

from mendflow.engine.redrive import nested
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.occurrences import failed_step
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.runs import bodies, journals
from mendflow.engine.transaction import TxCore
from mendflow.journal.address import WORKFLOW, Address, scopes_to, sequels_scope
from mendflow.journal.entries import Entries
from mendflow.journal.fields import CHILD_PARKS, ENDED, OUTCOME, PARKED, REDRIVEN, REOPENED, STARTED, UNDO
from mendflow.journal.records import Declared, Ended, Started
from mendflow.store.database import Db
from mendflow.store.queries import journal, runs
from mendflow.store.queries.runs import RunRow
from mendflow.store.unpacking import WaryUnpacker

_CALLERS_REMEMBERED = 32  # as deep as calls nest
_calls: dict[str, dict[str, Address]] = {}  # by ended run, the call that started each child


def refuse(core: TxCore, db: Db, past: Past) -> None:
    """Does nothing for a run that is neither parked work nor a redrive of some."""
    if (own := past.scope) is None or (failed := past.park.address if past.park else failed_step(past)) is None:
        return
    if undone := _undone(core, db, past.row, failed):
        steps = {step: ended for step, ended in _built_on(past, failed).items() if not past.holds(own, step)}
        _refuse_if_among(steps, undone)
    for caller, call in _callers(core, db, past.row):
        if undone := _undone(core, db, caller, call):
            entries = _on_the_way(core, db, caller.id, call)
            workflow = bodies.with_calls(core.catalog.version_in(db, caller.version), entries)
            _refuse_if_among(_built_on(Past(caller, workflow, None, None, entries), call), undone)


def _callers(core: TxCore, db: Db, row: RunRow) -> Iterator[tuple[RunRow, Address]]:
    """The runs above this one, each with the call that leads here."""
    while child := next((each for each in _lineage(core, db, row) if each.awaited), None):
        # A rollback hands a child over to a redrive. A failed caller's own redrive checks what its calls were given.
        above = _lineage(core, db, parent) if (parent := runs.get(db, str(child.parent))) else []
        if (caller := next((each for each in above if each.status == "warning"), None)) is None:
            return
        if (call := _calls_of(core, db, caller.id).get(child.id)) is not None:
            yield caller, call
        row = caller


def _lineage(core: TxCore, db: Db, row: RunRow) -> list[RunRow]:
    return [row, *(core.run(db, id) for id in runs.lineage(db, row)[1:])]


def _calls_of(core: TxCore, db: Db, run: str) -> dict[str, Address]:
    """A child does not know its call. The search for it is remembered, as each of its siblings will ask too."""
    if (found := _calls.get(run)) is None:
        starts = journals.of_kinds(_sparing(core, db), db, run, Started).each(STARTED)
        if len(_calls) >= _CALLERS_REMEMBERED:
            _calls.clear()
        found = _calls[run] = {started.child: call for call, started in starts if started.child}
    return found


def _undone(core: TxCore, db: Db, row: RunRow, last: Address) -> set[tuple[Address, float]]:
    """The steps on the way to this one that a rollback has undone or is undoing, each with the time of its end."""
    lineage, found = _lineage(core, db, row), set()
    related = {each.id: each for each in lineage}
    for run in (queue := list(lineage)):
        for scope in scopes_to(last.scope) if run.status == "warning" else ():
            sequels = journals.entries(core.unpacker(db), journal.of_scope(db, run.id, sequels_scope(scope)))
            for later in (each for _, first in sequels.each(REDRIVEN) for each in nested.tries(db, str(first.value))):
                queue += [later] * (related.setdefault(later.id, later) is later)
        if run.status in ("completed", "warning"):
            may_have_undone = journals.record(core, db, run.id, WORKFLOW, REOPENED) is not None
        else:
            may_have_undone = run not in lineage  # what a failed run had undone, its own redrive has done again
        entries = _on_the_way(core, db, run.id, last) if may_have_undone else Entries()
        for step, owed in entries.each(UNDO):
            at = owed.at or (ended.at if (ended := entries.at(step, ENDED)) else None)
            # A child's own steps are checked in the child.
            if at and owed.state in ("due", "asked", "undone") and not (step.origin()[1] == last and owed.child):
                found.add((step.origin()[1], at))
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


def _refuse_if_among(steps: dict[Address, Ended], undone: set[tuple[Address, float]]) -> None:
    for step, ended in steps.items():
        if (step, ended.at) in undone:  # a step that was done anew after its undo has another time
            raise refusal(
                f"{step.path} was undone by the rollback of the parked work around this, which builds on it. "
                "Roll this back too, or dismiss it"
            )


def _on_the_way(core: TxCore, db: Db, run: str, address: Address) -> Entries:
    """The records of the step's scope and of those around it, without those that list every park."""
    rows = (row for scope in scopes_to(address.scope) for row in journal.of_scope(db, run, scope))
    return journals.entries(_sparing(core, db), (row for row in rows if not row[1].endswith((OUTCOME, CHILD_PARKS))))


def _sparing(core: TxCore, db: Db) -> WaryUnpacker:
    """Leaves large values unread, such as a loop's list."""
    return WaryUnpacker(core.vault, db, lambda _: False, largest=0, spared=Declared)
