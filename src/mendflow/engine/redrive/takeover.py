"""A redrive that runs inner parked work again: it closes that work's incident, so that nothing runs twice."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from mendflow.definition.declared import declaration_of
from mendflow.definition.layout import ways
from mendflow.definition.tree import Effect
from mendflow.engine.incidents import lifecycle
from mendflow.engine.redrive import answers, history, nested, rollback, settling
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.matching import counterparts
from mendflow.engine.redrive.nested import Piece
from mendflow.engine.redrive.new_journal import Plan
from mendflow.engine.redrive.refusals import has_moved, needs_output, refusal
from mendflow.engine.redrive.settling import Given
from mendflow.engine.runs import bodies, journals
from mendflow.engine.transaction import Tx, TxCore
from mendflow.journal.address import WORKFLOW, Address, scopes_to
from mendflow.journal.directives import Directive
from mendflow.journal.entries import Entries
from mendflow.journal.fields import (
    ANSWER,
    CARRY,
    CHILD_PARKS,
    DECISION,
    DECLARED,
    DOUBTED,
    ENDED,
    STARTED,
    SUPERSEDED,
    TALLY,
    UNDO,
)
from mendflow.journal.records import Declared, Item, PendingUndo, Scope, Tally
from mendflow.store.database import Db
from mendflow.store.queries import incidents
from mendflow.store.queries.runs import RunRow


class _Inner(NamedTuple):
    """Parked work that runs anew."""

    piece: Piece
    work: Past  # as it stands
    is_in_child: bool  # so its addresses are not those of the plan


class TakenOver(NamedTuple):
    """Parked work that a redrive takes over."""

    piece: Piece
    incident: str | None  # None if a redrive has finished the work
    is_anew: bool  # or else the redrive goes on from its records


async def put_back(core: TxCore, past: Past) -> Past:
    """Gives the past the records of inner work that a redrive has finished and its own rollback has undone.

    The plan then runs that work again like any that was undone. `find` refuses the work whose records do not fit.
    """
    if not ((undone := _undone(past)) or _is_continued(past)):
        return past
    homes = {home for home, _ in undone}
    found = Entries()
    replaced: dict[str, list[Scope]] = defaultdict(list)
    for piece in await _still_parked(core, past):
        is_wanted = piece.latest.id in homes or _is_own(past, piece)
        if is_wanted and piece.is_finished and (records := _if_fitting(await piece.recall(core), past, undone)):
            found |= records
            replaced[piece.scope.indexes].append(piece.scope)
    for address in [*past.entries] if found else ():
        scopes = (scope for indexes in scopes_to(address.scope) for scope in replaced.get(indexes, ()))
        if address.origin()[0] is None and any(past.holds(scope, address) for scope in scopes):
            del past.entries[address]
    past.entries |= found
    past.workflow = bodies.with_calls(await core.catalog.version(past.row.version), past.entries)
    return past


def _if_fitting(work: Past, past: Past, undone: set[tuple[str | None, Address]]) -> Entries | None:
    """The records of the work, unless it has parked some again or has steps that the past's definition lacks."""
    scope = work.extent
    records = Entries(
        (address, record)
        for address, record in work.entries.items()
        if address.step and not address.is_output and address.origin()[0] is None and work.holds(scope, address)
    )
    for step, owed in records.each(UNDO):
        if (work.row.id, step) not in undone:
            return None
        owed.state = "undone"
    if any(each.directive == Directive.BREAK for _, each in records.each(DECISION)) or any(records.each(CHILD_PARKS)):
        return None
    ids = {id for address in records for id in address.ids}
    if work.workflow.body is None:
        matched = counterparts(work.workflow, past.workflow)
        is_same = (
            id in matched and matched[id].id == id and not has_moved(id, work.workflow, past.workflow) for id in ids
        )
        return records if all(is_same) else None
    theirs, ours = ((each.at(WORKFLOW, DECLARED) or Declared(value={})) for each in (work, past))
    declared = {id: declaration_of(theirs.value, id) for id in ids}
    known = ids & ways(past.workflow).keys()
    if any(declared[id].get("loop") != declaration_of(ours.value, id).get("loop") for id in known):
        return None
    past.entries[WORKFLOW.at(DECLARED)] = replace(ours, value=ours.value | {id: declared[id] for id in ids - known})
    return records


def _undone(past: Past) -> set[tuple[str | None, Address]]:
    """The steps of other runs that its rollback has undone."""
    return {step.origin() for step, owed in past.entries.each(UNDO) if owed.at is not None and owed.state == "undone"}


