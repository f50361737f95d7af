"""One writer, many runs per commit. It commits whatever is pending, and never waits for a batch to fill."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec

from mendflow.store.database import Database, Db, StoreError
from mendflow.store.queries import journal
from mendflow.store.queries.runs import LostFence

T = TypeVar("T")

log = logging.getLogger("mendflow.store")

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.5
_FENCES_AT_ONCE = 256


class Write(msgspec.Struct):
    """One job's part of a transaction: journal records, other work, or both."""

    work: Callable[[Db], Any] | None
    records: journal.Changes | None = None  # written before any job's work, so that a batch's rows lie together
    fence: tuple[str, int] | None = None  # a run and its fence; nothing is written if that claim no longer holds


class _Job(msgspec.Struct):
    prepare: Callable[[], Write] | None
    write: Write | None
    done: asyncio.Future[Any]
    persistent: bool


class _Failed(NamedTuple):
    error: Exception


class Writer:
    """Commits many jobs in one transaction. A job may run more than once, so it must change only the database."""

    def __init__(self, database: Database) -> None:
        self.commits = 0
        self.outage: StoreError | None = None
        # Called last in each transaction, which it may abort by raising `StoreError`.
        self.guard: Callable[[Db], None] | None = None
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._pending: list[_Job] = []
        self._bell: asyncio.Future[None] | None = None
        self._closing = False
        self._persisting = True
        self._pause = _FIRST_PAUSE
        self._task = self._loop.create_task(self._serve())

    def submit(self, work: Callable[[Db], T]) -> asyncio.Future[T]:
        """Queues `work`. The future has its result once it is on disk; if it raises, only its own changes are
        undone."""
        return self._add(_Job(None, Write(work), self._loop.create_future(), False))

    def submit_late(self, prepare: Callable[[], Write], *, persistent: bool) -> asyncio.Future[Any]:
        """Queues a job that `prepare` builds when the batch is formed. A persistent job is retried through an
        outage."""
        return self._add(_Job(prepare, None, self._loop.create_future(), persistent))

    def stop_persisting(self) -> None:
        """Lets persistent jobs fail in an outage from now on, so that shutdown need not wait for the store."""
        self._persisting = False

    async def close(self) -> None:
        """Refuses new jobs and waits for the pending ones."""
        self._closing, self._persisting = True, False
        self._ring()
        await self._task

    def _add(self, job: _Job) -> asyncio.Future[Any]:
        if self._closing:
            _fail(job, StoreError("The store is closed"))
        else:
            if not self._pending:
                self._ring()
            self._pending.append(job)
        return job.done

    def _ring(self) -> None:
        if self._bell is not None and not self._bell.done():
            self._bell.set_result(None)

    async def _serve(self) -> None:
        while self._pending or not self._closing:
            if not self._pending:
                self._bell = self._loop.create_future()
                await self._bell
                continue
            if not all(job.persistent for job in self._pending):
                await asyncio.sleep(0)  # runs that were just started add their first step
            batch, self._pending = self._pending, []
            batch = [job for job in batch if _prepared(job)]
            while batch:
                try:
                    await self._commit(batch)
                    self.outage, self._pause, batch = None, _FIRST_PAUSE, []
                except Exception as error:
                    outage = error if isinstance(error, StoreError) else StoreError(repr(error))
                    if batch := self._keep(batch, outage, persistent=self._persisting and not outage.fate_unknown):
                        await self._sit_out(outage)
            # Yield twice, so that the runs just woken can finish a quick step and join the next batch. Waiting for them
            # to wake the writer would cost a third iteration of the event loop.
            await asyncio.sleep(0)
            await asyncio.sleep(0)

    async def _commit(self, batch: list[_Job]) -> None:
        writes = [job.write for job in batch if job.write is not None]
        try:
            results = await self._transact(_all_or_none, writes)
        except StoreError:
            raise
        except Exception:
            results = await self._transact(_apart, writes)
        self.commits += 1
        for job, result in zip(batch, results, strict=True):
            if type(result) is _Failed:
                _fail(job, result.error)
            elif not job.done.done():
                job.done.set_result(result)

    async def _transact(self, how: Callable[[Db, list[Write]], list[Any]], writes: list[Write]) -> list[Any]:
        """Commits the writes. If the commit's reply is lost, keeps asking the database whether it took effect."""
        results: list[Any] = []

        def work(db: Db) -> None:
            results[:] = how(db, writes)
            if self.guard is not None:
                self.guard(db)

        try:
            await self._database.transact(work)
        except StoreError as error:
            if error.landed is None:
                raise
            while (landed := await _unless_out(error.landed)) is None:
                if not self._persisting:
                    raise
                await self._sit_out(error)
            if not landed:
                raise StoreError(str(error)) from None
        return results

    def _keep(self, jobs: list[_Job], outage: StoreError, *, persistent: bool) -> list[_Job]:
        """Notes an outage and fails the jobs. With `persistent`, the persistent jobs are kept and returned."""
        if self.outage is None:
            log.error("%s. New work is refused, and work in progress waits.", outage)
        self.outage = outage
        for job in jobs:
            if not (persistent and job.persistent):
                _fail(job, outage)
        return [job for job in jobs if not job.done.done()]

    async def _sit_out(self, outage: StoreError) -> None:
        self._pending = self._keep(self._pending, StoreError(str(outage)), persistent=True)
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        await asyncio.sleep(self._pause)


async def _unless_out(ask: Callable[[], Any]) -> Any:
    with contextlib.suppress(StoreError):
        return await ask()
    return None


def _prepared(job: _Job) -> bool:
    if job.prepare is not None:
        try:
            job.write = job.prepare()
        except Exception as error:
            _fail(job, error)
    return job.write is not None


def _fail(job: _Job, error: Exception) -> None:
    with contextlib.suppress(asyncio.InvalidStateError):
        job.done.set_exception(error)
        job.done.exception()  # nobody has to be waiting


def _lost(db: Db, writes: list[Write]) -> set[tuple[str, int]]:
    """The claims that no longer hold."""
    claims = {write.fence for write in writes if write.fence is not None}
    ids = [id for id, _ in claims]
    for first in range(0, len(ids), _FENCES_AT_ONCE):
        some = ids[first : first + _FENCES_AT_ONCE]
        size = 1 << (len(some) - 1).bit_length()  # few sizes, so that few statements are prepared
        claims.difference_update(db.rows(_claims_among(size), some + some[:1] * (size - len(some))))
    return claims


@functools.cache
def _claims_among(size: int) -> str:
    return f"SELECT id, fence FROM runs WHERE id IN ({', '.join('?' * size)}) AND coalesce(owner, '') != ''"


def _all_or_none(db: Db, writes: list[Write]) -> list[Any]:
    """Runs the writes without savepoints, which cost time. If one fails, `_apart` runs the batch again with them."""
    lost = _lost(db, writes)
    journal.write(db, [each.records for each in writes if each.records is not None and each.fence not in lost])
    return [_Failed(LostFence()) if each.fence in lost else each.work and each.work(db) for each in writes]


def _apart(db: Db, writes: list[Write]) -> list[Any]:
    results = []
    for write in writes:
        db.execute("SAVEPOINT job")
        try:
            try:
                (result,) = _all_or_none(db, [write])
            finally:
                db.flush()
        except Exception as error:
            if db.is_outage(error):
                raise
            db.execute("ROLLBACK TO job")
            result = _Failed(error)
        db.execute("RELEASE job")
        results.append(result)
    return results
