"""Queries on the log of recent changes, which is written only while somebody listens."""

from typing import Any

from mendflow.store.database import Db

LISTENED = "listened"  # the name of the flag that is set while somebody listens
_LAST = "SELECT coalesce(max(seq), 0) FROM changes"


def add(db: Db, project: str, at: float, type: str, id: str, workflow: str, status: str) -> None:
    """Appends a change under the next sequence number."""
    db.execute(
        f"INSERT INTO changes VALUES (({_LAST}) + 1, ?, ?, ?, ?, ?, ?)", (project, at, type, id, workflow, status)
    )


def last(db: Db) -> int:
    """The latest sequence number, or 0."""
    return int(db.row(_LAST)[0])


def after(db: Db, seq: int, limit: int) -> list[Any]:
    """The changes of all projects after that sequence number, oldest first."""
    query = "SELECT seq, project, type, id, workflow, status FROM changes WHERE seq > ? ORDER BY seq LIMIT ?"
    return db.rows(query, (seq, limit))


def trim(db: Db, before: float) -> None:
    """Deletes the changes older than `before`. The last row stays, so that no number is used twice."""
    db.execute(f"DELETE FROM changes WHERE at < ? AND seq < ({_LAST})", (before,))
