"""Queries on runs. A run with an `owner` is being advanced, and one with a `wake_at` is due at that time."""

from collections.abc import Sequence
from itertools import product, starmap

import msgspec

from mendflow.store.database import Db, marks, where
from mendflow.store.locking import Blind, Deferrable, Independent, row_lock, sharing
from mendflow.store.queries import labels, paging, queues

ENDINGS = ("completed", "warning", "failed", "cancelled", "terminated")
OPEN = ("queued", "running", "waiting")
STATUSES = (*OPEN, *ENDINGS)
SLOT_KEY = "\t"  # the prefix of a scheduled run's key, which no caller's key can have


class RunRow(msgspec.Struct):
    """A run as stored. `input`, `request`, `output` and `error` are packed."""

    id: str
    project: str
    workflow: str
    version: str
    status: str
    root_run: str  # the run, started by a person or a trigger, that caused this one; or its own id
    permit: str  # the run whose permit under the concurrency limit it uses; stored in the column `slot`
    started_at: float
    input: bytes
    request: bytes | None = None  # what its trigger knew beside the input
    key: str | None = None
    is_dev: int = 0
    parent: str | None = None
    awaited: int = 0
    depth: int = 0
    error_handler_for: str | None = None
    redrive_of: str | None = None
    incident: str | None = None  # the incident that it redrives or is rolled back for
    owner: str | None = None
    fence: int = 0  # a fencing token, incremented by every claim
    wake_at: float | None = None
    wakes: int = 0  # incremented by every message, request and child's end
    asked: str | None = None  # cancel, abandon, terminate or rollback
    recoveries: int = 0
    faults: int = 0  # tries in a row that the engine itself could not carry out
    errors: int = 0
    output: bytes | None = None
    error: bytes | None = None
    ended_at: float | None = None
    trace: str | None = None  # the trace context of whoever started it
    labels: bytes | None = None  # sealed
    stage: int = queues.BEGUN
    line: str | None = None  # a hash of its workflow and its concurrency key
    concurrency_key: str | None = None  # as it may be shown
    turn: int | None = None  # where it stands in that line; see `turns`
    burst: str | None = None  # a hash of its workflow and its debounce key
    debounce_key: str | None = None  # as it may be shown
    starts: int = 1  # how many starts it stands for
    started_by: str | None = None  # who started it by hand

    @property
    def is_open(self) -> bool:
        """Whether the run has not ended, or is being rolled back after its end."""
        return self.ended_at is None or self.asked == "rollback"


class Wake(msgspec.Struct):
    """Tells a run's owner that a message, a request or a child's end has arrived for it."""

    run: str
    wakes: int
    asked: str | None
    topic: str | None = None


class KeyTaken(Exception):
    """The workflow already has a run with that key."""


class LostFence(Exception):
    """Another owner has claimed the run."""


_COLUMNS = ", ".join("slot" if name == "permit" else name for name in RunRow.__struct_fields__)
_SELECT = f"SELECT {_COLUMNS} FROM runs"
_INSERT = Deferrable(f"INSERT INTO runs ({_COLUMNS}) VALUES ({marks(RunRow.__struct_fields__)})")
_INSERT_UNLESS_TAKEN = Independent(f"{_INSERT} ON CONFLICT DO NOTHING RETURNING 1")
_END = Deferrable(
    "UPDATE runs SET status = ?, output = ?, error = ?, errors = ?, ended_at = ?,"
    " owner = NULL, asked = NULL, faults = 0 WHERE id = ?"
)
_RELEASE = Independent(
    "UPDATE runs SET owner = NULL, faults = ?, errors = ?, wake_at = CASE WHEN wakes = ? THEN ? ELSE ? END,"
    " status = CASE WHEN ended_at IS NULL THEN ? ELSE status END"
    " WHERE id = ? AND fence = ? AND coalesce(owner, '') != '' RETURNING status"
)


def insert(db: Db, run: RunRow) -> None:
    """Stores a new run. Raises `KeyTaken` if its key is in use."""
    if run.key is None or type(db) is Blind:  # a key in use fails blind work, which is then done again with locks
        db.execute(_INSERT, msgspec.structs.astuple(run))
    elif not db.row(_INSERT_UNLESS_TAKEN, msgspec.structs.astuple(run)):
        raise KeyTaken
    if run.status == "queued":
        queues.add_queued(db, run.project, 1)


def _select(db: Db, condition: str, *params: object) -> list[RunRow]:
    return [RunRow(*row) for row in db.rows(f"{_SELECT} WHERE {condition}", params)]


def get(db: Db, id: str) -> RunRow | None:
    """The run with that id, in any project, or None."""
    return next(iter(_select(db, "id = ?", id)), None)


