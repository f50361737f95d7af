"""Queries on leases: who last took the right to do something that one process at a time may do."""

from mendflow.store.database import Db


def holder(db: Db, project: str, name: str) -> str | None:
    """The id under which the lease was last taken, or None. `Database.is_held` says whether that holder is alive."""
    found = db.row("SELECT holder FROM leases WHERE project = ? AND name = ?", (project, name))
    return found[0] if found else None


def take(db: Db, project: str, name: str, new: str, seen: str | None) -> bool:
    """Gives the lease to `new`. Returns False if someone else has taken it since `seen` was read."""
    query = (
        "INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT (project, name) DO UPDATE SET holder = excluded.holder"
        " WHERE leases.holder IN (?, excluded.holder) RETURNING 1"
    )
    return db.row(query, (project, name, new, seen)) is not None


def give_back(db: Db, project: str, name: str, holder: str) -> None:
    """Frees the lease, unless someone else has taken it from `holder`."""
    db.execute("DELETE FROM leases WHERE project = ? AND name = ? AND holder = ?", (project, name, holder))


def holders(db: Db, project: str, prefix: str) -> list[str]:
    """Who last took each lease whose name begins so."""
    query = "SELECT holder FROM leases WHERE project = ? AND name > ? AND name < ?"
    return [found for (found,) in db.rows(query, (project, prefix, prefix + "~"))]


def remove(db: Db, project: str, name: str) -> None:
    """Forgets a lease that nobody will take again."""
    db.execute("DELETE FROM leases WHERE project = ? AND name = ?", (project, name))
