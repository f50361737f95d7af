"""What a run's view says of its keys, and of why they hold it back."""

from mendflow.api import views
from mendflow.engine.transaction import TxCore
from mendflow.engine.views.steps import moment
from mendflow.store.database import Db
from mendflow.store.queries import queues, turns
from mendflow.store.queries.runs import RunRow


def describe(core: TxCore, db: Db, row: RunRow, run: views.Run) -> None:
    """Fills in the view of a run that has a concurrency key or a debounce key."""
    run.starts = row.starts
    if not core.is_confidential(row.id, row.workflow):
        mask = core.vault.for_showing().mask_text
        run.concurrency_key = row.concurrency_key and mask(row.concurrency_key)
        run.debounce_key = row.debounce_key and mask(row.debounce_key)
    if row.turn in (turns.WAITING, turns.RETURNING) and row.asked is None:
        run.waits_for = "parked_work" if row.turn == turns.WAITING and is_behind_parked_work(db, row) else "key"
    elif row.burst is not None and row.stage >= queues.NEW and row.wake_at is not None and row.wake_at > core.now():
        run.waits_for, run.begins_at = "quiet", moment(row.wake_at)


def is_behind_parked_work(db: Db, row: RunRow) -> bool:
    """Whether a run with the same key has parked work."""
    return bool(turns.first(db, row.project, str(row.line), turns.PARKED))
