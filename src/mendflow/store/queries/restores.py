"""Queries on whether a store was restored from a backup. A project stays marked until its work is put on hold."""

from mendflow.store.database import Db

_TABLES_WITH_WORK = ("projects", "runs", "incidents", "outbox", "schedules")


def mark(db: Db) -> None:
    """Marks every project in the store as restored."""
    projects = " UNION ".join(f"SELECT project FROM {table}" for table in _TABLES_WITH_WORK)
    db.execute("DELETE FROM restores")
    db.execute(f"INSERT INTO restores {projects}")


def is_marked(db: Db, project: str) -> bool:
    """Whether the project was restored, and its work is not held yet."""
    return bool(db.row("SELECT 1 FROM restores WHERE project = ?", (project,)))


def take_mark(db: Db, project: str) -> bool:
    """Clears the mark, in the transaction that puts the work on hold. False if another process has done that."""
    return bool(db.row("DELETE FROM restores WHERE project = ? RETURNING 1", (project,)))
