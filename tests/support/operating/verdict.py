"""What became of each accepted run and each slot. Whatever has no good fate is a silence."""

import asyncio
import math
from collections import Counter

from support.operating.operator import Operator
from support.operating.site import START, Loop, Site

from mendflow.base.values import iso
from mendflow.store.queries import schedules

_LONGEST_RUN = 120


def run_sequence(seed, store, path, name, patch):
    """Gives a count of the fates. Fails, with the operator's diary, if anything was lost or stands still untold."""

    async def sequence():
        operator = Operator(Site(store, patch), path, name, seed)
        try:
            await operator.work()
            fates = await _fates(operator)
        except Exception as error:
            error.add_note("\n".join([f"Seed {seed}:", *operator.diary]))
            raise
        finally:
            await operator.leave()
        silences = [f"SILENT: {what}" for what, fate in fates if fate is None]
        assert not silences, "\n".join([f"Seed {seed}:", *operator.diary, *silences])
        return Counter(fate for _, fate in fates)

    with asyncio.Runner(loop_factory=Loop) as runner:
        return runner.run(sequence())


async def _fates(operator):
    engine = next(iter(operator.servers.values())).engine
    core = engine.core

    def read(db):
        ids = db.rows("SELECT id FROM runs WHERE project = ?", (core.project,))
        return {id: core.run(db, id) for (id,) in ids}, schedules.every(db, core.project)

    runs, rows = await core.store.read(read)
    left = _Left(operator, runs, rows, await engine.incidents(all=True))
    fates = [(f"run {id} is gone", None) for id in operator.accepted if id not in runs]
    for run in runs.values():
        if run.started_at <= operator.ended_at or run.id in operator.accepted or run.started_at > core.now():
            what = f"run of {run.workflow} from {run.started_at - START:.0f}s is {run.status} ({run.id})"
            fates.append((what, left.of_run(run)))
    for id, at in operator.slots.until(operator.ended_at):
        fates.append((f"slot of {id} at {at - START}s", left.of_slot(id, at)))
    for incident in left.open:
        if incident.created_at.timestamp() <= operator.ended_at:
            what = f"{incident.kind} incident of {incident.workflow}: {incident.error.message}"
            fates.append((what, "incident told" if incident in left.told else None))
    return fates


class _Left:
    """What the store holds at the end."""

    def __init__(self, operator, runs, schedules, incidents):
        self.operator, self.runs, self.schedules, self.incidents = operator, runs, schedules, incidents
        self.now = operator.site.now()
        self.open = [each for each in incidents if each.state not in ("resolved", "dismissed")]
        self.told = [each for each in self.open if operator.site.has_told_of(each.group)]

    def of_run(self, run):
        if run.status == "completed":
            return "run completed"
        if any(other.redrive_of == run.id for other in self.runs.values()):
            return "run redriven"  # and the redrive is judged by itself
        if any(each.run == run.id or each.id == run.incident for each in self.told):
            return "run under an incident"
        if run.ended_at is not None:
            return self.of_run(self.runs[run.parent]) if run.parent and run.awaited else None
        if run.status == "queued" and self._is_reported_stuck(run.workflow):
            return "run under an incident"
        if run.status == "waiting" and not run.faults and (run.wake_at or 0) > self.now:
            return "run asleep"
        return "run in a moving queue" if self._queue_moves(run) else self._of_what_it_waits_for(run)

    def _queue_moves(self, run):
        earlier = (other for other in self.runs.values() if other.workflow == run.workflow and other.id < run.id)
        return any(0 <= self.now - (other.ended_at or 0) < _LONGEST_RUN for other in earlier)

    def _of_what_it_waits_for(self, run):
        unended = [other for other in self.runs.values() if other.ended_at is None]
        ahead = [other for other in unended if other.parent == run.id]
        if run.status == "queued" and run.workflow not in self.operator.paused:
            ahead = [other for other in unended if other.workflow == run.workflow and other.status != "queued"]
        return "run behind another" if any(map(self.of_run, ahead)) else None

    def _is_reported_stuck(self, workflow):
        return any(
            each.kind == "stuck"
            and each.workflow in (workflow, "mendflow.yaml")
            and each.error.type != "NotificationError"
            for each in self.told
        )

    def of_slot(self, workflow, at):
        runs = [run for run in self.runs.values() if run.workflow == workflow and run.key]
        if any(run.key.endswith(iso(at)) for run in runs):
            return "slot ran"
        missed = (each for each in self.told if each.kind == "missed" and each.workflow == workflow)
        if any(iso(at) in each.error.details["slots"] for each in missed):
            return "slot under an incident"
        is_still_due = any(id.startswith(f"{workflow} ") and row.next_at <= at for id, row in self.schedules.items())
        if is_still_due:
            return "slot under an incident" if self._is_reported_stuck(workflow) else None
        slots = self.operator.slots
        # A run that began under a wrong date bears that date.
        was_busy = any(
            (run.started_at <= at or run.started_at > self.now) and at <= slots.stored_by(run.ended_at or math.inf)
            for run in runs
        )
        may_skip = slots.overlaps[workflow] == "skip" and not slots.was_paused(workflow, at)
        return "slot skipped" if may_skip and was_busy else None
