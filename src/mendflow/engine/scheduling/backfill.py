"""Running a schedule's past slots on request."""

import itertools
from functools import partial
from typing import Literal

from mendflow.api import views
from mendflow.base.errors import Refused
from mendflow.base.values import iso, new_id
from mendflow.definition.tree import ScheduleTrigger, Workflow
from mendflow.engine.core import Core
from mendflow.engine.redrive import requests
from mendflow.engine.runs import variables
from mendflow.engine.scheduling import schedules, slots
from mendflow.engine.scheduling.schedules import Schedule
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.views.viewer import moment
from mendflow.store.database import Db
from mendflow.store.queries import runs, slot_successes
from mendflow.store.queries import schedules as schedule_rows

MOST_SLOTS = 10_000
_AT_ONCE = 200
_INSTANT = 0.0005  # less than slots can be apart

Due = list[tuple[float, Schedule]]


async def backfill(
    core: Core, id: str, since: float, until: float, actor: str, *, dry_run: bool, again: bool, detach: bool
) -> list[views.Slot]:
    """Queues a run for each slot that needs one. It is safe to repeat after an interruption, unless with `again`."""
    await requests.refresh(core)
    due = _between(await core.catalog.workflow(id), since, until, core.now())
    if dry_run:
        return await core.store.read(lambda db: _look(core, db, id, due, again=again), heavy=True)
    await core.store.read(lambda db: _refuse_if_lacking(core, db, id))
    root_run = new_id()
    roots = {root_run}

    def start(some: Due, tx: Tx) -> list[views.Slot]:
        found = _look(core, tx.db, id, some, again=again)
        for slot, (at, schedule) in zip(found, some, strict=True):
            if slot.skipped is None:
                schedule_rows.free_key(tx.db, core.project, id, schedules.key_of(schedule, at))
                slot.run = schedules.start(tx, schedule, at, None, root_run).id
        if started := [slot for slot in found if slot.skipped is None]:
            span = {"from": iso(some[0][0]), "to": iso(some[-1][0]), "slots": len(started), "again": again}
            tx.audit(actor, "backfill", id, span)
        for schedule_id in {schedule.id for _, schedule in some}:  # the new runs may wait behind an earlier slot's
            if ahead := schedule_rows.first_open(tx.db, core.project, schedule_id):
                roots.add(core.run(tx.db, ahead.run).root_run)
        return found

    listed: list[views.Slot] = []
    for first in range(0, len(due), _AT_ONCE):
        listed += await core.transact(partial(start, due[first : first + _AT_ONCE]))
    for root in () if detach else roots:
        core.dispatcher.follow(root)
    return listed


def _between(workflow: Workflow, since: float, until: float, now: float) -> Due:
    """The workflow's past slots from `since` to `until`, both included, oldest first, and one for each time."""
    if not workflow.schedules:
        raise Refused(f"The workflow {workflow.id!r} has no schedule to backfill", code="FAILED_PRECONDITION")
    if not 0 <= since <= min(until, now):
        raise Refused("A backfill must begin in the past, after 1970, and no later than it ends")
    due: Due = []
    for schedule in schedules.of_workflow(workflow).values():
        times = itertools.takewhile(lambda at: at <= min(until, now), slots.after(schedule.trigger, since - _INSTANT))
        due += ((at, schedule) for at in itertools.islice(times, MOST_SLOTS + 1))
    if len(due) > MOST_SLOTS:
        raise Refused(f"That time has more than {MOST_SLOTS:,} slots; backfill it in parts")
    return sorted(dict(due).items())


def _refuse_if_lacking(core: TxCore, db: Db, workflow: str) -> None:
    """Without a variable that the latest run used, the slots would go to the file's value and count as succeeded."""
    for latest in runs.newest(db, core.project, workflow=workflow, limit=1):
        refusal = f"A backfill of {workflow!r} needs the variables of its latest run, {latest.id}"
        variables.refuse_if_lacking(core, db, latest, refusal)


def _look(core: TxCore, db: Db, workflow: str, due: Due, *, again: bool) -> list[views.Slot]:
    """Each slot with its latest run and any reason not to run it, under every schedule that the workflow has had."""
    ids = schedule_rows.with_runs(db, core.project, workflow) | slot_successes.schedules_of(db, core.project, workflow)
    triggers = {id: _trigger_of(id.removeprefix(f"{workflow} ")) for id in sorted(ids)}

    def look(at: float, current: Workflow) -> views.Slot:
        keys = (schedules.key_of(Schedule(current, trigger), at) for trigger in triggers.values())
        tries = sorted(run for key in keys for run in schedule_rows.runs_of_slot(db, core.project, workflow, key))
        skipped: Literal["succeeded", "open", "incident"] | None = None
        if any(run.is_open for run in tries):
            skipped = "open"
        elif any(run.has_incident for run in tries):  # its redrive goes on from the failure, and repeats nothing
            skipped = "incident"
        elif not again and (
            any(run.status in ("completed", "warning") for run in tries)
            or any(
                slot_successes.has(db, core.project, id, schedules.as_stored(at)) and _fires_at(trigger, at)
                for id, trigger in triggers.items()
            )
        ):
            skipped = "succeeded"
        return views.Slot(moment(at), tries[-1].id if tries and skipped else None, skipped)

    return [look(at, schedule.workflow) for at, schedule in due]


def _trigger_of(times: str) -> ScheduleTrigger:
    """The trigger that a `Schedule.id` describes after its workflow's name."""
    when, _, timezone = times.rpartition(" ")
    try:
        return ScheduleTrigger(every=int(when) if when.isdecimal() else float(when), timezone=timezone)
    except ValueError:
        return ScheduleTrigger(cron=when, timezone=timezone)


def _fires_at(trigger: ScheduleTrigger, at: float) -> bool:
    return any(time < at + _INSTANT for time in itertools.islice(slots.after(trigger, at - _INSTANT), 1))
