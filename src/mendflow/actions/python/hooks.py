"""`lifespan` and `around_step`: the project's context managers, around a process's work and around each attempt."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from contextvars import Context
from typing import Any

from mendflow.actions.threads import in_thread
from mendflow.base.errors import Failed, Failure, Unavailable

log = logging.getLogger("mendflow.engine")

Manager = AbstractContextManager[object] | AbstractAsyncContextManager[object]


def manager_from(key: str, make: Callable[[], object]) -> Manager:
    """Calls the function or class that the setting `key` names."""
    if not isinstance(made := make(), AbstractContextManager | AbstractAsyncContextManager):
        hint = "decorate it with contextlib's `contextmanager` or `asynccontextmanager`"
        raise Unavailable(f"`{key}` must give a context manager, not a {type(made).__name__}; {hint}")
    return made


class Around:
    """`around_step`, for one attempt. It sees the function's own exception, and cannot swallow it."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self.is_sync = isinstance(manager, AbstractContextManager)
        self._outcome: list[Any] = []
        self._error: BaseException | None = None

    def call(self, function: Callable[[], Any]) -> Any:
        """Calls the function inside a sync context manager."""
        assert isinstance(self._manager, AbstractContextManager)
        try:
            with self._manager:
                try:
                    self._outcome.append(function())
                except BaseException as error:
                    self._error = error
                    raise
        except Exception as error:
            self._left_badly(error)
        return self._result()

    async def wait(self, function: Callable[[], Awaitable[Any]]) -> Any:
        """Awaits the function inside a context manager of either kind."""
        try:
            async with AsyncExitStack() as stack:
                if isinstance(self._manager, AbstractAsyncContextManager):
                    await stack.enter_async_context(self._manager)
                else:
                    stack.enter_context(self._manager)
                try:
                    self._outcome.append(await function())
                except BaseException as error:
                    self._error = error
                    raise
        except Exception as error:
            self._left_badly(error)
        return self._result()

    def _left_badly(self, error: Exception) -> None:
        if self._outcome:  # the function has done its work, so a retry could do it twice
            raise Failed(Failure.of(error).but(from_code=True, outcome_unknown=True)) from None
        if self._error is None:
            raise error
        if error is not self._error:  # the function's own error says more, such as whether its outcome is known
            log.error("`around_step` failed after the step had", exc_info=error)

    def _result(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._outcome[0]


class Lifespan:
    """Keeps a context manager entered, in one task or thread from start to end, as pools and task groups need."""

    def __init__(self) -> None:
        self.failure: str | None = None  # why the last try to enter it failed
        self._entered: asyncio.Future[None] | None = None
        self._holder: asyncio.Task[None] | None = None
        self._leave = asyncio.Event()

    def enter(self, load: Callable[[], Callable[[], object]]) -> asyncio.Future[None]:
        """Begins a try, unless one is under way or has succeeded. The future is done when that try is over."""
        if self._entered is None:
            self._entered = asyncio.get_running_loop().create_future()
            self._holder = Context().run(asyncio.create_task, self._hold(load, self._entered))
        return asyncio.shield(self._entered)

    async def leave(self) -> None:
        """Leaves it, if it was entered. A try that is under way is given up."""
        if self._holder is not None and self._entered is not None:
            self._leave.set()
            if not self._entered.done():
                self._holder.cancel()
            await asyncio.wait([self._holder])

    async def _hold(self, load: Callable[[], Callable[[], object]], entered: asyncio.Future[None]) -> None:
        def ready() -> None:
            if not entered.done():
                self.failure = None
                entered.set_result(None)

        try:
            manager = manager_from("lifespan", load())
            if isinstance(manager, AbstractAsyncContextManager):
                async with manager:
                    ready()
                    await self._leave.wait()
            else:
                await self._hold_in_thread(manager, ready)
        except (Exception, SystemExit) as error:
            if entered.done():
                log.exception("Leaving the `lifespan` failed")
                return
            cause = str(error) if isinstance(error, Unavailable) else f"{type(error).__name__}: {error}"
            if self.failure != (failure := f"the `lifespan` could not be entered: {cause}"):
                log.exception("The `lifespan` could not be entered. Python steps wait until it can")
            self.failure, self._entered = failure, None
        finally:
            if not entered.done():
                entered.set_result(None)

    async def _hold_in_thread(self, manager: AbstractContextManager[object], ready: Callable[[], None]) -> None:
        loop, leave = asyncio.get_running_loop(), threading.Event()

        def hold() -> None:
            with manager:
                loop.call_soon_threadsafe(ready)
                leave.wait()

        holding: asyncio.Future[Any] = in_thread(hold)
        leaving = asyncio.ensure_future(self._leave.wait())
        either: list[asyncio.Future[Any]] = [holding, leaving]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            leave.set()
            leaving.cancel()
        await holding
