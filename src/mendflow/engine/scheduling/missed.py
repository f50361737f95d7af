"""The redrive of a `missed` incident runs the slots that it lists."""

import itertools
from collections.abc import Iterator
from functools import partial

from mendflow.api import views
from mendflow.api.requests import Redrive
from mendflow.base.context import Context
from mendflow.base.errors import Refused
from mendflow.base.values import Json, iso, new_id
from mendflow.definition.tree import ScheduleTrigger
from mendflow.engine.core import Core
from mendflow.engine.incidents import lifecycle
from mendflow.engine.maintenance.restoring import refusals as restored
from mendflow.engine.redrive import bulk
from mendflow.engine.runs import awaiting, variables
from mendflow.engine.scheduling import schedules, slots
from mendflow.engine.scheduling.schedules import Schedule
from mendflow.engine.scheduling.slot_history import SlotHistory
from mendflow.engine.transaction import Tx
from mendflow.engine.views import viewer
from mendflow.store.database import Db
from mendflow.store.queries import flags, runs
from mendflow.store.queries import incidents as incident_rows
from mendflow.store.queries import schedules as schedule_rows
from mendflow.store.queries.runs import RunRow

_AT_ONCE = 500


async def is_one(core: Core, id: str) -> bool:
    """Whether the incident is a `missed` one."""
    found = await core.store.read(lambda db: incident_rows.get(db, id)) if id.isalnum() else None
    return found is not None and found.kind == "missed"


async def _recall(core: Core, id: str, options: Redrive) -> tuple[Schedule, Iterator[float]]:
    if options != Redrive():
        raise Refused("Missed slots have no run yet, so their redrive takes no options")
    incident, detail = await core.store.read(
        lambda db: (row := lifecycle.free(core, db, id), core.unpacker(db).unpack(row.detail))
    )
    await core.refresh()
    if (workflow := core.catalog.foreign().get(incident.workflow)) is None:
        workflow = await core.catalog.for_redrive(incident.workflow, "Put its file back to run these slots")
    schedule = Schedule(workflow, ScheduleTrigger(**detail["trigger"]))
    return schedule, itertools.takewhile(lambda at: at <= detail["last"], schedule.since(detail["first"]))


async def preview(core: Core, id: str, options: Redrive) -> views.Preview:
    """Lists the times of the slots that a redrive would run, and as kept those that have had a run since."""
    schedule, times = await _recall(core, id, options)
    every = list(times)

    def look(db: Db) -> views.Preview:
        history, found = (
            SlotHistory(db, core.project, schedule.workflow),
            views.Preview(id, schedule.workflow.id, [], [], []),
        )
        for at in every:
            (found.kept if history.of(at).has_run else found.run).append(iso(at))
        return found

    return await core.store.read(look, heavy=True)


async def redrive(
    core: Core, id: str, options: Redrive, actor: str, *, wait: bool, caller: RunRow | None = None
) -> str:
    """Starts a run for each missed slot, resolves the incident, and returns the last run's id.

    No slot gets a second run, after an interruption or a backfill. `caller` is the run whose `redrive` action asks for
    it; the slots then wait while the workflow is paused, whereas a person's redrive ignores the pause.
    """
    schedule, times = await _recall(core, id, options)
    await core.store.read(lambda db: variables.refuse_slots_if_lacking(core, db, schedule.workflow), heavy=True)
    root_run = new_id()
    started: list[str] = []
    reached = 0.0

    def start(some: list[float], tx: Tx) -> list[str]:
        lifecycle.free(core, tx.db, id)
        handles = caller.error_handler_for if caller else None
        history, ids = SlotHistory(tx.db, core.project, schedule.workflow), []
        for at in some:
            if not (fate := history.of(at)).has_run:
                ids.append(schedules.start(tx, schedule, at, None, root_run, handles).id)
            elif fate.runs:
                ids.append(fate.runs[-1].id)
        for run in ids if caller is None and flags.paused(schedule.workflow.id) in tx.flags else ():
            runs.let_pass(tx.db, run)
        return ids

    def resolve(tx: Tx) -> tuple[str, list[str]]:
        incident = lifecycle.free(core, tx.db, id)
        last = tx.unpack(incident.detail)["last"]  # a pause may have added slots meanwhile
        added = start(list(itertools.takewhile(lambda at: at <= last, slots.after(schedule.trigger, reached))), tx)
        if not (every := started + added):
            message = f"All of these slots have succeeded since; `mendflow dismiss {id}` closes the incident"
            raise Refused(message, code="FAILED_PRECONDITION")
        lifecycle.close(tx, incident, "redriven", root_run)
        tx.audit(actor, "redrive", id, {"run": every[-1], "slots": len(every)})
        ahead = schedule_rows.first_open(tx.db, core.project, schedule.id)
        return core.run(tx.db, ahead.run).root_run if ahead else root_run, every

    while some := list(itertools.islice(times, _AT_ONCE)):
        started += await core.transact(partial(start, some))
        reached = some[-1]
    ahead, started = await core.transact(resolve)
    core.dispatcher.follow(ahead)
    core.dispatcher.follow(root_run)
    for run in started if wait else ():
        await awaiting.ending_of(core, run, or_stuck=True)
    return started[-1]


async def _carry_out(
    core: Core, id: str, options: Redrive, actor: str, *, dry_run: bool, caller: RunRow | None = None
) -> views.Run | views.Preview:
    await core.store.read(lambda db: restored.unless_free(db, core.project, id))
    if dry_run:
        return await preview(core, id, options)
    run = await redrive(core, id, options, actor, wait=caller is None, caller=caller)
    return await core.store.read(lambda db: viewer.Viewer(core, db).listed(core.run(db, run)))


async def redrive_all(
    core: Core, selection: bulk.Selection, options: Redrive, actor: str, dry_run: bool
) -> dict[str, views.Run | views.Preview | views.Skipped]:
    """Redrives or previews each open `missed` incident of the selection. Returns the results by incident id."""
    group, workflow, since = selection
    found = await core.store.read(
        lambda db: incident_rows.oldest(db, core.project, since=since, grp=group, workflow=workflow, kind="missed")
    )
    results: dict[str, views.Run | views.Preview | views.Skipped] = {}
    for incident in found:
        try:
            results[incident.id] = await _carry_out(core, incident.id, options, actor, dry_run=dry_run)
        except Refused as refusal:
            results[incident.id] = views.Skipped(incident.id, str(refusal))
    return results


async def from_action(core: Core, context: Context, id: str, options: Redrive, *, dry_run: bool) -> Json:
    """Redrives for a `redrive` step. It does not wait, as the new runs may need the caller's concurrency permit."""
    caller = await core.store.read(lambda db: core.run(db, context.run_id))
    return await _carry_out(core, id, options, f"run {caller.id}", dry_run=dry_run, caller=caller)
