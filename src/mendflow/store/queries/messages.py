"""Queries on signals and updates."""

from typing import Any

from mendflow.store.database import Db
from mendflow.store.locking import Independent


def send(db: Db, id: str, run: str, name: str, body: bytes, now: float) -> None:
    """Adds a message to a run's inbox."""
    db.execute("INSERT INTO messages (id, run, name, body, sent_at) VALUES (?, ?, ?, ?, ?)", (id, run, name, body, now))


def oldest(db: Db, run: str, name: str, before: float | None) -> tuple[str, bytes, float] | None:
    """The id, body and time of the oldest untaken message of that name, unless it was sent after `before`."""
    query = "SELECT id, body, sent_at FROM messages WHERE run = ? AND taken = 0 AND name = ? ORDER BY id LIMIT 1"
    found = db.row(query, (run, name))
    return (found[0], found[1], found[2]) if found and (before is None or found[2] <= before) else None


def untaken(db: Db, run: str, limit: int) -> list[Any]:
    """The name, body and time of the run's oldest messages that no wait has taken."""
    return db.rows(
        "SELECT name, body, sent_at FROM messages WHERE run = ? AND taken = 0 ORDER BY id LIMIT ?", (run, limit)
    )


def untaken_names(db: Db, run: str) -> list[tuple[str, str]]:
    """The id and name of each of the run's messages that no wait has taken, oldest first."""
    return db.rows("SELECT id, name FROM messages WHERE run = ? AND taken = 0 ORDER BY id", (run,))


def count_untaken(db: Db, run: str) -> int:
    """How many of the run's messages no wait has taken."""
    return int(db.row("SELECT count(*) FROM messages WHERE run = ? AND taken = 0", (run,))[0])


def take(db: Db, id: str) -> None:
    """Marks a message as received by its run."""
    db.execute(Independent("UPDATE messages SET taken = 1 WHERE id = ?"), (id,))


def answer(db: Db, id: str, reply: bytes) -> None:
    """Stores the reply to an update, unless it has one already."""
    db.execute(Independent("UPDATE messages SET reply = ? WHERE id = ? AND reply IS NULL"), (reply, id))


def reply(db: Db, id: str) -> Any:
    """The reply if there is one, and the run that has the message."""
    return db.row("SELECT reply, run FROM messages WHERE id = ?", (id,))


def withdraw(db: Db, id: str) -> None:
    """Deletes a message, unless its run has received it."""
    db.execute("DELETE FROM messages WHERE id = ? AND taken = 0", (id,))


def drop_untaken(db: Db, run: str, name: str) -> None:
    """Deletes the run's messages of that name that no wait has taken."""
    db.execute("DELETE FROM messages WHERE run = ? AND name = ? AND taken = 0", (run, name))


def hand_on(db: Db, run: str, successor: str) -> None:
    """Moves a run's untaken messages to its successor."""
    db.execute("UPDATE messages SET run = ? WHERE run = ? AND taken = 0", (successor, run))


def hand_on_oldest(db: Db, run: str, name: str, successor: str) -> None:
    """Moves only the oldest of that name, if there is one."""
    if found := oldest(db, run, name, None):
        db.execute("UPDATE messages SET run = ? WHERE id = ?", (successor, found[0]))
