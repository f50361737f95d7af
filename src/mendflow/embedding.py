"""`mendflow.Engine`: the engine, with the server that an application can mount. The server is imported on demand."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING

from mendflow.api.loop_thread import LoopThread
from mendflow.engine import engine

if TYPE_CHECKING:
    from starlette.types import ASGIApp


class Engine(engine.Engine):
    __doc__ = engine.Engine.__doc__

    def asgi(self, *, allowed_hosts: Collection[str] = ()) -> "ASGIApp":
        """The API, webhooks and console, to mount under any prefix. It answers while the engine is open.

        `allowed_hosts` are names that callers reach it by, besides the one in `public_url`.
        """

        async def loop() -> asyncio.AbstractEventLoop:
            self._opening.require_core()
            return self._opening.loop

        return _mounted(self, allowed_hosts, loop)

    def blocking(self) -> "BlockingEngine":
        """For a program with no event loop and no place for `with`, such as a WSGI application.

        The engine opens at its first use in each process, and closes when the process ends.
        """
        return BlockingEngine(self, LoopThread(self))

    def __enter__(self) -> "BlockingEngine":
        super().__enter__()
        return BlockingEngine(self, self._thread)


class BlockingEngine(engine.BlockingEngine):
    """What `with Engine(...)` and `Engine.blocking` give: the engine's methods, called without `await`."""

    def open(self) -> None:
        """Opens the engine in the background, so that stored work goes on before the engine is first used."""
        self._thread.open_soon()

    def close(self) -> None:
        """Closes the engine now, and not when the process ends."""
        self._thread.close()

    def asgi(self, *, allowed_hosts: Collection[str] = ()) -> "ASGIApp":
        """As `Engine.asgi`."""
        return _mounted(self._target, allowed_hosts, lambda: asyncio.to_thread(self._thread.open))


def _mounted(
    served: engine.Engine, allowed_hosts: Collection[str], loop: Callable[[], Awaitable[asyncio.AbstractEventLoop]]
) -> "ASGIApp":
    from mendflow.server.mounted import Mounted

    return Mounted(served, allowed_hosts, loop)
