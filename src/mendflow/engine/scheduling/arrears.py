"""Lists the schedules with the missed slots that still await a run."""

from datetime import datetime

from mendflow.api import views
from mendflow.engine.scheduling import schedules
from mendflow.engine.scheduling.slot_history import SlotHistory
from mendflow.engine.transaction import TxCore
from mendflow.store.database import Db
from mendflow.store.queries import incidents


def report(core: TxCore, db: Db) -> list[views.Schedule]:
    """Each schedule, with its open `missed` incidents and how many of their slots no backfill has run."""
    found, unpack = schedules.report(core, db), core.unpacker(db).unpack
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
