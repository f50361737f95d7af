"""Queries on approval links. A link is stored under a digest of its token, so the table cannot be used to approve."""

from collections.abc import Iterable
from typing import NamedTuple

from mendflow.store.database import Db
from mendflow.store.locking import Independent

_FOR_GOOD = "-"  # no wait has this address, so none opens the link again


class LinkRow(NamedTuple):
    """One message that a link can send."""

    run: str  # that made it
    name: str
    body: bytes  # sealed
    is_used: int  # it, or another link for a message of this name
    ended_by: str | None  # the address of the wait that ended it, or `_FOR_GOOD`


def add(db: Db, id: str, project: str, run: str, name: str, body: bytes) -> None:
    """Stores a new link."""
    db.execute(Independent("INSERT INTO links VALUES (?, ?, ?, ?, ?, 0, NULL)"), (id, project, run, name, body))


def get(db: Db, project: str, id: str) -> LinkRow | None:
    """The project's link with that digest."""
    found = db.row("SELECT run, name, body, is_used, ended_by FROM links WHERE id = ? AND project = ?", (id, project))
    return LinkRow(*found) if found else None


def use(db: Db, runs: Iterable[str], name: str) -> None:
    """Marks the open links of these runs for that message as used."""
    for run in runs:
        db.execute("UPDATE links SET is_used = 1 WHERE run = ? AND name = ? AND ended_by IS NULL", (run, name))


def end(db: Db, runs: Iterable[str], name: str, wait: str) -> None:
    """Ends the links of these runs for that message, unless an earlier wait has."""
    query = Independent("UPDATE links SET ended_by = ? WHERE run = ? AND name = ? AND ended_by IS NULL")
    for run in runs:
        db.execute(query, (wait, run, name))


def reopen(db: Db, runs: Iterable[str], name: str, wait: str) -> None:
    """Opens the links that this wait ended, unless one of them was used."""
    query = "UPDATE links SET ended_by = NULL WHERE run = ? AND name = ? AND ended_by = ? AND is_used = 0"
    for run in runs:
        db.execute(query, (run, name, wait))


def retire(db: Db, id: str) -> None:
    """Ends the link with that digest for good."""
    db.execute("UPDATE links SET ended_by = ? WHERE id = ?", (_FOR_GOOD, id))


def retire_ended(db: Db, run: str, waits: set[str]) -> None:
    """Ends for good the run's links that one of these waits ended."""
    for id, wait in list(db.rows("SELECT id, ended_by FROM links WHERE run = ?", (run,))):
        if wait in waits:
            retire(db, id)
