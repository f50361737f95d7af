"""File locks. The operating system frees one the moment that its process dies."""

import asyncio
import fcntl
import os
import threading
from concurrent.futures import Future
from pathlib import Path

_open: set["FileLock"] = set()


class FileLock:
    """No method blocks: the holder may be a task on the same event loop, which needs that loop to finish."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._state = threading.Lock()
        self._queued = False  # a thread waits for the lock, and cannot be called back
        self._taker: Future[None] | None = None  # who is to have it then
        self._closed = False
        _open.add(self)

    def try_acquire(self, *, shared: bool = False) -> bool:
        """Takes it if it is free."""
        try:
            fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    async def acquire(self, seconds: float) -> bool:
        """Takes it if it comes free in time. A thread queues for it, as polling would starve beside a busy holder."""
        with self._state:
            if not self._queued:
                if self.try_acquire():
                    return True
                threading.Thread(target=self._queue, name="mendflow-lock", daemon=True).start()
                self._queued = True
            taker = self._taker = Future()
        try:
            await asyncio.wait([asyncio.wrap_future(taker)], timeout=seconds)
        except BaseException:
            if self._withdraw(taker):
                self.release()
            raise
        return self._withdraw(taker)

    def release(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        with self._state:
            self._closed = True
            if not self._queued:
                self._discard()

    def _withdraw(self, taker: Future[None]) -> bool:
        """Whether it got the lock."""
        with self._state:
            self._taker = None
            return taker.done()

    def _queue(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        with self._state:
            self._queued = False
            if self._taker is not None:
                self._taker.set_result(None)
            elif self._closed:
                self._discard()
            else:
                self.release()

    def _discard(self) -> None:
        if self in _open:
            _open.remove(self)
            os.close(self._descriptor)


def _forget_in_child() -> None:
    """A step that forks must not keep its dead owner looking alive."""
    for lock in list(_open):
        lock._discard()


os.register_at_fork(after_in_child=_forget_in_child)
