"""Runs that the engine cannot advance through no fault of their own. They stay open, and go on once it is mended."""

import asyncio
from contextlib import suppress

from mendflow.base.errors import Failure, Unavailable
from mendflow.definition.tree import Workflow
from mendflow.engine.incidents import error_workflows, lifecycle
from mendflow.engine.incidents.lifecycle import IncidentDraft
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.views import confidential
from mendflow.store.database import Db
from mendflow.store.packing import is_confidential
from mendflow.store.queries import definitions, runs
from mendflow.store.queries import incidents as incident_rows
from mendflow.store.queries.runs import RunRow

TRIES = 3
_FIRST_PAUSE = 0.2
_LATER_PAUSE = 30


async def try_later(core: TxCore, row: RunRow, fault: Exception) -> None:
    """Releases a run after a fault of the engine, to be tried again. `TRIES` faults in a row open a `stuck`
    incident."""
    row.faults += 1
    drafts = []
    if isinstance(fault, Unavailable) and core.project and core.catalog.keeps_last_good and core.store.database.shared:
        # A server of another release may have the code, but this one would be the first to claim the run again.
        core.left_to_peers.add(row.id)
        asyncio.get_running_loop().call_later(2 * _LATER_PAUSE, core.left_to_peers.discard, row.id)
    if row.faults < TRIES:
        await asyncio.sleep(_FIRST_PAUSE * row.faults)
    elif row.faults == TRIES:
        text = confidential.WITHHELD if is_confidential(row.id) else fault
        why = str(fault) if isinstance(fault, Unavailable) else f"{type(fault).__name__}: {text}"
        if is_orphaned_handler(core, row.workflow):
            why += ". If this error workflow was taken out of its application, dismiss this incident and cancel the run"
        error = Failure("StuckError", f"The run cannot go on here, and will once this is mended: {why}", "server")
        drafts.append(IncidentDraft("stuck", row.workflow, row.id, error))
        try:
            await error_workflows.prepare(core, row, drafts, None)
        except Exception:  # what stops the run may stop this too; the incident must open all the same
            drafts[0].handlers, drafts[0].watched, drafts[0].backlog = [], False, None

    def release(tx: Tx) -> None:
        if not runs.release(tx.db, row, "waiting", tx.now + (0 if row.faults < TRIES else _LATER_PAUSE), tx.now):
            return  # another process has it by now
        tx.news.due = True
        tx.changed.append(row.id)
        for draft in drafts:
            lifecycle.open_one(tx, draft, row.root_run)

    await core.transact(release)


def is_orphaned_handler(core: TxCore, id: str) -> bool:
    """Whether it is an error workflow that only an application has, and no process of that application is alive."""
    workflow = core.catalog.foreign().get(id)
    return workflow is not None and workflow.error_trigger is not None and workflow.body not in core.intake.offered


async def try_again(core: TxCore, row: RunRow) -> None:
    """Makes a stuck run due and waits until that try is over, if this process has its code."""

    def is_over(db: Db) -> bool | None:
        now = core.run(db, row.id)
        return now.ended_at is not None or (now.fence > row.fence and now.owner is None) or None

    with suppress(Unavailable):  # its definition may be what cannot be read
        if core.intake.takes_at_once(await core.catalog.version(row.version)):
            await core.transact(lambda tx: tx.wake(row.id))
            await core.waiters.until((row.id,), is_over)


async def take_mended(core: TxCore, row: RunRow) -> Workflow:
    """Moves a run that has a stand-in to the mended workflow. Raises `Unavailable` until there is one."""
    if core.catalog.current(row.workflow) is None:
        raise Unavailable(f"the workflow {row.workflow} is gone; put its file back, or cancel the run")
    await core.catalog.inspect()
    workflow = await core.catalog.mended(row.workflow)

    def change(tx: Tx) -> None:
        tx.store_version(workflow.version)
        definitions.give_to_run(tx.db, row.id, workflow.version)

    await core.transact(change)
    row.version = workflow.version
    return workflow


def resolve(tx: Tx, row: RunRow) -> None:
    """Resolves the run's open `stuck` incidents, but for those about one step's doubt."""
    for incident in incident_rows.of_run(tx.db, row.id):
        if incident.kind == "stuck" and incident.step is None and incident.closed_at is None:
            lifecycle.close(tx, incident, "recovered", row.root_run)
