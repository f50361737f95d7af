"""`rollback`: reopens a run that has ended, to run its pending undo steps."""

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from mendflow.api.requests import Rollback
from mendflow.base.errors import Refused, Unavailable
from mendflow.base.values import new_id
from mendflow.definition.declared import takes_result
from mendflow.definition.layout import data_read, loops_on, ways
from mendflow.definition.tree import Action, Effect, ForEach, Set, Step, Workflow, descend
from mendflow.engine.core import Core
from mendflow.engine.incidents import lifecycle
from mendflow.engine.redrive import answers, history, nested, reopening, settling, verifying
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.refusals import needs_output, refusal, refuse_if_unsettled
from mendflow.engine.redrive.settling import Given
from mendflow.engine.runs import variables
from mendflow.engine.runs.rows import read_request, stored_form
from mendflow.engine.transaction import Tx
from mendflow.interpreter import undo
from mendflow.journal.address import WORKFLOW, Address, Aside
from mendflow.journal.directives import Directive
from mendflow.journal.entries import Changes, Entries
from mendflow.journal.fields import ANSWER, DECISION, ENDED, HALT, OUTCOME, STARTED, TALLY, UNDO
from mendflow.journal.records import Doubt, PendingUndo, Reopened, Started, Tally
from mendflow.store.database import Db
from mendflow.store.queries import runs
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow


class Due(NamedTuple):
    """The journal changes that begin a rollback, and what they were worked out from."""

    changes: Changes
    row: RunRow
    pieces: list[nested.Piece]

    def holds(self, tx: Tx) -> bool:
        """False if another rollback, a verification or a redrive has come between."""
        moved = (nested.has_moved_on(tx.core, tx.db, piece) for piece in self.pieces)
        return nested.is_untouched(tx.db, self.row) and not any(moved)


async def request(
    core: Core, id: str, options: Rollback, actor: str, *, verified: bool = False, patient: bool = False
) -> None:
    """Settles the doubts, then runs the pending undo steps and waits for them. `verified` skips any `verify`.

    While the run is open for something else, it refuses, or waits its turn if it is `patient`.
    """
    settling.refuse_unless_fitting(options.assume, options.output, options.step)
    options = read_request(stored_form(core, options, "output"), Rollback)
    incident, past = await history.of_incident(core, id, "roll back")
    lifecycle.refuse_if_changed(incident, options.revision)
    await core.store.read(lambda db: variables.refuse_if_lacking(core, db, past.row))
    if not verified:
        incident, past = await verifying.verify_first(core, incident, past, options)
    while True:
        open_now = await core.store.read(partial(_open_runs, core, past.row.id, past.doubts))
        if not (open_now or past.row.is_open) and await _begin(core, incident, past, options, actor):
            break
        for row in open_now:
            if not patient:
                raise refusal(f"Run {row.id} is being verified or rolled back; try again when that is done")
            core.dispatcher.follow(row.root_run)  # the process that opened it may have died
            await verifying.until_closed(core, row.id)
        latest, past = await history.of_incident(core, id, "roll back")
        if latest.run != incident.run or (latest != incident and not patient):  # another may have settled its doubt
            raise lifecycle.changed(id)
        incident = latest
    core.dispatcher.follow(past.row.root_run)
    await verifying.until_closed(core, past.row.id)


def _open_runs(core: Core, run: str, doubts: list[Doubt], db: Db) -> list[RunRow]:
    """Those that are open among the run and the runs whose doubts it lists."""
    rows = (core.run(db, id) for id in {run, *(doubt.run for doubt in doubts)})
    return [row for row in rows if row.is_open]


async def _begin(core: Core, incident: IncidentRow, past: Past, options: Rollback, actor: str) -> bool:
    """Stores the request. False if the incident and its run must be read again first."""
    id, given = incident.id, await _answers(core, past, options)
    refuse_if_unsettled(past, past.unsettled(core.now()))
    doubts = past.doubts
    due = await make_due(core, past, Reopened(by_person=True, original=options.original), given, new_id())

    def begin(tx: Tx) -> bool:
        current = lifecycle.free(core, tx.db, id)
        if current != incident or not due.holds(tx) or _open_runs(core, past.row.id, doubts, tx.db):
            return False
        settling.write(tx, current, doubts, given)
        current.busy = past.row.id
        lifecycle.stop_retrying(tx, current)
        lifecycle.save(tx, current)
        reopening.reopen(tx, past.row.id, id, due.changes)
        tx.audit(actor, "rollback", id, {"assume": None, "output": None} | msgspec.to_builtins(options))
        return True

    return await core.transact(begin)


