"""Refuses to go on with parked work that builds on a step which the parked work around it has since undone.

That undo may be recorded in the same run, in a run that called it, or in a redrive of either. Only the scopes on the
way to the work are read, so the check costs the same however much other work those runs have parked.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from mendflow.engine.redrive import nested, relatives
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.runs import bodies, journals
from mendflow.engine.transaction import TxCore
from mendflow.journal import codec
from mendflow.journal.address import WORKFLOW, Address, scopes_to
from mendflow.journal.entries import Entries
from mendflow.journal.fields import CHILD_PARKS, ENDED, FOCUS, OUTCOME, PARKED, REOPENED, UNDO
from mendflow.journal.records import PendingUndo, Scope
from mendflow.store.database import Db
from mendflow.store.queries import journal, runs
from mendflow.store.queries.runs import RunRow

_UNDOING = frozenset({"due", "asked", "undone", "failed"})  # an undo that failed may have landed, and is still owed
_Done = tuple[Address, float]  # a step and the time of its end, which differs if it was done anew after its undo


class _Point(NamedTuple):
    """Where the work branches off from a run: a step that parked it, or a call that leads to it."""

    run: RunRow
    step: Address
    scope: Scope | None = None  # what was parked there


def refuse(core: TxCore, db: Db, past: Past) -> None:
    """Does nothing for a run that is neither parked work nor a redrive of some."""
    if (own := past.scope) is None:
        return
    parked = [_Point(past.row, past.park.address, own)] if past.park else []
    if undone := _undone(core, db, past.row, own.indexes):
        _refuse_if_among(_built_on(core, db, [*parked, *_earlier_parks(core, db, past.row)]), undone)
    for caller, call in _callers(core, db, past.row):
        if undone := _undone(core, db, caller, call.scope, call):
            _refuse_if_among(_built_on(core, db, [_Point(caller, call), *_earlier_parks(core, db, caller)]), undone)
    _refuse_if_overtaken(core, db, past)


def _refuse_if_overtaken(core: TxCore, db: Db, past: Past) -> None:
    """Refuses to go on with a child's parked work that a caller is undoing, or has undone since it was read."""
    if past.park is None or not past.row.awaited or nested.is_untouched(db, past.row):
        return
    rows = journal.of_kinds(db, past.row.id, codec.tags_of(PendingUndo), past.park.scope.indexes)
    for step, owed in journals.entries(core.unpacker(db), rows).each(UNDO):
        seen = past.at(step, UNDO)
        is_news = owed.request is not None and (seen is None or seen.state != owed.state)
        if (is_news or owed.state in ("due", "asked")) and past.answers_for(step):
            raise refusal(f"The rollback of a caller has reached {step.path}; look again when it has ended")


def _earlier_parks(core: TxCore, db: Db, row: RunRow) -> Iterator[_Point]:
    """Where the work that this run redrives was parked, each time. How its redrives ended makes no difference."""
    for redrive, run in pairwise(runs.lineage_rows(db, row)):
        if run.status == "warning" and (focus := journals.record(core, db, redrive.id, WORKFLOW, FOCUS)):
            for park, first in relatives.parks_of(core, db, run, focus.scope.indexes):
                if first == redrive.id:
                    yield _Point(run, park.address, park.scope)


def _callers(core: TxCore, db: Db, row: RunRow) -> Iterator[tuple[RunRow, Address]]:
    """The runs above this one, each with the call that leads here."""
    while pair := relatives.as_child(db, row):
        child, parent = pair
        # A rollback hands a child over to a redrive. A failed caller's own redrive checks what its calls were given.
        above = runs.lineage_rows(db, parent)
        if (caller := next((each for each in above if each.status == "warning"), None)) is None:
            return
        if (call := relatives.call_of(core, db, child, caller)) is not None:
            yield caller, call
        row = caller


def _undone(core: TxCore, db: Db, row: RunRow, indexes: str, call: Address | None = None) -> set[_Done]:
    """The steps on the way to this scope that a rollback has undone or is undoing."""
    lineage, found = runs.lineage(db, row), set()
    for run in relatives.around(core, db, row, indexes):
        if run.status in ("completed", "warning"):
            may_have_undone = journals.record(core, db, run.id, WORKFLOW, REOPENED) is not None
        else:
            may_have_undone = run.id not in lineage  # what a failed run had undone, its own redrive has done again
        entries = _on_the_way(core, db, run.id, indexes) if may_have_undone else Entries()
        decided = journals.record(core, db, run.id, WORKFLOW, OUTCOME) if run.ended_at is None else None
        undoing = _UNDOING | {"owed"} if decided and decided.undo else _UNDOING  # its own rollback marks none
        for step, owed in entries.each(UNDO):
            at = owed.at or (ended.at if (ended := entries.at(step, ENDED)) else None)
            # A child's own steps are checked in the child.
            if at and owed.state in undoing and not (step.origin()[1] == call and owed.child):
                found.add((step.origin()[1], at))
    return found


def _built_on(core: TxCore, db: Db, points: list[_Point]) -> list[_Done]:
    """The steps that had finished at these points, but for the work itself and the parked work beside it.

    Each run is asked only about its own scope: a redrive also holds later steps, and not what was parked beside it.
    """
    found: list[_Done] = []
    apart: set[_Done] = set()
    for run, address, own in reversed(points):
        entries = _on_the_way(core, db, run.id, address.scope)
        past = Past(run, bodies.with_calls(core.catalog.version_in(db, run.version), entries), None, None, entries)
        last = past.at(address, ENDED)
        parks = (park for _, record in entries.each(PARKED) for park in record.parks if park.run == run.id)
        beside = [park.scope for park in parks if not past.holds(park.scope, address)]
        for step, ended in entries.each(ENDED):
            if any(past.holds(scope, step) for scope in beside):
                apart.add((step, ended.at))
            elif last and ended.status == "completed" and ended.seq <= last.seq and (step, ended.at) not in apart:
                is_around = past.holds(past.extent, step) and not (own and past.holds(own, step))
                found += [(step, ended.at)] * is_around
    return found


def _refuse_if_among(steps: list[_Done], undone: set[_Done]) -> None:
    for step, at in steps:
        if (step, at) in undone:
            raise refusal(
                f"{step.path} was undone by the rollback of the parked work around this, which builds on it. "
                "Roll this back too, or dismiss it"
            )


def _on_the_way(core: TxCore, db: Db, run: str, indexes: str) -> Entries:
    """The records of this scope and of those around it, without those that list every park."""
    rows = (row for scope in scopes_to(indexes) for row in journal.of_scope(db, run, scope))
    kept = (row for row in rows if not row[1].endswith((OUTCOME, CHILD_PARKS)))
    return journals.entries(relatives.sparing(core, db), kept)
