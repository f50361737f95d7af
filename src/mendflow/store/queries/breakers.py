"""Queries on circuit breakers. A host has a row only while its latest call has failed."""

import msgspec

from mendflow.store.database import Db
from mendflow.store.queries import queues


class BreakerRow(msgspec.Struct):
    """The state of one host's circuit breaker."""

    project: str
    host: str
    failures: int = 0  # in a row
    opened_at: float | None = None
    probe_at: float = 0  # when the next probe may go out
    probing_since: float | None = None
    workflow: str = ""  # the workflow whose call failed last

    def is_probing(self, now: float) -> bool:
        """Whether a probe is out. One whose process died counts only until the next is due."""
        return self.probing_since is not None and now < self.probe_at


def get(db: Db, project: str, host: str) -> BreakerRow | None:
    """The host's breaker, or None if its latest call did not fail."""
    found = db.row("SELECT * FROM breakers WHERE project = ? AND host = ?", (project, host))
    return BreakerRow(*found) if found else None


def every(db: Db, project: str) -> dict[str, BreakerRow]:
    """The project's breakers, by host."""
    return {row[1]: BreakerRow(*row) for row in db.rows("SELECT * FROM breakers WHERE project = ?", (project,))}


def save(db: Db, breaker: BreakerRow) -> None:
    """Inserts or replaces a breaker."""
    forget(db, breaker.project, breaker.host)
    db.execute("INSERT INTO breakers VALUES (?, ?, ?, ?, ?, ?, ?)", msgspec.structs.astuple(breaker))


def forget(db: Db, project: str, host: str) -> None:
    """Closes the host's breaker by deleting its row."""
    db.execute("DELETE FROM breakers WHERE project = ? AND host = ?", (project, host))


def waiting_runs(db: Db, breaker: BreakerRow, limit: int) -> list[str]:
    """Up to `limit` of the runs that wait for the breaker, which are those that are due at its next probe."""
    query = "SELECT id FROM runs WHERE project = ? AND workflow = ? AND stage = ? AND wake_at = ? LIMIT ?"
    places = [(breaker.project, each.workflow, each.stage) for each in queues.every(db, breaker.project, None)]
    return [id for place in places for (id,) in db.rows(query, (*place, breaker.probe_at, limit))][:limit]