async def _answers(core: Core, past: Past, options: Rollback) -> Given:
    step = options.step
    if options.output is not UNSET and step is None and not past.unsettled(core.now()):
        earlier = past.doubts or [doubt async for doubt in settling.replaceable(core, past)]
        if len(earlier) != 1:
            raise Refused("No action is left in doubt, so --step must say which one's output this replaces")
        step = earlier[0].address.path
    given = await settling.from_request(core, past, options, step)
    if step is not None and all(answer.blank for answer in given.values()):
        raise settling.not_in_doubt(core, past, step)
    return given


async def make_due(core: Core, past: Past, asked: Reopened, given: Given, request: str) -> Due:
    """The journal changes that make each pending undo due. One that failed resumes at the step that it failed at.

    An undo that is itself in doubt stays failed, unless it is safe to repeat. A rollback that a person asked for is
    refused if it could not be carried out.
    """
    pieces: list[nested.Piece] = []
    current = await reopening.definition(core, past, asked.original)
    changes, _ = answers.apply(settling.give(past, given))
    inside = await nested.pending_undos(core, past, pieces)
    if past.within is not None:
        inside = Entries(pair for pair in inside.items() if past.answers_for(pair[0]))
    changes |= inside
    past.entries.update(inside)
    if asked.by_person:
        changes |= _added_undos(past, current) | await _owed_by_children(core, past, current, asked, given)
        past.entries.change(changes)
    unsure = [
        step
        for step, record in past.doubted()
        if step.lies_in_aside(Aside.UNDO) and not all(doubt.is_repeatable(core.now()) for doubt in record.doubts)
    ]
    recall = undo.remembering(partial(history.by_scope, core))
    for step, owed in past.undos("owed", "failed"):
        aside = step.aside(Aside.UNDO)
        if any(doubt.lies_in(aside) for doubt in unsure):
            changes[step.at(UNDO)] = replace(owed, request=request)
            continue
        changes[step.at(UNDO)] = replace(owed, state="due", error=None, request=request)
        if owed.state == "failed":
            changes |= _reopened(past, aside)
        if asked.by_person and owed.child is None and owed.receipt is None:
            own = await undo.definition_of(past.workflow, step, owed, recall)
            _refuse_if_impossible(core, past, own, current, step, began=owed.state == "failed")
    changes[WORKFLOW.at(TALLY)] = replace(past.at(WORKFLOW, TALLY) or Tally(), owes=True)
    if outcome := past.at(WORKFLOW, OUTCOME):
        changes[WORKFLOW.at(OUTCOME)] = replace(outcome, doubts=past.doubts)
    changes |= reopening.request(request, replace(asked, seq=0, version=current.version))
    return Due(changes, past.row, pieces)


def _added_undos(past: Past, current: Workflow) -> Changes:
    """Pending undos for the finished steps to which the current definition has added an `undo`."""
    changes: Changes = {}
    for step, ended in past.entries.each(ENDED) if current.version != past.workflow.version else ():
        if ended.status == "completed":
            owed = past.at(step, UNDO)
            is_open = owed is None or (owed.child is not None and owed.state == "owed")
            if is_open and isinstance(past.undoable(step), Effect):
                source, _ = undo.source_of(past.workflow, current, step.step)
                changes |= {step.at(UNDO): PendingUndo(seq=ended.seq)} if source.undo else {}
    return changes


async def _owed_by_children(core: Core, past: Past, current: Workflow, asked: Reopened, given: Given) -> Changes:
    """Pending undos for the calls that have no `undo` of their own and whose child has some. May refuse."""
    changes: Changes = {}
    for address, started in past.entries.each(STARTED):
        if started.child is None or past.undoable(address) is None:
            continue
        ended, owed = past.at(address, ENDED), past.at(address, UNDO)
        has_own = ended and ended.status == "completed" and undo.source_of(past.workflow, current, address.step)[0].undo
        if has_own or (owed and (owed.source or owed.state == "elsewhere")):
            continue
        child = await history.of_ended_child(core, started.child)
        due = (await make_due(core, child, asked, given, new_id())).changes.values() if child else ()
        if any(isinstance(each, PendingUndo) for each in due) and (owed is None or owed.state == "undone"):
            seq = (owed or ended or started).seq
            changes[address.at(UNDO)] = PendingUndo(seq=seq, child=started.child)
    return changes


