"""Queries on timers: work that is due at a time and belongs to no run."""

from typing import NamedTuple

from mendflow.store.database import Db


class Timer(NamedTuple):
    """Work that is due at a time. A project has at most one timer for each kind and subject."""

    project: str
    kind: str
    subject: str
    due: float


def put(db: Db, timer: Timer) -> None:
    """Sets a timer, or moves the existing one."""
    db.execute(
        "INSERT INTO timers VALUES (?, ?, ?, ?) ON CONFLICT (project, kind, subject) DO UPDATE SET due = excluded.due",
        timer,
    )


def cancel(db: Db, project: str, kind: str, subject: str) -> None:
    """Deletes a timer, if it is set."""
    db.execute("DELETE FROM timers WHERE project = ? AND kind = ? AND subject = ?", (project, kind, subject))


def take(db: Db, timer: Timer) -> bool:
    """Deletes a timer in the transaction that does its work. Returns False if it was taken or moved meanwhile."""
    return bool(
        db.row("DELETE FROM timers WHERE project = ? AND kind = ? AND subject = ? AND due = ? RETURNING 1", timer)
    )


def postpone(db: Db, timer: Timer, due: float) -> None:
    """Moves a timer to `due`, unless it was taken or moved meanwhile."""
    if take(db, timer):
        put(db, timer._replace(due=due))


def get(db: Db, project: str, kind: str, subject: str) -> Timer | None:
    """The timer of that kind and subject, or None."""
    found = db.row("SELECT due FROM timers WHERE project = ? AND kind = ? AND subject = ?", (project, kind, subject))
    return found and Timer(project, kind, subject, found[0])


def earliest(db: Db, project: str, limit: int) -> list[Timer]:
    """The project's next timers, earliest first."""
    query = "SELECT project, kind, subject, due FROM timers WHERE project = ? ORDER BY due LIMIT ?"
    return [Timer(*row) for row in db.rows(query, (project, limit))]
