"""Queries on stored bulk redrives. Each has an item for every incident that it was started for."""

from collections.abc import Iterable
from typing import NamedTuple

from mendflow.store.database import NO_LIMIT, Db, marks


class BulkRow(NamedTuple):
    """A bulk redrive as stored. Its `state` is `starting` while it has incidents left, then `started` or `stopped`."""

    id: str
    project: str
    actor: str
    options: bytes  # sealed
    rate: float | None
    keep_going: int
    largest: int | None
    started_at: float
    grp: str | None  # the group that it was started for
    start_key: str | None  # a hash of its idempotency key
    state: str = "starting"
    stopped_by: str | None = None
    stopped_at: float | None = None
    reason: str | None = None  # why it stopped by itself


class Item(NamedTuple):
    """What has become of one incident."""

    incident: str
    outcome: str  # left, skipped, or the status of its new run; `stuck` if that cannot go on
    run: str | None
    reason: str | None  # why it was skipped


_SELECT = f"SELECT {', '.join(BulkRow._fields)} FROM bulk_redrives"
# An item that is `started` follows its run, until `keep_outcomes` copies that run's end.
_OUTCOME = (
    "CASE WHEN outcome != 'started' THEN outcome ELSE"
    " (SELECT CASE WHEN ended_at IS NULL AND faults >= ? THEN 'stuck' ELSE status END FROM runs WHERE id = run) END"
)
_ITEMS = f"(SELECT incident, {_OUTCOME} AS outcome, run, reason FROM bulk_items WHERE bulk = ?) AS items"


def add(db: Db, row: BulkRow, incidents: Iterable[tuple[str, str | None]]) -> None:
    """Stores a bulk redrive of these incidents, each given with its present run."""
    db.execute(f"INSERT INTO bulk_redrives ({', '.join(row._fields)}) VALUES ({marks(row)})", row)
    db.many("INSERT INTO bulk_items VALUES (?, ?, ?, 'left', NULL, NULL)", [(row.id, *each) for each in incidents])


def get(db: Db, id: str) -> BulkRow | None:
    """The bulk redrive with that id, in any project, or None."""
    found = db.row(f"{_SELECT} WHERE id = ?", (id,))
    return BulkRow(*found) if found else None


def with_key(db: Db, project: str, start_key: str) -> str | None:
    """The id of the one that was started with that key, or None."""
    found = db.row("SELECT id FROM bulk_redrives WHERE project = ? AND start_key = ?", (project, start_key))
    return found[0] if found else None


def starting(db: Db, project: str) -> list[str]:
    """The ids of those that have incidents left to start."""
    return [
        id for (id,) in db.rows("SELECT id FROM bulk_redrives WHERE project = ? AND state = 'starting'", (project,))
    ]


def under_way(db: Db, project: str, *, and_latest: int) -> list[BulkRow]:
    """Those that have incidents left or an open run, and that many of the latest, oldest first."""
    has_open_run = (
        "SELECT 1 FROM bulk_items JOIN runs ON runs.id = run"
        " WHERE bulk = bulk_redrives.id AND outcome = 'started' AND ended_at IS NULL"
    )
    latest = "SELECT id FROM bulk_redrives WHERE project = ? ORDER BY id DESC LIMIT ?"
    condition = f"state = 'starting' OR id IN ({latest}) OR (state = 'started' AND EXISTS ({has_open_run}))"
    found = db.rows(f"{_SELECT} WHERE project = ? AND ({condition}) ORDER BY id", (project, project, and_latest))
    return [BulkRow(*row) for row in found]


def finish_starting(db: Db, id: str) -> None:
    """Notes that no incident is left, unless it has been stopped."""
    db.execute("UPDATE bulk_redrives SET state = 'started' WHERE id = ? AND state = 'starting'", (id,))


def stop(db: Db, id: str, at: float, *, by: str | None = None, reason: str | None = None) -> bool:
    """Lets it start nothing more. Returns False if it had nothing left, or was stopped already."""
    query = (
        "UPDATE bulk_redrives SET state = 'stopped', stopped_at = ?, stopped_by = ?, reason = ?"
        " WHERE id = ? AND state = 'starting' RETURNING 1"
    )
    return db.row(query, (at, by, reason, id)) is not None


def left(db: Db, bulk: str, limit: int) -> list[tuple[str, str | None]]:
    """The next incidents, oldest first, each with the run that it had at the beginning."""
    query = "SELECT incident, was FROM bulk_items WHERE bulk = ? AND outcome = 'left' ORDER BY incident LIMIT ?"
    return [(incident, was) for incident, was in db.rows(query, (bulk, limit))]


def take(db: Db, bulk: str, incident: str, *, run: str | None = None, reason: str | None = None) -> bool:
    """Records an incident's new run, or why it is skipped. Returns False if it has had its turn."""
    query = (
        "UPDATE bulk_items SET outcome = ?, run = ?, reason = ?"
        " WHERE bulk = ? AND incident = ? AND outcome = 'left' RETURNING 1"
    )
    return db.row(query, ("started" if run else "skipped", run, reason, bulk, incident)) is not None


def counts(db: Db, bulk: str, stuck_after: int) -> dict[str, int]:
    """The number of items with each outcome. A run is stuck after that many faults."""
    return dict(db.rows(f"SELECT outcome, count(*) FROM {_ITEMS} GROUP BY outcome", (stuck_after, bulk)))


def items(db: Db, bulk: str, stuck_after: int, outcomes: Iterable[str], limit: int | None = None) -> list[Item]:
    """The items that have one of the outcomes, oldest first."""
    wanted = tuple(outcomes)
    query = f"SELECT * FROM {_ITEMS} WHERE outcome IN ({marks(wanted)}) ORDER BY incident LIMIT ?"
    return [Item(*row) for row in db.rows(query, (stuck_after, bulk, *wanted, limit or NO_LIMIT))]


def keep_outcomes(db: Db, project: str) -> None:
    """Copies the status of each run that has ended to its item, so that the counts outlast the runs."""
    ended = "SELECT status FROM runs WHERE id = bulk_items.run AND ended_at IS NOT NULL"
    db.execute(
        f"UPDATE bulk_items SET outcome = ({ended})"
        f" WHERE bulk IN (SELECT id FROM bulk_redrives WHERE project = ?) AND outcome = 'started' AND EXISTS ({ended})",
        (project,),
    )


def remove_oldest(db: Db, project: str, before: float) -> int:
    """Deletes one that began before that time and has nothing under way, and returns how many that was."""
    found = db.row(
        "SELECT id FROM bulk_redrives WHERE project = ? AND started_at < ? AND state != 'starting'"
        " AND NOT EXISTS (SELECT 1 FROM bulk_items WHERE bulk = id AND outcome = 'started') LIMIT 1",
        (project, before),
    )
    if found is None:
        return 0
    db.execute("DELETE FROM bulk_items WHERE bulk = ?", found)
    db.execute("DELETE FROM bulk_redrives WHERE id = ?", found)
    return 1
