"""Queries on the starts that an application has written in its own transactions, and that are not runs yet."""

from mendflow.store.database import Db

# These run on the application's connection, whose search path is not ours.
ADD = "INSERT INTO mendflow.pending_starts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING start"
WITH_KEY = "SELECT start FROM mendflow.pending_starts WHERE project = ? AND workflow = ? AND key = ?"
DATABASE = "SELECT current_database() || ' of ' || CAST(extract(epoch FROM pg_postmaster_start_time()) AS text)"


def exist(db: Db, project: str) -> bool:
    """Whether any has been committed."""
    return db.row("SELECT 1 FROM pending_starts WHERE project = ? LIMIT 1", (project,)) is not None


def take(db: Db, project: str, limit: int) -> list[str]:
    """Removes the oldest, and gives them in order."""
    oldest = "SELECT id FROM pending_starts WHERE project = ? ORDER BY id LIMIT ?"
    rows = db.rows(f"DELETE FROM pending_starts WHERE id IN ({oldest}) RETURNING id, start", (project, limit))
    return [start for _, start in sorted(rows)]
