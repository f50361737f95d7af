"""Queries on the log of recent changes, which is written only while somebody listens."""

from typing import Any

from mendflow.store.database import Db

LISTENED = "listened"  # the flag
_LAST = "SELECT coalesce(max(seq), 0) FROM changes"


def add(db: Db, project: str, at: float, type: str, id: str, workflow: str, status: str) -> None:
    db.execute(
        f"INSERT INTO changes VALUES (({_LAST}) + 1, ?, ?, ?, ?, ?, ?)", (project, at, type, id, workflow, status)
    )


def last(db: Db) -> int:
    return int(db.row(_LAST)[0])


def after(db: Db, seq: int, limit: int) -> list[Any]:
    query = "SELECT seq, project, type, id, workflow, status FROM changes WHERE seq > ? ORDER BY seq LIMIT ?"
    return db.rows(query, (seq, limit))


def trim(db: Db, before: float) -> None:
    """The last row stays, so that no number is used twice."""
    db.execute(f"DELETE FROM changes WHERE at < ? AND seq < ({_LAST})", (before,))
