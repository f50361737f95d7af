"""Waiting for a change in the store: by notification within this process, and by polling for other processes."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import TypeVar

from mendflow.base.errors import Refused
from mendflow.store import Store
from mendflow.store.database import Db, StoreError

T = TypeVar("T")

_FIRST_LOOK = 0.05
_LONGEST_LOOK = 1
_LOOKS_A_SECOND = 2000  # the total for all waiters, so that a bulk redrive does not spend its time polling


class Waiters:
    """The callers that wait for a run, an incident or a message to change, by its id."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._bells: dict[str, set[asyncio.Event]] = {}
        self._closed: str | None = None  # the reason, once it is closed

    def notify(self, subject: str) -> None:
        """Makes the callers that wait on this id look again."""
        for bell in self._bells.get(subject, ()):
            bell.set()

    def close(self, why: str = "The engine was closed; the run goes on when one is opened again") -> None:
        """Ends every present and future wait with `Refused`."""
        self._closed = self._closed or why
        for subject in self._bells:
            self.notify(subject)

    async def until(self, subjects: tuple[str, ...], look: Callable[[Db], T | None]) -> T:
        """Repeats the query `look` until it returns something other than None. A change of a subject prompts it."""
        bell = asyncio.Event()
        for subject in subjects:
            self._bells.setdefault(subject, set()).add(bell)
        pause = _FIRST_LOOK
        try:
            while not self._closed:
                bell.clear()
                with contextlib.suppress(StoreError):  # a caller outlasts the database's restart
                    if (found := await self._store.read(look)) is not None:
                        return found
                pause = max(pause, len(self._bells) / _LOOKS_A_SECOND)
                timer = asyncio.get_running_loop().call_later(pause, bell.set) if self._store.database.shared else None
                await bell.wait()
                pause = min(pause * 1.5, _LONGEST_LOOK)
                if timer is not None:
                    timer.cancel()
            raise Refused(self._closed, code="UNAVAILABLE")
        finally:
            for subject in subjects:
                self._bells[subject].remove(bell)
                if not self._bells[subject]:
                    del self._bells[subject]
