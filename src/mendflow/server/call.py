"""One request, as a handler sees it."""

import asyncio
import codecs
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

import msgspec
from starlette.requests import cookie_parser
from starlette.types import Receive, Scope

from mendflow.base.errors import Refused
from mendflow.base.media import well_formed
from mendflow.base.values import DEEPEST, Json, decode
from mendflow.engine import Engine
from mendflow.engine.access import Caller

if TYPE_CHECKING:
    from mendflow.server.state import Server

T = TypeVar("T")

WHOLE_REPLY = "mendflow.whole_reply"  # in a scope's `state`: our own server's short way to send a reply

_STRANGERS_BYTES = 4_000
_BODY_SECONDS, _BODY_BYTES_A_SECOND = 30, 10_000  # a body gets that long, and more for what has come of it


class Gone(Exception):
    """The caller hung up."""


class HttpCall:
    __slots__ = ("_received", "caller", "headers", "receive", "scope", "server", "status")

    def __init__(self, server: "Server", scope: Scope, receive: Receive) -> None:
        self.server = server
        self.scope = scope
        self.receive = receive
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.caller: Caller | None = None  # None on a public route
        self.status = 200  # of the reply, if that is a view
        self._received = 0  # bytes of the body

    def header(self, name: str) -> str | None:
        value = self.headers.get(name.encode())
        return None if value is None else value.decode(errors="replace")

    @property
    def actor(self) -> str:
        return self.caller.name if self.caller else "webhook"

    @property
    def may_edit(self) -> bool:
        """Whether the caller may save definitions, and so must get their texts unmasked."""
        return self.caller is not None and self.caller.has("editor")

    def engine(self, project: str) -> Engine:
        """The project's engine, which audits under the caller's name."""
        return self.acting(self.server.projects.named(project).engine)

    def acting(self, engine: Engine) -> Engine:
        return engine.acting_as(self.actor)

    @property
    def bearer(self) -> bytes | None:
        scheme, _, token = self.headers.get(b"authorization", b"").partition(b" ")
        return token.strip() if scheme.lower() == b"bearer" else None

    @property
    def prefix(self) -> str:
        """The path under which an application has mounted the server, as it is written in a URL. Usually empty."""
        return quote(self.scope.get("root_path", ""))

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies among the ports of a host, so each port has its own name."""
        port = (self.header("host") or "").rpartition(":")[2]
        return f"mendflow_session_{port}" if port.isascii() and port.isdigit() else "mendflow_session"

    @property
    def cookie(self) -> str | None:
        return cookie_parser(self.header("cookie") or "").get(self.cookie_name)

    def limit(self, project: str | None = None) -> int:
        """The largest body that this caller may send."""
        if self.caller is None:
            return _STRANGERS_BYTES
        projects = self.server.projects
        return projects.named(project).payload_limit if project else max(each.payload_limit for each in projects)

    def read(self, limit: int) -> Awaitable[bytes]:
        """The body. No more than `limit` is ever held."""
        return self.server.watchdog.unless(self._falls_behind, self._read(limit))

    def while_connected(self, waiting: Awaitable[T]) -> Awaitable[T]:
        """Waits for as long as the caller stays connected, which may be days. The body must have been read."""
        return self.server.watchdog.unless(self._hangs_up, waiting)

    async def _read(self, limit: int) -> bytes:
        size, parts = int(self.headers.get(b"content-length", 0)), []
        while size <= limit:
            message = await self.receive()
            if message["type"] != "http.request":
                raise Gone
            parts.append(message["body"])
            size = self._received = self._received + len(message["body"])
            if size <= limit and not message.get("more_body"):
                return b"".join(parts)
        raise Refused(f"The body is over the limit of {limit:,} bytes (limits.payload)", code="PAYLOAD_TOO_LARGE")

    async def _falls_behind(self) -> Refused:
        deadline = time.monotonic() + _BODY_SECONDS
        while (left := deadline + self._received / _BODY_BYTES_A_SECOND - time.monotonic()) > 0:
            await asyncio.sleep(left)
        pace = f"{_BODY_SECONDS} seconds, and one more for every {_BODY_BYTES_A_SECOND:,} bytes"
        return Refused(f"The body came too slowly; it has {pace}", code="REQUEST_TIMEOUT")

    async def _hangs_up(self) -> Gone:
        while (await self.receive())["type"] != "http.disconnect":
            pass
        return Gone()


def parse_json(data: bytes, decode: Callable[[bytes], Json] = decode) -> Json:
    try:
        return decode(well_formed(data.removeprefix(codecs.BOM_UTF8)))
    except msgspec.ValidationError as error:
        raise Refused(f"The body does not fit: {error}") from None
    except UnicodeDecodeError:
        raise Refused("The body is not UTF-8 text") from None
    except msgspec.DecodeError as error:
        raise Refused(f"The body is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    except RecursionError:
        raise Refused(f"The body is nested more than {DEEPEST} levels deep") from None