def _is_continued(past: Past) -> bool:
    """Whether it is a child that its caller goes on with, and has parked work."""
    return bool(past.row.awaited and past.outcome.parks)


def _is_own(past: Past, piece: Piece) -> bool:
    """Whether the plan would try it again in any case."""
    return past.park is None and piece.park.run == past.row.id


async def _still_parked(core: TxCore, past: Past) -> list[Piece]:
    """The pieces inside that the past has on record as parked, as no redrive of it has taken them over."""
    found = nested.held_by(await nested.pieces(core, past), past, DECISION)
    parked = (
        piece
        for piece, _, decision in found
        if decision.directive == Directive.BREAK and (decision.inherited or piece.park.run == past.row.id)
    )
    return list({id(piece): piece for piece in parked if not piece.is_superseded}.values())


async def find(core: TxCore, past: Past, made: Plan, given: Given) -> list[TakenOver]:
    """The parked work that this plan runs again. Refuses if it would repeat some by half, or lose some."""
    answered = (step for step, _ in past.entries.each(ANSWER))
    dropped = [step for step in answered if made.entries.at(WORKFLOW.earlier(past.row.id, step), UNDO)]
    _refuse_if_blank(past, [*made.anew, *dropped])
    undone = {home for home, _ in _undone(past)}
    if not (made.anew or undone or _is_continued(past)) or (past.scope is None and not past.row.awaited):
        return []
    retried, anew = await _reached(core, past, made, undone)
    open = await core.store.read(lambda db: _incidents(core, db, [*retried, *(each.piece for each in anew)]))
    found = [TakenOver(piece, incident, False) for piece in retried if (incident := open.get(_place(piece)))]
    finished: list[str] = []
    for piece, work, is_in_child in anew:
        if (incident := open.get(_place(piece))) or piece.is_finished:
            _refuse_if_unclear(core, settling.give(work, given), incident)
            answers.apply(work)
            _refuse_if_blank(work, [step for step, _ in work.entries.each(ANSWER)])
            finished += () if is_in_child else _bring_up_to_date(made, work)
            found.append(TakenOver(piece, incident, True))
        elif piece.parked_in.status == "warning" and not piece.is_superseded and not is_in_child:
            answers.apply(work)
            finished += _bring_up_to_date(made, work)  # it was rolled back or dismissed, and may have used its keys
    repeated = dict.fromkeys([*made.repeated, *finished])
    made.repeated, made.run = list(repeated), [path for path in made.run if path not in repeated]
    if closing := sum(each.incident is not None for each in found):
        made.notes.append(f"It takes over the parked work of {closing:,} other open incident{'s' * (closing > 1)}")
    return found


async def _reached(core: TxCore, past: Past, made: Plan, undone: set[str | None]) -> tuple[list[Piece], list[_Inner]]:
    """The parked work that the plan tries again, and that which it runs anew. `undone` has the runs of undone steps."""
    inside = await _still_parked(core, past)
    steps: dict[int, list[Address]] = defaultdict(list)
    for piece, step, _ in nested.held_by(inside, past, ENDED):
        steps[id(piece)].append(step)
    anew, retried = [], []
    for piece in inside:
        path = piece.park.address.path
        if _is_own(past, piece):
            if piece.is_redriven:
                raise refusal(
                    f"The parked work at {path} of {past.row.workflow} was redriven by run {piece.latest.id}, so going "
                    "on with that child run would repeat it. Run the call anew with --from STEP"
                )
            retried.append(piece)
        elif made.anew.isdisjoint(steps[id(piece)]):
            if piece.is_finished and not undone.isdisjoint(await _runs_of(core, piece)):
                raise refusal(
                    f"The parked work at {path} was finished by run {piece.latest.id}, and has since been undone. "
                    f"Run it anew with --from {_first(past, steps[id(piece)]) or 'STEP'}"
                )
        elif first := _first(past, [step for step in steps[id(piece)] if step not in made.anew]):
            raise refusal(
                f"That would repeat only a part of the work that was parked at {path} under an incident of its own. "
                f"Run all of it anew with --from {first}"
            )
        else:
            anew += [each async for each in _with_inner(core, piece)]
    for call, child in await nested.children_with_parks(core, past) if made.anew else ():
        if call in made.anew:
            anew += (below := [each async for each in _all_inside(core, await history.recall(core, child), True)])
            if below and past.at(call, UNDO) is None:  # the child owed nothing, but a redrive of its parked work may
                made.entries.update([past.owed_earlier(call, PendingUndo(child=child, seq=1))])
                made.entries[WORKFLOW.at(TALLY)] = replace(made.entries.at(WORKFLOW, TALLY) or Tally(), owes=True)
    return retried, anew


