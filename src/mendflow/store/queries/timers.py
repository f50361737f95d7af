"""Queries on timers: work that is due at a time and belongs to no run."""

from typing import NamedTuple

from mendflow.store.database import Db


class Timer(NamedTuple):
    project: str
    kind: str
    subject: str
    due: float


def put(db: Db, timer: Timer) -> None:
    db.execute(
        "INSERT INTO timers VALUES (?, ?, ?, ?) ON CONFLICT (project, kind, subject) DO UPDATE SET due = excluded.due",
        timer,
    )


def cancel(db: Db, project: str, kind: str, subject: str) -> None:
    db.execute("DELETE FROM timers WHERE project = ? AND kind = ? AND subject = ?", (project, kind, subject))


def take(db: Db, timer: Timer) -> bool:
    """In the transaction that does the timer's work. False if another process has done it."""
    return bool(
        db.row("DELETE FROM timers WHERE project = ? AND kind = ? AND subject = ? AND due = ? RETURNING 1", timer)
    )


def postpone(db: Db, timer: Timer, due: float) -> None:
    if take(db, timer):
        put(db, timer._replace(due=due))


def get(db: Db, project: str, kind: str, subject: str) -> Timer | None:
    found = db.row("SELECT due FROM timers WHERE project = ? AND kind = ? AND subject = ?", (project, kind, subject))
    return found and Timer(project, kind, subject, found[0])


def earliest(db: Db, project: str, limit: int) -> list[Timer]:
    query = "SELECT project, kind, subject, due FROM timers WHERE project = ? ORDER BY due LIMIT ?"
    return [Timer(*row) for row in db.rows(query, (project, limit))]
