"""Redriving many incidents, at a rate."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from mendflow import views
from mendflow.engine import viewing
from mendflow.engine.core import Core
from mendflow.engine.redrive import requests
from mendflow.errors import Refused
from mendflow.store import incidents
from mendflow.store.database import Db
from mendflow.store.packing import Known
from mendflow.store.runs import RunRow
from mendflow.values import new_id

_PLANNED_AT_ONCE = 100


class Selection(NamedTuple):
    group: str | None
    workflow: str | None
    since: float | None


async def redrive(
    core: Core,
    selection: Selection,
    options: requests.Options,
    actor: str,
    rate: float | None,
    dry_run: bool,
    on_progress: Callable[[int, int], None] | None,
    largest: int | None,
) -> list[views.Run | views.Preview | views.Skipped]:
    group, workflow, since = selection
    if not options.original:
        await requests.refresh(core)
        core.catalog.refuse_if_broken()
    ids = await core.store.read(
        lambda db: [row.id for row in incidents.oldest(db, core.project, since=since, grp=group, workflow=workflow)],
        heavy=True,
    )
    family, planning, done = new_id(), asyncio.Semaphore(_PLANNED_AT_ONCE), 0
    held: Known = {}  # the parked items of one run all read its input and its list, which may be large

    async def start(id: str) -> str | views.Preview:
        nonlocal held
        try:
            ready = await requests.prepare(core, id, options, by_person=False)
            held = ready.known
            if dry_run:
                return ready.preview
            ready.row.family = family
            await requests.submit(core, ready, actor)
            return ready.row.id
        finally:
            planning.release()

    async def one(id: str) -> RunRow | views.Preview | views.Skipped:
        nonlocal done
        try:
            if not isinstance(started := await start(id), str):
                return started
            return await requests.ending_of(core, started, or_stuck=True)
        except Refused as refusal:
            return views.Skipped(id, str(refusal))
        finally:
            done += 1
            if on_progress is not None:
                on_progress(done, len(ids))

    loop = asyncio.get_running_loop()
    tasks, next_at = [], loop.time()
    try:
        for id in ids:
            await planning.acquire()
            if rate and not dry_run:
                await asyncio.sleep(max(0, next_at - loop.time()))
                next_at = max(next_at, loop.time() - 1 / rate) + 1 / rate
            tasks.append(asyncio.create_task(one(id)))
        results = await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()

    def shown(db: Db) -> list[views.Run | views.Preview | views.Skipped]:
        viewer = viewing.Viewer(core, db, largest)
        return [viewer.listed(each) if isinstance(each, RunRow) else each for each in results]

    return await core.store.read(shown, heavy=True)
