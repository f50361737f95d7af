"""Waits for a run to end, whichever process advances it."""

from contextlib import suppress

from mendflow.base.errors import Unavailable
from mendflow.engine.runs import stuck
from mendflow.engine.transaction import TxCore
from mendflow.store.database import Db
from mendflow.store.queries.runs import RunRow


async def ending_of(core: TxCore, run: str, *, or_stuck: bool = False) -> RunRow:
    """Waits until the run has ended, or with `or_stuck` until it is stuck, and returns its row."""

    def ended(db: Db) -> RunRow | None:
        row = core.run(db, run)
        if row.ended_at is not None or (or_stuck and row.faults >= stuck.TRIES):
            return row
        if core.intake.on_passing_on is not None and row.owner is None and row.wake_at is not None:
            with suppress(Unavailable):
                missing.update(core.intake.passed_on(row, core.catalog.version_in(db, row.version)))
        return row if missing else None

    missing: set[str] = set()
    row = await core.waiters.until((run,), ended)
    if missing and core.intake.on_passing_on is not None:
        core.intake.on_passing_on(row.id, frozenset(missing))
    return row
