"""The redrive of a stuck run, whose own definition can no longer be carried out.

The run is terminated first, and its incident becomes a `failed` one. So if the process dies before the new run is
stored, there is still an open incident to redrive.
"""

import asyncio

from msgspec.structs import replace

from mendflow.engine.core import Core
from mendflow.engine.incidents import lifecycle
from mendflow.engine.redrive import history
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.runs import termination
from mendflow.engine.runs.stuck import is_stranded, why_stranded
from mendflow.engine.transaction import Tx, TxCore
from mendflow.journal.address import WORKFLOW
from mendflow.journal.fields import OUTCOME
from mendflow.store.database import Db
from mendflow.store.queries import incidents as incident_rows
from mendflow.store.queries import runs
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow

_TRIES_WHILE_HELD = 20
_PAUSE = 0.1


async def find(core: TxCore, id: str) -> tuple[IncidentRow, RunRow] | None:
    """The incident and its run, if it is the open incident of a stuck run."""

    def read(db: Db) -> tuple[IncidentRow, RunRow] | None:
        incident = lifecycle.free(core, db, id)
        row = runs.get(db, incident.run) if incident.kind == "stuck" and incident.run and not incident.step else None
        return (incident, row) if row is not None and row.faults and row.ended_at is None else None

    return await core.store.read(read)


async def recall(core: Core, stuck: RunRow, *, original: bool) -> Past:
    """The run that a redrive would go on from, as if terminated: the stuck one, or the outermost that waits for it."""
    if await core.store.read(lambda db: is_stranded(core, db, stuck)):
        raise refusal(why_stranded(stuck))
    is_python = (await core.catalog.version(stuck.version)).body is not None  # its code is no part of its version
    if not is_python and (original or (await core.catalog.workflow(stuck.workflow)).version == stuck.version):
        raise refusal(
            f"Run {stuck.id} has that definition already, and goes on by itself once the cause is mended."
            " A redrive helps after the workflow's file has changed"
        )
    past = await history.recall(core, (await core.store.read(lambda db: _outermost(core, db, stuck.id))).id)
    changes, outcome = await termination.left_behind(core, past.row)
    latest = max((record.seq for record in past.entries.values()), default=0)
    for seq, (address, record) in enumerate((changes | {WORKFLOW.at(OUTCOME): outcome}).items(), latest + 1):
        past.entries[address] = replace(record, seq=record.seq or seq)
    return await history.with_answers(core, past)


async def stop(core: TxCore, id: str) -> str:
    """Terminates the run. Gives the incident to redrive, which is an earlier one if the run was a redrive itself."""

    def ask(tx: Tx) -> RunRow | None:
        incident = lifecycle.free(core, tx.db, id)
        row = _outermost(core, tx.db, str(incident.run))
        if row.owner is not None:  # its holder would end it without knowing of the incident
            return None
        if row.incident is None:
            incident.kind, incident.workflow, incident.busy, row.incident = "failed", row.workflow, row.id, id
            incident_rows.save(tx.db, incident)
            runs.set_incident(tx.db, row.id, id)
        else:
            lifecycle.close(tx, incident, "redriven", row.root_run)
        tx.wake(row.id, ask="terminate")
        return row

    for _ in range(_TRIES_WHILE_HELD):
        if (row := await core.transact(ask)) is not None:
            break
        await asyncio.sleep(_PAUSE)
    else:
        raise refusal(f"The run of incident {id} is in the middle of a step; try again when that has ended")
    core.dispatcher.follow(row.root_run)
    await core.waiters.until((row.id,), lambda db: core.run(db, row.id).ended_at)
    return str(row.incident)


def _outermost(core: TxCore, db: Db, run: str) -> RunRow:
    row = core.run(db, run)
    while row.asked is None and row.awaited and row.parent is not None:
        row = core.run(db, row.parent)
    if row.asked is not None or row.ended_at is not None:
        raise refusal(f"Run {row.id} is being stopped, so it cannot be redriven")
    return row
