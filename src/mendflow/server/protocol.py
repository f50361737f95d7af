"""Uvicorn's HTTP with limits on a request's headers, which are read before anybody is asked for a token."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from mendflow.base.forking import keep_from_children
from mendflow.server.call import WHOLE_REPLY

_HEADER_BYTES = 65_536
_HEADER_SECONDS = 10


class BoundedProtocol(HttpToolsProtocol):
    """Refuses headers that are too long or too slow, and closes a connection that never asks for anything."""

    _room = _HEADER_BYTES  # for bytes that are no body; so the trailers of a chunked body count too
    _in_headers = False
    _overdue: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        keep_from_children(self)
        self._watch()

    def fileno(self) -> int:
        """The connection's socket, or -1 once it is closing."""
        return -1 if self.transport.is_closing() else int(self.transport.get_extra_info("socket").fileno())

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if not self._room:
                return self._refuse(431, f"The address and headers are over the limit of {_HEADER_BYTES:,} bytes")
            part, data = data[: self._room], data[self._room :]
            self._room -= len(part)
            super().data_received(part)
        return self._watch()

    def on_message_begin(self) -> None:
        self._in_headers = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_headers, self._room = False, _HEADER_BYTES
        self._stop_clock()
        super().on_headers_complete()
        self.scope["state"][WHOLE_REPLY] = self._reply_whole

    def on_body(self, body: bytes) -> None:
        self._room = _HEADER_BYTES
        super().on_body(body)

    def _reply_whole(self, scope: object, status: int, headers: bytes, body: bytes) -> bool:
        """Sends a usual reply in one packet, where `send` would check each header and wake the caller twice.

        It gives False, and does nothing, if the connection needs any of `send`'s care.
        """
        cycle = self.cycle
        if cycle.scope is not scope or cycle.disconnected or not cycle.keep_alive or self.flow.write_paused:
            return False
        default = [b"%s: %s\r\n" % header for header in cycle.default_headers]
        length = b"content-length: %d\r\n\r\n" % len(body)
        self.transport.writelines((b"".join((STATUS_LINE[status], *default, headers, length)), body))
        cycle.response_started = cycle.response_complete = True
        cycle.message_event.set()
        self.on_response_complete()
        return True

    @property
    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _watch(self) -> None:
        """Most headers come in one piece, and need no timer."""
        if self._is_answering or self._overdue is not None:
            return
        if self._in_headers:
            why = f"The headers did not end within {_HEADER_SECONDS} seconds"
            self._overdue = self.loop.call_later(_HEADER_SECONDS, self._refuse, 408, why)
        else:
            self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_clock(self) -> None:
        if self._overdue is not None:
            self._overdue.cancel()
            self._overdue = None

    def _refuse(self, status: int, why: str) -> None:
        if not (self._is_answering or self.transport.is_closing()):
            head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: text/plain\r\nconnection: close"
            self.transport.write(f"{head}\r\ncontent-length: {len(why)}\r\n\r\n{why}".encode())
        self.transport.close()
