"""One round of the scheduler. Any number of processes may run it, as each decision is rechecked in its transaction."""

import asyncio
from contextlib import suppress
from functools import partial

from mendflow.engine.scheduling import absence, correction, schedules
from mendflow.engine.transaction import TxCore
from mendflow.store import locking
from mendflow.store.database import Busy

_LONGEST_PAUSE = 1  # definitions change, and other processes write
_SHORTEST_PAUSE = 0.001


async def tick(core: TxCore) -> float:
    """Fires the due schedules and checks for missing successes. Returns the seconds until the next round."""
    if core.catalog.project is None or not await correction.correct(core):
        return _LONGEST_PAUSE
    times, checking = await core.store.read(lambda db: (schedules.due_times(core, db), absence.next_due(core, db)))
    await asyncio.gather(*(_fire(core, schedule) for schedule, at in times if at <= core.now()))
    if checking <= core.now():
        with suppress(Busy):
            await core.transact(absence.check, patient=False)
    next_at = min([checking, *(at for _, at in times)])
    return max(min(next_at - core.now(), _LONGEST_PAUSE), _SHORTEST_PAUSE)


async def _fire(core: TxCore, schedule: schedules.Schedule) -> None:
    """A schedule whose lock another process keeps is left for the next round, so that the others go on."""
    with suppress(Busy):
        lock = locking.schedules_of(schedule.workflow.id)
        await core.transact(partial(schedules.fire, schedule), sharing=(lock,), patient=False)
