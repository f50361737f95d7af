"""Queries on the log of recent changes, which is written only while somebody listens."""

from collections.abc import Collection
from typing import Any

from mendflow.store.database import Db, marks
from mendflow.store.locking import Independent

LISTENED = "listened"  # the name of the flag that is set while somebody listens
_LAST = "SELECT coalesce(max(seq), 0) FROM changes"
_ADD = Independent("INSERT INTO changes (project, at, type, id, workflow, status) VALUES (?, ?, ?, ?, ?, ?)")
_SELECT = "SELECT seq, project, type, id, workflow, status FROM changes"


def add(db: Db, project: str, at: float, type: str, id: str, workflow: str, status: str) -> None:
    """Appends a change. The database numbers it, and a higher number may commit before a lower one."""
    db.execute(_ADD, (project, at, type, id, workflow, status))


def last(db: Db) -> int:
    """The latest sequence number, or 0."""
    return int(db.row(_LAST)[0])


def after(db: Db, seq: int, limit: int, skipped: Collection[int] = ()) -> list[Any]:
    """The changes of all projects after that sequence number, and those with a `skipped` one, in order."""
    query = f"{_SELECT} WHERE seq IN ({marks(skipped)}) ORDER BY seq"
    late = db.rows(query, list(skipped)) if skipped else []
    return late + db.rows(f"{_SELECT} WHERE seq > ? ORDER BY seq LIMIT ?", (seq, limit))


def trim(db: Db, before: float) -> None:
    """Deletes the changes older than `before`. The last row stays, so that no number is used twice."""
    db.execute(f"DELETE FROM changes WHERE at < ? AND seq < ({_LAST})", (before,))
