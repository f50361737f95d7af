"""Redriving, rolling back or dismissing many incidents. One that is refused is skipped, with the reason."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar, Unpack

from msgspec import UNSET

from mendflow.api import views
from mendflow.api.requests import Progress, Redrive, Rollback, RollbackOptions
from mendflow.base.errors import Refused
from mendflow.base.values import new_id
from mendflow.engine.core import Core
from mendflow.engine.incidents import doubt_lists, lifecycle
from mendflow.engine.maintenance.restoring import refusals as restored
from mendflow.engine.redrive import dismissing, history, requests, rollback, verifying
from mendflow.engine.runs import awaiting
from mendflow.engine.views import viewer
from mendflow.journal.records import Doubt
from mendflow.store.packing import Known
from mendflow.store.queries import incidents as incident_rows
from mendflow.store.queries.incidents import IncidentRow

S = TypeVar("S")
T = TypeVar("T")

_AT_ONCE = 100


class Selection(NamedTuple):
    """Which open incidents a bulk command applies to. None matches all."""

    group: str | None
    workflow: str | None
    since: float | None


async def redrive(
    core: Core,
    selection: Selection,
    options: Redrive,
    actor: str,
    rate: float | None,
    dry_run: bool,
    on_progress: Progress | None,
    largest: int | None,
) -> list[views.Run | views.Preview | views.Skipped]:
    """Redrives each selected incident, at most `rate` a second, and waits for the runs. `dry_run` previews them."""
    if options.preview is not None:
        raise Refused("A preview is of one incident, so a bulk redrive cannot name one")
    await refresh(core, options.original)
    root_run = new_id()
    # The parked items of one run all have its input and its list, which may be large.
    held: Known = {}  # keeps them in `core.large` from one redrive to the next
    inputs = viewer.Inputs()
    ahead = not dry_run and verifies_ahead(options)

    async def start(incident: IncidentRow) -> str | views.Preview:
        nonlocal held
        ready = await requests.prepare(core, incident.id, options, dry_run=dry_run, verify=not ahead)
        held = ready.past.known
        if dry_run and ready.preview.in_doubt:
            raise _unknown(ready.preview.in_doubt)
        if dry_run:
            return ready.preview
        ready.row.root_run = root_run
        await requests.submit(core, ready, actor)
        return ready.row.id

    async def finish(started: str | views.Preview) -> views.Run | views.Preview:
        if not isinstance(started, str):
            return started
        ended = await awaiting.ending_of(core, started, or_stuck=True)
        return await core.store.read(lambda db: viewer.Viewer(core, db, largest, inputs).listed(ended))

    rate, verifies_for = None if dry_run else rate, options if ahead else None
    return await _for_each(core, selection, start, finish, on_progress, rate=rate, verifies_for=verifies_for)


async def roll_back(
    core: Core,
    actor: str,
    *,
    group: str | None = None,
    workflow: str | None = None,
    since: float | None = None,
    up_to: str | None = None,
    rate: float | None = None,
    on_progress: Progress | None = None,
    **keywords: Unpack[RollbackOptions],
) -> list[views.Incident | views.Skipped]:
    """Rolls back the open incidents that match."""
    selection, options = Selection(group, workflow, since), Rollback(**keywords)
    await refresh(core, options.original)
    ahead = verifies_ahead(options)
    by_run: dict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)  # a run's parked items are undone in that run

    async def one(incident: IncidentRow) -> str:
        async with by_run[incident.run]:
            await rollback.request(core, incident.id, options, actor, verified=ahead, patient=True)
        return incident.id

    shown = partial(_shown, core)
    return await _for_each(core, selection, one, shown, on_progress, rate=rate, verifies_for=options, up_to=up_to)


async def dismiss(
    core: Core,
    actor: str,
    *,
    group: str | None = None,
    workflow: str | None = None,
    since: float | None = None,
    up_to: str | None = None,
    spare_doubts: bool = False,
    on_progress: Progress | None = None,
) -> list[views.Incident | views.Skipped]:
    """Gives up the open incidents that match."""

    async def one(incident: IncidentRow) -> str:
        seen = viewer.incident(core, incident) if spare_doubts else None
        if seen and seen.in_doubt:
            raise _unknown(seen.in_doubt)
        await dismissing.dismiss(core, incident.id, actor, seen.revision if seen else None)
        return incident.id

    selection = Selection(group, workflow, since)
    return await _for_each(core, selection, one, partial(_shown, core), on_progress, up_to=up_to, runs_steps=False)


async def _for_each(
    core: Core,
    selection: Selection,
    act: Callable[[IncidentRow], Awaitable[S]],
    finish: Callable[[S], Awaitable[T]],
    on_progress: Progress | None,
    *,
    rate: float | None = None,
    verifies_for: Redrive | Rollback | None = None,
    up_to: str | None = None,
    runs_steps: bool = True,
) -> list[T | views.Skipped]:
    """Only so many incidents are in `act` at once, and any number in `finish`, which gives their results."""
    group, workflow, since = selection
    found = await core.store.read(
        lambda db: incident_rows.oldest(db, core.project, since=since, grp=group, workflow=workflow), heavy=True
    )
    found = [each for each in found if up_to is None or each.id <= up_to]
    held = await core.store.read(lambda db: restored.reasons(db, core.project), heavy=True) if runs_steps else {}
    skipped = [views.Skipped(each.id, held[each.id]) for each in found if each.id in held]
    found = [each for each in found if each.id not in held]
    done, room = 0, asyncio.Semaphore(_AT_ONCE)

    async def one(incident: IncidentRow) -> T | views.Skipped:
        nonlocal done
        try:
            try:
                acted = await act(incident)
            finally:
                room.release()
            return await finish(acted)
        except Refused as refusal:
            return views.Skipped(incident.id, str(refusal))
        finally:
            done += 1
            if on_progress is not None:
                on_progress(done, len(found))

    loop, batch = asyncio.get_running_loop(), batch_size(rate)
    tasks: list[asyncio.Task[T | views.Skipped]] = []
    next_at = loop.time()
    try:
        for at, incident in enumerate(found):
            if at % batch == 0 and verifies_for is not None:
                await verify(core, found[at : at + batch], verifies_for, room)
            await room.acquire()
            if rate:
                await asyncio.sleep(max(0, next_at - loop.time()))
                next_at = max(next_at, loop.time() - 1 / rate) + 1 / rate
            tasks.append(asyncio.create_task(one(incident)))
        return [*await asyncio.gather(*tasks), *skipped]
    finally:
        for task in tasks:
            task.cancel()


def batch_size(rate: float | None) -> int:
    """How many incidents are taken up together: a second's worth, within bounds."""
    return max(1, int(min(rate or _AT_ONCE, _AT_ONCE)))


