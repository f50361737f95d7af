"""`mendflow.Engine`: the engine as a program holds it, also without an event loop, and with a server to mount."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Self, TypeVar

from mendflow.api.blocking import BlockingApi, unawaited
from mendflow.api.loop_thread import LoopThread
from mendflow.engine import engine
from mendflow.engine.operations import BlockingOperations
from mendflow.store.lent_connections import LentByThread

if TYPE_CHECKING:
    from starlette.types import ASGIApp

P = ParamSpec("P")
T = TypeVar("T")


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
        self._thread = LoopThread(self)
        self._thread.open(closes_at_exit=False)
        return BlockingEngine(self, self._thread)

    def __exit__(self, *_: object) -> None:
        self._thread.close()


def _lending(start: engine.Method[P, T]) -> Callable[Concatenate["BlockingEngine", P], T]:
    """Like `unawaited`, but a `connection` is used only in the caller's thread, which Django insists on."""

    @functools.wraps(start)
    def call(self: "BlockingEngine", /, *args: P.args, **options: P.kwargs) -> T:
        self._thread.open()
        if options.get("connection") is None:
            return self._thread.wait(start(self._target, *args, **options))
        options["connection"] = lent = LentByThread(options["connection"])
        return lent.serve(self._thread.submit(start(self._target, *args, **options)))

    return call


class BlockingEngine(BlockingApi[Engine]):
    """What `with Engine(...)` and `Engine.blocking` give: the engine's methods, called without `await`."""

    start = _lending(Engine.start)
    exec = unawaited(Engine.exec)
    reload = unawaited(Engine.reload)
    deploy = unawaited(Engine.deploy)

    @property
    def operations(self) -> BlockingOperations:
        """`engine.operations`, called without `await`."""
        self._thread.open()
        return BlockingOperations(self._target.operations, self._thread)

    def acting_as(self, actor: str) -> Self:
        """The same open engine, with another name in the audit log."""
        return type(self)(self._target.acting_as(actor), self._thread)

    def without_input(self) -> Self:
        """The same open engine, whose `show` and `wait` give null for a run's input."""
        return type(self)(self._target.without_input(), self._thread)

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
