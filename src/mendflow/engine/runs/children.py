"""Starting child runs, sending them requests, and reading their outcomes."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import UNSET
from msgspec.structs import replace

from mendflow.base import bulky
from mendflow.base.errors import Failed, Failure, Refused
from mendflow.base.values import Json
from mendflow.definition.tree import Workflow
from mendflow.engine import labels
from mendflow.engine.core import Core
from mendflow.engine.incidents.doubt_lists import place_of
from mendflow.engine.limits import run_keys
from mendflow.engine.redrive import history, left_children, rollback, settling, takeover
from mendflow.engine.redrive.body_plan import plan
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.new_journal import Plan
from mendflow.engine.redrive.refusals import refuse_if_unsettled
from mendflow.engine.runs import debouncing, inputs, journals
from mendflow.engine.runs.recorder import Recorder
from mendflow.engine.runs.rows import new_run
from mendflow.engine.transaction import Tx
from mendflow.engine.views import confidential
from mendflow.interpreter.host import ChildRequest, Turn
from mendflow.journal.address import WORKFLOW
from mendflow.journal.entries import Entries
from mendflow.journal.fields import REQUEST
from mendflow.journal.records import Edits, Outcome, PendingUndo, Reopened
from mendflow.store.database import Db
from mendflow.store.locking import gate
from mendflow.store.packing import is_confidential
from mendflow.store.queries import messages, runs
from mendflow.store.queries.runs import RunRow

DEEPEST = 32


async def prepare(core: Core, parent: RunRow, request: ChildRequest) -> tuple[str, Callable[[Tx], None]]:
    """The child's id, and the work that stores it."""
    row, past, seed = await _planned(core, parent, request)
    known = await core.packed_ahead(row.id, request.input) if bulky.held else {}

    def insert(tx: Tx) -> None:
        tx.known.update(known)
        row.input = tx.pack(row.id, request.input)
        tx.insert(row)
        if past is not None:
            journals.write(tx, row.id, seed)
            messages.hand_on(tx.db, past.row.id, row.id)

    return row.id, insert


async def debounced(
    core: Core, parent: RunRow, request: ChildRequest, commit: Callable[[], Awaitable[object]]
) -> str | None:
    """Starts a child that is not awaited, if its workflow has `debounce`, and gives the id of the run that it is in.

    The parent can record that id only afterwards, so the start has an idempotency key, by which a replay finds it.
    """
    if (current := core.catalog.current(str(request.workflow))) is None or current.debounce is None:
        return None
    row, _, _ = await _planned(core, parent, request)
    if (workflow := await core.catalog.version(row.version)).debounce is None:
        return None
    assert request.address is not None
    given, row.key = {"input": request.input, "request": None}, f"\n{request.address.as_seed(parent.id)}"
    try:
        debouncing.mark(core, workflow, row, request.input)
    except Refused as refusal:
        raise Failed(Failure("DataError", str(refusal))) from None

    def store(tx: Tx) -> RunRow:
        earlier = runs.by_key(tx.db, row.project, row.workflow, str(row.key))
        if found := earlier or debouncing.join(tx, workflow, row, given):
            return found
        row.input = tx.pack(row.id, request.input)
        return tx.insert(row)

    await commit()  # what led to this call must be on disk before the call is
    stored = await core.transact(store, sharing=(gate(workflow.id),))
    core.dispatcher.follow(stored.root_run)
    return stored.id