def by_key(db: Db, project: str, workflow: str, key: str) -> RunRow | None:
    """The workflow's run that was started with that key, or that a start with it joined; or None."""
    named = "project = ? AND workflow = ? AND key = ?"
    either = f"id = coalesce((SELECT id FROM runs WHERE {named}), (SELECT run FROM joined_keys WHERE {named}))"
    return next(iter(_select(db, either, *(project, workflow, key) * 2)), None)


def handlers_of(db: Db, id: str) -> list[RunRow]:
    """The runs of error workflows that a run set off, by workflow and then oldest first."""
    started = _select(db, "error_handler_for = ? ORDER BY id", id)
    return sorted((run for run in started if not (run.parent or run.redrive_of)), key=lambda run: run.workflow)


def open_children(db: Db, id: str) -> list[RunRow]:
    """The run's open children that it waits for."""
    return [run for run in _select(db, "parent = ?", id) if run.awaited and run.is_open]


def redrives_of(db: Db, id: str) -> list[str]:
    """The ids of the runs that redrive this one, oldest first."""
    return sorted(found for (found,) in db.rows("SELECT id FROM runs WHERE redrive_of = ?", (id,)))


def lineage_rows(db: Db, run: RunRow) -> list[RunRow]:
    """The run and those that it redrives, newest first."""
    found = [run]
    while (id := found[-1].redrive_of) is not None and (earlier := get(db, id)) is not None:
        found.append(earlier)
    return found


def lineage(db: Db, run: RunRow) -> list[str]:
    """The ids of those runs."""
    return [each.id for each in lineage_rows(db, run)]


def unmended_redrives(db: Db, id: str) -> list[str]:
    """The ids of this run's redrives that ended with an incident, or may have."""
    query = "SELECT id FROM runs WHERE redrive_of = ? AND status || '' IN ('failed', 'warning', 'terminated')"
    return [found for (found,) in db.rows(query, (id,))]


def newest(
    db: Db,
    project: str,
    *,
    workflow: str | None = None,
    status: str | None = None,
    is_dev: bool | None = None,
    since: float | None = None,
    until: float | None = None,
    before: str | None = None,
    limit: int | None = None,
) -> list[RunRow]:
    """A page of the runs that match the filters, newest first. `before` is the last id of the previous page."""
    filters = choices(db, project, workflow, status, is_dev)
    ids = paging.ids(
        db, "runs", "started_at", filters, newest_first=True, past=before, since=since, until=until, limit=limit
    )
    return [run for id in ids for run in _select(db, "id = ?", id)]


def choices(
    db: Db, project: str, workflow: str | None, status: str | None, is_dev: bool | None
) -> list[dict[str, object]]:
    """The parts of the index of runs that hold those which match. None matches every value."""
    every = product(
        [workflow] if workflow else paging.workflows(db, "runs", project),
        [status] if status else STATUSES,
        (0, 1) if is_dev is None else [int(is_dev)],
    )
    return [{"project": project, "workflow": name, "status": state, "is_dev": dev} for name, state, dev in every]


def next_due(db: Db, project: str) -> float | None:
    """The earliest due time of any run, even of one that a gate holds back."""
    return min((queue.first_at for queue in queues.every(db, project, None)), default=None)


def claim(db: Db, ids: Sequence[str], owner: str) -> list[RunRow]:
    """Gives the runs to `owner` and returns them in the same order. This transaction must have found them due."""
    if not ids:
        return []
    rows = db.rows(
        "UPDATE runs SET owner = ?, fence = fence + 1, wake_at = NULL,"
        f" stage = CASE WHEN stage > {queues.BEGUN} THEN {queues.BEGUN} ELSE stage END,"
        " status = CASE WHEN ended_at IS NULL THEN 'running' ELSE status END"
        f" WHERE id IN ({marks(ids)}) RETURNING {_COLUMNS}",
        (owner, *ids),
    )
    claimed = {row[0]: RunRow(*row) for row in rows}
    return [claimed[id] for id in ids]


def release(db: Db, run: RunRow, status: str, wake_at: float | None, now: float) -> bool:
    """Gives up the claim on a run, which is then due at `wake_at`, or now if it was woken since it was read.

    Returns False if the claim had been lost.
    """
    params = (run.faults, run.errors, run.wakes, wake_at, now, status, run.id, run.fence)
    if type(db) is Blind and status != "queued":  # it commits only if the claim holds
        db.execute(_RELEASE, params)
        return True
    with sharing(db):
        found = db.row(_RELEASE, params)
    if found and found[0] == "queued":
        queues.add_queued(db, run.project, 1)
    return bool(found)


