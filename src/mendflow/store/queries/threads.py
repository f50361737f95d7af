"""Queries on the threads of attempts that were given up and still run."""

from mendflow.store.database import Db


def add(db: Db, id: str, key: str, owner: str, now: float, until: float) -> None:
    """Records such a thread under its attempt's idempotency key. Nobody waits for it after `until`."""
    db.execute("DELETE FROM threads WHERE until < ?", (now,))  # rows left by processes that died
    db.execute("INSERT INTO threads VALUES (?, ?, ?, ?)", (key, id, owner, until))


def remove(db: Db, id: str, key: str) -> None:
    """Forgets a thread that has finished."""
    db.execute("DELETE FROM threads WHERE key = ? AND id = ?", (key, id))


def owners(db: Db, key: str, now: float) -> list[str]:
    """The owners of the threads that may still be running under that idempotency key."""
    return [owner for (owner,) in db.rows("SELECT owner FROM threads WHERE key = ? AND until > ?", (key, now))]
