"""Queries for the watchdog: how far each piece of waiting work has got, and since when it has not moved."""

from mendflow.store.database import Db


def of_owner(owner: str) -> str:
    """The name under which the runs that a process holds are watched."""
    return f"owner {owner}"


def every(db: Db, project: str) -> dict[str, tuple[str, float]]:
    """Each watched item's position and the time at which it got there, by name."""
    rows = db.rows("SELECT name, position, since FROM stalls WHERE project = ?", (project,))
    return {name: (position, since) for name, position, since in rows}


def put(db: Db, project: str, name: str, position: str, since: float) -> None:
    """Records a new position."""
    forget(db, project, name)
    db.execute("INSERT INTO stalls VALUES (?, ?, ?, ?)", (project, name, position, since))


def forget(db: Db, project: str, name: str) -> None:
    """Removes the record of work that no longer waits."""
    db.execute("DELETE FROM stalls WHERE project = ? AND name = ?", (project, name))


def last_step(db: Db, run: str) -> int | None:
    """A number that grows whenever the run records anything."""
    found: int | None = db.row("SELECT max(seq) FROM journal WHERE run = ?", (run,))[0]
    return found