def undo_reads_output(step: Effect) -> bool:
    """Whether the step's `undo` needs the step's own output."""
    return step.id in data_read(step.undo) or takes_result(step.undo)


def _refuse_if_impossible(
    core: Core, past: Past, own: Workflow, current: Workflow, address: Address, *, began: bool
) -> None:
    step, definition = undo.source_of(own, current, address.step)
    answer = past.at(address, ANSWER)
    if answer and answer.applied and answer.blank and undo_reads_output(step):
        raise needs_output(address.path, "its undo")
    steps = {inner.id: inner for inner in descend(step.undo, asides=True)}
    if unknown := (data_read(step.undo) & _new_names(own, definition)) - _names_in(steps.values()):
        raise refusal(f"The undo of {address.path} now reads `{min(unknown)}`, which the run lacks. Use --original")
    finished = _finished_inside(past, address.aside(Aside.UNDO)) if began else []
    for done in finished:
        answer = past.at(done, ANSWER)
        if answer and answer.blank and done.step in data_read(step.undo):
            raise needs_output(done.path, "the rest of that undo")
        if done.step not in steps or _loop_ids(definition, done) != _loop_ids(own, done, definition):
            raise refusal(
                f"{done.path} is a finished step of the undo of {address.path}, but the current undo has no such step "
                "there, so it might run twice. Give the step its id back, or use --original"
            )
    for inner in steps.values():
        try:
            if isinstance(inner, Action) and all(done.step != inner.id for done in finished):
                core.executor(inner)
        except Unavailable as error:
            raise refusal(f"The undo of {address.path} cannot run: {error}. Mend it in the workflow's file") from None


@lru_cache(maxsize=8)
def _new_names(old: Workflow, new: Workflow) -> set[str]:
    """Those that only the new definition gives, and that cannot be computed afterwards, as a `set` can."""
    given = _names_in(step for step in ways(new).steps() if not isinstance(step, Set))
    return set() if old.body else given - _names_in(ways(old).steps())


def _names_in(steps: Iterable[Step]) -> set[str]:
    return {name for step in steps for name in (step.id, step.alias if isinstance(step, ForEach) else None) if name}


def _loop_ids(workflow: Workflow, address: Address, otherwise: Workflow | None = None) -> list[str]:
    way = ways(workflow).get(address.step) or ways(otherwise or workflow)[address.step]
    return [loop.id for loop in loops_on(way)]


def _finished_inside(past: Past, aside: Address) -> list[Address]:
    """The actions and calls of an undo that have taken effect. A child that failed may have, in part."""
    return [
        address
        for address, started in past.entries.each(STARTED)
        if (started.since or started.failures)
        and address.lies_in(aside)
        and address.holder.key == aside.key
        and (ended := past.at(address, ENDED))
        and (ended.status == "completed" or started.child is not None)
    ]


def _reopened(past: Past, aside: Address) -> Changes:
    changes: Changes = {aside.at(HALT): None}
    for step, ended in past.entries.each(ENDED):
        if not step.lies_in(aside) or step.lies_in_aside(Aside.VERIFY, below=aside):
            continue
        started, decision = past.at(step, STARTED), past.at(step, DECISION)
        escaped = (
            decision.directive == Directive.ESCAPE or decision.by == aside if decision else ended.error is not None
        )
        if escaped or ended.by == aside:
            changes[step.at(DECISION)] = None
            if ended.status != "completed" or ended.by is not None:
                changes[step.at(ENDED)] = None
            if started is not None and ended.error is not None:
                changes[step.at(STARTED)] = _afresh(past, step, started)
        elif started is None and ended.status == "completed":
            changes[step.at(ENDED)] = None  # a `set` is computed again, so that a mended output or file reaches it
    return changes


def _afresh(past: Past, step: Address, started: Started) -> Started:
    salt = new_id() if past.was_refused(step) else started.salt
    return replace(started, used=0, crashes=0, until=None, since=None, verifying=None, salt=salt, reopened=True)


def ask_child(tx: Tx, parent: RunRow, due: Due) -> None:
    """Starts a child's rollback, unless something has come between. The run that asks may not be its first parent."""
    if due.holds(tx):
        reopening.reopen(tx, due.row.id, None, due.changes)
        runs.hand_over(tx.db, due.row.id, parent)