def verifies_ahead(options: Redrive | Rollback) -> bool:
    """Whether doubts can be verified before their incidents' turns. An output must first find its own action."""
    return options.output is UNSET


async def verify(
    core: Core, some: list[IncidentRow], options: Redrive | Rollback, room: asyncio.Semaphore | None = None
) -> None:
    """Verifies these incidents' doubts in one go, since each verification reopens the run."""
    doubts: list[Doubt] = []
    for incident in some if verifies_ahead(options) else ():
        if any(each.answer is None for each in doubt_lists.shown(incident.in_doubt, core.now())):
            with contextlib.suppress(Refused):  # the refusal is reported when this incident's turn comes
                _, past = await history.of_incident(core, incident.id, "verify")
                left = past.unsettled(core.now())
                doubts += left if await verifying.verifiable(core, left, original=options.original) else []
    if not doubts:
        return
    async with contextlib.AsyncExitStack() as taken:
        for place in [room] * _AT_ONCE if room else ():  # a run cannot be verified while its incidents are taken up
            await taken.enter_async_context(place)
        with contextlib.suppress(Refused):
            await verifying.verify(core, doubts, original=options.original)


async def refresh(core: Core, original: bool) -> None:
    """Takes up the current definitions, unless the runs' own are asked for. Refuses if they have errors."""
    if not original:
        await core.refresh()
        core.catalog.refuse_if_broken()


async def _shown(core: Core, id: str) -> views.Incident:
    return await core.store.read(lambda db: viewer.incident(core, lifecycle.get(core, db, id)))


def _unknown(paths: list[str]) -> Refused:
    return Refused(f"Nobody knows whether {', '.join(paths[:20])} took effect")
