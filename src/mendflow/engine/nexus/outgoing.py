"""Sends Nexus callbacks and cancel requests through the outbox."""

import logging
import random

from mendflow.actions.headers import checked_headers
from mendflow.actions.nexus import failures
from mendflow.actions.origins import Origin
from mendflow.base.context import Context
from mendflow.base.errors import Failed
from mendflow.base.values import Json, encode, new_id
from mendflow.engine.core import Core
from mendflow.engine.nexus import CHANNEL
from mendflow.engine.transaction import Tx
from mendflow.store.packing import seal
from mendflow.store.queries import outbox
from mendflow.store.queries.outbox import OutboxMessage
from mendflow.store.queries.runs import RunRow

log = logging.getLogger("mendflow.nexus")

_AT_ONCE = 4  # to one origin


def post(tx: Tx, row: RunRow, what: str, url: str, headers: dict[str, Json], content: str | None = None) -> None:
    """Puts a request into the outbox. It is always encrypted, because its URL and headers act as credentials."""
    about = {"workflow": row.workflow, "run": row.id, "request": what}
    body = encode({"message": about, "url": url, "headers": headers, "content": content})
    channel = f"{CHANNEL}{tx.core.vault.mask_text(str(Origin.of(url)))} {random.randrange(_AT_ONCE)}"
    outbox.add(
        tx.db, OutboxMessage(new_id(), tx.core.project, channel, seal(tx.core.vault, body, True), tx.now, tx.now)
    )
    tx.has_mail = True


async def send(core: Core, message: OutboxMessage, body: Json) -> None:
    """Delivers one request from the outbox, or raises `Failed`."""
    about, url, content = body["message"], body["url"], body["content"]
    reply = await core.actions.toolkit.outbound.send(
        Context(about["run"], "nexus", message.attempts + 1, message.id),
        "POST",
        url,
        checked_headers(body["headers"]),
        content and content.encode(),
        follow=(),
        shown=f"the {about['request']} of run {about['run']} to {Origin.of(url)}",
    )
    if failures.is_gone(reply):
        log.info("The %s of run %s came too late: the other side is done with it", about["request"], about["run"])
    elif reply.status >= 300:
        raise Failed(failures.handler_error(reply))
