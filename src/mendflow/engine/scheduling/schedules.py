"""Firing schedules. A slot's run and the schedule's progress are one transaction, so each slot fires once."""

import itertools
import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from mendflow.base.steady_clock import EARLIEST, LEAST_STEP_BACK
from mendflow.base.values import iso
from mendflow.definition.project import Project
from mendflow.definition.tree import ScheduleTrigger, Workflow
from mendflow.engine import labels
from mendflow.engine.incidents import conditions
from mendflow.engine.limits.claims import Claims
from mendflow.engine.runs import stuck
from mendflow.engine.runs.rows import new_run
from mendflow.engine.scheduling import slots, unfired
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.locking import PROJECT, need
from mendflow.store.queries import clocks, flags, holds, queues, retention, runs, schedules, slot_successes
from mendflow.store.queries.runs import RunRow
from mendflow.store.queries.schedules import ScheduleRow, SlotRow

_ON_TIME = 5  # seconds; a slot that is found later is being caught up with
_LEAST_CATCHUP = 1
_STEP_BACK_PATIENCE = 180  # seconds for which a clock that went back is expected to come forward again


class Schedule(NamedTuple):
    """One schedule trigger of a workflow."""

    workflow: Workflow
    trigger: ScheduleTrigger

    @property
    def id(self) -> str:
        """The workflow and its times. Changing the times therefore makes a new schedule, which has missed nothing."""
        return f"{self.workflow.id} {self.trigger.every or self.trigger.cron} {self.trigger.timezone}"

    def since(self, first: float) -> Iterator[float]:
        """`first`, and then the schedule's later times."""
        return itertools.chain([first], slots.after(self.trigger, first))


def of_workflows(workflows: Iterable[Workflow]) -> dict[str, Schedule]:
    """The schedules of these workflows by id, enabled or not."""
    every = (Schedule(workflow, trigger) for workflow in workflows for trigger in workflow.schedules)
    return {schedule.id: schedule for schedule in every}


def of_project(project: Project | None) -> dict[str, Schedule]:
    """The schedules that a version of the project has."""
    return of_workflows(project.workflows.values() if project else ())


def active(core: TxCore) -> dict[str, Schedule]:
    """The schedules that this process fires. The store may have more, which other releases fire."""
    written = of_project(core.catalog.project)
    return {id: schedule for id, schedule in written.items() if core.catalog.is_enabled(schedule.workflow)}


def kept_elsewhere(core: TxCore) -> dict[str, Schedule]:
    """The schedules of the workflows that only an application has."""
    return of_workflows(core.catalog.kept_elsewhere())


def late(core: TxCore, db: Db, seconds: float) -> set[str]:
    """The stored schedules that have been due for that long."""
    rows, step = schedules.every(db, core.project), clocks.last_step_back(db, core.project)
    return {id for id, row in rows.items() if _due_at(row, step) < core.now() - seconds}


def others(core: TxCore, ids: Iterable[str]) -> list[str]:
    """The ids that this release does not fire.

    An application's and a broken workflow's are left out, as their missed slots must still be counted.
    """
    own, blocked = active(core) | kept_elsewhere(core), core.catalog.checked.blocked
    return [id for id in ids if id not in own and not any(id.startswith(f"{workflow} ") for workflow in blocked)]


def forget(tx: Tx, ids: Iterable[str]) -> None:
    """Removes those of the stored schedules that this release does not have. Only the newest release may."""
    for id in others(tx.core, ids):
        schedules.forget(tx.db, tx.core.project, id)


def due_times(core: TxCore, db: Db) -> list[tuple[Schedule, float]]:
    """When `fire` next has work for each schedule: 0 for at once, and infinity for never."""
    rows = schedules.every(db, core.project)
    now, restored = core.now(), holds.of_kind(db, core.project, "schedule")
    step = clocks.last_step_back(db, core.project)
    return [
        (each, 0 if id not in rows or id in restored or _is_ahead(each, rows[id], now) else _due_at(rows[id], step))
        for id, each in active(core).items()
    ]


