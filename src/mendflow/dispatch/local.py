"""Dispatch on one machine. A process owns its runs while it holds a lock, so a dead owner is soon noticed."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable
from functools import partial

from mendflow.base.context import variables_for_run
from mendflow.base.values import new_id
from mendflow.dispatch.contract import HeldRun, News, Survey, Worker
from mendflow.dispatch.following import Following
from mendflow.store import Store
from mendflow.store.database import Busy, Db, StoreError
from mendflow.store.queries import formats, owners, runs, timers
from mendflow.store.queries.runs import RunRow
from mendflow.store.queries.timers import Timer

log = logging.getLogger("mendflow.dispatch")

POLL_SECONDS = 0.1  # how soon what other processes wrote is noticed
_ROOT_RUNS_POLLED_A_SECOND = 10_000  # each costs a look-up, so very many are polled less often
_STALLED_AFTER = 15
_PAUSE_AFTER_FAULT = 5
_LAST_WRITES_SECONDS = 5


class LocalDispatcher:
    """A `Dispatcher` that polls the store, claims due runs and advances them in this process."""

    def __init__(self, store: Store, project: str, worker: Worker, *, everything: bool) -> None:
        self.owner = new_id()
        self._loop = asyncio.get_running_loop()
        self._store = store
        self._project = project
        self._worker = worker
        self._following = Following(everything=everything)
        self._takeovers: dict[str, asyncio.Task[None]] = {}  # by the owner that has lost its lock
        self._held: dict[str, HeldRun] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._permits: dict[str, int] = {}  # how many held runs use each
        self._backlog = False  # some due runs found no free permit
        self._held_back = False  # some due runs may start once another ends
        self._seems_dead = False  # it lacks its lock, so others would take over any run in the middle of a step
        self._stuck_since: float | None = None  # the start of the first tick that has not succeeded
        self._idlers: list[asyncio.Future[None]] = []
        self._bell = asyncio.Event()
        self._closing = False
        self._polled_at = float("-inf")
        self._checked_at = float("-inf")  # when it last looked for dead owners and a newer store
        self._retiring: asyncio.Task[None] | None = None
        self._serving: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Takes the owner's lock and starts the polling loop."""
        await self._store.database.hold(self.owner)
        self._serving = asyncio.create_task(self._serve())

    def follow(self, root_run: str) -> None:
        """Also advances this root run and the runs that it causes."""
        self._following.add(root_run)
        self._bell.set()

    def following_everything(self) -> contextlib.AbstractContextManager[None]:
        """Advances all of the project's runs and timers while the block lasts."""
        self._bell.set()
        return self._following.everything()

    def reserve(self, row: RunRow) -> bool:
        """Makes this process the owner of a new run, if a permit is free and no other run waits for one."""
        self._following.add(row.root_run)
        if self._backlog or self._closing or len(self._permits) >= self._worker.permits:
            self._backlog = True
            return False
        row.owner, row.fence, row.status, row.wake_at = self.owner, 1, "running", None
        return True

    def adopter(self, row: RunRow) -> str | None:
        """This process's owner id if it can advance the new run at once, and otherwise None."""
        is_followed = row.root_run in self._following
        return self.owner if is_followed and not self._closing and (row.awaited or not self._backlog) else None

    def hold(self, run: HeldRun) -> asyncio.Task[None]:
        """Starts a task that advances a claimed run and holds its permit."""
        if self._closing:
            run.suspend()
        self._held[run.row.id] = run
        self._permits[run.row.permit] = self._permits.get(run.row.permit, 0) + 1
        task = asyncio.Task(self._advance(run), loop=self._loop, context=variables_for_run())
        self._tasks.add(task)
        return task

    def holding(self, id: str) -> HeldRun | None:
        """The run with that id, if this process is advancing it."""
        return self._held.get(id)

    def hear(self, news: News) -> None:
        """Starts the adopted runs, passes wake-ups to the runs held here, and looks for due work."""
        for row in news.adopted:
            self.hold(self._worker.take(row))
        for wake in news.wakes:
            if run := self._held.get(wake.run):
                run.wake(wake)
        if news.due or news.wakes:
            self._bell.set()

    def outage(self) -> str | None:
        """Why the polling loop is stalled, or None if it is healthy. The watchdog asks from a reader's thread."""
        if self._store.writer.outdated is not None:
            return str(self._store.writer.outdated)
        if self._serving is None or self._serving.done():
            return "The dispatcher has stopped"
        if self._seems_dead:
            return "This process takes no new runs until it gets back the connection that shows it to be alive"
        stuck = 0 if self._stuck_since is None else self._loop.time() - self._stuck_since
        return f"The dispatcher has made no progress for {stuck:.0f}s" if stuck > _STALLED_AFTER else None

    async def idle(self) -> None:
        """Waits until this process advances no run and none is due for it."""
        if self._store.writer.outdated is not None:
            raise self._store.writer.outdated
        self._idlers.append(idler := self._loop.create_future())
        self._polled_at = self._checked_at = float("-inf")
        self._bell.set()
        await idler

    def wind_down(self) -> None:
        """Stops claiming runs, and stops the held ones from starting further steps."""
        self._closing = True
        for run in list(self._held.values()):
            run.suspend()

    async def close(self, grace: float) -> None:
        """Gives running attempts `grace` seconds, abandons the rest, and releases the runs and the owner's lock."""
        self._closing = True
        self._bell.set()
        if self._serving is None:
            return
        await self._serving
        for task in filter(None, (*self._takeovers.values(), self._retiring)):
            task.cancel()
        for abandon, seconds in ((False, grace), (True, _LAST_WRITES_SECONDS)):
            for run in list(self._held.values()):
                run.suspend(abandon=abandon)
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=seconds)
        if self._tasks:  # the store is unavailable; the next process recovers these runs
            self._store.writer.stop_persisting()
            await asyncio.wait(self._tasks)
        await self._store.database.let_go(self.owner)

    async def _advance(self, run: HeldRun) -> None:
        row = run.row
        try:
            await run.advance()
        finally:
            self._tasks.discard(asyncio.current_task(self._loop))
            if self._held.get(row.id) is run:
                del self._held[row.id]
            self._permits[row.permit] -= 1
            if not self._permits[row.permit]:
                del self._permits[row.permit]
            if self._backlog or self._held_back or (self._idlers and not self._held):
                self._bell.set()

    async def _serve(self) -> None:
        while not self._closing:
            self._bell.clear()
            self._stuck_since = self._stuck_since or self._loop.time()
            self._seems_dead = self._store.database.has_lost(self.owner)
            self._backlog |= self._seems_dead
            try:
                await self._following.prune(self._store, (run.row.root_run for run in self._held.values()))
                pause = await self._tick()
                self._stuck_since = None
            except Exception as error:
                if not isinstance(error, StoreError):  # the writer reports those
                    log.exception("Dispatch failed, and will be tried again")
                self._wake_idlers(error)
                pause = _PAUSE_AFTER_FAULT
            if (outdated := self._store.writer.outdated) is not None:
                self._wake_idlers(outdated)
                self._retiring = asyncio.create_task(self._retire())
                return
            if self._store.database.shared:
                poll = max(POLL_SECONDS, len(self._following) / _ROOT_RUNS_POLLED_A_SECOND)
                pause = poll if pause is None else min(pause, poll)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._bell.wait()
            await asyncio.sleep(0)

    async def _retire(self) -> None:
        """Leaves its runs to the processes of a newer release, each as soon as its attempts in flight have ended."""
        self.wind_down()
        while self._tasks:
            await asyncio.wait(self._tasks)
        await self._store.database.let_go(self.owner)

    async def _tick(self) -> float | None:
        """Starts what is due. Gives the seconds until more is."""
        if self._store.database.shared and (tick := self._loop.time()) - self._polled_at >= POLL_SECONDS:
            self._polled_at = tick
            await self._poll()
        most = min(self._worker.permits - len(self._permits), Survey.BATCH)
        root_runs = self._following.root_runs()

        def look(db: Db) -> tuple[Survey, list[Timer]]:
            pending = timers.earliest(db, self._project, Survey.BATCH) if root_runs is None else []
            return self._worker.survey(db, root_runs, most), pending

        # A claim checks again what was found. Only the answer that nothing is left needs a snapshot.
        is_exact = bool(self._idlers)
        found, pending = await (self._store.read if is_exact else self._store.glance)(look)
        if self._seems_dead:
            return None
        now = self._worker.now()
        self._backlog, self._held_back = found.backlog, found.held_back
        for root_run in found.ahead:
            self.follow(root_run)
        ringing = [timer for timer in pending if timer.due <= now]
        if found.due or ringing:
            await asyncio.gather(self._claim(found.due, found.locks), *map(self._fire, ringing))
            return 0
        if is_exact and not (self._held or self._takeovers or self._bell.is_set()):
            self._wake_idlers()
        times = [time for time in (found.next_at, pending[0].due if pending else None) if time is not None]
        return max(min(times) - now, 0) if times else None

    async def _claim(self, ids: list[str], locks: Iterable[str] = ()) -> None:
        """Passes over the runs whose gate another process keeps locked. They stay due."""
        busy = frozenset[str]()
        while ids:
            claim = partial(self._worker.claim, ids=ids, owner=self.owner, busy=busy)
            try:
                rows = await self._store.write(claim, sharing=tuple(set(locks) - busy), patient=False)
            except Busy as taken:
                if taken.names is None or taken.names <= busy:
                    return
                busy |= taken.names
            else:
                for row in rows:
                    self.hold(self._worker.take(row))
                return

    async def _fire(self, timer: Timer) -> None:
        try:
            await self._worker.fire(timer)
        except Busy:  # it stays due, unless the process that holds the lock is firing it
            pass
        except Exception:
            log.exception("The %s timer of %s failed, and will be tried again", timer.kind, timer.subject)
            later = self._worker.now() + _PAUSE_AFTER_FAULT
            await self._store.write(lambda db: timers.postpone(db, timer, later), sharing=())

    async def _poll(self) -> None:
        """Catches up with other processes: those that died, and those that wrote to runs held here."""
        # A dead owner's runs wait out a reprieve in any case, so owners need not be looked at as often.
        if (tick := self._loop.time()) - self._checked_at >= self._store.database.reprieve / 3:
            self._checked_at = tick
            await self._check_others()
        held_before = set(self._held)
        mine = await self._store.glance(lambda db: runs.held(db, self.owner))
        for news in mine:
            if news.wakes and (run := self._held.get(news.run)):
                run.wake(news)
        # Runs that are owned in the store but not held here, as after a commit whose outcome was unknown.
        if strays := {news.run for news in mine} - held_before - self._held.keys():
            await self._store.writer.catch_up()  # a commit that is under way may have adopted them
            if strays := strays - self._held.keys():  # or they have ended since they were read
                for news in await self._store.read(lambda db: runs.held(db, self.owner)):
                    if news.run in strays and news.run not in self._held:
                        await self._orphan(self.owner, news.run)

    async def _check_others(self) -> None:
        others, newer = await self._store.read(lambda db: (runs.owners(db, self._project), formats.if_newer(db)))
        if newer is not None:
            self._store.writer.note_newer(newer)
            raise newer
        for owner in set(others) - {self.owner, *self._takeovers}:
            if not await self._store.database.is_held(owner):
                self._takeovers[owner] = asyncio.create_task(self._take_over(owner))

    async def _take_over(self, owner: str) -> None:
        """Frees an owner's runs for recovery, unless it gets its lock back within the grace period."""
        try:
            if await owners.is_gone(self._store.database, owner):
                await self._orphan(owner)
        except StoreError as error:  # the next poll begins again
            self._wake_idlers(error)
        finally:
            del self._takeovers[owner]
            self._bell.set()

    async def _orphan(self, owner: str, id: str | None = None) -> None:
        now = self._worker.now()
        await self._store.write(lambda db: runs.orphan(db, owner, now, id))

    def _wake_idlers(self, error: Exception | None = None) -> None:
        idlers, self._idlers = self._idlers, []
        for idler in (idler for idler in idlers if not idler.done()):
            idler.set_exception(error) if error else idler.set_result(None)
