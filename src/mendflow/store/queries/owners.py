"""Decides when a process counts as dead, so that its runs may be taken over."""

import asyncio

from mendflow.store.database import Database

_LOOK_EVERY = 0.1


async def is_gone(database: Database, owner: str) -> bool:
    """Whether the owner's lock stays free for the whole grace period, in which a live owner may be reconnecting."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + database.reprieve
    while True:
        is_last_look = clock() >= deadline
        if await database.is_held(owner):
            return False
        if is_last_look:
            return True
        await asyncio.sleep(_LOOK_EVERY)
