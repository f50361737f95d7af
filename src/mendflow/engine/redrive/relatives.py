"""The runs that have had a hand in one piece of work: its redrives, its callers, and the children that it replaces."""

import contextlib
from collections.abc import Iterator
from functools import cache

from mendflow.base.errors import Refused
from mendflow.engine.redrive.reach import moved_scope
from mendflow.engine.redrive.same_items import SameItems
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.journal import codec
from mendflow.journal.address import WORKFLOW, Address, Aside, scopes_to, sequels_scope
from mendflow.journal.fields import FOCUS, PARKED, REDRIVEN, STARTED, UNDO
from mendflow.journal.records import Declared, Park, Parked, Scope, Started
from mendflow.store.database import Db
from mendflow.store.queries import journal, runs
from mendflow.store.queries.runs import RunRow
from mendflow.store.unpacking import WaryUnpacker

_CALLERS_REMEMBERED = 32  # as deep as calls nest
_calls: dict[str, dict[str, Address]] = {}  # by ended run, the call that started each child


def tries(db: Db, run: str) -> list[RunRow]:
    """The run and the redrives that went on after it had failed, oldest first."""
    found = [row] if (row := runs.get(db, run)) else []
    for each in found:
        later = runs.redrives_of(db, each.id) if each.status in ("failed", "terminated") else []
        found += filter(None, (runs.get(db, id) for id in later))
    return found


def around(core: TxCore, db: Db, row: RunRow, indexes: str) -> list[RunRow]:
    """Its lineage, and the redrives of the work that any of these parked on the way to this scope."""
    found = runs.lineage_rows(db, row)
    known = {each.id for each in found}
    for run in found:
        for scope in scopes_to(indexes) if run.status == "warning" else ():
            for later in (each for first in _noted(core, db, run.id, scope) for each in tries(db, first)):
                found += [later] * (later.id not in known)
                known.add(later.id)
    return found


def parks_of(core: TxCore, db: Db, row: RunRow, indexes: str) -> Iterator[tuple[Park, str | None]]:
    """The work that the run itself parked under these indexes, each with the first redrive that went on with it."""
    rows = (each for each in journal.of_kinds(db, row.id, codec.tags_of(Parked), indexes) if each[1].endswith(PARKED))
    unnoted = cache(lambda: dict(_unnoted(core, db, row)))
    for _, record in journals.entries(core.unpacker(db), rows).each(PARKED):
        for park in (park for park in record.parks if park.run == row.id):
            yield park, noted_redrive(core, db, park) or unnoted().get(park.scope)


def noted_redrive(core: TxCore, db: Db, park: Park) -> str | None:
    """The redrive that has left its note on this parked work."""
    return str(note.value) if (note := journals.record(core, db, park.run, park.sequel, REDRIVEN)) else None


def _noted(core: TxCore, db: Db, run: str, indexes: str) -> list[str]:
    sequels = journals.entries(core.unpacker(db), journal.of_scope(db, run, sequels_scope(indexes)))
    return [str(note.value) for _, note in sequels.each(REDRIVEN)]


def _unnoted(core: TxCore, db: Db, row: RunRow) -> Iterator[tuple[Scope, str]]:
    """The run's oldest redrives may be of format 3, which left no note. Each is given after the scope that it ran."""
    for id in runs.redrives_of(db, row.id):
        if focus := journals.record(core, db, id, WORKFLOW, FOCUS):
            if id in _noted(core, db, row.id, focus.scope.indexes):
                return
            yield moved(core, db, focus.scope, core.run(db, id), row) or focus.scope, id


def moved(core: TxCore, db: Db, scope: Scope, source: RunRow, target: RunRow) -> Scope | None:
    """Where a scope of one run lies in the definition of another, if that has it."""
    old, new = (core.catalog.version_in(db, each.version) for each in (source, target))
    with contextlib.suppress(Refused):
        return moved_scope(old, new, scope) if old.body is None and new.body is None else scope
    return None


def as_child(db: Db, row: RunRow) -> tuple[RunRow, RunRow] | None:
    """The awaited child that the run is or redrives, and its parent."""
    child = next((each for each in runs.lineage_rows(db, row) if each.awaited), None)
    parent = child and runs.get(db, str(child.parent))
    return (child, parent) if child and parent else None


def call_of(core: TxCore, db: Db, child: RunRow, caller: RunRow) -> Address | None:
    """A child does not know its call. The search for it is remembered, as each of its siblings will ask too."""
    if (found := _calls.get(caller.id)) is None:
        starts = journals.of_kinds(sparing(core, db), db, caller.id, Started).each(STARTED)
        found = {started.child: call for call, started in starts if started.child}
        if len(_calls) >= _CALLERS_REMEMBERED:
            _calls.clear()
        if caller.ended_at is not None:
            _calls[caller.id] = found
    return found.get(child.id)


def replaced_children(core: TxCore, db: Db, row: RunRow) -> Iterator[tuple[str, Address, RunRow]]:
    """The children that this one's call had before `--from` repeated it, each after its caller and that call."""
    if (pair := as_child(db, row)) is None:
        return
    child, parent = pair
    callers = [parent, *(each for _, _, each in replaced_children(core, db, parent))]
    if parent.redrive_of is None and len(callers) == 1:
        return
    call = call_of(core, db, child, parent)
    if call is None or any(aside.kind != Aside.MESSAGE for aside in call.asides):
        return  # a handler or a `finalize` is not undone
    items = SameItems(core, db)

    @cache
    def call_in(run: str) -> Address | None:
        return None if (scope := items.earlier(call, parent.id, run)) is None else call.in_scope(scope)

    scopes = {at.scope for caller in callers for run in runs.lineage(db, caller) if (at := call_in(run))}
    related = sorted({run.id for caller in callers for scope in scopes for run in around(core, db, caller, scope)})
    called, undone = {}, set()
    for run in related:
        entries = journals.entries(sparing(core, db), (row for at in scopes for row in journal.of_scope(db, run, at)))
        called[run] = started.child if (own := call_in(run)) and (started := entries.at(own, STARTED)) else None
        for step, owed in entries.each(UNDO):
            home, at = step.origin()
            if at == call_in(home or run) and owed.child is None and owed.state not in ("owed", "elsewhere"):
                undone.add(home or run)  # the call's own `undo` takes back all of that child
    for id, run in {id: run for run, id in called.items() if id and id < child.id}.items():
        earlier = runs.get(db, id)
        if earlier and earlier.awaited and earlier.workflow == child.workflow and id not in map(called.get, undone):
            is_continued = any(core.run(db, each).awaited for each in runs.redrives_of(db, id))
            yield from [] if is_continued else [(run, call, earlier)]


def sparing(core: TxCore, db: Db) -> WaryUnpacker:
    """Leaves large values unread, such as a loop's list."""
    return WaryUnpacker(core.vault, db, lambda _: False, largest=0, spared=Declared)
