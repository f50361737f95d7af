"""Queries on due runs. They are indexed by workflow and stage, so a paused workflow's runs are skipped unread."""

from collections.abc import Collection
from typing import NamedTuple

from mendflow.store.database import Db, marks
from mendflow.store.locking import row_lock, sharing
from mendflow.store.queries import shards

# A run's stage says which gates (limits on starting) apply to it: those of the stage below, and one more.
URGENT = 0  # none: it is to be cancelled, terminated or rolled back
EXEMPT = 1  # the project's concurrency
BEGUN = 2  # its workflow's concurrency
NEW = 3  # pauses and `sequential`
UNASKED = 4  # the cost cap, as the engine started it and there was no caller to refuse
HELD = 5  # held after a restore until a person releases it; such a run is in no queue


class Queue(NamedTuple):
    """The runs of one workflow and stage that have a due time. `first_at` is the earliest of those times."""

    workflow: str
    stage: int
    first_at: float


class Due(NamedTuple):
    """The columns of a due run that are needed to decide whether it may start."""

    id: str
    workflow: str
    stage: int
    wake_at: float
    permit: str
    root_run: str
    status: str
    line: str | None
    version: str


_COLUMNS = ", ".join("slot" if name == "permit" else name for name in Due._fields)
_SELECT = f"SELECT {_COLUMNS} FROM runs"
# `|| ''` keeps the planner on the small index of owned runs.
_OWNED = "FROM runs WHERE owner IS NOT NULL AND project || '' = ?"


_FIRST = "(SELECT id FROM runs WHERE project = ? AND wake_at IS NOT NULL AND {} LIMIT 1)"
_WORKFLOW, _STAGE, _WAKE_AT = (
    f"(SELECT {column} FROM runs WHERE id = heads.head)" for column in ("workflow", "stage", "wake_at")
)
# The first run of each queue. It leaps through the index from one queue to the next, and reads no other run.
_HEADS = (
    "WITH RECURSIVE heads (head) AS (SELECT "
    + _FIRST.format("workflow > '' ORDER BY workflow, stage, wake_at")
    + " UNION ALL SELECT coalesce("
    + _FIRST.format(f"workflow = {_WORKFLOW} AND stage > {_STAGE} AND {_STAGE} < {UNASKED} ORDER BY stage, wake_at")
    + ", "
    + _FIRST.format(f"workflow > {_WORKFLOW} ORDER BY workflow, stage, wake_at")
    + f") FROM heads WHERE head IS NOT NULL) SELECT {_WORKFLOW}, {_STAGE}, {_WAKE_AT} FROM heads WHERE head IS NOT NULL"
)


def _among(project: str, root_runs: Collection[str] | None) -> tuple[str, tuple[str, ...]]:
    return ("project = ?", (project,)) if root_runs is None else (f"root_run IN ({marks(root_runs)})", tuple(root_runs))


def every(db: Db, project: str, root_runs: Collection[str] | None) -> list[Queue]:
    """The non-empty queues of the project, or only those of the given root runs."""
    if root_runs is not None:
        query = (
            f"SELECT workflow, stage, min(wake_at) FROM runs WHERE root_run IN ({marks(root_runs)})"
            " AND wake_at IS NOT NULL GROUP BY workflow, stage"
        )
        return [Queue(*row) for row in db.rows(query, tuple(root_runs))]
    return [Queue(*row) for row in db.rows(_HEADS, (project,) * 3)]


def due(db: Db, project: str, root_runs: Collection[str] | None, queue: Queue, now: float, limit: int) -> list[Due]:
    """The first `limit` runs of a queue that are due at `now`."""
    among, params = _among(project, root_runs)
    query = f"{_SELECT} WHERE {among} AND workflow = ? AND stage = ? AND wake_at <= ? ORDER BY wake_at, id LIMIT ?"
    return [Due(*row) for row in db.rows(query, (*params, queue.workflow, queue.stage, now, limit))]


def due_among(db: Db, ids: Collection[str], now: float) -> list[Due]:
    """Those of the given runs that are due at `now`, earliest first. It passes over any that another is changing."""
    lock = row_lock(db, "FOR UPDATE SKIP LOCKED")
    rows = db.rows(f"{_SELECT} WHERE id IN ({marks(ids)}) AND wake_at + 0 <= ?{lock}", (*ids, now))
    return sorted((Due(*row) for row in rows), key=lambda run: (run.wake_at, run.id))


def due_with_taken_permits(db: Db, project: str, now: float) -> list[Due]:
    """The due runs that share the concurrency permit of a running run, and so need no free one."""
    query = f"{_SELECT} WHERE slot IN (SELECT slot {_OWNED}) AND slot != id AND wake_at <= ?"
    return sorted(Due(*row) for row in db.rows(query, (project, now)))


def next_sound(db: Db, project: str, queue: Queue, most_faults: int) -> float | None:
    """When the queue's first run that is not stuck is due."""
    found = db.row(
        "SELECT wake_at FROM runs WHERE project = ? AND workflow = ? AND stage = ? AND wake_at IS NOT NULL"
        " AND faults <= ? ORDER BY wake_at LIMIT 1",
        (project, queue.workflow, queue.stage, most_faults),
    )
    return found[0] if found else None


def taken_permits(db: Db, project: str) -> set[str]:
    """The concurrency permits that running runs hold, in any process."""
    return {permit for (permit,) in db.rows(f"SELECT slot {_OWNED}", (project,))}


def running(db: Db, project: str, workflow: str) -> int:
    """The number of the workflow's runs that some process is advancing."""
    return int(db.row(f"SELECT count(*) {_OWNED} AND workflow || '' = ?", (project, workflow))[0])


def first_in_line(db: Db, project: str, workflow: str, now: float) -> Due | None:
    """The workflow's earliest due run that has not begun, or None."""
    heads = [run for stage in (NEW, UNASKED) for run in due(db, project, None, Queue(workflow, stage, 0), now, 1)]
    return min(heads, key=lambda run: (run.wake_at, run.id), default=None)


def root_run_under_way(db: Db, project: str, workflow: str) -> str | None:
    """The root run of some run of the workflow that has begun and not ended, or None."""
    of_workflow = "SELECT root_run FROM runs WHERE project = ? AND workflow = ? AND {} LIMIT 1"
    for condition in ("status IN ('running', 'waiting')", f"stage IN ({EXEMPT}, {BEGUN}) AND wake_at IS NOT NULL"):
        if found := db.row(of_workflow.format(condition), (project, workflow)):
            return str(found[0])
    return None


def waiting(db: Db, project: str, workflow: str, most: int, status: str = "waiting") -> int:
    """The number of the workflow's runs that are waiting, or queued, counted up to `most`."""
    query = "SELECT 1 FROM runs WHERE project = ? AND workflow = ? AND status = ? LIMIT ?"
    return int(db.row(f"SELECT count(*) FROM ({query}) AS found", (project, workflow, status, most))[0])


def queued(db: Db, project: str) -> int:
    """How many runs have the status `queued`. The number is stored, as there may be a million to count."""
    return int(db.row("SELECT coalesce(sum(runs), 0) FROM queued_counts WHERE project = ?", (project,))[0])


def add_queued(db: Db, project: str, change: int) -> None:
    """Records that this many runs got the status `queued`, or lost it if the number is negative."""
    with sharing(db):
        db.execute(
            "INSERT INTO queued_counts VALUES (?, ?, ?)"
            " ON CONFLICT (project, shard) DO UPDATE SET runs = queued_counts.runs + excluded.runs",
            (project, shards.OWN, change),
        )
