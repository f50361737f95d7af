"""A project with scripted actions, driven through `Engine` on a virtual clock.

Each method of `Lab` is like one command: it opens an engine, acts, lets the work settle and closes the engine. So
all that a test sees has been through the store. That is SQLite, unless MENDFLOW_TEST_STORE is the URL of a database,
or `postgres` for a private server.

The action `x:NAME` is recorded under its label, NAME and the indexes of its loops: `send[2]`. The script gives, per
label or name, what successive calls do (the last repeats): "ok", "crash", an error type, or a `do(...)`.
"""

import asyncio
import contextlib
import json
import os
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from unittest import mock

from support import postgres

import mendflow
from mendflow.engine import assembly
from mendflow.store import Store
from mendflow.store.locking import NeedsLocks
from mendflow.testing.clock import VirtualLoop

_LONGEST_COMMAND = 200  # virtual seconds


@dataclass
class do:
    """One scripted call: it sends a heartbeat, takes some seconds, then crashes, raises or returns."""

    error: object = None  # a type's name, or an exception
    returns: object = "its label"
    takes: float = 0
    beat: object = None
    crash: bool = False


UNKNOWN = do(mendflow.StepError("No reply came", type="Lost", outcome_unknown=True))
FATAL = do(mendflow.StepError("Bad card", type="Fatal", retryable=False))


@dataclass
class Call:
    label: str
    args: dict
    key: str
    run: str
    attempt: int
    last_heartbeat: object
    at: float
    finished: bool = False


class Crashed(Exception):
    """The simulated process died."""


class _Loop(VirtualLoop):
    @contextlib.contextmanager
    def standing_still(self):
        self._in_threads += 1
        try:
            yield
        finally:
            self._in_threads -= 1


class _Process:
    """Stands between an engine and its database. Once it has died, nothing reaches the disk or an action."""

    def __init__(self, lab, database):
        self.lab, self.database = lab, database
        self.loop = asyncio.get_running_loop()
        self.death = self.loop.create_future()
        self._transact = self._in_no_time(database.transact)
        database.transact = self.transact
        database.read = self._in_no_time(database.read)
        database.glance = self._in_no_time(database.glance)
        database.is_held = self._in_no_time(database.is_held)

    def _in_no_time(self, method):
        async def call(*args, **options):
            with self.loop.standing_still():
                return await method(*args, **options)

        return call

    async def transact(self, *args):
        self.lab.writes += 1
        number = self.lab.writes
        self._reach("before", number)
        try:
            result = await self._transact(*args)
        except NeedsLocks:  # the same write begins again
            self.lab.writes -= self.lab.writes == number
            raise
        self._reach("after", number)
        return result

    def _reach(self, side, number):
        fault = self.lab.faults.pop((side, number), None)
        if fault == "crash" or self.death.done():
            self.die()
        if fault is not None:
            raise fault

    def die(self):
        if not self.death.done():
            self.death.set_result(None)
        raise asyncio.CancelledError

    async def bury(self, owner):
        self.loop.set_exception_handler(lambda *_: None)  # a dead process has nothing to report
        if not self.death.done():
            self.death.set_result(None)
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await self.database.let_go(owner)
        await self.database.close()


@cache
def _store():
    """One database serves all the labs of a process, as each has a project name of its own."""
    named = os.environ.get("MENDFLOW_TEST_STORE")
    return postgres.new_database() if named == "postgres" else named


@cache
def _empty_store():
    """The bytes of a new SQLite store. Making its tables anew for each lab would take a sixth of a test's time."""

    async def make(file):
        await (await Store.open(str(file))).close()
        return file.read_bytes()

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:  # a loop may be running here
        return thread.submit(asyncio.run, make(Path(folder, "store.db"))).result()


def action(name):
    """The `__getattr__` of the project's module `x`."""
    if name.startswith("_"):
        raise AttributeError(name)

    async def scripted(**args):
        return await Lab.current.perform(name, args)

    return scripted


