"""Parked work that lies inside other parked work, or in a child run, and has an incident of its own.

While that incident is open, it answers for the work. Once a redrive has finished the work or runs it anew, a rollback
of what lies around it takes its pending undos over. Only that one rollback reaches them, so each is carried out once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from mendflow.base.errors import Refused
from mendflow.definition.layout import ways
from mendflow.definition.tree import Effect, ForEach, Workflow
from mendflow.engine.redrive import answers, history, relatives
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.same_items import SameItems
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.interpreter.parked_scopes import lies_in
from mendflow.journal.address import WORKFLOW, Address, is_within, scopes_to
from mendflow.journal.entries import Entries
from mendflow.journal.fields import ENDED, STARTED, SUPERSEDED, UNDO, Field
from mendflow.journal.records import Park, PendingUndo, Scope
from mendflow.journal.scopes import R
from mendflow.store.database import Db
from mendflow.store.queries import runs
from mendflow.store.queries.runs import RunRow


class StillRunning(Refused):
    """Parked work inside is being redriven, so nobody knows yet what it will have done."""


class Piece(NamedTuple):
    """One piece of parked work, and what has become of it."""

    park: Park
    scope: Scope  # in the definition of the work around it, and at the indexes that its items have there
    parked_in: RunRow
    latest: RunRow  # that run, or the last one that has gone on with the work
    is_superseded: bool

    @property
    def is_redriven(self) -> bool:
        """Whether another run has gone on with it."""
        return self.latest.id != self.park.run

    @property
    def is_finished(self) -> bool:
        """Whether a redrive has come to its end. That may have parked some of it again."""
        return self.is_redriven and self.latest.status in ("completed", "warning")

    async def recall(self, core: TxCore) -> Past:
        """Reads the work as it stands."""
        return await history.recall(core, self.latest.id, None if self.is_redriven else self.park)

    def refuse_if_running(self) -> None:
        """Raises `StillRunning` while its redrive has not ended."""
        if self.is_redriven and self.latest.ended_at is None:
            raise StillRunning(
                f"The parked work at {self.park.address.path} lies inside this, and is being redriven by run "
                f"{self.latest.id}; try again when that has ended",
                code="FAILED_PRECONDITION",
            )


async def pieces(core: TxCore, past: Past) -> list[Piece]:
    """The parked work directly inside the past, also that of the runs which it redrives."""
    return (await _at_any_depth(core, past))[1]


async def _at_any_depth(core: TxCore, past: Past) -> tuple[list[Piece], list[Piece]]:
    """The work inside it that the run and those before it parked, but for the past itself; and the outermost of it."""
    outer = past.extent

    def inside(db: Db, items: SameItems) -> Iterator[Piece]:
        lineage = {row.id: row for row in runs.lineage_rows(db, past.row)}
        for row in lineage.values():
            indexes = items.earlier(outer.address, past.row.id, row.id)
            for park, redrive in () if indexes is None else relatives.parks_of(core, db, row, indexes):
                is_own = past.park is not None and (past.park.run, past.park.sequel) == (row.id, park.sequel)
                scope = relatives.moved(core, db, park.scope, row, past.row) or park.scope
                scope = replace(scope, indexes=items.later(park.scope.address, row.id, past.row.id))
                if not is_own and redrive not in lineage and _encloses(past.workflow, outer, scope):
                    yield _piece(core, db, park, scope, row, redrive)

    def read(db: Db) -> tuple[list[Piece], list[Piece]]:
        found = [*inside(db, items := SameItems(core, db))]
        return found, _outermost(past, found, items)

    return await core.store.read(read)


def _outermost(past: Past, found: list[Piece], items: SameItems) -> list[Piece]:
    """A piece answers for those inside it that were parked no later, which the runs' fences tell.

    The parked work of a run that failed has no incident, and answers for none.
    """
    own: dict[str, dict[str, list[Piece]]] = defaultdict(lambda: defaultdict(list))
    for piece in (piece for piece in found if piece.parked_in.status == "warning"):
        own[piece.park.run][piece.park.scope.indexes].append(piece)

    def is_inside(piece: Piece, run: str) -> bool:
        """It goes by that run's items, as the rollback of the other piece does. The past may no longer have them."""
        inner = _at(past.workflow, piece.scope, items.later(piece.park.scope.address, piece.park.run, run))
        return any(
            _encloses(past.workflow, outer := _at(past.workflow, other.scope, indexes), inner)
            and other.parked_in.fence >= piece.parked_in.fence + (outer == inner)
            for indexes in scopes_to(inner.indexes)
            for other in own[run].get(indexes, ())
        )

    return [piece for piece in found if not any(is_inside(piece, run) for run in own)]


def _at(workflow: Workflow, scope: Scope, indexes: str) -> Scope:
    """The scope at other indexes. They alone tell the items of a loop apart."""
    is_item = scope.part is not None and isinstance(ways(workflow).find(str(scope.step)), ForEach)
    return Scope(scope.step, 0 if is_item else scope.part, indexes)


def _piece(core: TxCore, db: Db, park: Park, scope: Scope, row: RunRow, redrive: str | None) -> Piece:
    latest = [row, *(relatives.tries(db, redrive) if redrive else ())][-1]
    return Piece(park, scope, row, latest, journals.record(core, db, row.id, park.sequel, SUPERSEDED) is not None)


def has_moved_on(core: TxCore, db: Db, piece: Piece) -> bool:
    """Whether a redrive has taken the work up since it was read."""
    redrive = piece.latest.id if piece.is_redriven else relatives.noted_redrive(core, db, piece.park)
    now = _piece(core, db, piece.park, piece.scope, piece.parked_in, redrive)
    return (now.latest.id, now.is_superseded) != (piece.latest.id, piece.is_superseded)


