"""A run that is stored without an owner: which gates will stand before it."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from mendflow.definition.settings import Limits
from mendflow.definition.tree import Workflow
from mendflow.engine.limits import rates
from mendflow.store.database import Db
from mendflow.store.queries import flags, queues, runs
from mendflow.store.queries.runs import RunRow

if TYPE_CHECKING:
    from mendflow.engine.core import Tx

_USUAL = Limits()


def adopt(tx: "Tx", row: RunRow) -> RunRow | None:
    """The run as this process's own, if it needs no slot but one that is held here, and no gate has a say."""
    core = tx.core
    if not (row.awaited or (tx.frees_slot and row.error_handler_for is not None)) or row.redrive_of is not None:
        return None
    workflow = core.catalog.current(row.workflow)
    if workflow is None or is_gated(core.catalog.settings.limits, workflow) or flags.paused(workflow.id) in tx.flags:
        return None
    if (owner := core.dispatcher.adopter(row)) is None:
        return None
    tx.frees_slot = False
    return replace(row, owner=owner, fence=1, status="running", wake_at=None, stage=queues.BEGUN)


def line_up(tx: "Tx", row: RunRow) -> None:
    if row.redrive_of is not None or row.slot != row.id:
        row.stage = queues.EXEMPT if _passes_its_workflow(tx, row) else queues.BEGUN
    elif row.parent is None and row.error_handler_for is None and row.stage != queues.UNASKED:
        row.stage = queues.NEW
    else:  # nobody is there to be refused, so it waits
        row.stage = queues.UNASKED
        if (rate := tx.core.catalog.settings.limits.start_rate) and row.wake_at is not None:
            row.wake_at = rates.next_start(tx.db, row.project, rate, tx.now)
            rates.use_start(tx.db, row.project, rate, tx.now)


def _passes_its_workflow(tx: "Tx", row: RunRow) -> bool:
    workflow = tx.core.catalog.current(row.workflow)
    if workflow is None or not (workflow.sequential or workflow.concurrency):
        return False
    return (workflow.sequential and not row.awaited) or _is_awaited_by_its_like(tx.db, row)


def _is_awaited_by_its_like(db: Db, row: RunRow) -> bool:
    """Such a run would wait for a place that is given up only when it has ended."""
    above: RunRow | None = row
    while above is not None and above.slot != above.id:
        above = runs.get(db, above.parent if above.awaited and above.parent else above.slot)
        if above is not None and above.workflow == row.workflow:
            return True
    return False


def is_gated(limits: Limits, workflow: Workflow) -> bool:
    """If not, only a pause can hold a new run back, or a process that has all it can take."""
    return bool(
        workflow.sequential
        or workflow.concurrency
        or limits.start_rate
        or limits.monthly_cost is not None
        or limits.concurrency < _USUAL.concurrency
    )
