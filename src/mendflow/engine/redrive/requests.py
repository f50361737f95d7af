"""Starting a redrive: for a person, for a remediation workflow, or when an automatic one is due."""

import asyncio
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec import UNSET

from mendflow import views
from mendflow.attempt import Context
from mendflow.definition.inputs import input_mistakes
from mendflow.definition.layout import ways
from mendflow.definition.tree import Action, Workflow
from mendflow.engine import error_workflows, incidents, ledger, stuck, viewing
from mendflow.engine.core import Core, Tx
from mendflow.engine.gates import pausing
from mendflow.engine.redrive import history
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.occurrences import failed_step
from mendflow.engine.redrive.plan import plan
from mendflow.engine.rows import new_run, stored_form
from mendflow.errors import Failed, Failure, Refused
from mendflow.interpreter.records import Doubt, Edited, Edits, Entries, Spot
from mendflow.store import incidents as incident_rows
from mendflow.store import journal, messages, runs, timers
from mendflow.store.database import Db
from mendflow.store.incidents import IncidentRow
from mendflow.store.packing import Known
from mendflow.store.runs import RunRow
from mendflow.store.timers import Timer
from mendflow.values import Json, merge_patch, new_id


class Options(msgspec.Struct, kw_only=True, omit_defaults=True, rename={"patch": "with", "start_from": "from"}):
    patch: Json = UNSET  # a JSON Merge Patch on the failed action's parameters
    input: Json = UNSET  # one on the input
    output: Json = UNSET  # of the action in doubt, else of the failed step, which then does not run
    step: str | None = None  # which action in doubt
    start_from: str | None = None  # an earlier step, to run anew with all after it
    original: bool = False  # the definition that the run had


@dataclass(slots=True)
class Ready:
    incident: IncidentRow
    row: RunRow
    input: Json
    request: Json
    entries: Entries
    edits: Json
    preview: views.Preview
    known: Known


async def prepare(core: Core, id: str, options: Options, *, by_person: bool = True, reload: bool = False) -> Ready:
    """Raises `Refused`. Changes nothing."""
    incident, park = await core.store.read(
        lambda db: (row := incidents.free(core, db, id), incidents.park_of(core, db, row))
    )
    if incident.kind not in ("failed", "incomplete") or incident.run is None:
        raise Refused(
            f"A {incident.kind} incident needs no redrive: it resolves itself once its cause is mended",
            code="FAILED_PRECONDITION",
        )
    given = stored_form(core, options, "redrive's options")
    options = msgspec.convert(given, Options)
    if reload and not options.original:
        await refresh(core)
    past = await history.recall(core, incident.run, park)
    workflow = await _definition(core, past, options.original)
    input = past.input if options.input is UNSET else merge_patch(past.input, options.input)
    if options.input is not UNSET and (mistakes := input_mistakes(workflow, input)):
        raise Refused(*mistakes, code="INVALID_INPUT")
    # A run that a remediation workflow once redrove is no handler itself, so its failures are reported again.
    handles = past.row.error_handler_for if workflow.error_trigger else None
    row = new_run(
        core,
        workflow,
        is_dev=past.row.is_dev,
        error_handler_for=handles,
        redrive_of=past.row.id,
        incident=id,
        fence=past.row.fence,
    )
    edits = Edits(
        patch=options.patch,
        patch_depth=0 if options.patch is UNSET else await _calls_down(core, past) or 0,
        output=options.output,
        target=_target(past, options),
        start_from=options.start_from,
        original=options.original,
        by_person=by_person,
    )
    preview = views.Preview(id, workflow.id, [], [], [])
    entries = await _plan(core, past, workflow, row.id, edits, preview, "")
    entries[Spot("", ":edits")] = Edited(seq=1, value=given)
    return Ready(incident, row, input, past.request, entries, given, preview, past.known)


async def refresh(core: Core) -> None:
    """A fix to the files needs no restart before the redrive."""
    core.actions.reload_if_changed()
    await core.catalog.reload()


async def _definition(core: Core, past: Past, original: bool) -> Workflow:
    if original or past.workflow.source.get("fileless"):
        return past.workflow
    return await core.catalog.workflow(past.row.workflow)


def _target(past: Past, options: Options) -> Doubt | None:
    doubts = past.doubts
    paths = ", ".join(doubt.spot.path for doubt in doubts)
    if options.output is UNSET:
        if options.step is not None:
            raise Refused("--step says which action --output is for, so it needs --output")
        return None
    if options.step is None:
        if len(doubts) > 1:
            raise Refused(f"Several actions are in doubt ({paths}); say which with --step")
        return doubts[0] if doubts else None
    failed = failed_step(past)
    found = next((doubt for doubt in doubts if doubt.spot.path == options.step), None)
    if found is None and (doubts or failed is None or failed.path != options.step):
        raise Refused(
            f"{options.step} is not in doubt" + (f"; these are: {paths}" if doubts else ", nor the failed step")
        )
    return found


