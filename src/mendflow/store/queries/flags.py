"""Queries on flags: facts, such as a pause, that any process may set and that are checked before a run starts."""

from mendflow.store.database import Db
from mendflow.store.locking import PROJECT, Blind, Independent, sharing

FOR_GOOD = 1e18
# Flags change only under the project's lock, which every other lock has a share of.
_RAISED = Independent("SELECT name FROM flags WHERE project = ? AND expires_at > ?")


def paused(workflow: str) -> str:
    """The name of the flag that pauses this workflow."""
    return f"paused {workflow}"


def joined(workflow: str) -> str:
    """The name of the flag which says that a workflow has idempotency keys that are hashed, or are of other runs."""
    return f"joined {workflow}"


def raised(db: Db, project: str, now: float) -> frozenset[str]:
    """The names of the flags that are set and have not expired."""
    return frozenset(name for (name,) in db.rows(_RAISED, (project, now)))


def assume_raised(db: Blind, project: str, now: float, names: frozenset[str]) -> None:
    """Lets blind work commit only if exactly these flags are set."""
    condition = f"ARRAY({_RAISED} ORDER BY name) = string_to_array(?, chr(10))"
    db.assume(condition, (project, now, "\n".join(sorted(names))), about=names)


def put(db: Db, project: str, name: str, expires_at: float = FOR_GOOD) -> None:
    """Sets a flag, or changes its expiry."""
    with sharing(db, PROJECT):
        db.execute(
            "INSERT INTO flags VALUES (?, ?, ?)"
            " ON CONFLICT (project, name) DO UPDATE SET expires_at = excluded.expires_at",
            (project, name, expires_at),
        )


def drop(db: Db, project: str, name: str) -> None:
    """Clears a flag."""
    with sharing(db, PROJECT):
        db.execute("DELETE FROM flags WHERE project = ? AND name = ?", (project, name))
