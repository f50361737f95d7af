"""Runs the `verify` of the actions in doubt, before a redrive or a rollback."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from msgspec import UNSET

from mendflow.api.requests import Redrive, Rollback
from mendflow.base.values import new_id
from mendflow.definition.layout import same_effect
from mendflow.definition.tree import Action
from mendflow.engine.core import Core
from mendflow.engine.incidents import lifecycle
from mendflow.engine.incidents.doubt_lists import place_of
from mendflow.engine.redrive import history, reopening, settling
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.runs import stuck
from mendflow.journal.address import Address
from mendflow.journal.records import Doubt, Reopened
from mendflow.store.database import Db
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow


async def verify_first(
    core: Core, incident: IncidentRow, past: Past, options: Redrive | Rollback
) -> tuple[IncidentRow, Past]:
    """Runs each doubt's `verify`, unless the request answers for it. Returns the incident and run as updated."""
    output, step, answered = options.output, options.step, await settling.each_answer(core, past, options)
    left = [doubt for doubt in past.unsettled(core.now()) if place_of(doubt) not in answered]
    if output is not UNSET and (step is not None or len(left) == 1):
        told = step and await settling.answer_for(core, past, step, True, output)
        left = [doubt for doubt in left if step and not (told and place_of(told.doubt) == place_of(doubt))]
    if not await verify(core, left, original=options.original):
        return incident, past
    after, past = await history.of_incident(core, incident.id, "verify")
    if after.run != incident.run:
        raise lifecycle.changed(incident.id)
    return after, past


async def verifiable(core: Core, doubts: Iterable[Doubt], *, original: bool) -> list[tuple[RunRow, Reopened]]:
    """The runs in which some of these doubts have a `verify`, each with the request that runs those."""
    by_run: dict[str, list[Address]] = defaultdict(list)
    for doubt in doubts:
        by_run[doubt.run].append(doubt.address)
    found = []
    for row in await core.store.read(lambda db: [core.run(db, run) for run in by_run]) if by_run else ():
        past = await history.definition_of(core, row)
        own, current = past.workflow, await reopening.definition(core, past, original)
        steps = {address: same_effect(own, current, address.step) for address in by_run[row.id]}
        if addresses := [address for address, step in steps.items() if isinstance(step, Action) and step.verify]:
            found.append((row, Reopened(version=current.version, verify=addresses, by_person=True)))
    return found


async def verify(core: Core, doubts: Iterable[Doubt], *, original: bool) -> bool:
    """Runs the `verify` of those that have one, which stores what it finds. False if none has."""
    asked = await verifiable(core, doubts, original=original)
    await asyncio.gather(*(_verify_in(core, row, request) for row, request in asked))
    return bool(asked)


async def _verify_in(core: Core, row: RunRow, request: Reopened) -> None:
    changes = reopening.request(new_id(), request)
    core.dispatcher.follow(row.root_run)
    while not await core.transact(lambda tx: reopening.reopen(tx, row.id, None, changes)):
        await until_closed(core, row.id)
    await until_closed(core, row.id)


async def until_closed(core: Core, run: str) -> None:
    """Waits for the verification or the rollback that the run was reopened for."""

    def closed(db: Db) -> bool | None:
        row = core.run(db, run)
        if row.is_open and row.faults >= stuck.TRIES:
            raise refusal(f"Run {run} is stuck, and goes on once that is mended; `mendflow incidents` says why")
        return not row.is_open or None

    await core.waiters.until((run,), closed)
