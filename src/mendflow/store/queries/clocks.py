"""Queries on the latest time that a project has seen, and on the times that were stored while the clock was ahead."""

from typing import NamedTuple

from mendflow.store.database import Db
from mendflow.store.locking import sharing

# The columns that say when something is next allowed or due. A run's `wake_at` only says when to look at the run again:
# its actual deadlines are in its journal.
_TIMES = (
    ("runs", "wake_at", ""),
    ("runs", "started_at", "AND status = 'queued'"),
    ("timers", "due", ""),
    ("incidents", "retry_at", "AND state = 'retrying'"),
    ("outbox", "due", ""),
    ("outbox", "created_at", ""),
    ("breakers", "opened_at", ""),
    ("breakers", "probe_at", ""),
    ("breakers", "probing_since", ""),
    ("start_rates", "used_until", ""),
    ("host_rates", "used_until", ""),
    ("host_rates", "line_until", ""),
    ("host_places", "ask_at", ""),
    ("rule_cooldowns", "notified_at", ""),
    ("last_successes", "at", ""),
)


def latest(db: Db, project: str) -> float:
    """The latest time that the project has seen, or 0."""
    found = db.row("SELECT latest FROM clocks WHERE project = ?", (project,))
    return float(found[0]) if found else 0


class StepBack(NamedTuple):
    """What the clock showed before and after it went back."""

    before: float
    after: float


def last_step_back(db: Db, project: str) -> StepBack:
    """The clock's latest step back. Both times are 0 if it has never gone back."""
    return StepBack(*db.row("SELECT set_back_from, set_back_to FROM clocks WHERE project = ?", (project,)) or (0, 0))


def mark(db: Db, project: str, now: float) -> None:
    """Records the time, unless a later one is known."""
    with sharing(db):
        db.execute(
            "INSERT INTO clocks (project, latest) VALUES (?, ?)"
            " ON CONFLICT (project) DO UPDATE SET latest = excluded.latest WHERE clocks.latest < excluded.latest",
            (project, now),
        )


def set_back(db: Db, project: str, now: float, by: float) -> None:
    """Corrects the times that were stored while the clock was `by` seconds ahead.

    These are taken to be the times more than `by / 2` after `now`. None is moved to before `now`.
    """
    for table, column, condition in _TIMES:
        db.execute(
            f"UPDATE {table} SET {column} = CASE WHEN {column} > ? THEN {column} - ? ELSE ? END"
            f" WHERE project = ? AND {column} > ? {condition}",
            (now + by, by, now, project, now + by / 2),
        )
    # Where a schedule would resume after an earlier step back says nothing about which slots it owes after this one.
    db.execute("UPDATE schedules SET resume_at = 0 WHERE project = ?", (project,))
    db.execute("DELETE FROM tallies WHERE project = ?", (project,))
    db.execute(
        "UPDATE clocks SET set_back_from = latest, set_back_to = ?, latest = ? WHERE project = ?", (now, now, project)
    )
