"""Queries on the few facts that every start of a run must know of, whichever process set them."""

from mendflow.store.database import Db

FOR_GOOD = 1e18


def paused(workflow: str) -> str:
    return f"paused {workflow}"


def raised(db: Db, project: str, now: float) -> frozenset[str]:
    query = "SELECT name FROM flags WHERE project = ? AND expires_at > ?"
    return frozenset(name for (name,) in db.rows(query, (project, now)))


def put(db: Db, project: str, name: str, expires_at: float = FOR_GOOD) -> None:
    db.execute(
        "INSERT INTO flags VALUES (?, ?, ?) ON CONFLICT (project, name) DO UPDATE SET expires_at = excluded.expires_at",
        (project, name, expires_at),
    )


def drop(db: Db, project: str, name: str) -> None:
    db.execute("DELETE FROM flags WHERE project = ? AND name = ?", (project, name))
