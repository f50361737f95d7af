"""Queries on outbox messages that are still to be delivered. Those of one channel go out in order."""

import msgspec

from mendflow.store.database import Db

ASIDE = " again"  # The suffix of a channel's second queue, where a message that is sent again does not delay new ones.


class OutboxMessage(msgspec.Struct):
    """A message that waits for delivery to a channel."""

    id: str
    project: str
    channel: str
    body: bytes
    created_at: float
    due: float
    attempts: int = 0
    carrier: str | None = None  # who is delivering it, until it is `due` again

    @property
    def kind(self) -> str:
        """The kind of its channel, such as `slack`."""
        return self.channel.partition(" ")[0]

    @property
    def main_channel(self) -> str:
        """Its channel, in whichever of that channel's two queues it waits."""
        return self.channel.removesuffix(ASIDE)


def add(db: Db, message: OutboxMessage) -> None:
    """Appends a message to its channel's queue."""
    db.execute("INSERT INTO outbox VALUES (?, ?, ?, ?, ?, ?, ?, ?)", msgspec.structs.astuple(message))


def _first(db: Db, project: str, comparison: str, channel: str) -> OutboxMessage | None:
    query = f"SELECT * FROM outbox WHERE project = ? AND channel {comparison} ? ORDER BY channel, id LIMIT 1"
    found = db.row(query, (project, channel))
    return OutboxMessage(*found) if found else None


def head(db: Db, project: str, channel: str) -> OutboxMessage | None:
    """The channel's oldest message, or None."""
    return _first(db, project, "=", channel)


def heads(db: Db, project: str) -> list[OutboxMessage]:
    """The oldest message of each channel."""
    found: list[OutboxMessage] = []
    while message := _first(db, project, ">", found[-1].channel if found else ""):
        found.append(message)
    return found


def update(db: Db, message: OutboxMessage) -> None:
    """Saves a message's due time, attempts and carrier."""
    query = "UPDATE outbox SET due = ?, attempts = ?, carrier = ? WHERE id = ?"
    db.execute(query, (message.due, message.attempts, message.carrier, message.id))


def move(db: Db, id: str, channel: str) -> None:
    """Moves a message to another channel."""
    db.execute("UPDATE outbox SET channel = ? WHERE id = ?", (channel, id))


def remove(db: Db, id: str) -> None:
    """Deletes a message that was delivered or given up."""
    db.execute("DELETE FROM outbox WHERE id = ?", (id,))


def count(db: Db, project: str) -> int:
    """The number of the project's undelivered messages."""
    return int(db.row("SELECT count(*) FROM outbox WHERE project = ?", (project,))[0])


def add_receipt(db: Db, project: str, id: str, now: float) -> bool:
    """Records that a project has received a message from another project's outbox. Gives False if it already had."""
    query = "INSERT INTO outbox_receipts VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    return db.row(query, (project, id, now)) is not None


def has_receipt(db: Db, project: str, id: str) -> bool:
    """Whether `add_receipt` has recorded that id."""
    return db.row("SELECT 1 FROM outbox_receipts WHERE project = ? AND id = ?", (project, id)) is not None


def drop_receipts_before(db: Db, project: str, before: float) -> None:
    """Removes the receipts of messages that are too old to come again."""
    db.execute("DELETE FROM outbox_receipts WHERE project = ? AND received_at < ?", (project, before))
