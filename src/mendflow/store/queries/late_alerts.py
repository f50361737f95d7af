"""Queries on the alerts that are kept while a file is broken, and on the backlogs that they wait in.

Both are rows of `alerts`, under a handler that begins with `/` as no workflow's id can. An alert's `told` is its time.
"""

from mendflow.store.database import Db
from mendflow.store.queries import retention

_ADD = "INSERT INTO alerts VALUES (?, ?, ?, 0, ?, ?) ON CONFLICT DO NOTHING"
_ONE = "project = ? AND handler = ? AND bucket = ?"


def add_backlog(db: Db, project: str, backlog: str, body: bytes) -> None:
    """Stores a backlog, unless it exists."""
    db.execute(_ADD, (project, "/", backlog, 0, body))


def backlogs(db: Db, project: str) -> list[bytes]:
    """The body of each backlog."""
    return [body for (body,) in db.rows("SELECT payload FROM alerts WHERE project = ? AND handler = '/'", (project,))]


def remove_backlog(db: Db, project: str, backlog: str) -> None:
    """Deletes a backlog, which must be empty."""
    db.execute(f"DELETE FROM alerts WHERE {_ONE}", (project, "/", backlog))


def add(db: Db, project: str, backlog: str, id: str, body: bytes, now: float) -> None:
    """Adds an alert to a backlog. The blobs of its `body` must be stored under its id."""
    db.execute(_ADD, (project, f"/{backlog}", id, int(now), body))


def oldest(db: Db, project: str, backlog: str, limit: int) -> dict[str, bytes]:
    """The bodies of a backlog's first alerts, by their ids."""
    query = "SELECT bucket, payload FROM alerts WHERE project = ? AND handler = ? ORDER BY bucket LIMIT ?"
    return dict(db.rows(query, (project, f"/{backlog}", limit)))


def move(db: Db, project: str, backlog: str, id: str, to: str) -> None:
    """Moves an alert to another backlog."""
    db.execute(f"UPDATE alerts SET handler = ? WHERE {_ONE}", (f"/{to}", project, f"/{backlog}", id))


def remove(db: Db, project: str, backlog: str, id: str) -> None:
    """Deletes an alert, and the blobs that nothing else uses."""
    db.execute(f"DELETE FROM alerts WHERE {_ONE}", (project, f"/{backlog}", id))
    retention.remove_run(db, id)


def remove_expired(db: Db, project: str, before: float, limit: int) -> int:
    """Deletes up to `limit` alerts from before that time whose incident is gone, and returns how many.

    An alert's id is its incident's, and 20 characters more.
    """
    expired = db.rows(
        "SELECT substr(handler, 2), bucket FROM alerts WHERE project = ? AND handler > '/' AND handler < '0'"
        " AND told < ? AND NOT EXISTS (SELECT 1 FROM incidents WHERE id = substr(bucket, 1, length(bucket) - 20))"
        " LIMIT ?",
        (project, int(before), limit),
    )
    for backlog, id in expired:
        remove(db, project, backlog, id)
    return len(expired)
