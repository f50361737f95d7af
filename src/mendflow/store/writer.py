"""One writer, many runs per commit. It commits whatever is pending, and never waits for a batch to fill.

Where the database runs several transactions at once, a run's blind writes (see `locking`) have a line of their own,
so that they never wait behind work that waits for a lock. Work that waits long for one is set aside, so that a
process which froze while it held the lock delays nothing else.
"""

import asyncio
import contextlib
import logging
import random
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from mendflow.base.steady_clock import elapsed
from mendflow.store import batches, locking
from mendflow.store.batches import Failed, Write
from mendflow.store.database import Busy, Database, Db, Locks, ReadOnly, StoreError
from mendflow.store.locking import PROJECT, Blind, Locked, NeedsLocks
from mendflow.store.queries.formats import NewerStore

__all__ = ["Write", "Writer"]

T = TypeVar("T")

log = logging.getLogger("mendflow.store")

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.5
_LONGEST_ASIDE = 1
_LONGEST_TURN = 0.1  # with the locks. It must end well before those who wait for them give up
_SMALL_BATCH = 4  # a second batch sets out only beside a smaller one; with many runs, one large batch is cheaper
_WHOLE_PROJECT = frozenset({PROJECT})
_WRITE, _WAITS, _PERSISTENT = attrgetter("write"), attrgetter("waits"), attrgetter("persistent")


class _Job(msgspec.Struct, eq=False):
    prepare: Callable[[], Write] | None
    write: Write | None
    done: asyncio.Future[Any]
    persistent: bool
    locks: frozenset[str] = _WHOLE_PROJECT  # those that it is known to need
    is_patient: bool = True
    waits: int = 0  # how often it has found its locks taken


class _NextTurn:
    """Awaiting it is `asyncio.sleep(0)` at a tenth of the cost."""

    __await__: Any = (None,).__iter__


_NEXT_TURN = _NextTurn()


class _Line:
    """Jobs that wait, and the tasks that commit them a batch at a time."""

    def __init__(self, commit: Callable[[list[_Job]], Awaitable[None]], at_once: int) -> None:
        self.pending: list[_Job] = []
        self.under_way: list[list[_Job]] = []
        self._commit = commit
        self._loop = asyncio.get_running_loop()
        self._bells: list[asyncio.Future[None]] = []
        self._closing = False
        self._set_aside = 0
        self._tasks = [self._loop.create_task(self._serve()) for _ in range(at_once)]

    def add(self, job: _Job) -> None:
        if self._bells and not self.pending:
            self._ring()
        self.pending.append(job)

    def add_later(self, jobs: list[_Job], seconds: float) -> None:
        def add() -> None:
            self._set_aside -= 1
            for job in jobs:
                self.add(job)

        self._set_aside += 1
        self._loop.call_later(seconds, add)

    async def close(self) -> None:
        self._closing = True
        while self._bells:
            self._ring()
        for task in self._tasks:
            await task

    def _ring(self) -> None:
        if not (bell := self._bells.pop()).done():
            bell.set_result(None)

    async def _serve(self) -> None:
        was_rung = False
        while self.pending or not self._closing or self._set_aside:
            if not self.pending or (self.under_way and len(self.under_way[0]) >= _SMALL_BATCH and not self._closing):
                self._bells.append(bell := self._loop.create_future())
                await bell
                was_rung = True
                continue
            # Runs that were just started add their first step. The one that rang the bell has done so.
            if not all(map(_PERSISTENT, self.pending[was_rung:])):
                await _NEXT_TURN
            was_rung = False
            batch, self.pending = self.pending, []
            if not (batch := _prepared(batch)):
                continue
            self.under_way.append(batch)
            await self._commit(batch)
            # The runs just woken can finish a quick step and join the next batch. Waiting for them to wake the writer
            # would cost one more iteration of the event loop. Among many runs, that one makes the batches fuller.
            await _NEXT_TURN
            if len(batch) > 1:
                await _NEXT_TURN
            self.under_way.remove(batch)
            batch.clear()  # its results may hold large values, and the next batch may be long in coming


