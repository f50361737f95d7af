"""Mends the times that were stored while the clock was ahead, once it has been set back."""

import logging

from mendflow.base.steady_clock import EARLIEST, LEAST_STEP_BACK
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.queries import clocks

log = logging.getLogger("mendflow.engine")


async def correct(core: TxCore) -> bool:
    """Moves the stored times back if the clock has gone back. Otherwise work would wait for the wrong date.

    Returns False if this process is the one with the wrong time, and must not fire schedules by it.
    """
    latest = await core.store.read(lambda db: clocks.latest(db, core.project))
    if _is_behind_a_peer(core, latest):
        return False
    if EARLIEST < core.now() < latest - LEAST_STEP_BACK and (step := await core.transact(_set_back)):
        log.warning("The clock has gone back by %.0fs; the times that were stored meanwhile are moved with it", step)
    return True


def _is_behind_a_peer(core: TxCore, latest: float) -> bool:
    """Whether another process has already accepted a forward jump of the clock that this one has not."""
    now, jump = core.now(), core.store.database.clock.jump
    return jump > 0 and latest > now + jump / 2


def _set_back(tx: Tx) -> float:
    step = clocks.latest(tx.db, tx.core.project) - tx.now
    if step <= LEAST_STEP_BACK:
        return 0
    clocks.set_back(tx.db, tx.core.project, tx.now, step)
    tx.news.due = tx.has_mail = True
    return step
