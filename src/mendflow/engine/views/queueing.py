"""What a run's view says of its keys, and of what it waits for."""

from mendflow.api import views
from mendflow.base.values import Json
from mendflow.definition.layout import ways
from mendflow.definition.tree import Action, WaitFor
from mendflow.engine.limits import run_keys
from mendflow.engine.limits.claims import Claims
from mendflow.engine.transaction import TxCore
from mendflow.engine.views.steps import moment
from mendflow.store.database import Db
from mendflow.store.queries import queues, turns
from mendflow.store.queries.runs import RunRow

_MOST_COUNTED = 10_000


def describe(core: TxCore, db: Db, row: RunRow, run: views.Run) -> None:
    """Fills in the view of a run that has a concurrency key or a debounce key."""
    run.starts = row.starts
    if not core.is_confidential(row.id, row.workflow):
        run.concurrency_key, run.debounce_key = keys(core, db, row)
    if row.turn in (turns.WAITING, turns.RETURNING) and row.asked is None:
        run.waits_for = "parked_work" if row.turn == turns.WAITING and is_behind_parked_work(db, row) else "key"
    elif row.burst is not None and row.stage >= queues.NEW and row.wake_at is not None and row.wake_at > core.now():
        run.waits_for, run.begins_at = "quiet", moment(row.wake_at)


def keys(core: TxCore, db: Db, row: RunRow) -> list[str | None]:
    """The run's concurrency key and its debounce key, with every secret masked."""

    def source() -> Json:
        return [core.unpacker(db).unpack(row.input), core.catalog.version_in(db, row.version).vars]

    return [key and run_keys.masked(core.vault, key, source) for key in (row.concurrency_key, row.debounce_key)]


def is_behind_parked_work(db: Db, row: RunRow) -> bool:
    """Whether a run with the same key has parked work."""
    return bool(turns.first(db, row.project, str(row.line), turns.PARKED))


def explain(core: TxCore, db: Db, row: RunRow, run: views.Run) -> None:
    """Says in the whole view of a queued or waiting run what it waits for, and how many others wait with it."""
    if run.waits_for in ("key", "parked_work"):
        count = turns.waiting(db, row.project, str(row.line), _MOST_COUNTED + 1)
    else:
        run.waits_for = run.waits_for or _cause(core, db, row, run)
        if run.waits_for == "permit":
            count = queues.queued(db, row.project) + (row.status != "queued")
        else:
            count = queues.waiting(db, row.project, row.workflow, _MOST_COUNTED + 1, row.status)
    run.waiting_with = min(max(count - 1, 0), _MOST_COUNTED)
    if run.waits_for == "start_time" and row.wake_at is not None:
        run.begins_at = moment(row.wake_at)


def _cause(core: TxCore, db: Db, row: RunRow, run: views.Run) -> views.WaitsFor | None:
    if row.faults:
        return "repair"
    claims = Claims(core, db, now := core.now())
    if closed := claims.closed_until(row.workflow, row.stage):
        return closed
    if row.wake_at is None or row.wake_at > now:
        return "start_time" if row.status == "queued" else _of_steps(core, db, run)
    if row.stage == queues.URGENT:
        return "process"
    if not claims.room(row.workflow, row.stage):
        return "earlier_run" if claims.in_strict_order(row.workflow, row.stage) else "workflow_permit"
    return "process" if claims.free or row.permit in claims.permits else "permit"


def _of_steps(core: TxCore, db: Db, run: views.Run) -> views.WaitsFor | None:
    """What a waiting run's steps wait for. Of several waits, it gives the one that is likeliest to need a person."""
    steps, now = [step for step in run.steps or () if step.status == "waiting"], moment(core.now())
    written = ways(core.catalog.version_in(db, run.version))
    kinds = [written.find(step.id) for step in steps]
    timed = [step for step in steps if step.waits_until and step.waits_until > now]
    if run.awaited_messages or any(isinstance(kind, WaitFor) for kind in kinds):
        return "message"
    if any(step.child for step in steps):
        return "child"
    if any(each.operation_token for each in run.pending or ()):
        return "operation"
    if timed:
        return "retry" if any(step.attempts for step in timed) else "timer"
    return "host" if any(isinstance(kind, Action) for kind in kinds) else None
