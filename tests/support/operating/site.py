"""Processes that share one real store and one virtual clock, and the outside that they reach."""

import asyncio
import contextlib
import contextvars
import math
import weakref

from mendflow import Engine, StepError
from mendflow.dispatch import local
from mendflow.engine import background
from mendflow.engine.notifications import channels
from mendflow.engine.scheduling import keeper
from mendflow.engine.watchdog import rounds
from mendflow.store.backends import sqlite
from mendflow.store.backends.postgres.database import Postgres
from mendflow.store.database import StoreError
from mendflow.store.queries import owners
from mendflow.testing import clock

START = 1_893_456_000  # the start of 2030
# An idle process looks around less often than a real one, as that would be nearly all of a sequence's cost.
_PACE = [
    (local, "POLL_SECONDS", 20),
    (keeper, "_LONGEST_PAUSE", 15),
    (background, "_LOOK_EVERY", 20),
    (background, "_ACCEPT_EVERY", 20),
    (background, "_REVIEW_EVERY", 30),
    (rounds, "EVERY", 45),
    (owners, "_LOOK_EVERY", 1),
]
_process = contextvars.ContextVar("process", default=None)


class Loop(clock.VirtualLoop):
    """Does the work of threads itself, in turn, and knows which process each task belongs to."""

    def __init__(self):
        super().__init__(START)

    def run_in_executor(self, executor, func, *args):
        async def call():
            return func(*args)

        return asyncio.Task(call(), loop=self)

    def create_task(self, coro, **options):
        task = super().create_task(coro, **options)
        if (process := _process.get()) is not None:
            process.tasks.add(task)
        return task


class Site:
    """The store, the machine's clock, the service that steps call, and the channel."""

    current = None

    def __init__(self, store, patch):
        Site.current, self.store = self, store
        self.wrong = 0  # the seconds by which the machine's clock is off
        self.token = "token-number-0"  # what the service and the channel accept
        self.service_is_down = False
        self.channel_answers = 200
        self.received = []

        def now(database):
            return (at := clock.now()) + database.clock.follow(self.wrong, at)

        for database in (sqlite.Sqlite, Postgres):
            patch.setattr(database, "now", now)
        for module, name, seconds in _PACE:
            patch.setattr(module, name, seconds)
        patch.setattr(Postgres, "_set_clock", lambda *_: None)  # which would follow the real one
        patch.setattr(sqlite, "_PRAGMAS", (*sqlite._PRAGMAS, "synchronous=OFF"))  # no power is lost here
        for name in ("_QUICK_COMMIT", "_LONG_WORK"):  # or a busy machine would commit in a thread, while time runs on
            patch.setattr(sqlite, name, math.inf)
        patch.setattr(channels, "_call", self._receive)

    def now(self):
        return clock.now() + self.wrong

    async def serve(self, token, takes):
        await asyncio.sleep(takes)
        if self.service_is_down or token != self.token:
            raise StepError("The service refused", type="ServiceError")

    async def _receive(self, core, params, message, context):
        await asyncio.sleep(1)
        status = self.channel_answers if params["secret"] == self.token else 401
        if status != 200:
            raise StepError(f"The channel answered {status}", type="HttpError", retryable=status >= 500)
        self.received.append(message)

    def has_told_of(self, group):
        """Whether the channel's last word on this group of incidents is an alert."""
        events = [message.event for message in self.received if message.group == group]
        return bool(events) and events[-1] != "GROUP_RESOLVED"


class Process:
    """An engine that can be cut off from the store, or killed."""

    def __init__(self, site, folder, *, serves):
        self.folder, self.serves = folder, serves
        self.engine = Engine(folder.path, store=site.store, background=serves, grace=5)
        self.tasks = weakref.WeakSet()
        self.is_dead = self.is_cut_off = False

    async def do(self, work):
        """Awaits a coroutine as a task of this process."""
        context = contextvars.copy_context()
        context.run(_process.set, self)
        return await context.run(asyncio.ensure_future, work)

    async def start(self):
        await self.do(self.engine.__aenter__())
        self.database = database = self.engine.core.store.database
        self.owner = self.engine.core.dispatcher.owner
        for name in ("transact", "read", "glance", "hold"):
            setattr(database, name, self._guarded(getattr(database, name)))
        if self.serves:
            await self.do(self.engine.reload())
            await self.do(self.engine.operations.keep_time())

    def _guarded(self, method):
        async def call(*args, **options):
            if self.is_dead:
                raise asyncio.CancelledError
            if self.is_cut_off:
                raise StoreError("The connection was dropped")
            return await method(*args, **options)

        return call

    async def stop(self):
        await self.do(self.engine.__aexit__())

    async def kill(self):
        self.is_dead = True
        while tasks := [task for task in self.tasks if not task.done()]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)
        for owner in list(self.database._owners):
            await self.database.let_go(owner)
        await self.database.close()

    async def lose_connections(self, seconds):
        """PostgreSQL also ends the sessions, and with them the lock that shows this process to be alive."""
        self.is_cut_off = True
        if has_sessions := isinstance(self.database, Postgres):
            await self.database.let_go(self.owner)
            for session in filter(
                None, [*(each.connection for each in self.database._writers), *self.database._readers]
            ):
                with contextlib.suppress(StoreError):
                    session.rows("SELECT pg_terminate_backend(pg_backend_pid())")
        await asyncio.sleep(seconds)
        self.is_cut_off = False
        if has_sessions:
            await self.database.hold(self.owner)
