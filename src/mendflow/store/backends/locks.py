"""File locks. The operating system frees one the moment that its process dies."""

import asyncio
import fcntl
import os
import threading
from concurrent.futures import Future
from pathlib import Path

_open: set["FileLock"] = set()


class FileLock:
    """An `flock` on a file. No method blocks, because the holder may be a task on the same event loop."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._state = threading.Lock()
        self._queued = False  # a thread is waiting for the lock, and cannot be cancelled
        self._taker: Future[None] | None = None  # the caller that gets the lock once that thread has it
        self._closed = False
        _open.add(self)

    def try_acquire(self, *, shared: bool = False) -> bool:
        """Takes the lock if it is free, and returns whether it did."""
        try:
            fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def acquire_if_free(self) -> bool:
        """Like `try_acquire`, for a lock that `acquire` may have left a thread waiting for."""
        with self._state:
            return not self._queued and self.try_acquire()

    async def acquire(self, seconds: float) -> bool:
        """Waits up to `seconds` for the lock, and returns whether it got it.

        A thread does the waiting, because polling would starve beside a busy holder.
        """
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
        """Frees the lock and keeps the file open."""
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        """Closes the file, at once or when the waiting thread returns."""
        with self._state:
            self._closed = True
            if not self._queued:
                self._discard()

    def _withdraw(self, taker: Future[None]) -> bool:
        """Stops waiting, and returns whether the lock was granted first."""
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
    """Closes inherited locks in a forked child, which would otherwise make a dead parent look alive."""
    for lock in list(_open):
        lock._discard()


os.register_at_fork(after_in_child=_forget_in_child)
