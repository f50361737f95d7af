"""Queries on Nexus operations. An operation's state is stored as a receipt, so it lasts as long as its run."""

from mendflow.store.database import Db


def keep(db: Db, id: str, run: str, data: bytes) -> None:
    """Inserts or replaces an operation's state."""
    db.execute(
        "INSERT INTO receipts VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET run = excluded.run, data = excluded.data",
        (id, run, data),
    )


def move_message(db: Db, id: str, channel: str) -> None:
    """Moves an outbox message to another channel."""
    db.execute("UPDATE outbox SET channel = ? WHERE id = ?", (channel, id))
