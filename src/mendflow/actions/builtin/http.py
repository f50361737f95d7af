"""Makes an HTTP request."""

import re
from collections.abc import Container, Iterator
from typing import Annotated
from urllib.parse import quote, unquote, urlencode

from msgspec import UNSET

from mendflow.actions import forms, logs
from mendflow.actions.failures import unfit, without
from mendflow.actions.headers import checked_headers
from mendflow.actions.oauth import Grant, Token, basic
from mendflow.actions.parameters import Fields, about, as_text
from mendflow.actions.replies import BINARY, REDIRECTS, Reply, is_charset
from mendflow.actions.tls import Tls
from mendflow.actions.toolkit import Toolkit
from mendflow.actions.uploads import File
from mendflow.base import bulky
from mendflow.base.context import Context
from mendflow.base.errors import Failed
from mendflow.base.values import Json, encode, encode_in_parts
from mendflow.secrets import is_credential_header

_LOGIN = re.compile(r"\s*https?://([^/?#:]*)(?::([^/?#]*))?@", re.IGNORECASE)
_DOT_SEGMENT = re.compile(r"[^?#]*?/(?:\.|%2e){1,2}(?:[/?#]|$)", re.IGNORECASE)
_SHORTEST_CREDENTIAL = 4
_KEYED = ("POST", "PATCH")


class Basic(Fields):
    username: Annotated[str, about("The user's name.")]
    password: Annotated[str, about("The password.")] = ""


class Auth(Fields):
    bearer: Annotated[str | None, about("A token, sent as `Authorization: Bearer`.")] = None
    basic: Annotated[Basic | None, about("A user's name and password.")] = None
    oauth2: Annotated[Grant | None, about("An OAuth 2 client that fetches its own tokens.")] = None


class Parameters(Fields):
    url: Annotated[str, about("An http:// or https:// URL.")]
    method: Annotated[str, about("GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS.")] = "GET"
    query: Annotated[dict[str, Json] | None, about("Added to the URL. A list repeats the name; null omits it.")] = None
    headers: Annotated[dict[str, Json] | None, about("Request headers; null omits one.")] = None
    json: Annotated[Json, about("A body, sent as JSON.")] = UNSET
    form: Annotated[dict[str, Json] | None, about("A body, sent as a URL-encoded form.")] = None
    multipart: Annotated[dict[str, Json] | None, about("A body, sent as a form that may hold files.")] = None
    body: Annotated[str | File | None, about("A body: text, sent as UTF-8, or a file.")] = None
    auth: Annotated[Auth | None, about("One of bearer, basic and oauth2.")] = None
    tls: Annotated[Tls | None, about("A client certificate, or an authority to trust.")] = None
    charset: Annotated[str | None, about("The reply's charset, whatever it declares; `binary` gives a file.")] = None
    accept: Annotated[list[int] | int | None, about("More statuses that count as success.")] = None


def url_of(params: dict[str, Json]) -> Json:
    return params.get("url")


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    method, url = _method(params), _url(params)
    content, media = await bulky.aside(_content, params) if bulky.held else _content(params)
    headers = checked_headers(_implied_headers(params, method, media, context) | _given_headers(params))
    if params.charset not in (None, BINARY) and not is_charset(params.charset):
        raise unfit(f"{params.charset!r} is not a charset; write one such as utf-8, windows-1252 or utf-16, or binary")
    accepted = [params.accept] if isinstance(params.accept, int) else params.accept or ()
    follow = REDIRECTS.difference(accepted) if accepted else REDIRECTS
    grant = params.auth.oauth2 if params.auth else None
    tokens: list[Token] = []

    async def send() -> Reply:
        if grant is not None:
            tokens.append(await toolkit.tokens.get((grant, params.tls), context, tokens[-1] if tokens else None))
            headers["Authorization"] = f"Bearer {tokens[-1].value}"
        return await toolkit.outbound.send(context, method, url, headers, content, follow=follow, tls=params.tls)

    try:
        reply = await send()
        if reply.status == 401 and grant is not None and not reply.after_effect:
            reply = await send()
        if method in _KEYED and is_still_at_work(reply.status, accepted, context):
            raise Failed(reply.error("the first request may still be at work").failure.but(retryable=True))
        if not (200 <= reply.status < 300 or reply.status == 304 or reply.status in accepted):
            raise reply.error()
        output = await bulky.aside(lambda _: reply.output(params.charset), reply.content)
    except Failed as error:
        sent = [part for part in _credentials(params, headers) if len(part) >= _SHORTEST_CREDENTIAL]
        raise without([*sent, *(token.value for token in tokens)], error) from None
    if reply.mislabel:
        logs.keep(context, "warning", reply.mislabel)
    for token in tokens:
        output = await bulky.aside(token.masker.without_secrets, output)
    return output


