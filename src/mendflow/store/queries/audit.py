"""Queries on the audit log: who did what to which run or incident."""

from typing import Any

from mendflow.base.values import new_id
from mendflow.store.database import Db, where


def add(db: Db, project: str, at: float, actor: str, action: str, subject: str, details: bytes) -> None:
    """Appends an entry to the audit log."""
    db.execute(
        "INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?)", (new_id(), project, at, actor, action, subject, details)
    )


def newest(db: Db, project: str, *, subject: str | None, before: str | None, limit: int) -> list[Any]:
    """A page of entries, newest first, with ids below `before`."""
    condition, params = where(project=project, subject=subject, id__lt=before)
    query = f"SELECT id, at, actor, action, subject, details FROM audit WHERE {condition} ORDER BY id DESC LIMIT ?"
    return db.rows(query, (*params, limit))
