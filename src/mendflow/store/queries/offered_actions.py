"""Which Python functions each process that takes runs has. A row outlives its process until another removes it."""

from collections.abc import Collection

from mendflow.store.database import Db


def every(db: Db, project: str) -> dict[str, frozenset[str]]:
    """The names of the actions, by the owner that has them."""
    rows = db.rows("SELECT owner, actions FROM offered_actions WHERE project = ?", (project,))
    return {owner: frozenset(actions.split()) for owner, actions in rows}


def put(db: Db, project: str, owner: str, actions: Collection[str]) -> None:
    """Replaces what an owner has. Without actions, its row is removed."""
    db.execute("DELETE FROM offered_actions WHERE project = ? AND owner = ?", (project, owner))
    if actions:
        db.execute("INSERT INTO offered_actions VALUES (?, ?, ?)", (project, owner, " ".join(sorted(actions))))
