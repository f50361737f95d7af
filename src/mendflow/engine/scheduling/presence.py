"""Tracks whether a live process fires a project's schedules. Each such process holds a lease of its own."""

import logging
from functools import partial

from mendflow.engine.transaction import TxCore
from mendflow.store.database import Db
from mendflow.store.queries import leases
from mendflow.store.queries import schedules as schedule_rows

log = logging.getLogger("mendflow.engine")

REMEDY = (
    "Run `mendflow serve` or `mendflow worker`, or open the application's engine with `schedules=True`."
    " Only that fires the workflows in `Engine(workflows=...)`"
)
_LEASE = "schedules "
_SECOND_LOOK = 3  # a keeper may be starting, in this process or another
_LOOK_EVERY = 60


async def announce(core: TxCore) -> None:
    """Records that this process fires the schedules, until it closes or dies."""
    owner = core.dispatcher.owner
    for each, is_alive in (await _keepers(core)).items():
        if not is_alive:
            await core.store.write(partial(leases.remove, project=core.project, name=_LEASE + each))
    await core.store.write(lambda db: leases.take(db, core.project, _LEASE + owner, owner, None))


def has_schedules(core: TxCore) -> bool:
    """Whether an enabled workflow has a schedule."""
    return any(each.schedules and each.enabled for each in core.catalog.workflows.values())


async def are_unkept(core: TxCore) -> bool:
    """Whether the project has schedules, and no process to fire them."""
    if not has_schedules(core):
        return False
    keepers = await _keepers(core)
    if core.catalog.finder.given and core.dispatcher.owner not in keepers and await _are_some_neglected(core):
        return True  # a server beside an application does not have the workflows that the application was given
    return not any(keepers.values())


async def _are_some_neglected(core: TxCore) -> bool:
    from mendflow.engine.scheduling import schedules

    def read(db: Db) -> bool:
        fired = schedule_rows.every(db, core.project).keys() - schedules.late(core, db, _LOOK_EVERY)
        return not schedules.active(core).keys() <= fired

    return await core.store.read(read)


async def _keepers(core: TxCore) -> dict[str, bool]:
    owners = await core.store.read(lambda db: leases.holders(db, core.project, _LEASE))
    return {each: each == core.dispatcher.owner or await core.store.database.is_held(each) for each in owners}


class Watch:
    """Warns in the log each time that the schedules come to have no keeper."""

    def __init__(self, core: TxCore) -> None:
        self._core = core
        self._misses = 0

    async def look(self) -> float:
        """Checks once, and returns the seconds until the next check."""
        self._misses = self._misses + 1 if await are_unkept(self._core) else 0
        if self._misses == 2:
            log.warning("No process is firing the schedules of %s. %s", self._core.catalog.name, REMEDY)
        return _SECOND_LOOK if self._misses == 1 else _LOOK_EVERY
