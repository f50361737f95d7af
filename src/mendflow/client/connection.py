"""Requests to a server, and when they are tried again."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import quote, urlsplit

import aiohttp
import msgspec
import yarl
from msgspec import UNSET

from mendflow.api import requests
from mendflow.api.views import Page, Problem
from mendflow.base.errors import Exhausted, Refused
from mendflow.base.json_forms import to_json
from mendflow.base.values import Json, decoder, encode_exactly

T = TypeVar("T")

PATIENCE = 60
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2
_PAGE = 1000
_CONNECTING = 10
_ANSWERING = 30
_A_REAL_WAIT = 10  # a wait that was cut off after this long had reached the server


def path(*parts: str) -> str:
    """The path of a route. A part that would lead to another route is refused."""
    if any(part in ("", ".", "..") or "/" in part for part in parts):
        raise Refused(f"There is nothing at {'/'.join(parts)!r}", code="NOT_FOUND")
    return "/".join(["/api/v1", *(quote(part, safe="", errors="replace") for part in parts)])


def with_moments(keywords: Mapping[str, Json]) -> dict[str, Json]:
    """Python takes Unix times where the routes take ISO 8601."""
    times = {name: keywords[name] for name in ("since", "until") if keywords.get(name) is not None}
    return {**keywords, **{name: datetime.fromtimestamp(at, UTC).isoformat() for name, at in times.items()}}


def bulk_body(kind: Callable[..., requests.Body], options: Mapping[str, Json]) -> requests.Body:
    """The request for all the incidents that the options select."""
    return kind(all=True, **with_moments(options))


@dataclass
class Request:
    """One call of a route, with what decides whether it may be sent again."""

    method: str
    path: str
    query: Mapping[str, object] | None = None
    body: Json = UNSET
    key: str | None = None
    repeatable: bool = False  # carrying it out twice does no harm; so it is with every GET, and under a key
    waits: bool = False  # its answer may take any time

    def __post_init__(self) -> None:
        # It goes in a header, which would lose the spaces, so that two keys could become one.
        if (key := self.key) is not None and not (key and key.isprintable() and key == key.strip()):
            raise Refused("A key must be printable text, with no space at either end")


class _Setback(Exception):
    def __init__(self, refusal: Refused, *, untouched: bool, pause: float = 0) -> None:
        self.refusal = refusal
        self.untouched = untouched  # the server certainly did nothing
        self.pause = pause


class Connection:
    """Sends requests to one server, and tries again for `patience` seconds where that can do no harm."""

    def __init__(self, url: str, token: str | None, patience: float, on_retry: Callable[[str], None] | None) -> None:
        self.url = url.strip().rstrip("/")
        if not _is_address(self.url):
            raise Refused("The server's URL must look like http://127.0.0.1:8420, with no user, query or fragment")
        token = (token or "").strip()
        if not token.isprintable():
            raise Refused("The token must be one line of text")
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        self._patience = patience
        self._on_retry = on_retry
        self._session: aiohttp.ClientSession | None = None

    @property
    def is_open(self) -> bool:
        return self._session is not None

    async def open(self) -> None:
        self._session = _new_session()

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    async def get(self, kind: type[T], path: str, /, *, waits: bool = False, **query: object) -> T:
        return await self.ask(kind, Request("GET", path, query, waits=waits))

    async def items(self, kind: type[Page[T]], path: str) -> list[T]:
        """The items of a list that is never longer than one page."""
        return (await self.get(kind, path)).items

    async def pages(
        self, kind: type[Page[T]], path: str, limit: int | None, cursor: str | None, /, **query: Json
    ) -> list[T]:
        """The items of as many pages as it takes."""
        items: list[T] = []
        while (left := _PAGE if limit is None else limit - len(items)) > 0:
            page = await self.get(kind, path, limit=min(left, _PAGE), cursor=cursor, **query)
            items += page.items
            if (cursor := page.next) is None:
                break
        return items

    async def ask(self, kind: type[T], request: Request) -> T:
        """Sends the request, and gives its reply as a `kind`."""

        async def once() -> T:
            async with self._exchange(request) as response:
                data = await response.read()
            try:
                reader: msgspec.json.Decoder[T] = decoder(kind)
                return reader.decode(data or b"null")
            except msgspec.DecodeError as error:
                raise Refused(f"{self.url} did not answer as Mendflow does: {error}", code="UNKNOWN") from None

        loop = asyncio.get_running_loop()
        deadline, pause = loop.time() + self._patience, _FIRST_PAUSE
        while True:
            began = loop.time()
            try:
                return await once()
            except _Setback as setback:
                if not (setback.untouched or request.method == "GET" or request.key or request.repeatable):
                    raise _in_doubt(setback.refusal) from None
                if request.waits and not setback.untouched and loop.time() - began > _A_REAL_WAIT:
                    deadline, pause = loop.time() + self._patience, _FIRST_PAUSE
                if loop.time() + setback.pause >= deadline:
                    raise setback.refusal from None
                if self._on_retry is not None and pause == _FIRST_PAUSE:
                    self._on_retry(f"{setback.refusal}. Trying again for up to {self._patience:g} seconds.")
                await asyncio.sleep(min(setback.pause + pause * random.uniform(0.5, 1), deadline - loop.time()))
                pause = min(pause * 2, _LONGEST_PAUSE)

    @contextlib.asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[aiohttp.StreamReader]:
        """Gives a reply's body as a stream. The request is tried only once."""
        try:
            async with self._exchange(request) as response:
                yield response.content
        except _Setback as setback:
            raise setback.refusal from None

    @contextlib.asynccontextmanager
    async def _exchange(self, request: Request) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = self._headers | {"content-type": "application/json"}
        if request.key is not None:
            headers["idempotency-key"] = request.key
        query = {name: _text(value) for name, value in (request.query or {}).items() if value is not None}
        try:
            async with (
                contextlib.nullcontext(self._session) if self._session else _new_session() as session,
                session.request(
                    request.method,
                    yarl.URL(self.url + request.path, encoded=True).with_query(query),
                    data=_encoded(request.body),
                    headers=headers,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(connect=_CONNECTING, sock_read=None if request.waits else _ANSWERING),
                ) as response,
            ):
                if response.status >= 300:
                    raise _failure(self.url, response, await response.read())
                yield response
        except aiohttp.ClientSSLError as error:
            raise Refused(f"{self.url} cannot be reached securely: {error}", code="UNAVAILABLE") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            refusal = Refused(f"{self.url} cannot be reached: {error.strerror or 'no answer'}", code="UNAVAILABLE")
            raise _Setback(refusal, untouched=True) from None
        except aiohttp.ClientError:
            refusal = Refused(f"The connection to {self.url} was lost before it answered", code="UNAVAILABLE")
            raise _Setback(refusal, untouched=False) from None


