"""Sends a message as a Telegram bot."""

import html
import re
from typing import Annotated, Literal
from urllib.parse import quote

from mendflow.actions import logs
from mendflow.actions.failures import without
from mendflow.actions.parameters import Fields, about, as_text
from mendflow.actions.replies import Reply, seconds_to_wait
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.errors import Failed
from mendflow.base.values import Json, encode, to_builtins

_API = "https://api.telegram.org"
_LONGEST_TEXT = 4096  # UTF-16 units, once the markup is taken out
_LONGEST_MARKUP = 32_000
_ESCAPES = {"Markdown": re.compile(r"\\([_*`\[])"), "MarkdownV2": re.compile(r"\\([\x01-\x7e])")}
_TAG = re.compile(r"</?[a-z][^<>]*>")
_REFUSED_FORM = re.compile(r"can't parse entities|too.long", re.IGNORECASE)


class Parameters(Fields, omit_defaults=True):
    token: Annotated[str, about("The bot's token.")]
    chat_id: Annotated[int | str, about("The chat's id, or a channel's @name.")]
    text: Annotated[Json, about("The message.")]
    parse_mode: Annotated[Literal["Markdown", "MarkdownV2", "HTML"] | None, about("The markup in text.")] = None
    message_thread_id: Annotated[int | None, about("The forum topic.")] = None
    disable_notification: Annotated[bool | None, about("Arrives without a sound.")] = None
    protect_content: Annotated[bool | None, about("Cannot be forwarded or saved.")] = None
    link_preview_options: Annotated[dict[str, Json] | None, about("How links are previewed.")] = None
    reply_parameters: Annotated[dict[str, Json] | None, about("The message to reply to.")] = None
    reply_markup: Annotated[dict[str, Json] | None, about("Buttons.")] = None
    api_url: Annotated[str, about("Where the Bot API is.")] = _API


def url_of(params: dict[str, Json]) -> Json:
    return params.get("api_url", _API)


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    url = f"{params.api_url.rstrip('/')}/bot{quote(params.token.strip(), safe=':')}/sendMessage"
    unsent = ("token", "api_url", "parse_mode")
    message = {name: value for name, value in to_builtins(params).items() if name not in unsent}
    text = as_text(params.text)
    mode = params.parse_mode if isinstance(params.text, str) else None  # a map or a list is all data

    async def send(**fields: str) -> Reply:
        headers, content = {"Content-Type": "application/json"}, encode(message | fields)
        return await toolkit.outbound.send(context, "POST", url, headers, content, follow=(), shown="to Telegram")

    try:
        if mode and len(text) <= _LONGEST_MARKUP:
            reply = await send(text=text, parse_mode=mode)
            if reply.status != 400 or not _REFUSED_FORM.search(_reason(reply)):
                return _answer(reply)
            # Nothing was delivered, and an alert without its formatting beats none.
            logs.keep(context, "warning", "Telegram refused the markup or the length, so plain text was sent")
        return _answer(await send(text=_shortened(_plain(text, mode))))
    except Failed as error:
        raise without([params.token], error) from None


def _plain(text: str, mode: str | None) -> str:
    if mode == "HTML":
        return html.unescape(_TAG.sub("", text))
    return _ESCAPES[mode].sub(r"\1", text) if mode else text


def _shortened(text: str) -> str:
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _LONGEST_TEXT:
        return text
    return units[: 2 * (_LONGEST_TEXT - 1)].decode("utf-16-le", "ignore") + "…"


def _reason(reply: Reply) -> str:
    return str(reply.body.get("description", "")) if isinstance(reply.body, dict) else ""


def _answer(reply: Reply) -> Json:
    body = reply.body if isinstance(reply.body, dict) else {}
    if reply.status < 300 and body.get("ok"):
        return body
    if reply.status < 300 and "ok" not in body:
        raise reply.error("the reply is not Telegram's", type="ServiceError")
    advice = body.get("parameters") or {}
    moved = f"; use the chat_id {advice['migrate_to_chat_id']}" if "migrate_to_chat_id" in advice else ""
    raise reply.error(
        _reason(reply) + moved,
        type="InvalidAccessTokenError" if reply.status == 404 else None,  # the token is part of the path
        retry_after=seconds_to_wait(str(advice.get("retry_after", ""))),
    )
