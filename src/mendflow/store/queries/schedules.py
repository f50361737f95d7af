"""Queries on schedules, and on those of their slots whose run is open or still expected to succeed."""

from typing import NamedTuple

import msgspec

from mendflow.store.database import NO_LIMIT, Db
from mendflow.store.queries.runs import SLOT_KEY


class ScheduleRow(msgspec.Struct):
    """How far a schedule has got, and how many of its times were missed or skipped."""

    project: str
    id: str
    next_at: float  # every earlier slot has been dealt with
    last_at: float | None = None
    missed: int = 0
    skipped: int = 0
    resume_at: float = 0  # the first slot that was still owed when the clock went back


class SlotRow(NamedTuple):
    """One firing of a schedule, and the run that was started for it."""

    run: str
    project: str
    schedule: str
    workflow: str
    at: float
    open: int
    expect_by: float | None


class SlotRun(NamedTuple):
    """A slot's run, or a redrive of it."""

    id: str
    status: str
    is_open: bool
    has_incident: bool  # an open one, about its work


def runs_of_slot(db: Db, project: str, workflow: str, key: str) -> list[SlotRun]:
    """The run with a slot's key, and then its redrives."""
    query = """
        SELECT id, status, ended_at IS NULL, EXISTS (
            SELECT 1 FROM incidents WHERE (run = runs.id OR top = runs.id) AND closed_at IS NULL AND kind != 'overdue'
        ) FROM runs WHERE """
    rows = db.rows(f"{query} project = ? AND workflow = ? AND key = ?", (project, workflow, key))
    found = [SlotRun(*row) for row in rows]
    for run in found:
        found.extend(SlotRun(*row) for row in db.rows(f"{query} redrive_of = ? ORDER BY id", (run.id,)))
    return found


def with_runs(db: Db, project: str, workflow: str) -> set[str]:
    """The ids of the workflow's schedules, past or present, of which a slot's run is still stored."""
    query = "SELECT key FROM runs WHERE project = ? AND workflow = ? AND key > ? AND key < ? ORDER BY key LIMIT 1"
    found, past = set(), f"{SLOT_KEY}{workflow} "
    while row := db.row(query, (project, workflow, past, f"{SLOT_KEY}{workflow}!")):
        prefix = row[0].rpartition(" ")[0]
        found.add(prefix.removeprefix(SLOT_KEY))
        past = f"{prefix} :"  # a colon sorts after every time, so this skips the schedule's other runs
    return found


def free_key(db: Db, project: str, workflow: str, key: str) -> None:
    """Lets a slot have a new run. The earlier one keeps the key behind a prefix of its own."""
    query = "UPDATE runs SET key = substr(key, 1, 1) || id || key WHERE project = ? AND workflow = ? AND key = ?"
    db.execute(query, (project, workflow, key))


def every(db: Db, project: str) -> dict[str, ScheduleRow]:
    """The project's schedules, by id."""
    return {row[1]: ScheduleRow(*row) for row in db.rows("SELECT * FROM schedules WHERE project = ?", (project,))}


def get(db: Db, project: str, id: str) -> ScheduleRow | None:
    """The schedule with that id, or None."""
    found = db.row("SELECT * FROM schedules WHERE project = ? AND id = ?", (project, id))
    return ScheduleRow(*found) if found else None


def save(db: Db, schedule: ScheduleRow) -> None:
    """Inserts or replaces a schedule."""
    forget(db, schedule.project, schedule.id)
    db.execute("INSERT INTO schedules VALUES (?, ?, ?, ?, ?, ?, ?)", msgspec.structs.astuple(schedule))


def forget(db: Db, project: str, id: str) -> None:
    """Deletes a schedule's row and keeps its slots."""
    db.execute("DELETE FROM schedules WHERE project = ? AND id = ?", (project, id))


def save_slot(db: Db, slot: SlotRow) -> None:
    """Stores a slot, or deletes it once its run has ended and no success is awaited."""
    db.execute("DELETE FROM slots WHERE run = ?", (slot.run,))
    if slot.open or slot.expect_by is not None:
        db.execute("INSERT INTO slots VALUES (?, ?, ?, ?, ?, ?, ?)", slot)


def _slots(db: Db, condition: str, *params: object) -> list[SlotRow]:
    return [SlotRow(*row) for row in db.rows(f"SELECT * FROM slots WHERE {condition}", params)]


def slot_of(db: Db, run: str) -> SlotRow | None:
    """The slot that the run was started for, if it is still tracked."""
    return next(iter(_slots(db, "run = ?", run)), None)


def first_open(db: Db, project: str, schedule: str) -> SlotRow | None:
    """The schedule's first slot whose run has not ended, or None."""
    return next(iter(open_slots(db, project, schedule, 1)), None)


def open_slots(db: Db, project: str, schedule: str, limit: int = NO_LIMIT) -> list[SlotRow]:
    """The slots whose run has not ended, in the order in which they run."""
    return _slots(db, "project = ? AND schedule = ? AND open = 1 ORDER BY run LIMIT ?", project, schedule, limit)


def expected(db: Db, project: str, limit: int) -> list[SlotRow]:
    """The slots that await a success, earliest deadline first."""
    return _slots(db, "project = ? AND expect_by IS NOT NULL ORDER BY expect_by LIMIT ?", project, limit)