async def _planned(core: Core, parent: RunRow, request: ChildRequest) -> tuple[RunRow, Past | None, Entries]:
    """The child's row, and the earlier child that it goes on from, with the journal that it then begins with."""
    if parent.depth >= DEEPEST:
        raise Failed(Failure("LimitExceededError", f"Calls nest at most {DEEPEST} deep", details={"max": DEEPEST}))
    past = await takeover.put_back(core, await history.recall(core, request.continues)) if request.continues else None
    if past is not None and past.row.workflow != request.workflow:
        if path := await left_children.at_risk(core, past.row.id, core.catalog.current(str(request.workflow))):
            message = (
                f"The call now goes to {request.workflow}, and its child run of {past.row.workflow} has finished "
                f"{path}, which might be done twice. Change it back, or run the call anew with --from STEP"
            )
            raise Failed(Failure("InconsistencyError", message))
        past = None
    edits = request.edits or Edits()
    try:
        workflow = past.workflow if past and edits.original else await core.catalog.mended(str(request.workflow))
        request.input, mistakes = inputs.accepted(core, workflow, request.input)
        if mistakes:
            raise Refused(*(f"{workflow.id}: {mistake}" for mistake in mistakes))
        run_keys.refuse_if_missing(core.vault, workflow, request.input)
        row = new_run(
            core,
            workflow,
            root_run=parent.root_run,
            permit=parent.permit if request.awaited else None,
            is_dev=parent.is_dev,
            parent=parent.id,
            redrive_of=past.row.id if past else None,
            awaited=int(request.awaited),
            depth=parent.depth + 1,
            trace=parent.trace,
            error_handler_for=parent.error_handler_for,
        )
        made = past and _continued(core, past, workflow, row.id, edits, request.input)
        if past and made and request.edits is None:  # a redrive has looked for these already
            await left_children.refuse(core, made, workflow)
            await _fail_if_passing_over(core, past, made)
    except Refused as refusal:
        raise Failed(Failure("DataError", str(refusal))) from None
    if past is not None:
        row.fence = past.row.fence
    labels.attach(core.vault, row, workflow, request.input, kept=past.row.labels if past else None)
    return row, past, made.entries if made else Entries()


async def _fail_if_passing_over(core: Core, past: Past, made: Plan) -> None:
    """A retry has nobody to say that the calls after the child's error took nothing back."""
    if not (paths := await _passed_over(core, made)):
        return
    ended = await core.store.read(lambda db: outcome(core, db, past.row.id))
    message = (
        f"The child run of {past.row.workflow} is not tried again, as {', '.join(paths)} ran after it had stopped and"
        " may have taken back earlier work"
    )
    details = {"workflow": past.row.workflow, "run": past.row.id}
    cause = ended.error if ended else None
    raise Failed(Failure("ChildWorkflowError", message, "child_workflow", details=details, cause=cause))


async def _passed_over(core: Core, made: Plan) -> list[str]:
    """Those calls, also of the children below."""
    paths = list(made.passed_over)
    for call, child, edits in made.children:
        past = await history.recall(core, child)
        below = await _passed_over(core, plan(past, past.workflow, child, edits, past.input))
        paths += [f"{call.path}/{path}" for path in below]
    return paths


def _continued(core: Core, past: Past, workflow: Workflow, run: str, edits: Edits, input: Json) -> Plan:
    """The plan of a child that goes on from an earlier one."""
    if edits.target is not None:  # a redrive of format 3 has its answers in its edits
        settling.give(past, {place_of(edits.target): settling.answer(edits.target, True, edits.output)})
        edits = replace(edits, output=UNSET)
    if edits.by_person:
        settling.give(past, {place_of(doubt): settling.answer(doubt, False) for doubt in past.unsettled(core.now())})
    refuse_if_unsettled(past, past.risky(core.now()))
    return plan(past, workflow, run, edits, input)


async def roll_back(
    core: Core, parent: RunRow, recorder: Recorder, owed: PendingUndo, reopened: Reopened | None
) -> Outcome | Turn:
    """Asks a child to roll back, unless it is open or was last asked by this request. `reopened` is the parent's."""
    child, request = str(owed.child), owed.request or parent.id

    def read(db: Db) -> tuple[RunRow, bool, Outcome | None]:
        latest = journals.record(core, db, child, WORKFLOW, REQUEST)
        return core.run(db, child), latest is not None and latest.value == request, outcome(core, db, child)

    try:
        while True:
            row, is_ours, ended = await core.store.read(read)
            if is_ours:
                return ended or "ours"
            if ended is None:
                core.dispatcher.follow(row.root_run)  # the process that opened it may have died
                return "another's"
            past = await history.recall(core, child)
            past.within = owed.within
            if past.within is not None:
                await history.locate(core, past, past.entries)
            due = await rollback.make_due(core, past, reopened or Reopened(), {}, request)
            recorder.stage(partial(rollback.ask_child, parent=parent, due=due))
            await recorder.commit()
    except Refused as refusal:
        raise Failed(Failure("DataError", str(refusal))) from None


def outcome(core: Core, db: Db, child: str) -> Outcome | None:
    """The child's outcome as its parent may see it, or None while the child is open."""
    row = runs.get(db, child)
    if row is None or row.is_open:
        return None
    found = journals.outcome(core, db, child)
    return confidential.outcome(found) if is_confidential(child) and not is_confidential(row.parent) else found
