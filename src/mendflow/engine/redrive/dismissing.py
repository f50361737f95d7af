"""Giving up an incident."""

from mendflow.base.values import new_id
from mendflow.engine.incidents import lifecycle
from mendflow.engine.limits import pausing
from mendflow.engine.maintenance.restoring import refusals as restored
from mendflow.engine.runs import stuck
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.locking import PROJECT, need
from mendflow.store.queries import given_workflows


async def dismiss(core: TxCore, id: str, actor: str, revision: str | None = None) -> None:
    """Closes an incident without running or undoing anything.

    If it says that an application's error workflow cannot be run, no later failure starts that workflow.
    """
    root_run = new_id()

    def give_up(tx: Tx) -> None:
        pausing.refuse_to_dismiss(tx.db, incident := lifecycle.free(core, tx.db, id, revision))
        restored.to_dismiss(tx.db, core.project, id)
        lifecycle.close(tx, incident, "dismissed", root_run)
        tx.audit(actor, "dismiss", id)
        if incident.kind == "stuck" and stuck.is_orphaned_handler(core, incident.workflow):
            need(tx.db, PROJECT)
            given_workflows.remove(tx.db, core.project, incident.workflow)

    await core.transact(give_up, sharing=(f"incident {id}",))
    core.dispatcher.follow(root_run)