def let_begin(db: Db, id: str, now: float) -> None:
    """Makes a queued run due now, if it was stored without a due time."""
    condition = f"id = ? AND status = 'queued' AND stage != {queues.HELD}"
    db.execute(f"UPDATE runs SET wake_at = coalesce(wake_at, ?) WHERE {condition}", (now, id))


def let_pass(db: Db, id: str) -> None:
    """Exempts a new run from pauses, `sequential` and the cost cap, as a redrive is."""
    db.execute(f"UPDATE runs SET stage = {queues.BEGUN} WHERE id = ? AND stage IN {queues.NEW, queues.UNASKED}", (id,))


def end(db: Db, run: RunRow) -> None:
    """Stores the run's outcome and releases its claim."""
    db.execute(_END, (run.status, run.output, run.error, run.errors, run.ended_at, run.id))
    if run.labels is not None:
        labels.end_run(db, run.id)


def wake(db: Db, id: str, now: float, *, ask: str | None = None, topic: str | None = None) -> Wake | None:
    """Tells a run that something arrived for it, and makes it due if it has no owner. Returns None if it has ended.

    `ask` is a request such as `cancel`; only `terminate` replaces an earlier one. Without a request, a run that has not
    begun keeps its start time.
    """
    stage, keeps_its_time = (queues.URGENT, "") if ask else ("stage", f"stage >= {queues.NEW} OR ")
    found = db.row(
        f"UPDATE runs SET wakes = wakes + 1, stage = {stage},"
        f" wake_at = CASE WHEN owner IS NOT NULL THEN NULL WHEN {keeps_its_time}wake_at < ? THEN wake_at ELSE ? END,"
        f" asked = {'?' if ask == 'terminate' else 'coalesce(asked, ?)'}"
        f" WHERE id = ? AND (ended_at IS NULL{'' if ask else ' OR asked IS NOT NULL'}) RETURNING wakes, asked",
        (now, now, ask, id),
    )
    return Wake(id, found[0], found[1], topic) if found else None


def reopen(db: Db, id: str, incident: str | None, now: float) -> bool:
    """Makes an ended run due for a rollback. Returns False if one is already under way."""
    changes = f"asked = 'rollback', stage = {queues.URGENT}, incident = ?, wake_at = ?"
    return bool(db.row(f"UPDATE runs SET {changes} WHERE id = ? AND asked IS NULL RETURNING 1", (incident, now, id)))


def set_incident(db: Db, id: str, incident: str) -> None:
    """Makes the run's end count for that incident, as a redrive's does."""
    db.execute("UPDATE runs SET incident = ? WHERE id = ?", (incident, id))


def hand_over(db: Db, child: str, parent: RunRow) -> None:
    """Moves a child run to a new parent, whose root run and concurrency permit it then shares."""
    query = "UPDATE runs SET parent = ?, root_run = ?, slot = ? WHERE id = ?"
    db.execute(query, (parent.id, parent.root_run, parent.permit, child))


def held(db: Db, owner: str) -> list[Wake]:
    """The wake counter and pending request of each run that this owner has claimed."""
    return list(starmap(Wake, db.rows("SELECT id, wakes, asked FROM runs WHERE owner = ?", (owner,))))


def owners(db: Db, project: str) -> list[str]:
    """The owners that have claimed runs of the project, whether or not they are alive."""
    held = db.rows("SELECT DISTINCT owner, project FROM runs WHERE owner IS NOT NULL")
    return [owner for owner, its_project in held if its_project == project]


def orphan(db: Db, owner: str, now: float, id: str | None = None) -> None:
    """Frees all runs of a dead owner, or the one run `id`, and makes them due for recovery."""
    condition, params = where(owner=owner, id=id)
    if lock := row_lock(db, "FOR UPDATE"):  # an UPDATE alone would not wait for a commit that has checked its fence
        db.execute(f"SELECT 1 FROM runs WHERE {condition}{lock}", params)
    db.execute(
        f"UPDATE runs SET owner = NULL, wake_at = ?, recoveries = recoveries + 1 WHERE {condition}", (now, *params)
    )


def faulty(db: Db, project: str) -> list[str]:
    """The ids of the runs that are backing off after a fault of the engine."""
    return [
        id for id, its_project in db.rows("SELECT id, project FROM runs WHERE faults > 0") if its_project == project
    ]


def hasten_faulty(db: Db, project: str, now: float) -> None:
    """Makes those runs due now."""
    for id in faulty(db, project):
        db.execute("UPDATE runs SET wake_at = ? WHERE id = ? AND wake_at > ?", (now, id, now))
