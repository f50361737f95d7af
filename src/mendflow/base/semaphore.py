"""A semaphore that is waited for through a future, so that a waiter can also watch for other things."""

import asyncio
from collections import deque


class Semaphore:
    """Serves its waiters in order. asyncio's would need a task for each, and looks through all of them at a release."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._kept: set[object] = set()  # holders that may have their place back

    def acquire(self, holder: object = None) -> asyncio.Future[None] | None:
        """Takes a free place and gives None, or else gives a future that is done once the caller has one."""
        if holder in self._kept:
            self._kept.remove(holder)
            return None
        if self._free:
            self._free -= 1
            return None
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        return turn

    def give_up(self, turn: asyncio.Future[None]) -> None:
        """Ends a wait, and releases the place if it has come meanwhile."""
        if not turn.cancel():
            self.release()

    def release(self, holder: object = None) -> None:
        """Hands the caller's place to the next waiter. A `holder` that asks again before it yields keeps it instead."""
        if holder is not None and self._waiting and holder not in self._kept:
            if not self._kept:
                self._waiting[0].get_loop().call_soon(self._release_kept)
            return self._kept.add(holder)
        while self._waiting:
            if not (turn := self._waiting.popleft()).cancelled():
                return turn.set_result(None)
        self._free += 1
        return None

    def _release_kept(self) -> None:
        while self._kept:
            self._kept.pop()
            self.release()
