"""Owns and advances runs as the local dispatcher does, but Temporal decides who gets each, and when."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from mendflow.api.views import Diagnosis
from mendflow.base.errors import Unavailable
from mendflow.dispatch.contract import HeldRun, News, Survey, Worker
from mendflow.dispatch.local import LocalDispatcher
from mendflow.dispatch.temporal import outbox
from mendflow.dispatch.temporal.messages import Offer, Rest, Station
from mendflow.store import Store
from mendflow.store.backends.postgres import Postgres
from mendflow.store.database import Db, StoreError
from mendflow.store.queries import runs, timers
from mendflow.store.queries.runs import RunRow

if TYPE_CHECKING:
    from mendflow.dispatch.temporal.link import Link

log = logging.getLogger("mendflow.dispatch")

_CATCH_UP_SECONDS = 1  # how often to look for dead owners, and for wake-ups whose notice was lost
_ALONE_SECONDS = 1  # how long a run that began here goes on before it gets a workflow
_FIRST_SECONDS = 2  # how long the local activity waits for a run, which keeps its workflow task open
_LONGEST_REST = 86_400  # so that a workflow closes even if it is never told that its run ended

_Claim = tuple[RunRow, asyncio.Task[None]]


class TemporalDispatcher(LocalDispatcher):
    """A dispatcher that offers due runs to Temporal, and advances those that Temporal hands to it.

    With `everything` it is one of the project's workers. Otherwise it has a task queue of its own, and gets only the
    runs that it offered.
    """

    def __init__(
        self,
        store: Store,
        project: str,
        worker: Worker,
        *,
        everything: bool,
        address: str,
        permits: int,
        give_up: Callable[[str], None],
    ) -> None:
        super().__init__(store, project, worker, everything=everything)
        assert isinstance(store.database, Postgres)
        self._database = store.database
        queue = f"mendflow-{project}"
        own_queue = None if everything else f"{queue}-{self.owner}"
        self._station = Station(address, queue, own_queue, permits, self._database.lease)
        self._give_up = give_up  # tells a command's waiting callers that nothing will come
        self._link: Link | None = None
        self._reached = False
        self._outage: str | None = None
        self._asked: list[tuple[str, asyncio.Future[_Claim | None]]] = []
        self._claims: dict[str, _Claim] = {}
        self._reserved: set[str] = set()
        self._offered: dict[str, float] = {}
        self._sending: dict[str, asyncio.Future[None]] = {}
        self._notices: set[asyncio.Task[None]] = set()
        self._started_here: set[str] = set()

    async def start(self) -> None:
        """Listens for other processes' wake-ups, and starts the polling loop."""
        loop = asyncio.get_running_loop()
        self._database.on_notice.append(lambda project: loop.call_soon_threadsafe(self._woken, project))
        await super().start()

    def reserve(self, row: RunRow) -> bool:
        """Starts a new run here without a workflow, if a permit is free and Temporal keeps up."""
        self._following.add(row.root_run)
        if self._station.own_queue is not None:
            self._started_here.add(row.root_run)
            return False
        keeps_up = self._reached and not self._outage and len(self._sending) < Survey.BATCH
        if reserved := keeps_up and self._free > len(self._asked) and super().reserve(row):
            self._reserved.add(row.id)
        return reserved

    def adopter(self, row: RunRow) -> None:
        """Always None: a run that shares a permit goes through Temporal like any other."""

    def hold(self, run: HeldRun) -> asyncio.Task[None]:
        """Starts advancing a claimed run. A reserved run gets its Temporal workflow only if it lasts or must wait.

        Nothing depends on that workflow before then: if this process dies, the run is offered from the store.
        """
        id, task = run.row.id, super().hold(run)
        self._claims[id] = claim = (run.row, task)

        def let_go(_: object) -> None:
            if self._claims.get(id) is claim:
                del self._claims[id]
            if self._asked:
                self._bell.set()

        task.add_done_callback(let_go)
        if id in self._reserved:
            self._reserved.remove(id)
            self._start_workflow_later(*claim)
        return task

    @property
    def _free(self) -> int:
        return 0 if self._seems_dead else self._station.permits - len(self._permits)

    def hear(self, news: News) -> None:
        """Acts on a commit, and notifies the other processes if it woke a run that is not held here."""
        super().hear(news)
        if any(wake.run not in self._held for wake in news.wakes):
            self._notices.add(notice := asyncio.create_task(self._announce()))
            notice.add_done_callback(self._notices.discard)

    def outage(self) -> str | None:
        """Why Temporal cannot be used or the polling loop is stalled, or None."""
        return self._outage or super().outage()

    async def diagnose(self) -> list[Diagnosis]:
        """The checks of Temporal that `mendflow doctor` prints."""
        from mendflow.dispatch.temporal import checks

        return await checks.diagnose(self._station.address, self._worker.now)

    async def close(self, grace: float) -> None:
        """Stops taking activities, releases the runs, and disconnects from Temporal."""
        self._closing = True
        if self._sending and not self._outage:
            await asyncio.wait(self._sending.values(), timeout=_FIRST_SECONDS)
        if self._link is not None:
            self._link.stop_taking()
        await super().close(grace)
        for call in list(self._sending.values()):
            call.cancel()
        for _, claim in self._asked:
            claim.set_result(None)
        await asyncio.gather(*self._notices)
        if self._link is not None:
            await self._link.close()

    async def _retire(self) -> None:
        if self._link is not None:
            self._link.stop_taking()
        await super()._retire()

    # Handing due runs to Temporal

    async def _tick(self) -> float | None:
        if (tick := asyncio.get_running_loop().time()) - self._polled_at >= _CATCH_UP_SECONDS:
            self._polled_at = tick
            await self._poll()
            if self._reached:
                await self._database.aside(lambda db: outbox.prune(db, self._worker.now()))
        await self._claim_asked()  # here, because the poll must not see a claim that is not yet held
        root_runs = self._following.root_runs()
        if root_runs is not None:
            self._started_here &= root_runs
        survey, pending = await self._store.glance(
            lambda db: (
                self._worker.survey(db, root_runs),
                timers.earliest(db, self._project, Survey.BATCH) if root_runs is None else [],
            )
        )
        self._backlog, self._held_back = survey.backlog, survey.held_back
        for root_run in survey.ahead:
            self.follow(root_run)
        if self._link is None and (survey.due or self._station.own_queue is None):
            await self._connect()
        if survey.due:
            await self._offer(survey.due)
        if ringing := [timer for timer in pending if timer.due <= self._worker.now()]:
            await asyncio.gather(*map(self._fire, ringing))
            return 0
        if self._idlers and not (survey.due or self._held or self._takeovers) and await self._is_quiet():
            self._wake_idlers()
        return None

    async def _connect(self) -> None:
        link = await asyncio.to_thread(import_module, "mendflow.dispatch.temporal.link")
        self._link = link.Link(self._station, self._turn, self._first_turn, self._report)

    async def _offer(self, due: list[str]) -> None:
        now, own_queue = self._worker.now(), self._station.own_queue
        if self._link is None or not self._reached:
            if self._outage is not None and own_queue is not None:
                self._wake_idlers(Unavailable(self._last_word))
                self._give_up(self._last_word)
            return
        if self._free <= 0:  # a child shares its parent's permit, so it must not wait for a free one
            permits = set(self._permits)
            await self._claim(await self._store.read(lambda db: outbox.sharing_permits(db, due, permits)))
        unsent = [id for id in due if id not in self._sending]
        if self._outage is not None or not unsent:
            return
        # A command ignores others' offers, because the last one may have come from a command that was killed.
        self._offered = {id: self._offered[id] for id in due if id in self._offered}
        own = None if own_queue is None else dict(self._offered)
        leased = await self._database.aside(lambda db: outbox.lease(db, unsent, own, now))
        for id, wake_at, is_new in leased:
            self._offered[id] = wake_at
            self._send(id, self._link.offer(id, Offer(wake_at, own_queue), is_new=is_new))

    def _send(self, id: str, call: asyncio.Future[None]) -> None:
        self._sending[id] = call
        call.add_done_callback(lambda _: self._sending.pop(id))

    def _start_workflow_later(self, row: RunRow, task: asyncio.Task[None]) -> None:
        def start(_: object = None) -> None:
            timer.cancel()
            task.remove_done_callback(start)
            if row.ended_at is None and not self._closing and row.id not in self._sending:
                self._send(row.id, asyncio.create_task(self._start_workflow(row, task)))

        timer = asyncio.get_running_loop().call_later(_ALONE_SECONDS, start)
        task.add_done_callback(start)

    async def _start_workflow(self, row: RunRow, task: asyncio.Task[None]) -> None:
        """Starts the workflow of a run that began here, unless a gate or a duplicate key refused the run."""
        assert self._link is not None
        with contextlib.suppress(StoreError):
            if not task.done() or await self._store.glance(lambda db: runs.get(db, row.id) is not None):
                await self._link.offer(row.id, Offer(row.started_at), is_new=True)

    @property
    def _last_word(self) -> str:
        return f"{self._outage}. What was accepted is stored, and `mendflow drain` or a worker carries it on"

    def _report(self, outage: str | None) -> None:
        if outage and not self._outage and (self._reached or self._station.own_queue is None):
            log.error("%s. Runs are accepted, and start once it is back.", outage)
        self._outage, self._reached = outage, self._reached or outage is None
        self._bell.set()

    async def _is_quiet(self) -> bool:
        """Whether nothing that was started here is running or due, on this worker or any other."""
        root_runs = None if self._station.own_queue is None else set(self._started_here)
        following = self._following.root_runs()

        def is_busy(db: Db) -> bool:
            return outbox.is_running(db, self._project, root_runs) or bool(self._worker.survey(db, following, 1).due)

        return not await self._store.read(is_busy) and not self._bell.is_set()

    # Taking what Temporal hands back

    async def _first_turn(self, id: str) -> Rest:
        """The local activity: advances a run briefly if a permit is free. The rest is left to the normal activity."""
        if self._station.own_queue is not None:
            return Rest(0)
        if id not in self._claims and self._free <= len(self._asked):
            return Rest(0)
        claim = self._claims.get(id) or await self._ask(id)
        if claim and not (await asyncio.wait([claim[1]], timeout=_FIRST_SECONDS))[0]:
            return Rest(0)
        return await self._rest(id, claim)

    async def _turn(self, id: str) -> Rest:
        """The activity: advances the run until it ends or must wait."""
        if claim := await self._ask(id):
            await asyncio.wait([claim[1]])
        return await self._rest(id, claim)

    async def _rest(self, id: str, claim: _Claim | None) -> Rest:
        if claim and not claim[0].is_open:
            return Rest(None)
        self._offered.pop(id, None)
        row, now = await self._store.glance(lambda db: runs.get(db, id)), self._worker.now()
        if row is None or not row.is_open:
            return Rest(None)
        if (due := row.wake_at) is None:
            return Rest(_LONGEST_REST if row.owner is None else self._database.lease)
        if claim or due > now or self._closing:
            await self._database.aside(lambda db: outbox.promise(db, id, due, now))
            return Rest(max(due - now, 0))
        await self._database.aside(lambda db: outbox.withdraw(db, id))  # a gate holds it back
        return Rest(_LONGEST_REST)

    async def _ask(self, id: str) -> _Claim | None:
        """Waits for a permit and claims the run. Returns None if it is neither due nor held here."""
        if self._closing:
            return self._claims.get(id)
        claim: asyncio.Future[_Claim | None] = asyncio.get_running_loop().create_future()
        self._asked.append((id, claim))
        self._bell.set()
        return await asyncio.shield(claim)

    async def _claim_asked(self) -> None:
        """Claims as many of the runs that Temporal handed over as there are free permits. The others keep waiting."""
        if asked := self._asked[: min(max(self._free, 0), Survey.BATCH)]:
            await self._claim(list({id for id, _ in asked}))
            del self._asked[: len(asked)]
            for id, claim in asked:
                claim.set_result(self._claims.get(id))
            self._bell.set()

    # Waking runs that other processes hold

    async def _announce(self) -> None:
        with contextlib.suppress(StoreError):
            await self._database.announce(self._project)

    def _woken(self, project: str) -> None:
        if project == self._project and self._held:
            self._polled_at = float("-inf")
            self._bell.set()
