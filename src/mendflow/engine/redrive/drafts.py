"""A long journal is stored ahead of its new run, in many transactions, as every other run waits for each of them.

Until the run is stored, nothing reads that draft. A timer removes one that a crash has left behind.
"""

import asyncio
from functools import partial
from itertools import islice

from mendflow.base import bulky
from mendflow.base.errors import Refused
from mendflow.engine.runs import journals
from mendflow.engine.transaction import DRAFT_LIFE, DRAFT_TIMER, Tx, TxCore
from mendflow.journal.entries import Entries
from mendflow.store.packing import Known, Packer
from mendflow.store.queries import journal, retention, runs, timers
from mendflow.store.queries.timers import Timer


async def write(core: TxCore, run: str, entries: Entries, known: Known) -> Timer:
    """Stores the journal. The transaction that stores the run must then call `adopt` with the result."""
    timer = Timer(core.project, DRAFT_TIMER, run, core.now() + DRAFT_LIFE)
    packer, left = Packer(core.vault, run, known.copy()), iter(entries.items())

    def pack() -> journal.Changes:
        some = dict(islice(left, journal.LONG))
        packer.learn(packer.ahead(filter(bulky.is_bulky, (record.value for record in some.values()))))
        return journals.packed(packer, run, some)

    def add(changes: journal.Changes, tx: Tx) -> None:
        _refuse_if_gone(timers.get(tx.db, *timer[:3]) == timer)
        journal.write(tx.db, [changes])

    await core.transact(lambda tx: tx.set_timer(*timer[1:]), sharing=())
    while (changes := await asyncio.to_thread(pack))[0]:
        await core.transact(partial(add, changes), sharing=())  # a removal locks the project
    return timer


def adopt(tx: Tx, timer: Timer) -> None:
    """Makes the draft the journal of the run that this transaction stores."""
    _refuse_if_gone(timers.take(tx.db, timer))


async def remove(core: TxCore, timer: Timer) -> None:
    """Removes a draft, unless its run was stored."""
    later = timer._replace(due=timer.due + 1)  # from now on its writer is refused, and a crash leaves a timer

    def remove_some(tx: Tx) -> bool:
        if timers.get(tx.db, *later[:3]) != later:
            return False
        if runs.get(tx.db, timer.subject) is None:
            if journal.remove_some(tx.db, timer.subject):
                return True
            retention.remove_run(tx.db, timer.subject)
        return not timers.take(tx.db, later)

    await core.transact(lambda tx: timers.postpone(tx.db, timer, later.due))
    while await core.transact(remove_some):
        pass


def _refuse_if_gone(is_there: bool) -> None:
    if not is_there:
        raise Refused("Storing the redrive took more than an hour, and was given up; try again", code="UNAVAILABLE")
