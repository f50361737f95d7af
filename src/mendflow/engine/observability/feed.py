"""Live events. While this has a reader, a flag in the store has every process log its changes there."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from functools import partial

from mendflow.api.views import Event
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import StoreError
from mendflow.store.queries import changes, flags

MOST_UNREAD = 1000
_LOOK_EVERY = 0.1
_RENEW_EVERY = 10
_FLAG_LASTS = 30
_LOG_LASTS = 60


class Feed:
    """Streams changes of runs and incidents to readers in this process, by polling the store's change log."""

    def __init__(self, core: TxCore) -> None:
        self._core = core
        self._readers: set[asyncio.Queue[Event | None]] = set()
        self._task: asyncio.Task[None] | None = None
        self._flag_until = 0.0

    async def events(self) -> AsyncGenerator[Event, None]:
        """Yields events until the feed closes. A `sync` event says that some may have been missed."""
        reader: asyncio.Queue[Event | None] = asyncio.Queue()
        self._readers.add(reader)
        if self._task is None or self._task.done():
            self._flag_until = 0
            self._task = asyncio.create_task(self._follow())
        elif self._flag_until:
            reader.put_nowait(self._sync)
        try:
            while (event := await reader.get()) is not None:
                yield event
        finally:
            self._readers.remove(reader)

    async def close(self) -> None:
        """Ends every reader's stream and stops polling."""
        for reader in self._readers:
            reader.put_nowait(None)
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    @property
    def _sync(self) -> Event:
        return Event("sync", self._core.catalog.name)

    async def _follow(self) -> None:
        core, seen = self._core, 0
        skipped: dict[int, float] = {}  # numbers whose transaction may yet commit, and when they were missed
        while self._readers:
            rows = []
            with contextlib.suppress(StoreError):
                if core.now() > self._flag_until - _FLAG_LASTS + _RENEW_EVERY:
                    last, now = await core.transact(_renew)
                    if now > self._flag_until:  # the flag had expired, so changes went unlogged
                        seen = last
                        self._tell(self._sync)
                    self._flag_until = now + _FLAG_LASTS
                rows = await core.store.read(
                    partial(changes.after, seq=seen, limit=MOST_UNREAD // 2, skipped=[*skipped])
                )
            for seq, project, type, *about in rows:
                if seq - seen + len(skipped) > MOST_UNREAD:
                    skipped.clear()
                    self._tell(self._sync)
                else:
                    skipped |= dict.fromkeys(range(seen + 1, seq), core.now())
                skipped.pop(seq, None)
                seen = max(seen, seq)
                if project == core.project:
                    self._tell(Event(type, core.catalog.name, *about))
            skipped = {seq: since for seq, since in skipped.items() if core.now() - since < _LOG_LASTS}
            await asyncio.sleep(_LOOK_EVERY if len(rows) < MOST_UNREAD // 2 else 0.01)

    def _tell(self, event: Event) -> None:
        for reader in self._readers:
            if reader.qsize() >= MOST_UNREAD:
                while not reader.empty():
                    reader.get_nowait()
                reader.put_nowait(self._sync)
            reader.put_nowait(event)


def _renew(tx: Tx) -> tuple[int, float]:
    flags.put(tx.db, tx.core.project, changes.LISTENED, tx.now + _FLAG_LASTS)
    changes.trim(tx.db, tx.now - _LOG_LASTS)
    return changes.last(tx.db), tx.now