class Lab:
    current = None

    def __init__(self, folder, main=None, script=None, project=None, **workflows):
        self.folder = folder
        self.script = {label: does if isinstance(does, list) else [does] for label, does in (script or {}).items()}
        self.store = _store()
        self.now = float(int(time.time()))
        self.log = []  # every call
        self.calls = []  # the labels that the latest command called
        self.writes = 0
        self.faults = {}  # by ("before" or "after", the number of a write): "crash", or an exception to raise
        self._counts = Counter()
        (folder / "workflows").mkdir(parents=True, exist_ok=True)
        (folder / "x.py").write_text("from support.lab import action as __getattr__\n")
        (folder / "mendflow.yaml").write_text(json.dumps({"name": f"lab{uuid.uuid4().hex}"} | (project or {})))
        self.put(**workflows, **({} if main is None else {"main": main}))

    def put(self, **workflows):
        """Each is a workflow or just its steps, as data or as YAML."""
        for id, body in workflows.items():
            if not isinstance(body, str):
                body = json.dumps({"steps": body} if isinstance(body, list) else body)
            elif body.lstrip()[0] in "[-":
                body = f"steps: {body}"
            (self.folder / "workflows" / f"{id}.yaml").write_text(body)

    # The outside world

    async def perform(self, name, args):
        if self._process.death.done():
            self._process.die()
        context = mendflow.context()
        _, bracket, indexes = context.path.partition("[")
        label = name + bracket + indexes
        now = self._process.loop.now()
        call = Call(label, args, context.idempotency_key, context.run_id, context.attempt, context.last_heartbeat, now)
        self.log.append(call)
        self.calls.append(label)
        does = self.behaviour(name, call)
        if does.beat is not None:
            context.heartbeat(does.beat)
        if does.takes:
            await asyncio.sleep(does.takes)
        if does.crash:
            self._process.die()
        if isinstance(does.error, str):
            raise mendflow.StepError(f"{label} failed", type=does.error)
        if does.error is not None:
            raise does.error
        call.finished = True
        return label if does.returns == "its label" else does.returns

    def behaviour(self, name, call):
        script = self.script.get(call.label) or self.script.get(name) or ["ok"]
        does = script[min(self._counts[call.label], len(script) - 1)]
        self._counts[call.label] += 1
        if callable(does):
            does = does(call)
        return does if isinstance(does, do) else {"ok": do(), "crash": do(crash=True)}.get(does, do(does))

    def of(self, label):
        return [call for call in self.log if call.label == label]

    def args(self, label):
        return self.of(label)[-1].args

    def keys(self, *labels):
        """How many idempotency keys these labels' calls had."""
        return len({call.key for call in self.log if call.label in labels})

    def gaps(self, label):
        times = [call.at for call in self.of(label)]
        return [round(later - earlier, 3) for earlier, later in zip(times, times[1:], strict=False)]  # noqa: RUF007

    # Commands

    def engine(self, **options):
        if self.store is None and not (self.folder / assembly.STATE).exists():
            file = assembly.state_folder(self.folder) / assembly.STORE_FILE
            file.touch(0o600)
            file.write_bytes(_empty_store())
        return mendflow.Engine(self.folder, store=self.store, background=False, **options)

    def opened(self, engine):
        """For subclasses."""

    def within(self, command):
        """Awaits `command(engine)` in a process of its own. Raises `Crashed` if that dies."""
        Lab.current, self.calls = self, []
        with asyncio.Runner(loop_factory=partial(_Loop, self.now)) as runner:
            loop = runner.get_loop()
            try:
                with mock.patch.object(assembly, "assemble", partial(assembly.assemble, now=loop.now)):
                    return runner.run(self._live(command, loop))
            finally:
                self.now = loop.now()

    async def _live(self, command, loop):
        with loop.standing_still():
            engine = await self.engine().__aenter__()
        self._process = process = _Process(self, engine.core.store.database)
        self.reprieve = process.database.reprieve  # how long a dead owner's runs wait before they are taken over
        owner = engine.core.dispatcher.owner
        self.opened(engine)

        async def work():
            try:
                return await command(engine)
            finally:
                if not process.death.done():
                    await engine.__aexit__()

        working = asyncio.ensure_future(work())
        await asyncio.wait([working, process.death], timeout=_LONGEST_COMMAND, return_when=asyncio.FIRST_COMPLETED)
        if (crashed := process.death.done()) or not working.done():
            await process.bury(owner)
            raise Crashed if crashed else TimeoutError("The command never ended")
        return working.result()

    def _settled(self, request):
        async def command(engine):
            run = await request(engine)
            await engine.idle()
            return await engine.show(run.id)

        return self.within(command)

    def ask(self, method, *args, **options):
        """Any method of `Engine`."""

        async def command(engine):
            result = await getattr(engine, method)(*args, **options)
            await engine.idle()
            return result

        return self.within(command)

    def run(self, workflow="main", input=None, **options):
        return self._settled(lambda engine: engine.run(workflow, input or {}, **options))

    def start(self, workflow="main", input=None):
        """Runs until it ends or waits for long."""
        return self._settled(lambda engine: engine.start(workflow, input or {}))

    def crash(self, command=None):
        with contextlib.suppress(Crashed):
            (command or self.run)()
            raise AssertionError("Nothing crashed")

    def drain(self, wait=0):
        return self.ask("drain", wait)

    def show(self, run):
        return self.ask("show", run.id)

    def cancel(self, run):
        return self._settled(lambda engine: engine.cancel(run.id))

    def terminate(self, run):
        return self._settled(lambda engine: engine.terminate(run.id))

    def incidents(self, **options):
        return self.ask("incidents", **options)

    def redrive(self, incident=None, **options):
        """By default, the oldest open incident; so do `preview` and `rollback`."""
        id = (incident or self.incidents()[0]).id
        return self._settled(lambda engine: engine.redrive(id, **options))

    def preview(self, **options):
        return self.ask("preview", self.incidents()[0].id, **options)

    def rollback(self, incident=None, **options):
        return self.ask("rollback", (incident or self.incidents()[0]).id, **options)


def handled(run):
    return [(error.path, error.directive) for error in run.errors]


def chain(error):
    return [] if error is None else [error.type, *chain(error.cause)]


def statuses(run):
    return {step.path: step.status for step in run.steps}
