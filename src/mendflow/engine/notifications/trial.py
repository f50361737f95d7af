"""Sends a test message through each channel, by the same code as a real one, but not through the outbox."""

import asyncio

import msgspec

from mendflow.api.views import Delivery
from mendflow.base.errors import Refused
from mendflow.base.values import iso, new_id
from mendflow.engine.core import Core
from mendflow.engine.notifications import channels, events
from mendflow.engine.notifications.messages import Message
from mendflow.engine.notifications.relay import attempt
from mendflow.store.queries.outbox import OutboxMessage


async def send_to_all(core: Core, actor: str) -> list[Delivery]:
    """One attempt for each channel, all at the same time. A channel that several entries name gets one message."""
    await core.catalog.catch_up()
    settings, now = core.catalog.settings, core.now()
    entries: dict[str, int] = {}
    for index, entry in enumerate(settings.notifications):
        for kind, parameters in entry.channels.items():
            entries.setdefault(events.channel_of(kind, parameters), index)
    if not entries:
        core.catalog.refuse_if_broken()
        raise Refused("There is no channel to test; add `notifications` to mendflow.yaml", code="FAILED_PRECONDITION")
    message = Message(
        event="TEST",
        title=f"this is a test, sent by {actor}; nothing has failed",
        project=core.catalog.name,
        workflow="",
        at=iso(now),
        count=0,
        link=settings.public_url,
    )

    async def send(channel: str, index: int) -> Delivery:
        outbox_message = OutboxMessage(new_id(), core.project, channel, b"", now, now)
        body = {"entry": index, "message": msgspec.to_builtins(message)}
        error = await attempt(core, channels.send(core, outbox_message, body))
        answer = "accepted" if error is None else f"{error.type}: {error.message}"
        return Delivery(index + 1, channel.partition(" ")[0], error is None, answer)

    return await asyncio.gather(*map(send, entries, entries.values()))
