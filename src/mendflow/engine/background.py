"""The services that an open engine runs beside its workflows."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable

from mendflow.engine.core import Core
from mendflow.engine.incidents import late_alerts
from mendflow.engine.notifications.relay import OutboxRelay
from mendflow.engine.observability.feed import Feed
from mendflow.engine.observability.health import Pulse
from mendflow.engine.runs import pending_starts
from mendflow.engine.scheduling import presence
from mendflow.store import is_postgres
from mendflow.store.database import StoreError
from mendflow.store.queries import bulk_redrives, stalls

log = logging.getLogger("mendflow.engine")

_LOOK_EVERY = 1  # seconds between checks for other processes' secrets, deploys and outbox messages
_ACCEPT_EVERY = 0.1
_REVIEW_EVERY = 5
_PRUNE_EVERY = 600
_ANSWER_EVERY = 60
_PAUSE_AFTER_FAULT = 2
_LAST_DELIVERIES = 5
_TRACE_SETTINGS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


class BackgroundServices:
    """An engine's outbox relay, live feed, health check and periodic tasks."""

    def __init__(self, core: Core, *, background: bool) -> None:
        self.core = core
        self.others: list[Core] = []
        self._background = background
        self.relay = OutboxRelay(core)
        self.feed = Feed(core)
        self.pulse = Pulse(core)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._stop_tracing: Callable[[], None] | None = None
        core.on_mail.append(self.relay.wake)
        if any(map(os.environ.get, _TRACE_SETTINGS)):
            try:
                from mendflow.engine.observability.traces import Tracer

                self._stop_tracing = Tracer(core).shutdown
            except ImportError:
                log.warning("An OpenTelemetry endpoint is set, but traces need `pip install 'mendflow[otel]'`")
        if background and core.store.database.shared:
            self._repeat("Catching up with other processes", self._catch_up, 0)
            self._repeat("Looking for a keeper of schedules", presence.Watch(core).look, _LOOK_EVERY)
        if background and is_postgres(core.store.database.name):
            self._repeat("Accepting committed starts", self._accept_starts, 0)
        if core.store.database.shared:
            self._repeat("Answering the watchdog", self._answer_watchdog, _ANSWER_EVERY)

    async def keep_time(self, actor: str) -> None:
        """Makes this process a server of the project: it releases changes, fires schedules, prunes and runs the
        watchdog."""
        from mendflow.engine.definitions.releases import Serving
        from mendflow.engine.maintenance import retention
        from mendflow.engine.scheduling import keeper
        from mendflow.engine.watchdog import rounds

        async def tick() -> float:
            pause = await keeper.tick(self.core)
            self.pulse.time_kept()
            return pause

        async def watch() -> float:
            await rounds.check(self.core, keeps_time=True)
            return rounds.EVERY

        async def prune() -> float:
            await retention.prune(self.core)
            return min(_PRUNE_EVERY, max(self.core.catalog.settings.limits.retention / 10, 1))

        async def review() -> float:
            await serving.review()
            return _REVIEW_EVERY

        if "Reviewing releases" not in self._tasks:
            await presence.announce(self.core)
            serving = Serving(self.core, actor)
            self.core.catalog.on_check.append(serving.after_check)
            await serving.after_check()
            self._repeat("Reviewing releases", review, _REVIEW_EVERY)
        self._repeat("Keeping time", tick, await tick())
        self._repeat("Retention", prune, 1)
        self._repeat("The watchdog", watch, rounds.EVERY)

    def link(self, others: list[Core]) -> None:
        """Sets the other projects in this process, whose error workflows may watch this one."""
        self.others = self.relay.others = others
        self.relay.wake()

    def carry_bulk_redrive(self, id: str) -> None:
        """Goes on with a stored bulk redrive, unless this engine advances only what its caller waits for."""
        from mendflow.engine.redrive.stored import carrying

        async def carry() -> None:
            try:
                await carrying.carry(self.core, id)
            except* StoreError:  # the writer reports those, and catching up tries again
                pass
            except* Exception:
                log.exception("%s failed, and will be tried again", name)
            finally:
                self._tasks.pop(name, None)

        if self._background and (name := f"Bulk redrive {id}") not in self._tasks:
            self._tasks[name] = asyncio.create_task(carry())

    async def idle(self) -> None:
        """Waits until this process has no run to advance and no outbox message in delivery."""
        await pending_starts.accept_committed(self.core)
        await self.core.dispatcher.idle()
        while await self.relay.idle():  # a delivery that fails may start an error workflow
            await self.core.dispatcher.idle()

    async def close(self, grace: float) -> None:
        """Stops the services. Due outbox messages get a few seconds, and the rest stay stored for the next engine."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await self.feed.close()
        await self.relay.close(min(grace, _LAST_DELIVERIES))

    async def retire(self, grace: float) -> None:
        """Stops the services like `close`, but goes on answering the watchdog, as this process's attempts go on."""
        await self.close(grace)
        self._tasks.clear()
        self._repeat("Answering the watchdog", self._answer_watchdog, 0)

    async def flush_traces(self) -> None:
        """Exports the remaining spans and stops tracing, if it is on."""
        if self._stop_tracing is not None:
            await asyncio.to_thread(self._stop_tracing)

    async def _catch_up(self) -> float:
        await self.core.catalog.catch_up()
        await self.core.exchange_functions(offer=True)
        await late_alerts.tell(self.core, just_checked=False)
        self.relay.wake()
        if self.core.intake.is_worker:  # another process may lack the Python that a redrive is planned with
            for id in await self.core.store.read(lambda db: bulk_redrives.starting(db, self.core.project)):
                self.carry_bulk_redrive(id)
        return _LOOK_EVERY

    async def _accept_starts(self) -> float:
        await pending_starts.accept_committed(self.core)
        return _ACCEPT_EVERY

    async def _answer_watchdog(self) -> float:
        """Shows that this process is not suspended, if a watchdog is tracking the runs that it holds."""
        core, name = self.core, stalls.of_owner(self.core.dispatcher.owner)
        if name in await core.store.read(lambda db: stalls.every(db, core.project)):
            await core.store.write(lambda db: stalls.put(db, core.project, name, "answered", core.now()))
        return _ANSWER_EVERY

    def _repeat(self, name: str, work: Callable[[], Awaitable[float]], first_pause: float) -> None:
        """Runs `work` in a loop, unless a task of that name exists. `work` returns the seconds until its next turn."""

        async def loop() -> None:
            pause, failing = first_pause, False
            while True:
                await asyncio.sleep(pause)
                try:
                    pause, failing = await work(), False
                except Exception as error:
                    if not failing and not isinstance(error, StoreError):  # the writer reports those
                        log.exception("%s failed, and will be tried again", name)
                    pause, failing = _PAUSE_AFTER_FAULT, True

        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(loop())
