"""Queries on the latest time that a project has seen, and on the times that were stored while the clock was ahead."""

from mendflow.store.database import Db

# The times at which something is next allowed or due. For a run that is only when to look: its journal has its waits.
_TIMES = (
    ("runs", "wake_at", ""),
    ("runs", "started_at", "AND status = 'queued'"),
    ("timers", "due", ""),
    ("incidents", "retry_at", "AND state = 'retrying'"),
    ("outbox", "due", ""),
    ("outbox", "created_at", ""),
    ("breakers", "opened_at", ""),
    ("breakers", "probe_at", ""),
    ("breakers", "probing_since", ""),
    ("start_rates", "used_until", ""),
    ("host_rates", "used_until", ""),
    ("host_rates", "line_until", ""),
    ("host_places", "ask_at", ""),
    ("rule_cooldowns", "notified_at", ""),
    ("last_successes", "at", ""),
)


def latest(db: Db, project: str) -> float:
    """0 if nothing was ever written."""
    found = db.row("SELECT latest FROM clocks WHERE project = ?", (project,))
    return float(found[0]) if found else 0


def mark(db: Db, project: str, now: float) -> None:
    """Records the time, unless a later one is known."""
    db.execute(
        "INSERT INTO clocks VALUES (?, ?) ON CONFLICT (project) DO UPDATE SET latest = excluded.latest"
        " WHERE clocks.latest < excluded.latest",
        (project, now),
    )


def set_back(db: Db, project: str, now: float, by: float) -> None:
    """Moves back each time that is nearer to the wrong clock than to `now`, or beyond it."""
    for table, column, condition in _TIMES:
        db.execute(
            f"UPDATE {table} SET {column} = CASE WHEN {column} > ? THEN {column} - ? ELSE ? END"
            f" WHERE project = ? AND {column} > ? {condition}",
            (now + by, by, now, project, now + by / 2),
        )
    db.execute("DELETE FROM tallies WHERE project = ?", (project,))
    db.execute("UPDATE clocks SET latest = ? WHERE project = ?", (now, project))
