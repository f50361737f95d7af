"""Offers a run as a Nexus operation: its answer, its token, and the callbacks to send when it ends."""

import asyncio
import contextlib
from email.utils import formatdate
from typing import NamedTuple

from mendflow.actions.headers import checked_headers
from mendflow.actions.nexus import failures, protocol
from mendflow.actions.nexus.protocol import Ending
from mendflow.actions.origins import Origin, public_address
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Refused, Unavailable
from mendflow.base.values import Json, encode, iso
from mendflow.engine.core import Core
from mendflow.engine.nexus import left_work, outgoing, signing
from mendflow.engine.runs import caller_answers, control
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.views import viewer
from mendflow.store.database import Db
from mendflow.store.packing import seal
from mendflow.store.queries import predecessors, receipts
from mendflow.store.queries.runs import RunRow

_MOST_CALLBACKS = 20


class Callback(NamedTuple):
    """Where a caller wants an asynchronous operation's result to be sent."""

    url: str
    headers: dict[str, Json]


async def refuse_unless_deliverable(core: Core, callback: Callback) -> None:
    """Refuses an unusable callback at the start, while the caller can still be told."""
    try:
        origin = Origin.of(callback.url)
        if origin.scheme not in ("http", "https"):
            raise ValueError("it must start with http:// or https://")
        checked_headers(callback.headers)
        if not core.actions.toolkit.names(origin, Context("", "nexus", 1, "")):
            await public_address(origin)
    except ValueError as error:
        raise Refused(f"The callback URL cannot be used: {error}") from None
    except Failed as error:
        code = "UNAVAILABLE" if error.failure.retryable else "INVALID_ARGUMENT"
        raise Refused(f"The callback cannot be made: {error}", code=code) from None


async def answer(core: Core, run: str, patience: float, callback: Callback | None) -> Ending | str:
    """Waits up to `patience` seconds for the run, or its newest redrive, and returns how it ended.

    If it takes longer, returns the operation's token and registers the callback.
    """
    row = await core.store.read(lambda db: control.newest(core, db, run))
    deadline = core.now() + patience

    def settled(db: Db) -> RunRow | None:
        now = core.run(db, row.id)
        waits_longer = now.status == "waiting" and (now.wake_at is None or now.wake_at > deadline)
        return now if now.ended_at is not None or waits_longer or now.faults else None

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(patience):
            row = await core.waiters.until((row.id,), settled)
    if row.ended_at is not None:
        return await caller_answers.reading(core, row.id, lambda db: _ending(core, db, row))
    token = f"{row.id}.{await signing.signature(core, 'operation', row.workflow, row.id)}"
    if callback is not None:
        return await core.transact(lambda tx: _promise(tx, row.id, token, callback)) or token
    if row.faults:
        raise Unavailable(f"Run {row.id} is stored, but cannot go on just now; ask again with the same request id")
    return token


async def cancel(core: Core, workflow: str, token: str, actor: str) -> None:
    """Asks the run behind an operation token to cancel. It may have ended, or its workflow been renamed."""
    run, _, signature = token.partition(".")
    others = await core.store.read(lambda db: predecessors.at_same_address(db, core.project, workflow))
    if not any([await signing.is_signed(core, signature, "operation", id, run) for id in (workflow, *others)]):
        raise Refused("This operation gave no such token", code="NOT_FOUND")
    try:
        await control.request(core, run, "cancel", actor)
    except Refused as refusal:
        if refusal.code != "FAILED_PRECONDITION":  # it has ended, and its callback says how
            raise


def _owed(tx: Tx, run: str) -> dict[str, dict[str, Json]]:
    """The run's registered callbacks, as headers by URL."""
    return tx.unpack(receipts.get(tx.db, f"nexus callbacks {run}")) or {}


def _promise(tx: Tx, run: str, token: str, callback: Callback) -> Ending | None:
    """Registers a callback. If the run has just ended, returns its ending instead."""
    if (row := tx.core.run(tx.db, run)).ended_at is not None:
        return _ending(tx.core, tx.db, row)
    owed = _owed(tx, run) | {callback.url: callback.headers | {protocol.TOKEN: token}}
    if len(owed) > _MOST_CALLBACKS:
        raise Refused(f"This request id has been given {_MOST_CALLBACKS} callback URLs, which is the limit")
    receipts.put(tx.db, f"nexus callbacks {run}", run, seal(tx.core.vault, encode(owed), True))
    return None


def after_run(tx: Tx, row: RunRow) -> None:
    """Puts the run's callbacks into the outbox, in the transaction that ends it."""
    if not (owed := _owed(tx, row.id)):
        return
    ending = _ending(tx.core, tx.db, row)
    own = failures.headers_of(ending) | {
        "nexus-operation-start-time": formatdate(row.started_at, usegmt=True),
        "nexus-operation-close-time": iso(row.ended_at or tx.now),
    }
    content = encode(failures.body_of(ending)).decode()
    for url, headers in owed.items():
        outgoing.post(tx, row, "callback", url, headers | own, content)


def _ending(core: TxCore, db: Db, row: RunRow) -> Ending:
    """The run's outcome as an operation's. It includes a confidential run's output, which the caller asked for."""
    if row.status in ("completed", "warning"):
        return Ending("succeeded", caller_answers.masked(core, db, row, *caller_answers.unpack(core, db, row.output)))
    error = viewer.failure(core, db, row.error, row.id, row.workflow)
    error = error and error.but(outcome_unknown=left_work.is_left(core, db, row))
    return Ending("canceled" if row.status == "cancelled" else "failed", error=error)
