"""On PostgreSQL, a process that freezes in a commit delays only the work that shares something with that commit."""

import asyncio
import contextlib

import psycopg
import pytest
from support.cluster import write_project
from support.relay import relayed

from mendflow import Engine
from mendflow.engine.maintenance import retention
from mendflow.engine.scheduling import keeper, schedules
from mendflow.store.backends.postgres.transactions import _key
from mendflow.store.queries.timers import Timer

PYTHON = """
import pathlib

async def add():
    return 1

async def fail_once(name):
    if not (tried := pathlib.Path(__file__).with_name(name)).exists():
        tried.touch()
        raise ValueError("no")
"""


def workflows_of(side):
    """The frozen process and the other one each have their own."""
    fails = [{"action": "steps:fail_once", "with": {"name": "{{ input }}"}}]
    trigger = {"watch": [f"{side}_fails"], "throttle": "1h", "kinds": ["failed", "recovered"]}
    workflows = {
        "plain": ["steps:add"],
        "listens": {"labels": {"side": "{{ input }}"}, "steps": [{"wait_for": "go"}]},
        "fails": fails,
        "told": {"triggers": [{"error": trigger}], "steps": ["steps:add"]},
        "gated": {"concurrency": 1, "steps": ["steps:add"]},
        "keyed": {"sequential": {"key": "{{ 'one' }}"}, "steps": ["steps:add"]},
        "bursts": {"debounce": {"key": "{{ 'one' }}", "period": "1h"}, "steps": ["steps:add"]},
    }
    return {f"{side}_{name}": each for name, each in workflows.items()}


class Side:
    """Each method prepares one kind of work, and gives what does it to its end."""

    def __init__(self, engine, name):
        self.engine, self.core, self.name = engine, engine.core, name
        self.failures = 0

    async def _waiting(self):
        run = await self.engine.start(f"{self.name}_listens", self.name)
        await self.engine.idle()
        return run.id

    async def _incident(self):
        self.failures += 1
        run = await self.engine.run(f"{self.name}_fails", f"{self.name}{self.failures}")
        await self.engine.idle()
        return run.incidents[0].id

    async def _ends_as(self, status, id, act):
        await act()
        self.core.dispatcher.follow(id)
        assert (await self.engine.wait(id)).status == status

    async def signal(self):
        id = await self._waiting()
        return lambda: self._ends_as("completed", id, lambda: self.engine.signal(id, "go", 1))

    async def signal_by_label(self):
        id = await self._waiting()
        return lambda: self._ends_as("completed", id, lambda: self.engine.signal_all({"side": self.name}, "go", 1))

    async def cancel(self):
        id = await self._waiting()
        return lambda: self._ends_as("cancelled", id, lambda: self.engine.cancel(id))

    async def redrive(self):
        id = await self._incident()

        async def act():
            assert (await self.engine.redrive(id)).status == "completed"

        return act

    async def dismiss(self):
        id = await self._incident()
        return lambda: self.engine.dismiss(id)

    async def timer(self):
        await self._incident()
        query = "SELECT * FROM timers WHERE subject LIKE ?"
        timer = Timer(*await self.core.store.read(lambda db: db.row(query, (f"%{self.name}_told%",))))

        async def act():
            await self.core.dispatcher._fire(timer)
            assert await self.core.store.read(lambda db: db.row(query, (f"%{self.name}_told%",))) is None

        return act

    async def debounce(self):
        run = await self.engine.start(f"{self.name}_bursts")

        async def act():
            assert (await self.engine.start(f"{self.name}_bursts")).id == run.id

        return act

    async def gate(self):
        return lambda: self.engine.run(f"{self.name}_gated")

    async def line(self):
        return lambda: self.engine.run(f"{self.name}_keyed")

    async def queue(self):
        async def act():
            id = (await self.engine.start(f"{self.name}_plain", detach=True, key=str(self.failures))).id
            await self._ends_as("completed", id, lambda: asyncio.sleep(0))

        self.failures += 1
        return act

    async def retention(self):
        return lambda: retention.prune(self.core)


KINDS = ["signal", "cancel", "redrive", "dismiss", "timer", "debounce", "gate", "line", "queue"]


@pytest.fixture
async def pair(tmp_path, postgres_url, monkeypatch):
    """Opens a process that is to freeze, with its relay, and another one."""
    monkeypatch.setattr("mendflow.engine.transaction._MARK_TIME_EVERY", 1e6)
    monkeypatch.setenv("MENDFLOW_LEASE", "10m")  # so that nothing ends the frozen commit
    async with contextlib.AsyncExitStack() as stack:

        async def open_both(workflows):
            write_project(tmp_path, workflows, PYTHON)
            relay = await stack.enter_async_context(relayed(postgres_url))
            engines = [Engine(tmp_path, store=url, background=False) for url in (relay.url, postgres_url)]
            for engine in engines:
                await stack.enter_async_context(engine)
            stack.callback(relay.resumed.set)
            return relay, *engines

        yield open_both


