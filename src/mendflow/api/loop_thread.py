"""Keeps an asynchronous object open on an event loop in a thread, in whichever process uses it.

A fork copies neither the thread nor a usable connection, so a child opens the object anew.
"""

import asyncio
import concurrent.futures.thread  # noqa: F401 (so that its hooks for forks and the exit are registered before ours)
import functools
import logging
import os
import sys
import threading
import traceback
from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import Context
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("mendflow.engine")

_in_use: set["LoopThread"] = set()
_for_workers: set["LoopThread"] = set()  # those that gunicorn's master had open
_inherited: list["_Opening"] = []  # never freed, as finalizers would act on what is the parent's


class _Opening:
    """One thread with its loop, from opening the object to closing it."""

    def __init__(self, target: AbstractAsyncContextManager[object], *, closes_at_exit: bool) -> None:
        import uvloop

        self.closes_at_exit = closes_at_exit
        self.loop = uvloop.new_event_loop()
        self.opened: Future[None] = Future()
        self._target = target
        self._thread = threading.Thread(target=Context().run, args=(self._serve,), name="mendflow", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        try:
            self.loop.run_until_complete(self._target.__aenter__())
        except BaseException as error:
            self.opened.set_exception(error)
        else:
            self.opened.set_result(None)
            self.loop.run_forever()
        self.loop.close()

    def close(self) -> None:
        if self.opened.exception() is None:
            try:
                asyncio.run_coroutine_threadsafe(self._target.__aexit__(None, None, None), self.loop).result()
            finally:
                self.loop.call_soon_threadsafe(self.loop.stop)
                self._thread.join()


class LoopThread:
    """An event loop in a thread, which opens the object at its first use in each process."""

    def __init__(self, target: AbstractAsyncContextManager[object]) -> None:
        self._target = target
        self._opening: _Opening | None = None
        self._closed = False
        self._lock = threading.Lock()

    def open(self, *, closes_at_exit: bool = True) -> asyncio.AbstractEventLoop:
        """Returns once the object is open in this process, and gives its loop."""
        opening = self._begin(closes_at_exit)
        opening.opened.result()
        return opening.loop

    def open_soon(self) -> None:
        """Begins to open it. Waiting could deadlock, as opening may import the module that is calling."""

        def report(opened: Future[None]) -> None:
            if (error := opened.exception()) is not None:
                log.error("The engine could not be opened, and its next use will try again", exc_info=error)

        if _is_gunicorns_master():
            _watch_process()
            _for_workers.add(self)
        else:
            self._begin(closes_at_exit=True).opened.add_done_callback(report)

    def submit(self, work: Awaitable[T]) -> Future[T]:
        """Awaits it on the loop."""

        async def result() -> T:
            return await work

        loop = self.open()
        return asyncio.run_coroutine_threadsafe(result(), loop)

    def wait(self, work: Awaitable[T]) -> T:
        """Awaits it on the loop, and gives its result."""
        return self.submit(work).result()

    def close(self) -> None:
        """Closes the object for good, and ends the thread."""
        try:
            self._end()
        finally:
            self._closed = True
            _for_workers.discard(self)

    def _begin(self, closes_at_exit: bool) -> _Opening:
        with self._lock:
            if self._closed:
                raise RuntimeError(f"This {type(self._target).__name__} has been closed")
            if self._opening is None or (self._opening.opened.done() and self._opening.opened.exception()):
                _watch_process()
                _in_use.add(self)
                self._opening = _Opening(self._target, closes_at_exit=closes_at_exit)
            return self._opening

    def _end(self) -> None:
        try:
            if self._opening is not None:
                self._opening.close()
        finally:
            self._opening = None
            _in_use.discard(self)


@functools.cache
def _watch_process() -> None:
    """Hooks that are registered late run first, while other libraries have neither taken their locks nor shut down."""
    os.register_at_fork(before=_before_fork, after_in_child=_forget_in_child)
    with suppress(RuntimeError):  # the process is ending already
        # With `atexit`, thread pools would be gone, and a child of `multiprocessing` would not call it at all.
        threading._register_atexit(_close_at_exit)  # type: ignore[attr-defined]


def _close_at_exit() -> None:
    for each in list(_in_use):
        if each._opening is not None and each._opening.closes_at_exit:
            each.close()


def _is_gunicorns_master() -> bool:
    """A worker has the master's frames too, below that of the function which forked it."""
    frames = [
        frame
        for frame, _ in traceback.walk_stack(sys._getframe())
        if frame.f_globals.get("__name__") == "gunicorn.arbiter"
    ]
    return bool(frames) and all(frame.f_code.co_name != "spawn_worker" for frame in frames)


def _is_forking_a_worker() -> bool:
    """For a hook, whose own caller is the code that forks."""
    forker = sys._getframe(1).f_back
    where = forker and (forker.f_globals.get("__name__"), forker.f_code.co_name)
    return where == ("gunicorn.arbiter", "spawn_worker")


def _before_fork() -> None:
    """Gunicorn's master hands over to its workers. It reaps every child process, so steps there would lose theirs."""
    if _is_forking_a_worker():
        _for_workers.update(_in_use)
        for each in list(_in_use):
            each._end()
        _open_in_workers()


@functools.cache
def _open_in_workers() -> None:
    """Registered only now, so that it runs after every other clean-up in the child."""

    def open_them() -> None:
        while _for_workers and _is_forking_a_worker():
            _for_workers.pop().open_soon()

    os.register_at_fork(after_in_child=open_them)


def _forget_in_child() -> None:
    while _in_use:
        each = _in_use.pop()
        _inherited.extend(filter(None, [each._opening]))
        each._opening, each._lock = None, threading.Lock()
