"""Firing schedules. A slot's run and the schedule's progress are one transaction, so each slot fires once."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mendflow import reports
from mendflow.definition.project import Project
from mendflow.definition.tree import ScheduleTrigger, Workflow
from mendflow.engine import alarms, error_workflows, incidents
from mendflow.engine.core import Core, Tx
from mendflow.engine.rows import new_run
from mendflow.engine.timekeeping import slots
from mendflow.engine.viewing import moment
from mendflow.errors import Failure
from mendflow.store import lanes, runs, schedules
from mendflow.store.database import Db
from mendflow.store.runs import RunRow
from mendflow.store.schedules import ScheduleRow, Slot
from mendflow.values import iso

_ON_TIME = 5  # seconds; a slot that is found later is being caught up with
_LEAST_CATCHUP = 1
_MOST_LISTED = 1000
_SHOWN_AHEAD = 3


class Schedule(NamedTuple):
    workflow: Workflow
    trigger: ScheduleTrigger

    @property
    def id(self) -> str:
        """Other times make another schedule, which has missed nothing."""
        return f"{self.workflow.id} {self.trigger.every or self.trigger.cron} {self.trigger.timezone}"

    def since(self, first: float) -> Iterator[float]:
        return itertools.chain([first], slots.after(self.trigger, first))


def of_project(project: Project | None) -> dict[str, Schedule]:
    """The schedules that a version of the project has, enabled or not."""
    workflows = project.workflows.values() if project else ()
    every = (Schedule(workflow, trigger) for workflow in workflows for trigger in workflow.schedules)
    return {schedule.id: schedule for schedule in every}


def written(core: Core) -> dict[str, Schedule]:
    return of_project(core.catalog.project)


def active(core: Core) -> dict[str, Schedule]:
    """The schedules that this process fires. The store may have more, which other releases fire."""
    return {id: schedule for id, schedule in written(core).items() if core.catalog.is_enabled(schedule.workflow)}


def late(core: Core, db: Db, seconds: float) -> set[str]:
    """The stored schedules that have been due for that long."""
    return {id for id, row in schedules.every(db, core.project).items() if row.next_at < core.now() - seconds}


def others(core: Core, ids: Iterable[str]) -> list[str]:
    """Those that this release does not have. A broken workflow keeps its own, so that its missed slots are counted."""
    own, blocked = active(core), core.catalog.checked.blocked
    return [id for id in ids if id not in own and not any(id.startswith(f"{workflow} ") for workflow in blocked)]


def forget(tx: Tx, ids: Iterable[str]) -> None:
    """Removes those of the stored schedules that this release does not have. Only the newest release may."""
    for id in others(tx.core, ids):
        schedules.forget(tx.db, tx.core.project, id)


def next_due(core: Core, db: Db) -> float:
    rows = schedules.every(db, core.project)
    return min((rows[id].next_at if id in rows else 0 for id in active(core)), default=math.inf)


def fire(tx: Tx) -> None:
    project = tx.core.project
    rows = schedules.every(tx.db, project)
    for id, schedule in active(tx.core).items():
        if id not in rows:
            schedules.save(tx.db, ScheduleRow(project, id, next(slots.after(schedule.trigger, tx.now), math.inf)))
        elif rows[id].next_at <= tx.now:
            _catch_up(tx, schedule, rows[id])


def _catch_up(tx: Tx, schedule: Schedule, row: ScheduleRow) -> None:
    trigger = schedule.trigger
    times, oldest = schedule.since(row.next_at), tx.now - max(trigger.catchup, _LEAST_CATCHUP)
    missed: list[float] = []
    count, due = 0, []
    while (at := next(times, math.inf)) <= tx.now:
        if at >= oldest:
            due.append(at)
        else:
            count += 1
            missed[_MOST_LISTED:] = [at]  # past the listed ones, only the last is kept
    row.next_at = at
    if count:
        row.missed += count
        _open_missed(tx, schedule, missed, count)
    on_time = not count and len(due) == 1 and tx.now - due[0] < _ON_TIME
    if on_time and trigger.overlap == "skip" and schedules.first_open(tx.db, row.project, row.id):
        row.skipped += 1
        tx.count("schedule_skipped", schedule.workflow.id)
    else:
        for at in due:
            start(tx, schedule, at, trigger.expect_within)
            row.last_at = at
    schedules.save(tx.db, row)


def _open_missed(tx: Tx, schedule: Schedule, missed: list[float], count: int) -> None:
    workflow, first, last = schedule.workflow.id, missed[0], missed[-1]
    message = f"Slots of the schedule were missed, as no server ran: {count} from {iso(first)} to {iso(last)}"
    details = {"count": count, "slots": [iso(at) for at in missed[:_MOST_LISTED]]}
    error = Failure("MissedScheduleError", message, "server", details=details)
    trouble = error_workflows.about(tx.core, "missed", workflow, error)
    trigger = schedule.trigger
    times = {"cron": trigger.cron, "every": trigger.every, "timezone": trigger.timezone, "overlap": trigger.overlap}
    trouble.detail = {"trigger": times, "first": first, "last": last}
    incidents.open_one(tx, trouble, None)
    tx.count("schedule_missed_catchup_window", workflow, count)


def start(tx: Tx, schedule: Schedule, at: float, expect_within: float | None, family: str | None = None) -> RunRow:
    """The slot's run. Unless runs may overlap, it is not due until those before it have ended."""
    project, workflow, key = tx.core.project, schedule.workflow, f"{runs.SLOT_KEY}{schedule.id} {iso(at)}"
    if earlier := runs.by_key(tx.db, project, workflow.id, key):
        return earlier
    row = new_run(tx.core, workflow, family=family, key=key, stage=lanes.UNASKED)
    if schedule.trigger.overlap != "allow" and schedules.first_open(tx.db, project, schedule.id):
        row.wake_at = None
    row.input = tx.pack(row.id, {"scheduled_at": iso(at)})
    tx.insert(row)
    schedules.save_slot(
        tx.db, Slot(row.id, project, schedule.id, workflow.id, at, 1, expect_within and at + expect_within)
    )
    return row


def after_run(tx: Tx, row: RunRow, *, succeeded: bool) -> None:
    """Of a slot's run, or of a redrive that may go back to one."""
    origin: RunRow | None = row
    while origin is not None and origin.redrive_of is not None:
        origin = runs.get(tx.db, origin.redrive_of)
    if origin is None:
        return
    if succeeded:
        alarms.clear(tx, f"slot {origin.id}", row.family)
    if (slot := schedules.slot_of(tx.db, origin.id)) is not None:
        schedules.save_slot(tx.db, slot._replace(open=0, expect_by=None if succeeded else slot.expect_by))
        if following := schedules.first_open(tx.db, slot.project, slot.schedule):
            runs.let_begin(tx.db, following.run, tx.now)
            tx.news.due = True


def report(core: Core, db: Db) -> list[reports.Schedule]:
    rows, found = schedules.every(db, core.project), []
    for id, (workflow, trigger) in written(core).items():
        row, enabled = rows.get(id) or ScheduleRow(core.project, id, 0), core.catalog.is_enabled(workflow)
        ahead = itertools.islice(slots.after(trigger, core.now()), _SHOWN_AHEAD * enabled)
        found.append(
            reports.Schedule(
                workflow=workflow.id,
                cron=trigger.cron,
                every=trigger.every,
                timezone=trigger.timezone,
                overlap=trigger.overlap,
                enabled=enabled,
                next=[moment(at) for at in ahead],
                last_at=None if row.last_at is None else moment(row.last_at),
                missed=row.missed,
                skipped=row.skipped,
            )
        )
    return found
