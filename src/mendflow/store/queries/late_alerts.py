"""Queries on the alerts that are kept while a file is broken, and on the backlogs that they wait in."""

from mendflow.store.database import Db
from mendflow.store.queries import retention


def add_backlog(db: Db, project: str, id: str, body: bytes) -> None:
    """Stores a backlog, unless it exists."""
    db.execute("INSERT INTO backlogs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", (project, id, body))


def backlogs(db: Db, project: str) -> list[bytes]:
    """The body of each backlog."""
    return [body for (body,) in db.rows("SELECT body FROM backlogs WHERE project = ?", (project,))]


def remove_backlog(db: Db, project: str, id: str) -> None:
    """Deletes a backlog, which must be empty."""
    db.execute("DELETE FROM backlogs WHERE project = ? AND id = ?", (project, id))


def add(db: Db, id: str, project: str, backlog: str, incident: str, now: float, payload: bytes) -> None:
    """Adds an alert to a backlog. The blobs of its `payload` must be stored under its id."""
    db.execute("INSERT INTO late_alerts VALUES (?, ?, ?, ?, ?, ?)", (id, project, backlog, incident, now, payload))


def oldest(db: Db, project: str, backlog: str, limit: int) -> dict[str, bytes]:
    """The payloads of a backlog's first alerts, by their ids."""
    query = "SELECT id, payload FROM late_alerts WHERE project = ? AND backlog = ? ORDER BY id LIMIT ?"
    return dict(db.rows(query, (project, backlog, limit)))


def move(db: Db, id: str, backlog: str) -> None:
    """Moves an alert to another backlog."""
    db.execute("UPDATE late_alerts SET backlog = ? WHERE id = ?", (backlog, id))


def remove(db: Db, id: str) -> None:
    """Deletes an alert, and the blobs that nothing else uses."""
    db.execute("DELETE FROM late_alerts WHERE id = ?", (id,))
    retention.remove_run(db, id)


def remove_expired(db: Db, project: str, before: float, limit: int) -> int:
    """Deletes up to `limit` alerts from before that time whose incident is gone, and returns how many."""
    expired = db.rows(
        "SELECT id FROM late_alerts WHERE project = ? AND created_at < ?"
        " AND NOT EXISTS (SELECT 1 FROM incidents WHERE incidents.id = incident) LIMIT ?",
        (project, before, limit),
    )
    for (id,) in expired:
        remove(db, id)
    return len(expired)
