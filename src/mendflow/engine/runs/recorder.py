"""Hands one run's records to the writer. All that the run gathered since its last commit is one piece of work."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from mendflow.base import bulky
from mendflow.base.values import Json
from mendflow.engine.runs import journals
from mendflow.engine.runs.cache import Journal
from mendflow.engine.transaction import Tx, TxCore
from mendflow.journal.records import Ended, Started
from mendflow.journal.scopes import Unwritten
from mendflow.store.database import Db
from mendflow.store.long_texts import in_pieces
from mendflow.store.packing import Packer
from mendflow.store.queries.runs import RunRow
from mendflow.store.writer import Write


class Recorder:
    """Collects a run's unwritten records and staged work, and commits them under the run's fence."""

    __slots__ = ("_accepting", "_core", "_last", "_next", "_row", "_staged", "_then", "packer", "texts", "unwritten")

    def __init__(self, core: TxCore, row: RunRow) -> None:
        self.unwritten = Unwritten(row.fence << 32)  # so that the records of later claims sort later
        self.packer = Packer(core.vault, row.id, {})
        self.texts: dict[str, str] | None = None  # a body's run keeps its long texts in pieces, and these are they
        self._core = core
        self._row = row
        self._staged: list[Callable[[Tx], object]] = []
        self._then: list[Callable[[Any], object]] = []
        self._next: asyncio.Future[Any] | None = None  # the commit that is still gathering
        self._last: asyncio.Future[Any] | None = None
        self._accepting: asyncio.Future[Any] | None = None

    @property
    def refusal(self) -> BaseException | None:
        """The error that kept a new run from being stored, or None."""
        return self._accepting.exception() if self._accepting is not None and self._accepting.done() else None

    def accept(self, then: Callable[[Any], object]) -> asyncio.Future[Any]:
        """Stores a new run, with whatever it records before the writer's next batch. `then` is as in `commit_then`."""
        self._then.append(then)
        self.stage(lambda tx: tx.insert(self._row))
        self._accepting = self._next = self._core.store.writer.submit_late(self._prepare, persistent=False)
        return self._accepting

    def hand_over(self) -> None:
        """Leaves the records to a later claim. A late commit here must not take that claim's changes."""
        self.unwritten = Unwritten()

    def take_over(self, journal: Journal) -> None:
        """Goes on with the records of the claim before."""
        journal.records.unwritten.seq = self.unwritten.seq
        self.unwritten, self.packer, self.texts = journal.records.unwritten, journal.packer, journal.texts

    def stage(self, work: Callable[[Tx], object]) -> None:
        """Adds work to the transaction of the next commit."""
        self._staged.append(work)

    def commit(self) -> asyncio.Future[Any]:
        """Returns a future that is done once everything recorded and staged so far is on disk."""
        if self._next is not None:
            return self._next
        if self.unwritten.changes or self._staged:
            ready = self._packing_ahead() if bulky.held else None
            self._next = self._core.store.writer.submit_late(
                self._prepare, persistent=True, after=self._last, ready=ready
            )
            return self._next
        if self._last is not None and (not self._last.done() or self._last.exception()):
            return self._last
        return asyncio.ensure_future(asyncio.sleep(0))

    def commit_then(self, call: Callable[[Any], None]) -> asyncio.Future[Any]:
        """Commits a record that was just put. `call` comes once it is on disk, and before the future is done."""
        self._then.append(call)
        if self._next is None:
            ready = self._packing_ahead() if bulky.held else None
            self._next = self._core.store.writer.submit_late(
                self._prepare, persistent=True, after=self._last, ready=ready
            )
        return self._next

    async def pack_ahead(self, *values: Json) -> None:
        """Packs those of the values that are bulky in a thread, so that they cost little when they are stored."""
        if heavy := list(filter(bulky.is_bulky, values)):
            with contextlib.suppress(Exception):  # the commit meets the same error, and reports it
                self.packer.learn(await self._core.pack_ahead(self.packer, heavy))

    def _packing_ahead(self) -> asyncio.Future[None] | None:
        values = [record.value for record in self.unwritten.changes.values() if record and bulky.is_bulky(record.value)]
        return asyncio.ensure_future(self.pack_ahead(*values)) if values else None

    def _prepare(self) -> Write:
        earlier, done = self._last, self._next
        assert done is not None
        self._last, self._next = done, None
        then, self._then = self._then, []
        if earlier is not None and earlier.done() and (error := earlier.exception()):
            raise error  # the journal must have no gap
        changes, self.unwritten.changes = self.unwritten.changes, {}
        records = journals.packed(self.packer, self._row.id, changes)
        if self.texts is not None and self.packer.has_cut:
            for record in changes.values():
                if type(record) is Started or type(record) is Ended:
                    record.value = in_pieces(record.value, self.texts)
        fence = None if done is self._accepting else (self._row.id, self._row.fence)
        if not self._staged:
            return Write(None, records, fence, then)
        staged, self._staged = self._staged, []
        return Write(partial(self._write, staged), records, fence, [*then, self._core.publish])

    def _write(self, staged: list[Callable[[Tx], object]], db: Db) -> Tx:
        tx = Tx(self._core, db, self._core.agreed_now(db), self.packer.known)
        for work in staged:
            work(tx)
        tx.finish()
        return tx
