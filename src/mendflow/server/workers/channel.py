"""Calls between the supervisor and a worker, in both directions, over a socket pair that only those two hold."""

import asyncio
import contextlib
import itertools
import pickle
import socket
from typing import Any

from mendflow.base.errors import Refused, Unavailable
from mendflow.server.logs import log

_LENGTH_BYTES = 8


class Direct:
    """Stands in for a channel to an object in this process."""

    def __init__(self, target: object) -> None:
        self._target = target

    async def call(self, method: str, *arguments: Any) -> Any:
        """Awaits one of the object's methods."""
        return await getattr(self._target, method)(*arguments)


class Channel:
    """One end of the pair. A message is a number, then a method and its arguments, or None and a call's outcome."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self._writer: asyncio.StreamWriter | None = None
        self._is_open = asyncio.Event()
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[tuple[str, Any]]] = {}

    async def serve(self, target: object) -> None:
        """Answers the other end's calls with the methods of `target`, until that end is closed."""
        reader, self._writer = await asyncio.open_unix_connection(sock=self._end)
        self._is_open.set()
        answering: set[asyncio.Task[None]] = set()
        try:
            with contextlib.suppress(asyncio.IncompleteReadError, OSError):
                while True:
                    length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
                    number, method, body = pickle.loads(await reader.readexactly(length))
                    if method is not None:
                        answering.add(task := asyncio.create_task(self._answer(target, number, method, body)))
                        task.add_done_callback(answering.discard)
                    elif (outcome := self._waiting.get(number)) and not outcome.done():
                        outcome.set_result(body)
        finally:
            self._writer.close()
            self._writer = None
            for outcome in (each for each in self._waiting.values() if not each.done()):
                outcome.set_result(_ENDED)

    async def call(self, method: str, *arguments: Any) -> Any:
        """Awaits a method of the object at the other end."""
        await self._is_open.wait()
        number = next(self._numbers)
        self._waiting[number] = outcome = asyncio.get_running_loop().create_future()
        try:
            kind, value = await outcome if self._send(number, method, arguments) else _ENDED
        finally:
            del self._waiting[number]
        if kind == "refused":
            raise Refused(*value[0], code=value[1])
        if kind == "failed":
            raise Unavailable(value)
        return value

    async def _answer(self, target: object, number: int, method: str, arguments: tuple[Any, ...]) -> None:
        outcome: tuple[str, Any]
        try:
            outcome = "returned", await getattr(target, method)(*arguments)
        except Refused as refusal:
            outcome = "refused", (refusal.errors, refusal.code)
        except Exception as error:
            log.debug("A process of the server failed in %s", method, exc_info=True)
            outcome = "failed", str(error) or type(error).__name__
        self._send(number, None, outcome)

    def _send(self, *message: Any) -> bool:
        if self._writer is None or self._writer.is_closing():
            return False
        data = pickle.dumps(message)
        self._writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)
        return True


_ENDED = "failed", "A process of the server ended before it answered"
