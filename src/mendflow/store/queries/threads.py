"""Queries on the threads of attempts that were given up and still run."""

from mendflow.store.database import Db


def add(db: Db, id: str, key: str, owner: str, now: float, until: float) -> None:
    """`key` is the attempt's idempotency key. Nobody waits for it after `until`."""
    db.execute("DELETE FROM threads WHERE until < ?", (now,))  # of processes that have died
    db.execute("INSERT INTO threads VALUES (?, ?, ?, ?)", (key, id, owner, until))


def remove(db: Db, id: str, key: str) -> None:
    db.execute("DELETE FROM threads WHERE key = ? AND id = ?", (key, id))


def owners(db: Db, key: str, now: float) -> list[str]:
    return [owner for (owner,) in db.rows("SELECT owner FROM threads WHERE key = ? AND until > ?", (key, now))]
