"""Queries that remove what is old."""

from typing import Any

from mendflow.store.database import Db
from mendflow.store.queries import labels


def ended_before(
    db: Db, project: str, workflow: str, status: str, is_dev: int, past: tuple[float, str], before: float, limit: int
) -> list[Any]:
    """A page of (`started_at`, id) of the runs with that status that started before `before`.

    `past` is the last row of the previous page. Runs with an open incident are skipped.
    """
    return db.rows(
        "SELECT started_at, id FROM runs WHERE project = ? AND workflow = ? AND status = ? AND is_dev = ?"
        " AND started_at >= ? AND (started_at > ? OR id > ?) AND started_at < ?"
        " AND NOT EXISTS (SELECT 1 FROM incidents WHERE run = runs.id AND closed_at IS NULL)"
        " ORDER BY started_at, id LIMIT ?",
        (project, workflow, status, is_dev, past[0], *past, before, limit),
    )


def has_incident_since(db: Db, run: str, since: float) -> bool:
    """Whether the run or a descendant has an incident that is open, or was closed at or after `since`."""
    query = "SELECT 1 FROM incidents WHERE {} = ? AND coalesce(closed_at, ?) >= ? LIMIT 1"
    return any(db.row(query.format(column), (run, since, since)) for column in ("run", "top"))


def open_redrives(db: Db, project: str) -> list[str]:
    """The ids of the redrives that are under way for an incident, or whose own incident is open."""
    query = (
        "SELECT DISTINCT runs.id FROM incidents JOIN runs ON runs.id = coalesce(busy, run)"
        " WHERE incidents.project = ? AND state IN ('open', 'retrying') AND redrive_of IS NOT NULL"
    )
    return [id for (id,) in db.rows(query, (project,))]


def remove_run(db: Db, run: str) -> None:
    """Deletes a run with its journal, messages, receipts, links and labels, and the blobs that no other run uses."""
    db.execute(
        "DELETE FROM blobs WHERE hash IN (SELECT hash FROM blob_uses WHERE run = ?)"
        " AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob_uses.hash = blobs.hash AND run != ?)",
        (run, run),
    )
    for table in ("blob_uses", "journal", "messages", "receipts", "joined_keys", "links"):
        db.execute(f"DELETE FROM {table} WHERE run = ?", (run,))
    labels.remove_run(db, run)
    db.execute("DELETE FROM runs WHERE id = ?", (run,))


def remove_incidents(db: Db, project: str, closed_before: float, limit: int) -> int:
    """Deletes up to `limit` incidents that were closed before that time, and returns how many."""
    old = "SELECT id FROM incidents WHERE project = ? AND closed_at < ? LIMIT ?"
    removed = db.rows(f"DELETE FROM incidents WHERE id IN ({old}) RETURNING id", (project, closed_before, limit))
    db.many("DELETE FROM incident_labels WHERE id = ?", removed)
    return len(removed)


def remove_stale_conditions(db: Db, project: str) -> None:
    """Deletes the conditions whose incident no longer exists."""
    gone = "NOT EXISTS (SELECT 1 FROM incidents WHERE incidents.id = alarms.incident)"
    db.execute(f"DELETE FROM alarms WHERE project = ? AND {gone}", (project,))


def remove_outbox_messages(db: Db, project: str, channel: str, before: float, limit: int) -> int:
    """Deletes those of a channel's first `limit` messages that are older than `before`, and returns how many."""
    first = "SELECT id FROM outbox WHERE project = ? AND channel = ? ORDER BY id LIMIT ?"
    query = f"DELETE FROM outbox WHERE id IN ({first}) AND created_at < ? RETURNING 1"
    return len(db.rows(query, (project, channel, limit, before)))