def is_untouched(db: Db, seen: RunRow) -> bool:
    """Whether the run was closed when it was read, and has not been reopened since."""
    row = runs.get(db, seen.id)
    return row is not None and not seen.is_open and not row.is_open and row.fence == seen.fence


def _encloses(workflow: Workflow, outer: Scope, inner: Scope) -> bool:
    """Whether the inner scope is the outer one, or lies in it."""
    if outer.step is None or inner.step is None:
        return outer.step is None
    if (way := ways(workflow).get(inner.step)) is None:
        return inner.indexes != outer.indexes and is_within(inner.indexes, outer.indexes)
    step = way[-1][0]
    body = 0 if isinstance(step, ForEach) and inner.part is not None else inner.part
    return lies_in(outer, (*way[:-1], (step, body)), inner.indexes)


def _by_indexes(some: Iterable[Piece]) -> dict[str, list[Piece]]:
    found = defaultdict(list)
    for piece in some:
        found[piece.scope.indexes].append(piece)
    return found


def held_by(some: list[Piece], past: Past, field: Field[R]) -> Iterator[tuple[Piece, Address, R]]:
    """The past's steps that lie in these pieces and have that field, each with its record."""
    by_indexes = _by_indexes(some)
    for step, record in past.entries.each(field) if some else ():
        for piece in (piece for indexes in scopes_to(past.scope_of(step)) for piece in by_indexes.get(indexes, ())):
            if past.holds(piece.scope, step):
                yield piece, step, record


async def children_with_parks(core: TxCore, past: Past) -> list[tuple[Address, str]]:
    """The past's own calls whose child may have parked work, each with that child."""
    calls = [(call, each.child) for call, each in past.entries.each(STARTED) if each.child and past.undoable(call)]
    rows = await core.store.read(lambda db: [runs.get(db, child) for _, child in calls]) if calls else []
    return [
        (call, row.id)
        for (call, _), row in zip(calls, rows, strict=True)
        if row is not None and row.awaited and row.ended_at is not None and row.status != "completed"
        if not ((owed := past.at(call, UNDO)) and owed.state == "elsewhere")
    ]


async def pending_undos(core: TxCore, past: Past, seen: list[Piece], *, in_place: bool = True) -> Entries:
    """The records that give a rollback of the past exactly the undos that it answers for. Raises `StillRunning`.

    A run that is rolled back whole and `in_place` also undoes its own parked work that no redrive has gone on with.
    The pieces that the answer rests on are added to `seen`.
    """
    if past.scope is None and (not past.row.awaited or past.row.status == "completed"):
        return Entries()  # no parked work inside it can have had an incident
    found, (inside, outermost) = Entries(), await _at_any_depth(core, past)
    seen += inside
    own = [piece for piece in inside if past.park is None and piece.park.run == past.row.id]
    all_left = not in_place and past.row.status == "warning"
    left = [piece for piece in own if all_left or piece.is_redriven or piece.is_superseded]
    if left:
        await history.locate(core, past, past.entries)
    for _, step, _ in held_by(left, past, ENDED):
        owed = past.at(step, UNDO) or PendingUndo(seq=1)  # a later definition may give it an undo
        if owed.state == "owed" and isinstance(ways(past.workflow).find(step.step), Effect):
            found[step.at(UNDO)] = replace(owed, state="elsewhere")
    for _, step, owed in held_by(left, past, UNDO):  # also those of the first effects of steps that ran anew
        if owed.state == "owed" and owed.at is not None:
            found[step.at(UNDO)] = replace(owed, state="elsewhere")
    owner = WORKFLOW.inner(past.park.address.step, "") if past.park else WORKFLOW
    known = {
        step.origin()
        for step, owed in past.entries.each(UNDO)
        if (state := (found.at(step, UNDO) or owed).state) != "elsewhere"
        if state != "owed" or past.answers_for(step)  # or else it went with the parked work inside
    }
    for piece in outermost:
        piece.refuse_if_running()
        if piece.is_finished or piece.is_superseded:
            work = await piece.recall(core)
            answers.apply(work)
            work.entries |= await pending_undos(core, work, seen, in_place=False)
            for address, record in (work.owed_earlier(step, owed, owner) for step, owed in work.undos("owed")):
                if address.split()[0].origin() not in known:
                    found[address] = record
    for call, child in await children_with_parks(core, past):
        its = past.at(call, UNDO)
        if call.at(UNDO) not in found and (its is None or its.child is not None):
            below = await pending_undos(core, await history.recall(core, child), seen)
            if its is None and any(each.state == "owed" for _, each in below.each(UNDO)):
                last = past.at(call, ENDED) or past.at(call, STARTED)
                found[call.at(UNDO)] = PendingUndo(seq=last.seq if last else 0, child=child)
    if in_place and past.scope is not None:
        found |= await core.store.read(lambda db: dict(_in_replaced_children(core, db, past, owner)))
    await history.locate(core, past, found)
    return found


def _in_replaced_children(core: TxCore, db: Db, past: Past, owner: Address) -> Iterator[tuple[Address, PendingUndo]]:
    """A child's parked work is undone together with what that scope did in the children before `--from`.

    Each of those undoes it in its own journal, as it would for its caller, so whoever asks first has it done.
    """
    scope, items = past.extent, SameItems(core, db)
    for caller, call, child in relatives.replaced_children(core, db, past.row):
        address = owner.earlier(caller, call.in_scope(scope.indexes)).at(UNDO)
        within = relatives.moved(core, db, scope, past.row, child)
        indexes = items.earlier(scope.address, past.row.id, child.id)
        if address not in past.entries and within and indexes is not None:
            within = replace(within, indexes=indexes)
            yield address, PendingUndo(seq=1, child=child.id, within=within, at=child.started_at)
