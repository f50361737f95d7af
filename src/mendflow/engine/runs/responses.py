"""What a `respond` step says. It is stored, as the waiting request may be in another process, or come again."""

import msgspec

from mendflow.api.views import Response
from mendflow.engine.runs import caller_answers, stuck
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.locking import need
from mendflow.store.queries import receipts
from mendflow.store.queries.runs import RunRow


async def give(core: TxCore, run: str, response: Response) -> None:
    """Stores the response for the top-level run's caller. Only the first response counts."""

    def store(tx: Tx) -> None:
        row = core.run(tx.db, run)
        while row.awaited and row.parent is not None:
            row = core.run(tx.db, row.parent)
        need(tx.db, f"run {row.id}")
        if not receipts.get(tx.db, f"{row.id} response"):
            receipts.add(tx.db, f"{row.id} response", row.id, tx.pack(row.id, response))
            tx.changed.append(row.id)

    await core.transact(store, sharing=(f"run {run}",))


async def of(core: TxCore, run: str) -> Response | None:
    """Waits for the run's response. Returns None if the run ends or gets stuck without giving one."""

    def look(db: Db) -> tuple[RunRow, bytes | None] | None:
        row = core.run(db, run)
        given = receipts.get(db, f"{run} response")
        return (row, given) if given or row.ended_at is not None or row.faults >= stuck.TRIES else None

    row, given = await core.waiters.until((run,), look)

    def read(db: Db) -> Response:
        fields, held = caller_answers.unpack(core, db, given)
        return msgspec.convert(fields | {"body": caller_answers.masked(core, db, row, fields["body"], held)}, Response)

    return None if given is None else await caller_answers.reading(core, run, read)
