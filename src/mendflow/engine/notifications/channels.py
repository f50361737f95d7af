"""Sending one notification: through a messenger, or as a webhook that is signed as Standard Webhooks describes."""

import base64
import hmac

import msgspec

from mendflow.actions.failures import unfit
from mendflow.actions.headers import checked_headers
from mendflow.base.context import Context
from mendflow.base.values import Json, encode
from mendflow.definition.builtins import BUILTINS
from mendflow.definition.settings import Settings
from mendflow.definition.tree import Template
from mendflow.engine.core import Core
from mendflow.engine.notifications import events
from mendflow.engine.notifications.messages import Message
from mendflow.store.queries import notices
from mendflow.store.queries.outbox import OutboxMessage


class Webhook(msgspec.Struct, forbid_unknown_fields=True):
    """The parameters of a `webhook` notification."""

    url: str
    secret: str | None = None
    headers: dict[str, Json] = {}


async def send(core: Core, outbox_message: OutboxMessage, body: Json) -> None:
    """Delivers one notification, or raises `Failed`.

    The channel's parameters are rendered for each attempt, so a corrected URL or secret takes effect.
    """
    kind, (settings, template) = outbox_message.kind, _written(core, outbox_message, body["entry"])
    params = template.render({"vars": settings.vars, "secrets": core.vault})
    message = msgspec.convert(body["message"], Message)
    if message.event == "GROUP_OPENED":
        message.count = await core.store.read(lambda db: notices.group_size(db, core.project, str(message.group)))
    context = Context("", kind, outbox_message.attempts + 1, outbox_message.id)
    if kind == "webhook":
        await _call(core, params, message, context)
    else:
        await core.actions.executor(kind)(with_text(kind, params, message), context)


def _written(core: Core, message: OutboxMessage, entry: int) -> tuple[Settings, Template]:
    """The message's channel as it was written, and the settings that have it, which may be the newest release's.

    If it has been edited since, it is the one that stands in its place.
    """
    for project in core.catalog.releases:
        for kind, template in (pair for each in project.settings.notifications for pair in each.channels.items()):
            if events.channel_of(kind, template) == message.main_channel:
                return project.settings, template
    entries = core.catalog.settings.notifications
    if entry >= len(entries) or message.kind not in entries[entry].channels:
        raise unfit(f"mendflow.yaml no longer has this {message.kind} notification")
    return core.catalog.settings, entries[entry].channels[message.kind]


def with_text(kind: str, params: Json, message: Message) -> Json:
    """The messenger's parameters with the message as `text`, after any text that the entry has, such as a mention."""
    escaping = BUILTINS[kind].escape
    escape = escaping and escaping(("text",), params)
    text = escape([(message.text, True)]) if escape else message.text
    subject = {"subject": message.subject} if kind == "email" else {}
    return subject | params | {"text": f"{params['text']}\n{text}" if params.get("text") else text}


def checked_webhook(params: Json) -> tuple[Webhook, bytes | None]:
    """Validates a webhook's parameters, and returns them with the signing key, if any."""
    try:
        hook = msgspec.convert(params, Webhook)
        if hook.secret is None:
            return hook, None
        encoded = hook.secret.removeprefix("whsec_")
        return hook, hook.secret.encode() if encoded == hook.secret else base64.b64decode(encoded + "==")
    except (msgspec.ValidationError, ValueError) as error:
        raise unfit(f"a webhook notification takes `url`, `secret` and `headers`: {error}") from None


async def _call(core: Core, params: Json, message: Message, context: Context) -> None:
    hook, key = checked_webhook(params)
    content = encode(msgspec.structs.asdict(message) | {"text": message.text})
    id, sent_at = context.idempotency_key, str(int(core.now()))
    headers = hook.headers | {"Content-Type": "application/json", "webhook-id": id, "webhook-timestamp": sent_at}
    if key is not None:
        signature = hmac.digest(key, f"{id}.{sent_at}.".encode() + content, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
    outbound = core.actions.toolkit.outbound
    reply = await outbound.send(
        context, "POST", hook.url, checked_headers(headers), content, follow=(), shown="the hook"
    )
    if reply.status >= 300:
        raise reply.error()