async def _plan(
    core: Core, past: Past, workflow: Workflow, run: str, edits: Edits, preview: views.Preview, under: str
) -> Entries:
    """Also plans the children that will go on, so that what would stop them is refused now, and all is shown."""
    planning = partial(plan, past, workflow, run, edits)
    made = await asyncio.to_thread(planning) if len(past.entries) > journal.LONG else planning()  # so that runs go on
    for name in ("kept", "run", "repeated"):
        preview[name].extend(under + path for path in getattr(made, name))
    for path, child, its_edits in made.children:
        earlier = await history.recall(core, child)
        current = await _definition(core, earlier, edits.original)
        await _plan(core, earlier, current, new_id(), its_edits, preview, f"{under}{path}/")
    return made.entries


async def _calls_down(core: Core, past: Past) -> int | None:
    """How many calls lie between the run and the action that it failed in; None if it failed in none."""
    if (failed := failed_step(past)) is None:
        return None
    if isinstance(ways(past.workflow)[failed.step][-1][0], Action):
        return 0
    started = past.at(failed)
    below = await _calls_down(core, await history.recall(core, started.child)) if started and started.child else None
    return None if below is None else below + 1


async def submit(core: Core, ready: Ready, actor: str | None, timer: Timer | None = None) -> None:
    row = ready.row

    def start(tx: Tx) -> None:
        if timer is not None and not timers.take(tx.db, timer):
            return
        incident = incidents.free(core, tx.db, ready.incident.id)
        if incident != ready.incident:
            raise Refused(f"Incident {incident.id} has just changed; look at it again", code="FAILED_PRECONDITION")
        incident.busy = row.id
        incident.redrives += timer is not None
        incidents.stop_retrying(tx, incident)
        incident_rows.save(tx.db, incident)
        tx.known.update(ready.known)
        row.input = tx.pack(row.id, ready.input)
        row.request = None if ready.request is None else tx.pack(row.id, ready.request)
        tx.insert(row)
        ledger.write(tx, row.id, ready.entries)
        messages.hand_on(tx.db, str(row.redrive_of), row.id)
        tx.changed.append(incident.id)
        if actor is not None:
            tx.audit(actor, "redrive", incident.id, {"run": row.id, "options": ready.edits})

    await core.transact(start)
    core.dispatcher.follow(row.family)


async def ending_of(core: Core, run: str, *, or_stuck: bool = False) -> RunRow:
    def ended(db: Db) -> RunRow | None:
        row = core.run(db, run)
        return row if row.ended_at is not None or (or_stuck and row.faults >= stuck.TRIES) else None

    return await core.watchers.until((run,), ended)


async def automatically(core: Core, timer: Timer) -> None:
    try:
        ready = await prepare(core, timer.subject, Options(original=True), by_person=False)
        ready.row.error_handler_for = (
            await core.store.read(lambda db: core.run(db, str(ready.row.redrive_of)))
        ).error_handler_for
        await submit(core, ready, None, timer)
    except Refused:
        await _give_up(core, timer)


async def _give_up(core: Core, timer: Timer) -> None:
    """Unless a person came first, the incident now needs one, and says so."""
    incident, park, row = await core.store.read(
        lambda db: (
            found := incidents.get(core, db, timer.subject),
            incidents.park_of(core, db, found),
            core.run(db, str(found.run)),
        )
    )
    troubles = []
    if park is not None:
        park.redrive = None
        troubles.append(incidents.Trouble("incomplete", incident.workflow, incident.run, park.error, park.doubts, park))
        await error_workflows.prepare(core, row, troubles, None)

    def reopen(tx: Tx) -> None:
        for trouble in troubles if timers.take(tx.db, timer) else ():
            incidents.open_one(tx, trouble, None, incident.top, incident)

    await core.transact(reopen)


async def from_action(core: Core, context: Context, id: str, given: dict[str, Json]) -> Json:
    """The step's idempotency key becomes the run's key, so an attempt after a crash finds the run that it started."""
    dry_run, key = given.pop("dry_run", False), context.idempotency_key

    def read(db: Db) -> tuple[RunRow, RunRow | None]:
        return core.run(db, context.run_id), runs.by_key(db, core.project, incidents.get(core, db, id).workflow, key)

    try:
        caller, row = await core.store.read(read)
        if row is None:
            ready = await prepare(core, id, msgspec.convert(given, Options), by_person=False, reload=True)
            if dry_run:
                return ready.preview
            row = ready.row
            row.key, row.family, row.slot = key, caller.family, caller.slot
            row.error_handler_for = caller.error_handler_for or row.error_handler_for
            await submit(core, ready, f"run {caller.id}")
    except Refused as refusal:
        raise Failed(Failure("DataError", str(refusal))) from None
    ended = await ending_of(core, row.id)
    return await core.store.read(lambda db: viewing.Viewer(core, db).listed(ended))


async def dismiss(core: Core, id: str, actor: str) -> None:
    family = new_id()

    def give_up(tx: Tx) -> None:
        pausing.refuse_to_dismiss(tx.db, incident := incidents.free(core, tx.db, id))
        incidents.close(tx, incident, "dismissed", family)
        tx.audit(actor, "dismiss", id)

    await core.transact(give_up)
    core.dispatcher.follow(family)
