"""One round of the scheduler. Any number of processes may run it, as each decision is rechecked in its transaction."""

from mendflow.engine.scheduling import absence, correction, schedules
from mendflow.engine.transaction import TxCore

_LONGEST_PAUSE = 1  # definitions change, and other processes write
_SHORTEST_PAUSE = 0.001


async def tick(core: TxCore) -> float:
    """Fires the due schedules and checks for missing successes. Returns the seconds until the next round."""
    if core.catalog.project is None or not await correction.correct(core):
        return _LONGEST_PAUSE
    firing, checking = await core.store.read(lambda db: (schedules.next_due(core, db), absence.next_due(core, db)))
    if firing <= core.now():
        await core.transact(schedules.fire)
    if checking <= core.now():
        await core.transact(absence.check)
    return max(min(min(firing, checking) - core.now(), _LONGEST_PAUSE), _SHORTEST_PAUSE)
