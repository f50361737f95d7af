"""Reaching a run from outside: signals, updates, cancel and terminate. Whoever holds the run is told by the store."""

from collections.abc import Callable

import msgspec

from mendflow.api import views
from mendflow.base import bulky
from mendflow.base.errors import Failure, Refused
from mendflow.base.values import Json, encode, new_id
from mendflow.definition.compile import fingerprint
from mendflow.engine.runs import caller_answers, journals
from mendflow.engine.runs.rows import stored_form
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.views import confidential, viewer
from mendflow.interpreter.host import MESSAGES
from mendflow.journal import codec
from mendflow.journal.address import Address
from mendflow.journal.fields import ENDED, STARTED
from mendflow.journal.records import Started
from mendflow.store.database import Db
from mendflow.store.queries import messages, receipts, runs, unended_steps
from mendflow.store.queries.runs import RunRow


def newest(
    core: TxCore, db: Db, id: str, name: str | None = None, fits: Callable[[RunRow], bool] = lambda _: True
) -> RunRow:
    """The run, or its newest redrive that `fits`: one that is still open, if there is any.

    Several are open if parked items are redriven side by side. One that waits for the message `name` then comes first.
    """
    lineage = [core.run(db, id)]
    for row in lineage:
        lineage += [core.run(db, redrive) for redrive in runs.redrives_of(db, row.id)]
    lineage.sort(key=lambda row: row.id, reverse=True)
    open = [row for row in lineage if row.ended_at is None and (row.id == id or fits(row))]
    if name is not None and len(open) > 1:
        waiting = (row for row in open if any(each.awaits == name for each in under_way(core, db, row).values()))
        return next(waiting, open[0])
    return next(iter(open), None) or next(row for row in lineage if row.ended_at is not None)


def under_way(core: TxCore, db: Db, row: RunRow) -> dict[Address, Started]:
    """The run's steps that have begun and not ended."""
    rows = unended_steps.starts(db, row.id, codec.tag_of(Started), ENDED)
    return dict(journals.entries(core.unpacker(db), rows).each(STARTED))


def _ended(row: RunRow) -> Refused:
    return Refused(f"Run {row.id} has already ended as {row.status}", code="FAILED_PRECONDITION")


async def send(core: TxCore, id: str, name: str, body: Json, actor: str, key: str | None = None) -> tuple[str, RunRow]:
    """Stores a message for the run, or its newest redrive, and wakes it. Returns the message's id and that run.

    If one was sent to the run under the same `key`, that one stands for it.
    """
    receipt = None if key is None else f"{id} message {fingerprint(encode(key))}"
    body = await checked(core, name, body)
    message, known = new_id(), await core.packed_ahead(id, body)

    def store(tx: Tx) -> tuple[str, RunRow]:
        row = newest(core, tx.db, id, name)
        if receipt:
            if earlier := receipts.get(tx.db, receipt):
                return bytes(earlier).decode(), row
            receipts.add(tx.db, receipt, row.id, message.encode())
        tx.known.update(known)
        return message, deliver(tx, row, message, name, body, actor)

    return await core.transact(store, sharing=(f"run {id}",))


async def checked(core: TxCore, name: str, body: Json) -> Json:
    """A message's body as it will be stored. Raises `Refused` if the body or the name is unfit."""
    return await bulky.aside(lambda each: checked_at_once(core, name, each), body)


def checked_at_once(core: TxCore, name: str, body: Json) -> Json:
    """The same as `checked`, for a caller that cannot wait."""
    body = stored_form(core, body, "message")
    if not name or not name.isprintable():
        raise Refused("A message's name must be printable text")
    return body


def deliver(tx: Tx, row: RunRow, message: str, name: str, body: Json, actor: str) -> RunRow:
    """Stores a `checked` message under the id `message`, and wakes the run. Raises `Refused` if that has ended."""
    if row.ended_at is not None or not tx.wake(row.id, topic=MESSAGES):
        raise _ended(row)
    messages.send(tx.db, message, row.id, name, tx.pack(row.id, body), tx.now)
    tx.audit(actor, "message", row.id, {"name": name})
    return row


async def inherit(core: TxCore, row: RunRow, name: str) -> bool:
    """Gives the redrive of parked work the oldest such message that the runs before it have left. False if none has.

    It takes no more than it waits for, as the rest may be meant for other parked work.
    """

    def holder(db: Db) -> str | None:
        return next((id for id in reversed(runs.lineage(db, row)[1:]) if messages.oldest(db, id, name, None)), None)

    if (earlier := await core.store.read(holder)) is not None:
        await core.transact(
            lambda tx: messages.hand_on_oldest(tx.db, earlier, name, row.id), sharing=(f"run {earlier}",)
        )
    return earlier is not None


async def update(core: TxCore, id: str, name: str, body: Json, actor: str) -> views.Reply:
    """Sends a message and waits for the run's reply. A run that ends without replying gives an error."""
    message, row = await send(core, id, name, body, actor)
    core.dispatcher.follow(row.root_run)

    def answered(db: Db) -> tuple[RunRow, bytes | None] | None:
        reply, run = messages.reply(db, message)
        holder = core.run(db, run)
        return None if reply is None and holder.ended_at is None else (holder, reply)

    holder, reply = await core.waiters.until((message, row.id), answered)

    def read(db: Db) -> tuple[Json, Failure | None]:
        if reply is None:
            return None, Failure("WorkflowError", f"The run ended as {holder.status} before it answered")
        answer, held = caller_answers.unpack(core, db, reply)
        output, cause = answer.values() if isinstance(answer, dict) else answer
        if cause is None:
            return caller_answers.masked(core, db, holder, output, held), None
        return None, msgspec.convert(cause, Failure).masked(core.vault.for_showing(held or ()).mask)

    output, cause = await caller_answers.reading(core, holder.id, read)
    if core.is_confidential(row.id, row.workflow):
        output, cause = None, cause and confidential.failure(cause)
    if cause is None:
        return views.Reply(output=output)
    await core.transact(lambda tx: messages.withdraw(tx.db, message), sharing=())  # or a redrive would still get it
    error = Failure("WorkflowUpdateFailedError", f"The update {name!r} was rejected: {cause.message}", cause=cause)
    return views.Reply(error=views.Error.of(viewer.masked(core, error)))


async def request(core: TxCore, id: str, what: str, actor: str) -> RunRow:
    """Asks an open run to stop, where `what` is `cancel` or `terminate`. It does not wait for the run to end."""

    def ask(tx: Tx) -> RunRow:
        row = core.run(tx.db, id)
        if not tx.wake(id, ask=what):
            raise _ended(row)
        tx.audit(actor, what, id)
        return row

    row = await core.transact(ask, sharing=(f"run {id}",))
    core.dispatcher.follow(row.root_run)
    return row
