"""Lists the schedules with their next times, and the missed slots that still await a run."""

import itertools
from datetime import datetime

from mendflow.api import views
from mendflow.engine.scheduling import schedules, slots
from mendflow.engine.scheduling.slot_history import SlotHistory
from mendflow.engine.transaction import TxCore
from mendflow.engine.views.viewer import moment
from mendflow.store.database import Db
from mendflow.store.queries import incidents
from mendflow.store.queries import schedules as schedule_rows

_SHOWN_AHEAD = 3


def report(core: TxCore, db: Db) -> list[views.Schedule]:
    """Each schedule, with its open `missed` incidents and how many of their slots no backfill has run."""
    found, unpack = _each(core, db), core.unpacker(db).unpack
    for incident in incidents.oldest(db, core.project, kind="missed"):
        times, details = unpack(incident.detail)["trigger"], unpack(incident.error)["details"]
        whose = incident.workflow, times["cron"], times["every"], times["timezone"]
        schedule = next(
            (each for each in found if (each.workflow, each.cron, each.every, each.timezone) == whose), None
        )
        if schedule is not None and (workflow := core.catalog.current(incident.workflow)):
            history = SlotHistory(db, core.project, workflow)
            run_since = sum(history.of(datetime.fromisoformat(at).timestamp()).has_run for at in details["slots"])
            schedule.still_missed += details["count"] - run_since
            schedule.incidents.append(incident.id)
    return found


def _each(core: TxCore, db: Db) -> list[views.Schedule]:
    """Each schedule with its next times and its counts of missed and skipped slots."""
    rows, found = schedule_rows.every(db, core.project), []
    elsewhere = {id: each for id, each in schedules.kept_elsewhere(core).items() if id in rows}
    for id, (workflow, trigger) in (schedules.of_project(core.catalog.project) | elsewhere).items():
        row, enabled = rows.get(id) or schedule_rows.ScheduleRow(core.project, id, 0), core.catalog.is_enabled(workflow)
        ahead = itertools.islice(slots.after(trigger, core.now()), _SHOWN_AHEAD * enabled)
        found.append(
            views.Schedule(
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
