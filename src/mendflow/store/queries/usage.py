"""Queries on how much of its limits a project has used: the rate of starts, each host's rate, and the month's cost.

A rate limit gives each start or call an interval of time, its turn. `used_until` is the end of the last turn given.
"""

from typing import NamedTuple

from mendflow.store.database import Db
from mendflow.store.queries import shards


class HostRate(NamedTuple):
    """When a host's next turn is free, and when the next place in the line for a turn is."""

    used_until: float
    line_until: float


def starts_used_until(db: Db, project: str) -> float:
    """When the turns of all starts so far are used up, or 0 if there were none."""
    found = db.row("SELECT used_until FROM start_rates WHERE project = ?", (project,))
    return found[0] if found else 0


def use_start(db: Db, project: str, now: float, gap: float) -> None:
    """Takes the next turn to start a run, which lasts `gap` seconds."""
    db.execute(
        "INSERT INTO start_rates VALUES (?, ?) ON CONFLICT (project) DO UPDATE SET used_until ="
        " CASE WHEN start_rates.used_until > ? THEN start_rates.used_until + ? ELSE excluded.used_until END",
        (project, now + gap, now, gap),
    )


def lock_host_rate(db: Db, project: str, host: str) -> HostRate:
    """Reads a host's rate by writing its row, so that nobody else can change it until the transaction ends."""
    found = db.row(
        "INSERT INTO host_rates VALUES (?, ?, 0, 0) ON CONFLICT (project, host)"
        " DO UPDATE SET used_until = host_rates.used_until RETURNING used_until, line_until",
        (project, host),
    )
    return HostRate(*found)


def save_host_rate(db: Db, project: str, host: str, rate: HostRate) -> None:
    """Changes a rate that this transaction has locked."""
    query = "UPDATE host_rates SET used_until = ?, line_until = ? WHERE project = ? AND host = ?"
    db.execute(query, (*rate, project, host))


def place(db: Db, project: str, host: str, run: str) -> float:
    """When a run that waits in a host's line may ask for a turn again, or 0 if it is not in the line."""
    found = db.row("SELECT ask_at FROM host_places WHERE project = ? AND host = ? AND run = ?", (project, host, run))
    return found[0] if found else 0


def put_place(db: Db, project: str, host: str, run: str, ask_at: float) -> None:
    """Puts a run into a host's line, or moves it there."""
    db.execute(
        "INSERT INTO host_places VALUES (?, ?, ?, ?)"
        " ON CONFLICT (project, host, run) DO UPDATE SET ask_at = excluded.ask_at",
        (project, host, run, ask_at),
    )


def drop_place(db: Db, project: str, host: str, run: str) -> None:
    """Takes a run out of a host's line."""
    db.execute("DELETE FROM host_places WHERE project = ? AND host = ? AND run = ?", (project, host, run))


def drop_places_before(db: Db, project: str, before: float) -> None:
    """Removes the places of runs that never came back for their turn."""
    db.execute("DELETE FROM host_places WHERE project = ? AND ask_at < ?", (project, before))


def cost(db: Db, project: str, month: str) -> float:
    """What the attempts of a month, written as `2026-01`, have cost."""
    query = "SELECT coalesce(sum(cost), 0) FROM monthly_costs WHERE project = ? AND month = ?"
    return float(db.row(query, (project, month))[0])


def add_cost(db: Db, project: str, month: str, amount: float) -> None:
    """Adds an attempt's cost to its month."""
    db.execute(
        "INSERT INTO monthly_costs VALUES (?, ?, ?, ?)"
        " ON CONFLICT (project, month, shard) DO UPDATE SET cost = monthly_costs.cost + excluded.cost",
        (project, month, shards.OWN, float(amount)),
    )
