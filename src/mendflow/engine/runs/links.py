"""Approval links: addresses that each send one message to one run, for someone who has no token."""

import hashlib
import os
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

from mendflow.base.errors import Failed, Failure, Refused
from mendflow.base.values import Json, decode, encode, new_id
from mendflow.engine.core import Core
from mendflow.engine.runs import control, journals
from mendflow.engine.transaction import Tx, TxCore
from mendflow.interpreter.links import token_of
from mendflow.journal.address import WORKFLOW, Address, is_within
from mendflow.journal.fields import FOCUS, HALT
from mendflow.journal.records import Drawn
from mendflow.secrets.credentials import LINK_BYTES, LINK_PREFIX
from mendflow.store.database import Db
from mendflow.store.packing import is_confidential, opened, seal, unseal
from mendflow.store.queries import links, messages, runs
from mendflow.store.queries.runs import RunRow


class Offer(NamedTuple):
    """What a link does, as its holder may see it."""

    workflow: str
    name: str
    body: Json  # masked; None if the run is confidential


def make(core: Core, row: RunRow, name: str, body: Json) -> tuple[str, Callable[[Tx], None]]:
    """A new link's address, and the work that stores the link."""
    if not (base := core.catalog.settings.public_url or core.server_url):
        raise Failed(Failure("DataError", "A link needs the server's address; set public_url in mendflow.yaml"))
    try:
        sealed = seal(core.vault, encode(control.checked_at_once(core, name, body)), is_confidential(row.id))
    except Refused as refusal:
        raise Failed(Failure("DataError", str(refusal))) from None
    token = LINK_PREFIX + os.urandom(LINK_BYTES).hex()
    address = f"{base.rstrip('/')}/links/{quote(core.catalog.name, safe='')}/{token}"
    return address, lambda tx: links.add(tx.db, _digest(token), row.project, row.id, name, sealed)


def end(tx: Tx, row: RunRow, name: str, wait: Address) -> None:
    """Ends the run's links for the message whose wait has ended."""
    links.end(tx.db, runs.lineage(tx.db, row), name, wait.as_seed(""))


def reopen(tx: Tx, row: RunRow, name: str, wait: Address) -> None:
    """A redrive waits anew, so the unused links that were sent for this wait work again."""
    links.reopen(tx.db, runs.lineage(tx.db, row), name, wait.as_seed(""))


def retire(tx: Tx, row: RunRow, addresses: list[str], waits: list[Address]) -> None:
    """Ends these links for good, and those that these waits ended, because the redrive `row` asks anew."""
    for address in addresses:
        links.retire(tx.db, id := _digest(token_of(address)))
        if (link := links.get(tx.db, row.project, id)) and link.is_used:  # an early answer is one to the old question
            messages.drop_untaken(tx.db, str(row.redrive_of), link.name)
    for run in runs.lineage(tx.db, row) if waits else ():
        links.retire_ended(tx.db, run, {wait.as_seed("") for wait in waits})


async def look(core: TxCore, token: str) -> Offer:
    """Says what the link would do, and changes nothing. Raises `Refused` if it is unknown or has ended."""
    return await core.store.read(lambda db: _offer(core, *_usable(core, db, token)))


async def use(core: TxCore, token: str) -> Offer:
    """Sends the link's message, and in the same transaction ends the link and its siblings."""

    def send(tx: Tx) -> Offer:
        link, row = _usable(core, tx.db, token)
        control.deliver(
            tx, row, new_id(), link.name, decode(unseal(core.vault, link.body)), f"link {_digest(token)[:8]}"
        )
        links.use(tx.db, {link.run, *runs.lineage(tx.db, row)}, link.name)
        return _offer(core, link, row)

    await look(core, token)  # a stranger's guess must not cost a write
    return await core.transact(send, sharing=())


def _usable(core: TxCore, db: Db, token: str) -> tuple[links.LinkRow, RunRow]:
    if (link := links.get(db, core.project, _digest(token))) is None:
        raise Refused("There is no such link. Check that the whole address was copied.", code="NOT_FOUND")
    if link.is_used:
        raise Refused("An answer has already been given.", code="FAILED_PRECONDITION")
    row = control.newest(core, db, link.run, link.name, lambda each: _has_taken_over(core, db, each, token))
    if link.ended_by is not None or row.ended_at is not None or _is_too_late(core, db, row, link.name):
        raise Refused("The workflow no longer waits for this answer.", code="FAILED_PRECONDITION")
    return link, row


def _has_taken_over(core: TxCore, db: Db, redrive: RunRow, token: str) -> bool:
    """Whether the link is this redrive's. That of a parked item has the item's own links, and those made on its way."""
    if (focus := journals.record(core, db, redrive.id, WORKFLOW, FOCUS)) is None:
        return True
    item = focus.scope.indexes
    return any(
        token_of(str(record.value)) == token and (is_within(address.scope, item) or is_within(item, address.scope))
        for address, record in journals.of_kinds(core.unpacker(db), db, redrive.id, Drawn).items()
    )


def _is_too_late(core: TxCore, db: Db, row: RunRow, name: str) -> bool:
    """Whether the wait is over although no process has ended it yet, as when the run is queued for a worker."""
    now, timeout = core.now(), core.catalog.version_in(db, row.version).timeout
    begun = control.under_way(core, db, row)
    if any(each.value == name and each.until is not None and each.until <= now for each in begun.values()):
        return True
    must_stop = row.asked is not None or bool(timeout and WORKFLOW in begun and begun[WORKFLOW].at + timeout <= now)
    return must_stop and journals.record(core, db, row.id, WORKFLOW, HALT) is None  # after that, a `finalize` may wait


def _offer(core: TxCore, link: links.LinkRow, row: RunRow) -> Offer:
    data, held = opened(core.vault, link.body)
    masker = core.vault.for_showing(held)
    body = None if core.is_confidential(row.id, row.workflow) else masker.mask(decode(data))
    return Offer(row.workflow, masker.mask_text(link.name), body)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
