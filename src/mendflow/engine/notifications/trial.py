"""Lists the channels and tests them. A test goes by the same code as a real message, but not through the outbox."""

import asyncio

import msgspec

from mendflow.api.views import Channel, Delivery
from mendflow.base.errors import Refused
from mendflow.base.values import iso, new_id
from mendflow.definition.settings import Rule
from mendflow.engine.core import Core
from mendflow.engine.notifications import channels, events
from mendflow.engine.notifications.messages import Message
from mendflow.engine.notifications.relay import attempt
from mendflow.store.queries.outbox import OutboxMessage


def listed(core: Core) -> list[Channel]:
    """The channels of each entry, with what they are told of."""
    return [
        Channel(
            number,
            kind,
            sorted(entry.events),
            _in_words(entry.rule) if entry.rule else None,
            None if entry.workflows is None else sorted(entry.workflows),
        )
        for number, entry in enumerate(core.catalog.settings.notifications, 1)
        for kind in entry.channels
    ]


def _in_words(rule: Rule) -> str:
    if rule.consecutive_failures is not None:
        return f"{rule.consecutive_failures} runs fail in a row"
    if rule.failure_rate is not None:
        return f"{rule.failure_rate * 100:g}% of runs fail within {rule.window:g}s"
    return f"a run takes more than {rule.slow_run:g}s"


async def send_to_all(core: Core, actor: str, only: int | None) -> list[Delivery]:
    """Sends a test message once to each channel, or to each of the entry `only`. It is not tried again."""
    await core.catalog.catch_up()
    settings, now = core.catalog.settings, core.now()
    entries: dict[str, int] = {}
    for index, entry in enumerate(settings.notifications):
        for kind, parameters in entry.channels.items() if only in (None, index + 1) else ():
            entries.setdefault(events.channel_of(kind, parameters), index)
    if not entries and only is not None:
        raise Refused(f"There is no entry {only} under `notifications`", code="NOT_FOUND")
    if not entries:
        core.catalog.refuse_if_broken()
        raise Refused("There is no channel to test; add `notifications` to mendflow.yaml", code="FAILED_PRECONDITION")
    await core.transact(lambda tx: tx.audit(actor, "test notifications", "all" if only is None else f"entry {only}"))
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
        return Delivery(index + 1, outbox_message.kind, error is None, answer)

    return await asyncio.gather(*map(send, entries, entries.values()))