class Writer:
    """Commits many jobs in one transaction. A job may run more than once, so it must change only the database."""

    def __init__(self, database: Database) -> None:
        self.project: str | None = None  # whose rows it writes. Without one, each transaction locks the whole store
        self.commits = 0
        self.attempts = 0  # at a locked transaction; what one has read holds only while this stays the same
        self.outage: StoreError | None = None
        self.outdated: NewerStore | None = None
        # Called last in each transaction, which it may abort by raising `StoreError`.
        self.guard: Callable[[Db], None] | None = None
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._closing = False
        self._persisting = True
        self._pause = _FIRST_PAUSE
        self._locked = _Line(self._commit_locked, 1)
        self._has_blind_line = database.blind_writers > 0
        self._blind = _Line(self._commit_blind, database.blind_writers)

    def submit(
        self, work: Callable[[Db], T], *, sharing: tuple[str, ...] | None = None, patient: bool = True
    ) -> asyncio.Future[T]:
        """Queues `work`. The future has its result once it is on disk; if it raises, only its own changes are undone.

        With `sharing`, all of it is one `locking.sharing` block of those names. Work that will be found again if it is
        left undone need not be `patient`: it then fails with `Busy` when its locks stay taken.
        """

        def narrowly(db: Db) -> T:
            with locking.sharing(db, *sharing or ()):
                return work(db)

        write, locks = (Write(work), _WHOLE_PROJECT) if sharing is None else (Write(narrowly), frozenset(sharing))
        return self._add(
            self._locked, _Job(None, write, self._loop.create_future(), False, locking.widened(locks), patient)
        )

    def submit_late(
        self,
        prepare: Callable[[], Write],
        *,
        persistent: bool,
        after: asyncio.Future[Any] | None = None,
        ready: asyncio.Future[Any] | None = None,
    ) -> asyncio.Future[Any]:
        """Queues a run's job, which `prepare` builds when the batch is formed, and only once `after` is done.

        It sets out once `ready` is done, and may overtake any other. A persistent one is retried through an outage.
        """
        job = _Job(prepare, None, asyncio.Future(loop=self._loop), persistent)
        if ready is not None:
            ready.add_done_callback(lambda _: self._add_late(job, after))
            return job.done
        return self._add_late(job, after) if self._has_blind_line else self._add(self._locked, job)

    def _add_late(self, job: _Job, after: asyncio.Future[Any] | None) -> asyncio.Future[Any]:
        if not self._has_blind_line:
            return self._add(self._locked, job)
        if after is None or after.done():
            return self._add(self._blind, job)
        after.add_done_callback(lambda _: self._add(self._blind, job))
        return job.done

    async def catch_up(self) -> None:
        """Returns once the fate of every job that has set out is known, and its callbacks have run."""
        lines = (self._locked, self._blind)
        if waiting := [job.done for line in lines for batch in line.under_way for job in batch]:
            await asyncio.wait(waiting)

    def note_newer(self, newer: NewerStore) -> None:
        """Says once that a later release has migrated the store."""
        if self.outdated is None:
            log.error("%s", newer)
            self.outdated = newer

    def stop_persisting(self) -> None:
        """Lets persistent jobs fail in an outage from now on, so that shutdown need not wait for the store."""
        self._persisting = False

    async def close(self) -> None:
        """Refuses new jobs and waits for the pending ones."""
        self._closing, self._persisting = True, False
        await self._blind.close()  # first, as it hands jobs on
        await self._locked.close()

    def _add(self, line: _Line, job: _Job) -> asyncio.Future[Any]:
        if self._closing:
            _fail(job, StoreError("The store is closed"))
        else:
            line.add(job)
        return job.done

    async def _commit_blind(self, batch: list[_Job]) -> None:
        """Whatever is not blind, or fails for any reason, goes to the locked line, which can tell what is wrong."""
        jobs, rehearsed, results = list[_Job](), list[tuple[Write, Blind]](), list[Any]()
        for job in batch:
            assert job.write is not None
            try:
                if self.project is None or self.guard is not None or self.outage is not None:
                    raise NeedsLocks
                blind, result = batches.rehearse(job.write)
            except NeedsLocks as need:
                job.locks = locking.widened(need.names)
                self._locked.add(job)
            except Exception:
                job.locks = frozenset()
                self._locked.add(job)
            else:
                jobs.append(job)
                rehearsed.append((job.write, blind))
                results.append(result)
        if not jobs:
            return
        try:
            await self._transact(lambda db: batches.blindly(db, rehearsed), {})
        except Exception as error:
            for job in jobs:
                if isinstance(error, StoreError) and error.fate_unknown:
                    _fail(job, error)
                else:
                    job.locks, job.waits = frozenset(), int(isinstance(error, Busy))
                    self._locked.add(job)
        else:
            self._finish(jobs, results)

    async def _commit_locked(self, batch: list[_Job]) -> None:
        apart = False
        while batch:
            try:
                if self._has_blind_line:
                    # One job must not waste locks that were hard to get, or a busy store would commit nothing.
                    await self._commit_some(batch, apart := apart or any(map(_WAITS, batch)))
                    continue
                results: list[Any] = []  # this database has only the one lock
                await self._transact(partial(self._apply_all, batch, apart, results), None)
            except NeedsLocks as need:  # all are taken before the first read, so it begins again
                for job in batch:
                    job.locks = locking.widened(job.locks | need.names)
            except Exception as error:
                if not (apart or isinstance(error, StoreError)):
                    apart = True
                    continue
                outage = error if isinstance(error, StoreError) else StoreError(repr(error))
                batch[:] = self._keep(batch, outage, persistent=self._persisting and not outage.fate_unknown)
                if batch:
                    await self._sit_out(outage)
            else:
                return self._finish(batch, results)
        return None

    def _set_aside(self, batch: list[_Job], busy: Busy, suspects: list[_Job]) -> None:
        """Takes the jobs whose locks another process holds out of the batch, so that the others need not wait.

        A row's lock has no name, so all the `suspects` are taken to need it.
        """
        taken = None if busy.names is None else locking.of_project(str(self.project), busy.names)
        blocked = list(suspects) if taken is None else [job for job in batch if job.locks & taken]
        aside = set(blocked)
        batch[:] = [job for job in batch if job not in aside]
        for job in blocked:
            job.waits += 1
            if not job.is_patient:
                _fail(job, Busy(taken))
        if not (blocked := [job for job in blocked if job.is_patient]):
            return
        if taken is None:  # they come back at different times, as only one may need that row
            for job in blocked:
                self._locked.add_later([job], random.uniform(0, _LONGEST_ASIDE))
        else:
            self._locked.add_later(blocked, min((min(job.waits for job in blocked) - 1) * _FIRST_PAUSE, _LONGEST_ASIDE))

    async def _commit_some(self, batch: list[_Job], apart: bool) -> None:
        """Commits the jobs that fit into one short turn with the locks, and takes them out of the batch."""
        names = locking.widened(self._fit(batch) | (_WHOLE_PROJECT if self.project is None else frozenset()))
        done: dict[_Job, Any] = {}  # it outlasts a commit whose reply is lost
        untried: deque[_Job] = deque()

        def apply(plain: Db) -> None:
            nonlocal untried
            self.attempts += 1
            done.clear()
            untried = deque(batch)
            db, until, has_missed = Locked(plain, names), elapsed() + _LONGEST_TURN, False
            for result in batches.in_turn(db, list(map(_WRITE, batch)), apart=apart):
                job = untried.popleft()
                if type(result) is NeedsLocks:  # it goes on, so that one attempt finds a lock for each job
                    job.locks, has_missed = locking.widened(job.locks | result.names), True
                else:
                    done[job] = result
                if elapsed() > until:
                    break
            if has_missed and not (apart and done):
                raise NeedsLocks
            if self.guard is not None:
                self.guard(db)

        try:
            await self._transact(apply, None if self.project is None else locking.of_database(self.project, names))
        except Busy as busy:  # apart, each job's statements are sent before the next job begins
            self._set_aside(batch, busy, [untried[0]] if apart and untried else batch)
        else:
            batch[:] = [job for job in batch if job not in done]
            self._finish(list(done), list(done.values()))

    def _apply_all(self, batch: list[_Job], apart: bool, results: list[Any], db: Db) -> None:
        """One attempt at a transaction under the only lock. Its results outlast a commit whose reply is lost."""
        self.attempts += 1
        writes = [*map(_WRITE, batch)]
        results[:] = batches.in_turn(db, writes, apart=True) if apart else batches.all_or_none(db, writes)
        if self.guard is not None:
            self.guard(db)

    def _fit(self, batch: list[_Job]) -> frozenset[str]:
        """Gives the locks of a batch, after leaving for the next one the jobs that would make them too many."""
        names = batch[0].locks
        for count, job in enumerate(batch):
            if len(names | job.locks) > locking.MOST_NAMES and PROJECT not in names:
                self._locked.pending[:0], batch[count:] = batch[count:], []
                break
            names |= job.locks
        return names

    async def _transact(self, work: Callable[[Db], None], locks: Locks | None) -> None:
        """If the commit's reply is lost, keeps asking the database whether it took effect."""
        try:
            await (self._database.transact(work) if locks is None else self._database.transact(work, locks))
        except StoreError as error:
            if error.landed is None:
                raise
            while (landed := await _unless_out(error.landed)) is None:
                if not self._persisting:
                    raise
                await self._sit_out(error)
            self.outage = None
            if not landed:
                raise StoreError(str(error)) from None

    def _finish(self, jobs: list[_Job], results: list[Any]) -> None:
        self.commits += 1
        self.outage, self._pause = None, _FIRST_PAUSE
        for job, result in zip(jobs, results, strict=True):
            if type(result) is Failed:
                if type(result.error) is NewerStore:
                    self.note_newer(result.error)
                _fail(job, result.error)
            elif not job.done.done():
                assert job.write is not None
                try:
                    for call in job.write.then:
                        call(result)
                except Exception as error:
                    _fail(job, error)
                else:
                    job.done.set_result(result)
            job.prepare = job.write = None  # so that a run's data is freed with the run, not with the next batch

    def _keep(self, jobs: list[_Job], outage: StoreError, *, persistent: bool) -> list[_Job]:
        """Notes an outage and fails the jobs. With `persistent`, the persistent jobs are kept and returned."""
        if self.outage is None and not isinstance(outage, ReadOnly):
            log.error("%s. New work is refused, and work in progress waits.", outage)
        self.outage = outage
        for job in jobs:
            if not (persistent and job.persistent):
                _fail(job, outage)
        return [job for job in jobs if not job.done.done()]

    async def _sit_out(self, outage: StoreError) -> None:
        for line in (self._locked, self._blind):
            line.pending = self._keep(line.pending, StoreError(str(outage)), persistent=True)
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        await asyncio.sleep(self._pause)


async def _unless_out(ask: Callable[[], Any]) -> Any:
    with contextlib.suppress(StoreError):
        return await ask()
    return None


def _prepared(jobs: list[_Job]) -> list[_Job]:
    """Builds the writes that are built late, and leaves out the jobs for which that fails."""
    ready = []
    for job in jobs:
        try:
            if job.write is None and job.prepare is not None:
                job.write = job.prepare()
            ready.append(job)
        except Exception as error:
            _fail(job, error)
    return ready


def _fail(job: _Job, error: Exception) -> None:
    with contextlib.suppress(asyncio.InvalidStateError):
        job.done.set_exception(error)
        job.done.exception()  # nobody has to be waiting
