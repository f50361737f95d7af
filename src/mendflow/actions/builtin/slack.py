"""Posts a message to Slack, through an incoming webhook or as a bot."""

import html
import re
from typing import Annotated

from mendflow.actions.failures import unfit, without
from mendflow.actions.headers import checked_headers
from mendflow.actions.parameters import Fields, about, as_text
from mendflow.actions.replies import Reply
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.errors import Failed
from mendflow.base.values import Json, encode, to_builtins

_API = "https://slack.com/api"
_LONGEST_TEXT = 40_000
_UNFINISHED_ESCAPE = re.compile(r"&[a-z]{0,3}$")
_MAY_HAVE_POSTED = ("fatal_error", "internal_error")
_ERRORS = {
    "RateLimitError": ("ratelimited", "rate_limited", "message_limit_exceeded"),
    "ConnectionError": ("service_unavailable", "request_timeout"),
    "ServiceError": (*_MAY_HAVE_POSTED, "team_added_to_org", "org_login_required"),
    "InvalidAccessTokenError": (
        "access_denied",
        "account_inactive",
        "invalid_auth",
        "missing_scope",
        "no_permission",
        "not_allowed_token_type",
        "not_authed",
        "token_expired",
        "token_revoked",
    ),
}


class Message(Fields, omit_defaults=True):
    text: Annotated[Json, about("The message, in mrkdwn; with blocks, what the notification shows.")] = None
    channel: Annotated[str | None, about("The channel's id or #name; needed with a token.")] = None
    blocks: Annotated[list[Json] | None, about("Block Kit blocks.")] = None
    attachments: Annotated[list[Json] | None, about("Secondary attachments.")] = None
    thread_ts: Annotated[str | None, about("The `ts` of the message to reply to.")] = None
    reply_broadcast: Annotated[bool | None, about("Shows a reply in the channel too.")] = None
    mrkdwn: Annotated[bool | None, about("False shows the text without formatting.")] = None
    unfurl_links: Annotated[bool | None, about("Shows previews of links.")] = None
    unfurl_media: Annotated[bool | None, about("Shows previews of images and videos.")] = None
    username: Annotated[str | None, about("The name to post under.")] = None
    icon_emoji: Annotated[str | None, about("The emoji to post under.")] = None
    icon_url: Annotated[str | None, about("The picture to post under.")] = None


class Parameters(Message):
    webhook: Annotated[str | None, about("An incoming webhook's URL.")] = None
    token: Annotated[str | None, about("A bot token, instead of a webhook.")] = None
    api_url: Annotated[str, about("Where the Web API is.")] = _API


def url_of(params: dict[str, Json]) -> Json:
    return params.get("webhook") or params.get("api_url", _API)


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    if bool(params.webhook) == bool(params.token):
        raise unfit("slack needs either a webhook, or a token and a channel")
    if params.token and not params.channel:
        raise unfit("slack needs a channel with a token")
    if params.text in (None, "") and not (params.blocks or params.attachments):
        raise unfit("slack needs text, blocks or attachments")
    message = {name: value for name, value in to_builtins(params).items() if name in Message.__struct_fields__}
    if params.text is not None:
        # A map or a list is all data, and no expression has escaped it.
        text = params.text if isinstance(params.text, str) else html.escape(as_text(params.text), quote=False)
        message["text"] = _shortened(text)
    bearer = params.token and f"Bearer {params.token}"
    headers = checked_headers({"Content-Type": "application/json; charset=utf-8", "Authorization": bearer or None})
    url = params.webhook or f"{params.api_url.rstrip('/')}/chat.postMessage"
    try:
        reply = await toolkit.outbound.send(context, "POST", url, headers, encode(message), follow=(), shown="to Slack")
        return _answer(reply, from_webhook=bool(params.webhook))
    except Failed as error:
        raise without([params.token, params.webhook], error) from None


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else _UNFINISHED_ESCAPE.sub("", text[: _LONGEST_TEXT - 1]) + "…"


def _answer(reply: Reply, *, from_webhook: bool) -> Json:
    body = reply.body
    if reply.status >= 300:
        # A webhook gives its reason as a bare word.
        reason = body.get("error") if isinstance(body, dict) else body
        raise reply.error(reason if isinstance(reason, str) and reason.isidentifier() else None)
    if isinstance(body, dict) and body.get("ok"):
        return body
    if isinstance(body, dict) and "ok" in body:
        code = str(body.get("error"))
        error = reply.error(code, type=next((name for name, codes in _ERRORS.items() if code in codes), "DataError"))
        error.failure.outcome_unknown = code in _MAY_HAVE_POSTED
        raise error
    if from_webhook:
        return {"ok": True}
    raise reply.error("the reply is not Slack's", type="ServiceError")