def _first(past: Past, steps: list[Address]) -> str | None:
    """The path of the first of these steps that has acted or failed."""
    acted = [
        (ended.seq, step.path)
        for step in steps
        if (ended := past.at(step, ENDED)) and ended.began and not step.asides
        if ended.error or isinstance(ways(past.workflow).find(step.step), Effect)
    ]
    return min(acted)[1] if acted else None


async def _with_inner(core: TxCore, piece: Piece, is_in_child: bool = False) -> AsyncIterator[_Inner]:
    piece.refuse_if_running()
    yield _Inner(piece, work := await piece.recall(core), is_in_child)
    async for each in _all_inside(core, work, is_in_child):
        yield each


async def _all_inside(core: TxCore, past: Past, is_in_child: bool) -> AsyncIterator[_Inner]:
    for piece in await nested.pieces(core, past):
        async for each in _with_inner(core, piece, is_in_child):
            yield each
    for _, child in await nested.children_with_parks(core, past):
        async for each in _all_inside(core, await history.recall(core, child), True):
            yield each


async def _runs_of(core: TxCore, piece: Piece) -> set[str]:
    return {each.piece.latest.id async for each in _with_inner(core, piece)}


_Place = tuple[str, Address | None]  # a run, and a piece of its parked work or all of it


def _place(piece: Piece) -> _Place:
    return piece.latest.id, None if piece.is_redriven else piece.park.sequel


def _incidents(core: TxCore, db: Db, some: list[Piece]) -> dict[_Place, str]:
    """The open incidents of these pieces' runs."""
    found: dict[_Place, str] = {}
    for run in {piece.latest.id for piece in some}:
        for row in incidents.of_run(db, run):
            if row.run == run and row.closed_at is None and row.kind in ("failed", "incomplete"):
                park = lifecycle.park_of(core, db, row)
                found[run, park.sequel if park else None] = row.id
    return found


def _refuse_if_unclear(core: TxCore, work: Past, incident: str | None) -> None:
    if doubts := work.unsettled(core.now()):
        raise refusal(
            f"That would run {work.names_of(doubts)} again, and nobody knows whether it took effect. "
            f"Settle it under incident {incident} first"
        )
    for step, _ in work.undos("failed"):
        raise refusal(f"The undo of {step.path} failed and is still owed; roll incident {incident} back first")


def _refuse_if_blank(past: Past, steps: Iterable[Address]) -> None:
    """Once a step has run anew or lost its records, nobody can give the output that the undo of its effect needs."""
    for address in steps:
        if (answer := past.at(address, ANSWER)) and answer.applied and answer.blank:
            owed, step = past.at(address, UNDO), past.undoable(address)
            if owed and owed.state == "owed" and isinstance(step, Effect) and rollback.undo_reads_output(step):
                raise needs_output(address.path, "its undo")


def _bring_up_to_date(made: Plan, work: Past) -> Iterator[str]:
    """The plan knows the steps as they were parked. Gives the paths of those that have finished by now."""
    for step, ended in work.entries.each(ENDED):
        if not isinstance(work.undoable(step), Effect):
            continue
        if work.at(step, DOUBTED) is None:
            made.entries.pop(step.at(DOUBTED), None)
        if carry := made.entries.at(step, CARRY):
            started = work.at(step, STARTED)
            carry.unknown_since = started.unknown_since if started else None
            if ended.status == "completed":
                carry.salt = carry.unknown_since = None  # a finished step runs again under a new key
                carry.has_happened = True
        if ended.status == "completed":
            yield step.path


def write(tx: Tx, taken: list[TakenOver], by: RunRow) -> None:
    """Closes their incidents. Refuses if one of them has been acted on since the planning."""
    for piece, incident, is_anew in taken:
        if incident is not None:
            row = lifecycle.free(tx.core, tx.db, incident)
            if row.run != piece.latest.id:
                raise lifecycle.changed(incident)
            lifecycle.close(tx, row, "redriven", by.root_run)
        if is_anew:
            journals.write(tx, piece.park.run, {piece.park.sequel.at(SUPERSEDED): Item(value=by.id)})