def _new_session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0)  # waits must not keep other calls from a connection
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        plain = not (parts.username or parts.query or parts.fragment or parts.port == 0)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and plain


def _text(value: object) -> str | list[str]:
    if isinstance(value, list):  # a parameter that is repeated
        return value
    return str(value).lower() if isinstance(value, bool) else str(value)


def _encoded(body: object) -> bytes | None:
    try:
        return None if body is UNSET else encode_exactly(to_json(body))
    except (TypeError, ValueError, RecursionError, OverflowError) as error:
        raise Refused(f"The data cannot be sent as JSON: {error}", code="INVALID_INPUT") from None


def _failure(url: str, response: aiohttp.ClientResponse, data: bytes) -> Exception:
    status, after = response.status, response.headers.get("retry-after", "")
    pause = float(after) if after.isascii() and after.isdigit() else 0
    try:
        problem = msgspec.json.decode(data, type=Problem)
        refusal = Refused(*problem.errors, code=problem.code)
        if problem.cause is not UNSET:
            refusal = Exhausted(problem.detail, problem.cause, pause)
    except msgspec.DecodeError:  # a proxy's
        code = {429: "RESOURCE_EXHAUSTED", 501: "UNIMPLEMENTED"}.get(
            status, "UNAVAILABLE" if status > 499 else "UNKNOWN"
        )
        refusal = Refused(f"{url} answered {status} {response.reason}", code=code)
    if status in (408, 429) or (status >= 500 and status != 501):
        return _Setback(refusal, untouched=status < 500, pause=pause)
    return refusal


def _in_doubt(refusal: Refused) -> Refused:
    return Refused(
        f"{refusal}. It may have been carried out all the same, so it was not sent again; look before you repeat it",
        code="OUTCOME_UNKNOWN",
    )
