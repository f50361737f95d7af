"""The automatic redrive of parked work, which a handler's `redrive` asks for and a timer starts."""

from mendflow.api.requests import Redrive
from mendflow.base.errors import Refused
from mendflow.engine.core import Core
from mendflow.engine.incidents import error_workflows, lifecycle
from mendflow.engine.redrive import history
from mendflow.engine.redrive.requests import prepare, submit
from mendflow.engine.transaction import Tx
from mendflow.store.queries import timers
from mendflow.store.queries.timers import Timer


async def start(core: Core, timer: Timer) -> None:
    """Starts the automatic redrive that a timer is due for. If that is refused, the incident is left to a person."""
    try:
        ready = await prepare(core, timer.subject, Redrive(original=True), verify=False)
        ready.row.error_handler_for = ready.past.row.error_handler_for
        await submit(core, ready, None, timer)
    except Refused:
        await _give_up(core, timer)


async def _give_up(core: Core, timer: Timer) -> None:
    """Reopens the incident and starts its error workflows, unless a person has acted on it meanwhile."""
    incident, park, row = await core.store.read(
        lambda db: (
            found := lifecycle.get(core, db, timer.subject),
            lifecycle.park_of(core, db, found),
            core.run(db, str(found.run)),
        )
    )
    drafted = []
    if park is not None:
        park.redrive = None
        doubts = (await history.recall(core, row.id, park)).doubts
        drafted.append(lifecycle.IncidentDraft("incomplete", incident.workflow, incident.run, park.error, doubts, park))
        await error_workflows.prepare(core, row, drafted, None)

    def reopen(tx: Tx) -> None:
        for draft in drafted if timers.take(tx.db, timer) else ():
            lifecycle.open_one(tx, draft, None, incident.top, incident)

    await core.transact(reopen, sharing=(f"incident {incident.id}",), patient=False)
