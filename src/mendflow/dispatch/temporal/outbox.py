"""Queries on offers. Due runs act as an outbox to Temporal, and an offer's row is a lease on sending one of them."""

from collections.abc import Collection, Mapping
from typing import Any

from mendflow.base.values import encode
from mendflow.store.database import Db

SHORTEST_LEASE, LONGEST_LEASE = 10.0, 120.0
_AMONG = "= ANY(string_to_array(?, ' '))"
_PUT = "ON CONFLICT (run) DO UPDATE SET due = excluded.due, until = excluded.until"


def _end(due: float, now: float) -> float:
    """When an offer's lease ends. It is longer for a run that is long overdue, to spare an overloaded Temporal."""
    return max(due, now) + min(max(now - due, SHORTEST_LEASE), LONGEST_LEASE)


def lease(db: Db, due: Collection[str], own: Mapping[str, float] | None, now: float) -> list[Any]:
    """Takes the due runs that nobody has offered lately, and gives their id, due time and whether they are new.

    With `own`, which holds this process's offers so far, those of others do not count.
    """
    query = "SELECT id, wake_at, fence = 0, (SELECT until FROM offers WHERE run = id AND due = wake_at) FROM runs"
    wanted = [
        (id, wake_at, is_new)
        for id, wake_at, is_new, ends in db.rows(f"{query} WHERE id {_AMONG} ORDER BY wake_at", (" ".join(due),))
        if wake_at is not None and wake_at <= now
        if ends is None or ends <= now or (own is not None and own.get(id) != wake_at)
    ]
    if not wanted:
        return []
    offers = [{"run": id, "due": wake_at, "until": _end(wake_at, now)} for id, wake_at, _ in wanted]
    taken = db.rows(  # in the order of their ids, so that two processes cannot deadlock
        "INSERT INTO offers SELECT * FROM json_to_recordset(?::json) AS offer (run text, due float8, until float8)"
        f" ORDER BY 1 {_PUT} WHERE offers.due != excluded.due OR offers.until <= ? RETURNING run",
        (encode(offers).decode(), now if own is None else float("inf")),
    )
    won = {id for (id,) in taken}
    return [each for each in wanted if each[0] in won]


def promise(db: Db, run: str, due: float, now: float) -> None:
    """Records that Temporal has a timer for the run, so that it is offered only if that timer fails."""
    db.execute(f"INSERT INTO offers VALUES (?, ?, ?) {_PUT}", (run, due, _end(due, now)))


def withdraw(db: Db, run: str) -> None:
    """Deletes a run's offer, so that it can be offered again at once."""
    db.execute("DELETE FROM offers WHERE run = ?", (run,))


def prune(db: Db, now: float) -> None:
    """Deletes the expired offers."""
    expired = "SELECT run FROM offers WHERE until < ? FOR UPDATE SKIP LOCKED"
    db.execute(f"DELETE FROM offers WHERE run = ANY(ARRAY({expired}))", (now,))


def sharing_permits(db: Db, runs: Collection[str], permits: Collection[str]) -> list[str]:
    """Those of the runs that share one of these permits with another run."""
    found = db.rows(f"SELECT id, slot FROM runs WHERE id {_AMONG}", (" ".join(runs),))
    return [id for id, permit in found if permit != id and permit in permits]


def is_running(db: Db, project: str, root_runs: Collection[str] | None) -> bool:
    """Whether any process is advancing a run of the project, or of the given root runs."""
    held = db.rows("SELECT project, root_run FROM runs WHERE owner IS NOT NULL")
    return any(its == project and (root_runs is None or root_run in root_runs) for its, root_run in held)
