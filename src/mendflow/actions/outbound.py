"""The one HTTP client. It checks each address that it connects to, and sends nothing twice."""

import asyncio
import errno
import re
import socket
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

import aiohttp
from yarl import URL

from mendflow.actions.failures import failed, too_large, unfit
from mendflow.actions.origins import Origin, blocked, is_public
from mendflow.actions.replies import REDIRECTS, Reply
from mendflow.actions.services import Services
from mendflow.attempt import Context
from mendflow.errors import Failed

_MOST_REDIRECTS = 10
_LONGEST_ERROR_BODY = 1_000_000
_NOT_PUBLIC = "not a public address"
# Any other header may hold a credential, so it stays with the origin that it was meant for.
_FOR_ANY_ORIGIN = frozenset({"accept", "accept-language", "content-type", "idempotency-key", "range", "user-agent"})
# Shorter than servers keep an idle connection: a request on one that is just being closed would be left in doubt.
_KEEP_ALIVE = 1.5
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


class _Target(NamedTuple):
    url: URL
    origin: Origin
    shown: str


class Outbound:
    def __init__(self, services: Services, is_named: Callable[[Origin, Context], bool]) -> None:
        self._services = services
        self._is_named = is_named
        # Two pools, so that a connection which one request was allowed to make serves none that is not.
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    async def send(
        self,
        context: Context,
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes | None = None,
        *,
        follow: Collection[int] = REDIRECTS,
        shown: str | None = None,
    ) -> Reply:
        """Gives the reply, whatever its status, or raises `Failed`. `shown` stands for a URL that is itself secret."""
        target, acted = _target(url), False
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                reply = await self._exchange(context, method, target, headers, content, shown or target.shown)
                reply.after_effect = acted
                if reply.status not in follow or "location" not in reply.headers:
                    return reply
                if reply.status < 307:
                    acted = acted or method not in ("GET", "HEAD")
                    if method != "HEAD" and (reply.status == 303 or method == "POST"):
                        method, content = "GET", None
                        headers = {key: text for key, text in headers.items() if not key.lower().startswith("content-")}
                before, target = target, _target(reply.headers["location"], str(target.url))
                if target.origin != before.origin:
                    headers = self._for_another_origin(headers, content, reply)
            raise reply.error(f"more than {_MOST_REDIRECTS} redirects", type="DataError")
        except Failed as error:
            if acted:
                error.failure.outcome_unknown = True
            raise

    async def close(self) -> None:
        sessions, self._sessions = self._sessions, {}
        await asyncio.gather(*(session.close() for session in sessions.values()))

    def _for_another_origin(self, headers: Mapping[str, str], content: bytes | None, reply: Reply) -> dict[str, str]:
        body = (content or b"").decode(errors="replace")
        if self._services.vault.mask(body) != body:
            raise reply.error("the body holds a secret, so it is not sent on to another origin")
        return {name: text for name, text in headers.items() if name.lower() in _FOR_ANY_ORIGIN}

    async def _exchange(
        self,
        context: Context,
        method: str,
        target: _Target,
        headers: Mapping[str, str],
        content: bytes | None,
        shown: str,
    ) -> Reply:
        named = self._is_named(target.origin, context)
        session = self._sessions.get(named) or self._sessions.setdefault(named, _session(named))
        request = f"{method} {shown}"
        try:
            async with session.request(
                method, target.url, headers=headers, data=content, allow_redirects=False
            ) as response:
                body = await self._read(response, request)
        except (aiohttp.InvalidURL, UnicodeError):
            raise unfit(f"{target.origin} is not a valid address") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else "timed out"
            if _NOT_PUBLIC in str(cause):
                raise blocked(target.origin) from None
            raise failed("ConnectionError", f"{request} could not connect: {cause}", retryable=True) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # The text of a ClientResponseError holds the whole URL.
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            message = f"{request} was sent, but no whole reply came: {cause or type(error).__name__}"
            raise failed("ConnectionError", message, retryable=True, outcome_unknown=True) from None
        return Reply(
            request, response.status, _valid(response.reason or ""), _headers(response), body, response.charset
        )

    async def _read(self, response: aiohttp.ClientResponse, request: str) -> bytes:
        limit, stream = self._services.payload_limit, response.content
        chunks, size = [], 0
        while chunk := await stream.readany():
            chunks.append(chunk)
            size += len(chunk)
            if response.status >= 400 and size > min(_LONGEST_ERROR_BODY, limit // 2):
                return f"(a body of at least {size:,} bytes, left out)".encode()
            if size > limit:
                raise too_large(f"the reply to {request}", max(size, response.content_length or 0), limit)
        return b"".join(chunks)


def _session(named: bool) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_KEEP_ALIVE, socket_factory=None if named else _public_socket
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=30),
        headers={"User-Agent": "mendflow"},
        max_line_size=65_536,
        max_field_size=65_536,
    )
    session._retry_connection = False  # aiohttp would resend a PUT or DELETE, even of a step that is not idempotent
    return session


def _public_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, (host, *_) = address
    if not is_public(str(host)):
        raise OSError(errno.EACCES, _NOT_PUBLIC)
    return socket.socket(family, kind, protocol)


@lru_cache(maxsize=256)
def _target(url: str, base: str = "") -> _Target:
    """Keeps the escapes that are written, which signed URLs rely on, and escapes only what cannot be sent."""
    try:
        parts = urlsplit(urljoin(base, url) if base else url.strip())
        if parts.scheme not in ("http", "https"):
            raise ValueError("it must start with http:// or https://")
        origin = Origin.of(f"{parts.scheme}://{parts.netloc}")
        root = str(URL(f"{origin.scheme}://{origin.address}"))
    except ValueError as error:
        raise unfit(f"{'the redirect to' if base else 'the URL'} {url!r} cannot be used: {error}") from None
    path, query = (
        quote(_STRAY_PERCENT.sub("%25", part), safe="%/?:@!$&'()*+,;=[]") for part in (parts.path, parts.query)
    )
    return _Target(URL(f"{root}{path}?{query}", encoded=True), origin, root + path)


def _headers(response: aiohttp.ClientResponse) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_text in response.raw_headers:
        name, text = raw_name.decode("latin-1").lower(), raw_text.decode(errors="replace")
        headers[name] = f"{headers[name]}, {text}" if name in headers else text
    return headers


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
