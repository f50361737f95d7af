"""Attempts that timed out in a thread, which cannot be stopped. A late result proves that the action took effect."""

import asyncio
import contextlib

from mendflow.base.errors import Failure
from mendflow.base.values import Json, new_id
from mendflow.engine.core import Core
from mendflow.engine.incidents import error_workflows, lifecycle
from mendflow.engine.runs import journals
from mendflow.engine.runs.recorder import Recorder
from mendflow.engine.transaction import Tx
from mendflow.interpreter.doubts import THREAD_PATIENCE
from mendflow.journal.address import Address
from mendflow.journal.fields import ANSWER, UNDO
from mendflow.journal.records import Answer, Doubt
from mendflow.store.database import StoreError
from mendflow.store.queries import owners, runs, threads
from mendflow.store.queries.runs import LostFence, RunRow

_PAUSE_IN_OUTAGE = 1


def follow(
    core: Core, row: RunRow, recorder: Recorder, address: Address, key: str, attempt: asyncio.Future[object]
) -> None:
    """Records with the run's next commit that the thread is still running, and stores its result when it ends."""
    id, owner = new_id(), str(row.owner)
    recorder.stage(lambda tx: threads.add(tx.db, id, key, owner, tx.now, tx.now + THREAD_PATIENCE))

    async def see_out() -> None:
        outcome = await attempt
        with contextlib.suppress(LostFence, StoreError):
            await recorder.commit()  # the doubt is stored before its answer

        def note(tx: Tx) -> None:
            threads.remove(tx.db, id, key)
            if not isinstance(outcome, Failure | Exception) and runs.get(tx.db, row.id) is not None:
                _note_result(tx, row, address, key, outcome)

        while True:
            try:
                return await core.transact(note)
            except StoreError:
                await asyncio.sleep(_PAUSE_IN_OUTAGE)

    core.late_results.add(task := asyncio.create_task(see_out()))
    task.add_done_callback(core.late_results.discard)


def _note_result(tx: Tx, row: RunRow, address: Address, key: str, output: Json) -> None:
    earlier = journals.record(tx.core, tx.db, row.id, address, ANSWER)
    owed = journals.record(tx.core, tx.db, row.id, address, UNDO)
    if earlier is None or earlier.state == "given":
        error = Failure("TimeoutError", "The attempt timed out", "timeout", outcome_unknown=True, idempotency_key=key)
        answer = Answer(doubt=Doubt(row.id, address, False, error), applied=True, by="attempt", value=output)
        journals.write(tx, row.id, {address.at(ANSWER): answer})
        lifecycle.enter_answers(tx, row.id, {(row.id, address): answer})
    if earlier is not None and not earlier.applied:
        _contradicts(tx, row, address, key, output, "it was taken not to have happened, so it may have been done twice")
    elif owed is not None and owed.state == "undone":
        _contradicts(tx, row, address, key, output, "its undo had run, so it may stand again")


def _contradicts(tx: Tx, row: RunRow, address: Address, key: str, output: Json, after: str) -> None:
    message = f"An attempt of {address.path} in run {row.id} that had timed out has returned after {after}"
    details = {"run": row.id, "output": None if tx.core.is_confidential(row.id, row.workflow) else output}
    error = Failure(
        "InconsistencyError", message, details=details, step=address.step, path=address.path, idempotency_key=key
    )
    lifecycle.open_one(tx, error_workflows.about(tx.core, "failed", row.workflow, error), row.root_run)


async def is_awaited(core: Core, key: str) -> bool:
    """Whether an attempt with this idempotency key still runs in a thread of a living process."""
    for owner in await core.store.read(lambda db: threads.owners(db, key, core.now())):
        if not await owners.is_gone(core.store.database, owner):
            return True
    return False


async def wait_out(core: Core, grace: float) -> float:
    """Gives this process's threads some seconds before the engine closes. Returns the seconds that are left."""
    if not core.late_results:
        return grace
    core.dispatcher.wind_down()
    loop = asyncio.get_running_loop()
    until = loop.time() + grace
    await asyncio.wait(core.late_results, timeout=grace)
    return max(until - loop.time(), 0)
