"""Queries on stored secrets, which arrive here encrypted."""

from mendflow.base.values import new_id
from mendflow.store.database import Db


def put(db: Db, project: str, name: str, data: bytes) -> None:
    """Inserts or replaces a secret."""
    db.execute(
        "INSERT INTO secrets VALUES (?, ?, ?) ON CONFLICT (project, name) DO UPDATE SET data = excluded.data",
        (project, name, data),
    )


def get(db: Db, project: str, name: str) -> bytes | None:
    """The secret's encrypted value, or None."""
    found = db.row("SELECT data FROM secrets WHERE project = ? AND name = ?", (project, name))
    return found[0] if found else None


def delete(db: Db, project: str, name: str) -> None:
    """Deletes a secret. Call `retire` first to keep its value masked."""
    db.execute("DELETE FROM secrets WHERE project = ? AND name = ?", (project, name))


def retire(db: Db, project: str, name: str) -> None:
    """Keeps the secret's present value, if it has one, among the former ones."""
    if (data := get(db, project, name)) is not None:
        put(db, project, f"former {name} {new_id()}", data)


def former(db: Db, project: str) -> list[tuple[str, bytes]]:
    """Every value that was replaced or deleted, with the name that it had."""
    rows = db.rows("SELECT name, data FROM secrets WHERE project = ? AND name LIKE ?", (project, "former %"))
    return [(name.split()[1], data) for name, data in rows]


def named(db: Db, project: str) -> dict[str, bytes]:
    """The secrets that users set, by name. The engine's own, which have a space in their names, are left out."""
    return dict(db.rows("SELECT name, data FROM secrets WHERE project = ? AND name NOT LIKE ?", (project, "% %")))


def delete_own(db: Db) -> None:
    """Deletes the engine's own secrets in every project. It makes or fetches each again when it is needed."""
    db.execute("DELETE FROM secrets WHERE name LIKE ?", ("% %",))
