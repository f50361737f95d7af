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
from mendflow.store.packing import Known
from mendflow.values import Json, new_id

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
    # The parked items of one run all have its input and its list, which may be large.
    held: Known = {}  # keeps them in `core.large` from one redrive to the next
    inputs: dict[bytes, Json] = {}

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

    async def one(id: str) -> views.Run | views.Preview | views.Skipped:
        nonlocal done
        try:
            if not isinstance(started := await start(id), str):
                return started
            ended = await requests.ending_of(core, started, or_stuck=True)
            return await core.store.read(lambda db: viewing.Viewer(core, db, largest, inputs).listed(ended))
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
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
