"""Runs blocking calls in daemon threads, as many at once as are asked for.

Only one thread is woken at a time, and it wakes the next only if calls are still waiting. So a burst of quick calls is
done by one thread, and slow ones each get their own. Results go back to the event loop in batches.
"""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 30


class _Pool:
    def __init__(self) -> None:
        self._calls: deque[tuple[asyncio.Future[Any], contextvars.Context, Callable[..., Any], tuple[Any, ...]]] = (
            deque()
        )
        self._results: dict[asyncio.AbstractEventLoop, list[tuple[asyncio.Future[Any], Any, BaseException | None]]] = {}
        self._sleepers: list[threading.Lock] = []
        self._summoned = False
        self._lock = threading.Lock()

    def submit(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.append((future, contextvars.copy_context(), function, arguments))
        if not self._summoned:
            self._summon()
        return future

    def _summon(self) -> None:
        with self._lock:
            if self._summoned:
                return
            self._summoned = True
            if self._sleepers:
                self._sleepers.pop().release()
                return
        try:
            threading.Thread(target=self._work, name="mendflow-action", daemon=True).start()
        except RuntimeError:  # the system allows no more threads: the calls wait for one to come free
            self._summoned = False

    def _work(self) -> None:
        wakeup = threading.Lock()
        wakeup.acquire()
        while True:
            self._summoned = False
            while self._run_next():
                pass
            with self._lock:
                self._sleepers.append(wakeup)
            if not wakeup.acquire(timeout=_IDLE_SECONDS):
                with self._lock:
                    if not wakeup.acquire(blocking=False):
                        self._sleepers.remove(wakeup)
                        return

    def _run_next(self) -> bool:
        try:
            future, context, function, arguments = self._calls.popleft()
        except IndexError:
            return False
        if self._calls and not self._summoned:
            self._summon()
        if not future.cancelled():
            try:
                self._deliver(future, context.run(function, *arguments), None)
            except BaseException as error:
                self._deliver(future, None, error)
        return True

    def _deliver(self, future: asyncio.Future[Any], value: Any, error: BaseException | None) -> None:
        loop = future.get_loop()
        with self._lock:
            batch = self._results.setdefault(loop, [])
            batch.append((future, value, error))
            if len(batch) > 1:
                return
        try:
            loop.call_soon_threadsafe(self._settle, loop)
        except RuntimeError:  # the loop was closed while the call hung
            del self._results[loop]

    def _settle(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            batch = self._results.pop(loop)
        for future, value, error in batch:
            if future.cancelled():
                continue
            if error is None:
                future.set_result(value)
            else:
                future.set_exception(error)


def _start_afresh() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
os.register_at_fork(after_in_child=_start_afresh)


def in_thread(function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
    """Calls the function with the caller's context variables. Cancelling gives up on a call that has begun."""
    return _pool.submit(function, arguments)