def fire(due: Schedule, tx: Tx) -> None:
    """Starts the runs of a schedule's due slots and records the missed ones, or stores the schedule if it is new."""
    project, id = tx.core.project, due.id
    catalog = tx.core.catalog
    workflow = catalog.workflows.get(due.workflow.id)  # after any edit since
    if workflow is None or not catalog.is_enabled(workflow) or not (schedule := of_workflows([workflow]).get(id)):
        return
    row, step = schedules.get(tx.db, project, id), clocks.last_step_back(tx.db, project)
    restored = holds.is_held(tx.db, project, "schedule", id)
    if row is None:
        first, owed = (_first_after(schedule.trigger, at) for at in (tx.now, max(tx.now, step.before)))
        schedules.save(tx.db, ScheduleRow(project, id, first, resume_at=owed))
    elif _is_ahead(schedule, row, tx.now):
        need(tx.db, PROJECT)  # this removes runs, and takes back missed slots
        _set_back(tx, schedule, row)
    if row is not None and _due_at(row, step) <= tx.now:
        _catch_up(tx, schedule, row, step, restored=restored)
    if restored:  # the slots from now on are new work
        holds.release(tx.db, project, "schedule", id)


def _due_at(row: ScheduleRow, step: clocks.StepBack) -> float:
    """When the schedule's next slot is due.

    After the clock went back, a slot that has been passed once waits a while, in case the clock comes forward again.
    """
    patience = min(step.after + _STEP_BACK_PATIENCE, step.before) if row.next_at < row.resume_at else 0
    return max(row.next_at, patience)