def is_still_at_work(status: int, accepted: Container[int], context: Context) -> bool:
    """Whether this reply to a POST or PATCH says that an earlier attempt, of unknown outcome, has not ended."""
    return status == 409 and context.outcome_unknown and not (context.is_last and status in accepted)


def _method(params: Parameters) -> str:
    if not (params.method.isascii() and params.method.isalpha()):
        raise unfit(f"{params.method!r} is not an HTTP method")
    return params.method.upper()


def _url(params: Parameters) -> str:
    if _DOT_SEGMENT.match(params.url):
        # No escaping keeps a server from reading these as a step to another path.
        raise unfit(f"the URL {params.url!r} has a path segment that is only dots")
    if not params.query:
        return params.url
    url = params.url.strip().partition("#")[0]
    return f"{url}{'&' if '?' in url else '?'}{urlencode(_pairs(params.query), quote_via=quote)}"


def _pairs(fields: dict[str, Json]) -> list[tuple[str, str]]:
    return [
        (name, as_text(value))
        for name, values in fields.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]


def _content(params: Parameters) -> tuple[bytes | None, str | None]:
    if (params.json is not UNSET) + sum(each is not None for each in (params.form, params.multipart, params.body)) > 1:
        raise unfit("http takes only one of json, form, multipart and body")
    if params.json is not UNSET:
        return (encode_in_parts if bulky.held else encode)(params.json), "application/json"
    if params.form is not None:
        return forms.urlencoded(params.form), "application/x-www-form-urlencoded"
    if params.multipart is not None:
        content, boundary = forms.multipart(params.multipart)
        return content, f"multipart/form-data; boundary={boundary}"
    if isinstance(params.body, File):
        return params.body.read("body")
    if params.body is not None:
        return params.body.encode(), "text/plain; charset=utf-8"
    return None, None


def _implied_headers(params: Parameters, method: str, media: str | None, context: Context) -> dict[str, Json]:
    headers = {"Content-Type": media} if media else {}
    if method in _KEYED:
        headers["Idempotency-Key"] = context.idempotency_key
    auth = params.auth
    if auth and (auth.bearer is not None) + (auth.basic is not None) + (auth.oauth2 is not None) != 1:
        raise unfit("auth takes exactly one of bearer, basic and oauth2")
    if auth and auth.bearer is not None:
        headers["Authorization"] = f"Bearer {auth.bearer.strip()}"
    elif login := _login(params):
        headers["Authorization"] = basic(login.username, login.password)
    return headers


def _given_headers(params: Parameters) -> dict[str, Json]:
    given = params.headers or {}
    if params.multipart is None:
        return given
    return {name: text for name, text in given.items() if name.lower() != "content-type"}  # it would lack the boundary


def _login(params: Parameters) -> Basic | None:
    if params.auth:
        return params.auth.basic
    written = "@" in params.url and _LOGIN.match(params.url)
    return Basic(unquote(written[1]), unquote(written[2] or "")) if written else None


def _credentials(params: Parameters, headers: dict[str, str]) -> Iterator[str]:
    if login := _login(params):
        yield login.password or login.username
    for name, text in headers.items():
        if name.lower() == "cookie":
            yield from (cookie.partition("=")[2] for cookie in text.split(";"))
        elif is_credential_header(name):
            yield text.partition(" ")[2] or text
