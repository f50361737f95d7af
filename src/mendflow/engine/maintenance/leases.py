"""Lets one process at a time, of all that share a store, do something."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from mendflow.base.values import new_id
from mendflow.engine.transaction import TxCore
from mendflow.store.database import StoreError
from mendflow.store.queries import leases

_PAUSE = 0.05


@asynccontextmanager
async def leased(core: TxCore, name: str) -> AsyncIterator[None]:
    """Holds the named lease for the block, after waiting until its last holder has released it or died.

    Releasing works during an outage too. The next holder then waits as it would for one that has died.
    """
    database, holder = core.store.database, new_id()
    if not database.shared:
        yield
        return
    await database.hold(holder)
    try:
        await _take(core, name, holder)
        try:
            yield
        finally:
            if database.reprieve:  # without this, a holder that has left looks like one that is reconnecting
                with suppress(StoreError):
                    await core.store.write(lambda db: leases.give_back(db, core.project, name, holder), sharing=())
    finally:
        await database.let_go(holder)


async def is_taken(core: TxCore, name: str) -> bool:
    """Whether a living process holds the lease."""
    seen = await core.store.read(lambda db: leases.holder(db, core.project, name))
    return seen is not None and await core.store.database.is_held(seen)


async def _take(core: TxCore, name: str, holder: str) -> None:
    """A holder that has lost its lock may be reconnecting, so it keeps the lease for the database's grace period."""
    database, clock = core.store.database, asyncio.get_running_loop().time
    missed_since: dict[str, float] = {}

    async def is_gone(other: str) -> bool:
        asked_at = clock()
        if await database.is_held(other):
            missed_since.clear()
            return False
        return not database.reprieve or asked_at >= missed_since.setdefault(other, clock()) + database.reprieve

    while True:
        seen = await core.store.glance(lambda db: leases.holder(db, core.project, name))
        take = partial(leases.take, project=core.project, name=name, new=holder, seen=seen)
        if (seen is None or await is_gone(seen)) and await core.store.write(take, sharing=(f"lease {name}",)):
            return
        await asyncio.sleep(_PAUSE)