def _is_ahead(schedule: Schedule, row: ScheduleRow, now: float) -> bool:
    """Whether slots that are still to come count as dealt with, as after a clock was set back."""
    return (
        now > EARLIEST and _first_after(schedule.trigger, (now // LEAST_STEP_BACK + 2) * LEAST_STEP_BACK) < row.next_at
    )


@lru_cache(maxsize=4096)
def _first_after(trigger: ScheduleTrigger, moment: float) -> float:
    return next(slots.after(trigger, moment), math.inf)


def _set_back(tx: Tx, schedule: Schedule, row: ScheduleRow) -> None:
    """Goes on from the present after the clock was ahead. A slot that has run early gets no second run."""
    taken, first_taken = unfired.forget_future(tx, schedule.workflow.id, schedule.trigger)
    row.resume_at = min(max(row.next_at, row.resume_at), first_taken)
    row.next_at = _first_after(schedule.trigger, tx.now)
    row.missed = max(row.missed - taken, 0)
    if row.last_at is not None and row.last_at > tx.now:
        row.last_at = None
    for slot in schedules.open_slots(tx.db, row.project, row.id):
        # it will fire again at its proper time
        if slot.at > tx.now and (run := runs.get(tx.db, slot.run)) and _only_the_clock_wants(run):
            schedules.save_slot(tx.db, slot._replace(open=0, expect_by=None))
            retention.remove_run(tx.db, run.id)
            if run.line is not None:
                tx.lines.call_next(run.workflow, run.line)
                tx.news.due = True
            row.resume_at = min(row.resume_at, slot.at)
            queues.add_queued(tx.db, row.project, -1)
    _let_next_begin(tx, row.id)
    schedules.save(tx.db, row)


def _let_next_begin(tx: Tx, schedule: str) -> None:
    if following := schedules.first_open(tx.db, tx.core.project, schedule):
        runs.let_begin(tx.db, following.run, tx.now)
        tx.news.due = True


def _only_the_clock_wants(run: RunRow) -> bool:
    """Whether a slot's run has not begun and nobody asked for it. A redrive or a backfill gives it another root."""
    return run.stage == queues.UNASKED and run.root_run == run.id


def _has_fired(tx: Tx, schedule: Schedule, at: float) -> bool:
    """Whether the slot has a run, or has succeeded in one that was pruned."""
    project = tx.core.project
    return bool(runs.by_key(tx.db, project, schedule.workflow.id, key_of(schedule, at))) or slot_successes.has(
        tx.db, project, schedule.id, as_stored(at)
    )


def _catch_up(tx: Tx, schedule: Schedule, row: ScheduleRow, step: clocks.StepBack, *, restored: bool) -> None:
    """Starts, skips or records as missed each of a schedule's due slots.

    After a restore they are put on hold, since they may have fired since the backup.
    """
    trigger, workflow = schedule.trigger, schedule.workflow.id
    if step.before <= tx.now and row.next_at < min(row.resume_at, tx.now - _ON_TIME):
        row.next_at = row.resume_at  # the clock was behind and has returned, so those slots have had their turn
    times, oldest = schedule.since(row.next_at), tx.now - max(trigger.catchup, _LEAST_CATCHUP)
    waits = schedules.first_open(tx.db, row.project, row.id) if trigger.overlap == "skip" else None
    # Under `skip` no slots pile up, so those that a closed gate keeps out would be dropped with nobody told.
    held = None
    if waits or (trigger.overlap == "skip" and flags.paused(workflow) in tx.flags):
        ahead = tx.core.run(tx.db, waits.run) if waits else None
        is_behind_hold = ahead is not None and ahead.stage == queues.HELD
        held = Claims(tx.core, tx.db, tx.now).closed_because(
            workflow, queues.HELD if is_behind_hold else queues.UNASKED
        )
        if held is None and ahead is not None and ahead.faults >= stuck.TRIES:
            held = "an earlier slot's run is stuck"
    gaps, due = [unfired.Gap()], []
    while (at := next(times, math.inf)) <= tx.now:
        if (at >= oldest or at <= step.before + LEAST_STEP_BACK) and _has_fired(tx, schedule, at):
            gaps.append(unfired.Gap())  # it fired before the clock went back, or in a backfill; a gap has no holes
        elif at >= oldest and held is None:
            due.append(at)
        else:
            gaps[-1].add(at)
    row.next_at = at
    gaps = [gap for gap in gaps if gap.count]
    on_time = not gaps and len(due) == 1 and tx.now - due[0] < _ON_TIME
    for gap in gaps:
        row.missed += gap.count
        why = unfired.RESTORED if restored else held.partition(";")[0] if held else unfired.NO_SERVER
        incident = unfired.record(tx, row.id, workflow, trigger, gap, why)
        if restored:
            holds.hold(tx.db, row.project, "incident", incident)
    if on_time and waits:
        row.skipped += 1
        tx.count("schedule_skipped", workflow)
    else:
        started = [start(tx, schedule, at, trigger.expect_within) for at in due]
        row.last_at = due[-1] if due else row.last_at
        for run in started if restored else ():
            holds.hold_runs(tx.db, row.project, run.id)
    schedules.save(tx.db, row)


def key_of(schedule: Schedule, at: float) -> str:
    """The key of the slot's run."""
    return f"{runs.SLOT_KEY}{schedule.id} {iso(at)}"


def as_stored(at: float) -> float:
    """A slot's time as exactly as its key has it."""
    return datetime.fromisoformat(iso(at)).timestamp()


def _note_success(tx: Tx, run: RunRow) -> None:
    """Remembers that the slot of this run has succeeded, so that a backfill knows after the run is pruned."""
    if run.key is None or not run.key.startswith(runs.SLOT_KEY):
        return
    id, _, time = run.key.rpartition(runs.SLOT_KEY)[2].rpartition(" ")
    if schedule := of_workflows([tx.core.catalog.version_in(tx.db, run.version)]).get(id):
        at = datetime.fromisoformat(time).timestamp()
        following = next(slots.after(schedule.trigger, at + 0.001), at + 1)
        slot_successes.add(tx.db, run.project, id, at, as_stored(following))


def start(
    tx: Tx,
    schedule: Schedule,
    at: float,
    expect_within: float | None,
    root_run: str | None = None,
    error_handler_for: str | None = None,
) -> RunRow:
    """Stores the slot's run, or returns the existing one. Unless runs may overlap, it waits for the earlier ones."""
    project, workflow, key = tx.core.project, schedule.workflow, key_of(schedule, at)
    if earlier := runs.by_key(tx.db, project, workflow.id, key):
        return earlier
    row = new_run(
        tx.core, workflow, root_run=root_run, key=key, stage=queues.UNASKED, error_handler_for=error_handler_for
    )
    if schedule.trigger.overlap != "allow" and schedules.first_open(tx.db, project, schedule.id):
        row.wake_at = None
    row.input = tx.pack(row.id, input := {"scheduled_at": iso(at)})
    labels.attach(tx.core.vault, row, workflow, input)
    tx.insert(row)
    schedules.save_slot(
        tx.db, SlotRow(row.id, project, schedule.id, workflow.id, at, 1, expect_within and at + expect_within)
    )
    return row


def after_run(tx: Tx, row: RunRow, *, succeeded: bool) -> None:
    """Closes the slot of an ended run, or of the run that it redrove, and lets the next slot's run begin."""
    origin: RunRow | None = row
    while origin is not None and origin.redrive_of is not None:
        origin = runs.get(tx.db, origin.redrive_of)
    if origin is None:
        return
    if succeeded:
        conditions.clear(tx, f"slot {origin.id}", row.root_run)
        _note_success(tx, origin)
    if (slot := schedules.slot_of(tx.db, origin.id)) is not None:
        schedules.save_slot(tx.db, slot._replace(open=0, expect_by=None if succeeded else slot.expect_by))
        _let_next_begin(tx, slot.schedule)
