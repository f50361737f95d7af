"""What has become of a workflow's slots. A slot is known by its time, under every schedule that it has had."""

import itertools
from typing import NamedTuple

from mendflow.definition.tree import ScheduleTrigger, Workflow
from mendflow.engine.scheduling import schedules, slots
from mendflow.engine.scheduling.schedules import Schedule
from mendflow.store.database import Db
from mendflow.store.queries import schedules as schedule_rows
from mendflow.store.queries import slot_successes
from mendflow.store.queries.schedules import SlotRun

INSTANT = 0.0005  # less than slots can be apart


class Fate(NamedTuple):
    """One slot's stored runs, oldest first, and whether it has succeeded, also in a run that was pruned."""

    runs: list[SlotRun]
    succeeded: bool

    @property
    def has_run(self) -> bool:
        """Whether the slot is known to have been given a run."""
        return self.succeeded or bool(self.runs)


class SlotHistory:
    """Looks up one workflow's slots, within one transaction."""

    def __init__(self, db: Db, project: str, workflow: Workflow) -> None:
        self._db, self._project, self._workflow = db, project, workflow
        ids = schedule_rows.with_runs(db, project, workflow.id) | slot_successes.schedules_of(db, project, workflow.id)
        self._schedules = {id: Schedule(workflow, _trigger_of(id.removeprefix(f"{workflow.id} "))) for id in ids}

    def of(self, at: float) -> Fate:
        """The fate of the slot at that time."""
        db, project = self._db, self._project
        keys = (schedules.key_of(schedule, at) for schedule in self._schedules.values())
        runs = sorted(run for key in keys for run in schedule_rows.runs_of_slot(db, project, self._workflow.id, key))
        succeeded = any(run.status in ("completed", "warning") for run in runs) or any(
            slot_successes.has(db, project, id, schedules.as_stored(at)) and _fires_at(schedule.trigger, at)
            for id, schedule in self._schedules.items()
        )
        return Fate(runs, succeeded)


def _trigger_of(times: str) -> ScheduleTrigger:
    """The trigger that a `Schedule.id` describes after its workflow's name."""
    when, _, timezone = times.rpartition(" ")
    try:
        return ScheduleTrigger(every=int(when) if when.isdecimal() else float(when), timezone=timezone)
    except ValueError:
        return ScheduleTrigger(cron=when, timezone=timezone)


def _fires_at(trigger: ScheduleTrigger, at: float) -> bool:
    return any(time < at + INSTANT for time in itertools.islice(slots.after(trigger, at - INSTANT), 1))
