"""Gives up on requests that wait in vain. Most are over at once, so one timer serves them all."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
Watch = Callable[[], Coroutine[Any, Any, Exception]]

_SECONDS_BETWEEN_ROUNDS = 0.5


class RequestWatchdog:
    def __init__(self) -> None:
        self._unwatched: dict[asyncio.Task[Any], Watch] = {}
        self._watchers: dict[asyncio.Task[Any], asyncio.Task[Exception]] = {}
        self._round: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    async def unless(self, watch: Watch, waiting: Awaitable[T]) -> T:
        """Awaits `waiting`. If that takes long, `watch` runs beside it; should that end first, its result is raised."""
        task = asyncio.current_task(self._loop)
        assert task is not None
        self._unwatched[task] = watch
        if self._round is None:
            self._round = self._loop.call_later(_SECONDS_BETWEEN_ROUNDS, self._start_watchers)
        try:
            return await waiting
        except asyncio.CancelledError:
            if (watcher := self._watchers.get(task)) and watcher.done() and not task.uncancel():
                raise watcher.result() from None
            raise
        finally:
            if self._unwatched.pop(task, None) is None:
                self._watchers.pop(task).cancel()

    def _start_watchers(self) -> None:
        self._round = None
        while self._unwatched:
            task, watch = self._unwatched.popitem()
            self._watchers[task] = asyncio.create_task(_interrupt(task, watch))


async def _interrupt(task: asyncio.Task[Any], watch: Watch) -> Exception:
    reason = await watch()
    task.cancel()
    return reason
