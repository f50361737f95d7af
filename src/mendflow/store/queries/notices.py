"""Queries on notification channels: which were told of an open group, and which messages never reached one."""

from mendflow.store.database import Db
from mendflow.store.queries.outbox import OutboxMessage


def told(db: Db, project: str, group: str) -> set[str]:
    """The channels that have had the group's alert, or still have it in the outbox."""
    query = "SELECT channel FROM notices WHERE project = ? AND grp = ?"
    return {channel for (channel,) in db.rows(query, (project, group))}


def note(db: Db, project: str, group: str, channel: str) -> None:
    """Records that the group's alert is on its way to the channel."""
    db.execute("INSERT INTO notices VALUES (?, ?, ?) ON CONFLICT DO NOTHING", (project, group, channel))


def withdraw(db: Db, project: str, group: str, channel: str) -> None:
    """Records that the group's alert did not reach the channel."""
    db.execute("DELETE FROM notices WHERE project = ? AND grp = ? AND channel = ?", (project, group, channel))


def forget(db: Db, project: str, group: str) -> None:
    """Forgets how many incidents a group that has closed had, and who was told of it."""
    db.execute("DELETE FROM group_sizes WHERE project = ? AND grp = ?", (project, group))
    db.execute("DELETE FROM notices WHERE project = ? AND grp = ?", (project, group))


def keep_lost(db: Db, incident: str, topic: str, message: OutboxMessage) -> None:
    """Stores an undeliverable message with the incident that reports it, replacing an earlier one on its topic."""
    db.execute(
        "INSERT INTO lost_messages VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (incident, topic) DO UPDATE SET id = excluded.id, body = excluded.body",
        (incident, topic, message.id, message.project, message.channel, message.body),
    )


def lost(db: Db, incident: str, limit: int, now: float) -> list[OutboxMessage]:
    """The oldest of the incident's messages, each as if it were posted at `now`."""
    query = "SELECT id, project, channel, body FROM lost_messages WHERE incident = ? ORDER BY id LIMIT ?"
    return [
        OutboxMessage(id, project, channel, body, now, now)
        for id, project, channel, body in db.rows(query, (incident, limit))
    ]


def incidents_of_lost(db: Db, project: str) -> list[str]:
    """The latest incident of each channel that has given a message up."""
    query = "SELECT incident FROM alarms WHERE project = ? AND substr(name, 1, 5) = 'lost ' ORDER BY incident"
    return [incident for (incident,) in db.rows(query, (project,))]


def drop_lost(db: Db, incident: str, up_to: str | None = None) -> None:
    """Removes the incident's messages: all, or those up to that id."""
    if up_to is None:
        db.execute("DELETE FROM lost_messages WHERE incident = ?", (incident,))
    else:
        db.execute("DELETE FROM lost_messages WHERE incident = ? AND id <= ?", (incident, up_to))


def group_size(db: Db, project: str, group: str) -> int:
    """How many incidents a group has had since it opened. It is 1 for a group whose incidents were not counted."""
    found = db.row("SELECT incidents FROM group_sizes WHERE project = ? AND grp = ?", (project, group))
    return int(found[0]) if found else 1


def grow_group(db: Db, project: str, group: str) -> None:
    """Counts one more incident of a group."""
    db.execute(
        "INSERT INTO group_sizes VALUES (?, ?, 1)"
        " ON CONFLICT (project, grp) DO UPDATE SET incidents = group_sizes.incidents + 1",
        (project, group),
    )
