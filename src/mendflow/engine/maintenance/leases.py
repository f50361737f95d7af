"""Lets one process at a time, of all that share a store, do something."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mendflow.base.values import new_id
from mendflow.engine.transaction import TxCore
from mendflow.store.queries import leases

_PAUSE = 0.05


@asynccontextmanager
async def leased(core: TxCore, name: str) -> AsyncIterator[None]:
    """Holds the named lease for the block, after waiting until its last holder has released it or died.

    Releasing writes nothing, so it works during an outage too.
    """
    database, holder = core.store.database, new_id()
    if not database.shared:
        yield
        return
    await database.hold(holder)
    try:
        while not await _take(core, name, holder):
            await asyncio.sleep(_PAUSE)
        yield
    finally:
        await database.let_go(holder)


async def _take(core: TxCore, name: str, holder: str) -> bool:
    seen = await core.store.read(lambda db: leases.holder(db, core.project, name))
    if seen is not None and await core.store.database.is_held(seen):
        return False
    return await core.transact(lambda tx: leases.take(tx.db, core.project, name, holder, seen))
