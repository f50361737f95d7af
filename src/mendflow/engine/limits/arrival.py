"""Decides which gates apply to a run that is stored without an owner."""

from mendflow.definition.settings import Limits
from mendflow.definition.tree import Workflow
from mendflow.engine.definitions.catalog import Catalog
from mendflow.engine.limits import rates
from mendflow.store.database import Db
from mendflow.store.locking import LIMITS, need
from mendflow.store.queries import queues, runs
from mendflow.store.queries.runs import RunRow

USUAL = Limits()


def skipping_the_queue(catalog: Catalog, row: RunRow, takes_over: bool) -> Workflow | None:
    """The run's workflow if the run may start at once, on a permit that this process holds, and otherwise None.

    `takes_over` says that another run is ending here, whose permit an error workflow may take.
    """
    if not (row.awaited or (takes_over and row.error_handler_for is not None)) or row.redrive_of is not None:
        return None
    workflow = catalog.current(row.workflow)
    return None if workflow is None or is_gated(catalog.settings.limits, workflow) else workflow


def line_up(db: Db, catalog: Catalog, row: RunRow, now: float) -> None:
    """Sets a new run's stage. One that the engine starts is also delayed to keep to `limits.start_rate`."""
    if row.redrive_of is not None or row.permit != row.id:
        row.stage = queues.EXEMPT if _passes_its_workflow(db, catalog, row) else queues.BEGUN
    elif row.parent is None and row.error_handler_for is None and row.stage != queues.UNASKED:
        row.stage = queues.NEW
    else:  # there is no caller to refuse, so the run waits instead
        row.stage = queues.UNASKED
        if (rate := catalog.settings.limits.start_rate) and row.wake_at is not None:
            need(db, LIMITS)
            row.wake_at = max(rates.next_start(db, row.project, rate, now), row.wake_at)
            rates.use_start(db, row.project, rate, now)


def _passes_its_workflow(db: Db, catalog: Catalog, row: RunRow) -> bool:
    workflow = catalog.current(row.workflow)
    if workflow is None or not (workflow.sequential or workflow.concurrency or workflow.key_limit):
        return False
    return (workflow.sequential and not row.awaited) or _is_awaited_by_its_like(db, row)


def _is_awaited_by_its_like(db: Db, row: RunRow) -> bool:
    """Whether a run of the same workflow waits for this one. Limiting it would then be a deadlock."""
    above: RunRow | None = row
    while above is not None and above.permit != above.id:
        above = runs.get(db, above.parent if above.awaited and above.parent else above.permit)
        if above is not None and above.workflow == row.workflow:
            return True
    return False


def is_gated(limits: Limits, workflow: Workflow) -> bool:
    """Whether any limit applies to the workflow's new runs, other than a pause and the default concurrency."""
    return bool(
        workflow.sequential
        or workflow.concurrency
        or workflow.key_limit
        or workflow.debounce
        or limits.start_rate
        or limits.monthly_cost is not None
        or limits.concurrency < USUAL.concurrency
    )
