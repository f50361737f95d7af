"""Queries on flags: facts, such as a pause, that any process may set and that are checked before a run starts."""

from mendflow.store.database import Db

FOR_GOOD = 1e18


def paused(workflow: str) -> str:
    """The name of the flag that pauses this workflow."""
    return f"paused {workflow}"


def raised(db: Db, project: str, now: float) -> frozenset[str]:
    """The names of the flags that are set and have not expired."""
    query = "SELECT name FROM flags WHERE project = ? AND expires_at > ?"
    return frozenset(name for (name,) in db.rows(query, (project, now)))


def put(db: Db, project: str, name: str, expires_at: float = FOR_GOOD) -> None:
    """Sets a flag, or changes its expiry."""
    db.execute(
        "INSERT INTO flags VALUES (?, ?, ?) ON CONFLICT (project, name) DO UPDATE SET expires_at = excluded.expires_at",
        (project, name, expires_at),
    )


def drop(db: Db, project: str, name: str) -> None:
    """Clears a flag."""
    db.execute("DELETE FROM flags WHERE project = ? AND name = ?", (project, name))
