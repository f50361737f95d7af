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
from mendflow.actions.proxies import Proxies, check_public
from mendflow.actions.replies import REDIRECTS, Reply
from mendflow.actions.services import Services
from mendflow.actions.tls import Tls, ssl_context
from mendflow.base import compression
from mendflow.base.context import Context
from mendflow.base.errors import Failed
from mendflow.base.forking import keep_from_children
from mendflow.base.outcomes import failed_to_connect

_MOST_REDIRECTS = 10
_MOST_CODINGS = 3
_LONGEST_ERROR_BODY = 1_000_000
_NOT_PUBLIC = "not a public address"
# Any other header may hold a credential, so it stays with the origin that it was meant for.
_FOR_ANY_ORIGIN = frozenset({"accept", "accept-language", "content-type", "idempotency-key", "range", "user-agent"})
# Shorter than servers keep an idle connection: a request on one that is just being closed would be left in doubt.
_KEEP_ALIVE = 1.5
# In TLS 1.3 the server refuses a client's certificate only after the client has sent its request, which stays unread.
_CERTIFICATE_REFUSED = re.compile(r"_ALERT_(\w*CERTIFICATE|UNKNOWN_CA)")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


class _Target(NamedTuple):
    url: URL
    origin: Origin
    shown: str


class Outbound:
    def __init__(self, services: Services, is_named: Callable[[Origin, Context], bool]) -> None:
        self._services = services
        self._is_named = is_named
        self._proxies = Proxies()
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
        tls: Tls | None = None,
    ) -> Reply:
        """Gives the reply, whatever its status, or raises `Failed`. `shown` stands for a URL that is itself secret."""
        target, acted = _target(url), False
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                reply = await self._exchange(context, method, target, headers, content, shown or target.shown, tls)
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
                    tls = tls and Tls(ca=tls.ca)  # a client certificate is a credential too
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
        tls: Tls | None,
    ) -> Reply:
        unguarded, proxy = self._is_named(target.origin, context), self._proxies.of(target.origin)
        if proxy is not None and not unguarded:
            await check_public(target.origin)
            unguarded = True  # the connection is to the proxy, which may well be a private one
        session = self._sessions.get(unguarded) or self._sessions.setdefault(unguarded, _session(unguarded))
        request, trust = f"{method} {shown}", ssl_context(tls) if tls else True
        try:
            async with session.request(
                method, target.url, headers=headers, data=content, allow_redirects=False, proxy=proxy, ssl=trust
            ) as response:
                body = await self._read(response, request)
        except (aiohttp.InvalidURL, UnicodeError):
            raise unfit(f"{target.origin} is not a valid address") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _failure(error, request, target.origin, proxy) from None
        return Reply(
            request, response.status, _valid(response.reason or ""), _headers(response), body, response.charset
        )

    async def _read(self, response: aiohttp.ClientResponse, request: str) -> bytes:
        limit, stream = self._services.payload_limit, response.content
        if response.status >= 400:
            limit = min(_LONGEST_ERROR_BODY, limit // 2)
        chunks, size = [], 0
        while size <= limit and (chunk := await stream.readany()):
            chunks.append(chunk)
            size += len(chunk)
        try:
            if size <= limit:
                return _decompressed(b"".join(chunks), response.headers.getall("Content-Encoding", []), limit)
        except compression.TooLarge:
            size = limit + 1
        except ValueError as error:
            raise aiohttp.ClientPayloadError(f"its body cannot be decompressed: {error}") from None
        if response.status >= 400:
            return f"(a body of at least {size:,} bytes, left out)".encode()
        raise too_large(f"the reply to {request}", max(size, response.content_length or 0), limit)


def _decompressed(body: bytes, headers: list[str], limit: int) -> bytes:
    for coding in reversed(",".join(headers).lower().split(",")[-_MOST_CODINGS:] if headers else []):
        if coding.strip() in compression.CODINGS:
            body = compression.decompress(body, coding.strip(), limit)
    return body


def _failure(error: Exception, request: str, origin: Origin, proxy: URL | None) -> Failed:
    cause = str(error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error)
    if isinstance(error, aiohttp.ClientResponseError):  # its own text holds the whole URL
        cause = f"{error.status} {error.message}" if isinstance(error, aiohttp.ClientHttpProxyError) else error.message
    elif isinstance(error, aiohttp.ConnectionTimeoutError):
        cause = "timed out"
    if isinstance(error, aiohttp.ClientConnectorError) and _NOT_PUBLIC in cause:
        return blocked(origin)
    if failed_to_connect(error) or (isinstance(error, OSError) and _CERTIFICATE_REFUSED.search(cause)):
        route = f" through the proxy {proxy.host}:{proxy.port}" if proxy else ""
        return failed("ConnectionError", f"{request} could not connect{route}: {cause}", retryable=True)
    message = f"{request} was sent, but no whole reply came: {cause or type(error).__name__}"
    return failed("ConnectionError", message, retryable=True, outcome_unknown=True)


def _session(unguarded: bool) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_KEEP_ALIVE, socket_factory=_socket if unguarded else _public_socket
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=30),
        headers={"User-Agent": "mendflow", "Accept-Encoding": "gzip, deflate"},
        skip_auto_headers=["Content-Type"],  # aiohttp would give a POST without a body a type, which servers refuse
        auto_decompress=False,  # aiohttp takes a gzip stream that is cut off for a whole one
        max_line_size=65_536,
        max_field_size=65_536,
    )
    session._retry_connection = False  # aiohttp would resend a PUT or DELETE, even of a step that is not idempotent
    return session


def _socket(address: aiohttp.AddrInfoType) -> socket.socket:
    return keep_from_children(socket.socket(*address[:3]))


def _public_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    if not is_public(str(address[4][0])):
        raise OSError(errno.EACCES, _NOT_PUBLIC)
    return _socket(address)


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
