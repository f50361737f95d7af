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
from mendflow.store.queries.outbox import ASIDE, OutboxMessage


class Webhook(msgspec.Struct, forbid_unknown_fields=True):
    """The parameters of a `webhook` notification."""

    url: str
    secret: str | None = None
    headers: dict[str, Json] = {}


async def send(core: Core, outbox_message: OutboxMessage, body: Json) -> None:
    """Delivers one notification, or raises `Failed`.

    The channel's parameters are rendered for each attempt, so a corrected URL or secret takes effect.
    """
    settings, kind = _settings_with(core, outbox_message.channel), outbox_message.channel.partition(" ")[0]
    params = _template(settings, outbox_message.channel.removesuffix(ASIDE), body["entry"]).render(
        {"vars": settings.vars, "secrets": core.vault}
    )
    message = msgspec.convert(body["message"], Message)
    if message.event == "GROUP_OPENED":
        message.count = await core.store.read(lambda db: notices.group_size(db, core.project, str(message.group)))
    context = Context("", kind, outbox_message.attempts + 1, outbox_message.id)
    if kind == "webhook":
        await _call(core, params, message, context)
    else:
        await core.actions.executor(kind)(with_text(kind, params, message), context)


def _settings_with(core: Core, channel: str) -> Settings:
    """The newest release's settings if only they have the channel, as that release will have posted to it."""
    for project in core.catalog.releases:
        channels = (each for entry in project.settings.notifications for each in entry.channels.items())
        if any(events.channel_of(*each) == channel for each in channels):
            return project.settings
    return core.catalog.settings


def _template(settings: Settings, channel: str, entry: int) -> Template:
    """The channel as it was written; if it has been edited since, the one that stands in its place."""
    kind, entries = channel.partition(" ")[0], settings.notifications
    same = (each.channels[kind] for each in entries if kind in each.channels)
    found = next((template for template in same if events.channel_of(kind, template) == channel), None)
    found = found or (entries[entry].channels.get(kind) if entry < len(entries) else None)
    if found is None:
        raise unfit(f"mendflow.yaml no longer has this {kind} notification")
    return found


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