@contextlib.asynccontextmanager
async def frozen_in(relay, work):
    """While the block lasts, the work's first commit has taken its locks and done all but commit."""
    relay.holding.clear()
    relay.resumed.clear()
    relay.holds_commits = True
    doing = asyncio.ensure_future(work())
    try:
        async with asyncio.timeout(30):
            await relay.holding.wait()
            yield
            assert not doing.done()
    finally:
        relay.holds_commits = False
        relay.resumed.set()
    await doing


async def sides_of(pair):
    relay, *engines = await pair(workflows_of("a") | workflows_of("b"))
    sides = [Side(engine, name) for engine, name in zip(engines, "ab", strict=True)]
    for side in sides:  # the first start of a workflow with a key forms its lines, under the project's lock
        await (await side.line())()
    return relay, *sides


async def test_each_kind_of_work_goes_on_while_another_process_is_frozen_in_each_kind(pair, postgres_url):
    relay, frozen, other = await sides_of(pair)
    for kind in (*KINDS, "signal_by_label", "retention"):
        async with frozen_in(relay, await getattr(frozen, kind)()):
            assert holds_locks(postgres_url) and not holds_the_project(postgres_url, frozen), kind
            # Work that takes no lock of the project's waits for no kind but its own, so one round of all is enough.
            for each in (*KINDS, "signal_by_label") if kind == "retention" else (kind,):
                await (await getattr(other, each)())()


def holds_locks(url):
    return bool(writers_locks(url))


def writers_locks(url):
    query = (
        "SELECT objid::bigint, mode FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'"
        " AND application_name = 'mendflow writer' AND datname = current_database()"
    )
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchall()


def holds_the_project(url, side):
    return (_key(f"{side.core.project}\nproject"), "ExclusiveLock") in writers_locks(url)


async def test_work_that_waits_for_a_frozen_process_holds_up_nothing_else(pair):
    relay, frozen, other = await sides_of(pair)
    run = await frozen._waiting()
    async with frozen_in(relay, lambda: frozen.engine.signal(run, "other", 1)):
        waiting = [other.engine.signal(run, "go", 2), other.engine.operations.pause("a_plain")]
        waiting = [asyncio.ensure_future(each) for each in waiting]
        await (await other.signal())()
        assert not any(each.done() for each in waiting)
    await asyncio.gather(*waiting)
    other.core.dispatcher.follow(run)
    assert (await other.engine.wait(run)).output == 2


async def test_a_start_whose_key_a_frozen_process_is_storing_holds_up_no_run_beside_it(pair):
    relay, frozen, other = await sides_of(pair)
    for workflow in ("a_plain", "b_plain"):
        await other.engine.run(workflow)
    async with frozen_in(relay, lambda: frozen.engine.start("a_plain", key="k", detach=True)):
        again = asyncio.ensure_future(other.engine.start("a_plain", key="k"))
        beside = await asyncio.gather(*(other.engine.run("b_plain") for _ in range(5)))
        assert {run.status for run in beside} == {"completed"} and not again.done()
    assert (await again).id == (await frozen.engine.start("a_plain", key="k")).id


async def test_a_claim_passes_over_the_runs_of_a_gate_that_a_frozen_process_holds(pair):
    relay, frozen, other = await sides_of(pair)
    behind = await other.engine.start("a_keyed", detach=True)
    async with frozen_in(relay, await frozen.line()):
        other.core.dispatcher.follow(behind.id)
        await (await other.queue())()
        assert (await other.engine.show(behind.id)).status == "queued"
    assert (await other.engine.wait(behind.id)).status == "completed"


async def test_a_frozen_schedule_holds_up_no_other(pair, postgres_url):
    ticks = {"triggers": [{"schedule": {"every": "1s", "overlap": "allow"}}], "steps": ["steps:add"]}
    relay, frozen, other = await pair({"a": ticks, "b": ticks})
    await keeper.tick(frozen.core)
    await frozen.core.store.write(lambda db: None)  # what that has left to write comes first

    def slots(workflow):
        with psycopg.connect(postgres_url) as connection:
            return connection.execute("SELECT key FROM mendflow.runs WHERE workflow = %s", (workflow,)).fetchall()

    async def fire_until_there_are_more(workflow):
        before = len(slots(workflow))
        while len(slots(workflow)) == before:
            await asyncio.sleep(await keeper.tick(other.core))

    schedule = next(each for each in schedules.active(frozen.core).values() if each.workflow.id == "a")
    async with frozen_in(relay, lambda: keeper._fire(frozen.core, schedule)):
        before = slots("a")
        await fire_until_there_are_more("b")
        assert slots("a") == before
    await fire_until_there_are_more("a")
    assert slots("a")
