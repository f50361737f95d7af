"""Tells of the actions in doubt that a waiting run has left behind. It would fail with them, but may never end."""

from mendflow.base.errors import Failure
from mendflow.engine.incidents import conditions, error_workflows
from mendflow.engine.incidents.lifecycle import IncidentDraft
from mendflow.engine.transaction import Tx, TxCore
from mendflow.journal.records import Doubt
from mendflow.store.queries import incidents
from mendflow.store.queries.runs import RunRow


async def report(core: TxCore, row: RunRow, doubts: list[Doubt]) -> None:
    """Has one `stuck` incident for each of these, and resolves those of the run's other doubts."""
    prefix = f"doubt {row.id} "
    due = {f"{prefix}{doubt.run} {doubt.address.scope} {doubt.address.key}": doubt for doubt in doubts}
    raised = await core.store.read(lambda db: incidents.conditions(db, core.project, prefix))
    if raised == due.keys():
        return
    new = {name: _draft(row, doubt) for name, doubt in due.items() if name not in raised}
    await error_workflows.prepare(core, row, list(new.values()), None)

    def record(tx: Tx) -> None:
        for name, draft in new.items():
            conditions.sound(tx, name, draft, row.root_run)
        for name in raised - due.keys():
            conditions.clear(tx, name, row.root_run)

    await core.transact(record)


def _draft(row: RunRow, doubt: Doubt) -> IncidentDraft:
    """It leaves out the error's message, as nothing in a `stuck` incident is withheld as confidential."""
    step, path = doubt.address.step, doubt.address.path
    message = (
        f"{doubt.via}{path} may have taken effect ({doubt.error.type}), and its run has gone on without it. Find out"
        " whether it did. The doubt can be settled once the run has ended or is cancelled"
    )
    error = Failure("InDoubtError", message, "server").but(step=step, path=path)
    return IncidentDraft("stuck", row.workflow, row.id, error)
