"""When the work of a process that shows no sign of life may be taken over."""

import asyncio

from mendflow.store.database import Database

_LOOK_EVERY = 0.1


async def is_gone(database: Database, owner: str) -> bool:
    """Waits out the database's reprieve first, as a live owner also loses its lock when a connection is reset."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + database.reprieve
    while True:
        is_last_look = clock() >= deadline
        if await database.is_held(owner):
            return False
        if is_last_look:
            return True
        await asyncio.sleep(_LOOK_EVERY)
