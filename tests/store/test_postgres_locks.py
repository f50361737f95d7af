"""What waits for what on PostgreSQL, and how many round trips it takes."""

import asyncio
import contextlib
import threading

import psycopg
import pytest
from support.cluster import write_project
from support.relay import relayed

from mendflow import Engine
from mendflow.store import locking
from mendflow.store.database import StoreError
from mendflow.store.queries import changes, flags, queues, retention, runs, tables
from mendflow.store.queries.runs import LostFence, RunRow
from mendflow.store.writer import Write

PYTHON = """
import asyncio

async def add(value=0):
    return value + 1

async def fail():
    raise ValueError("no")

async def until(file):
    import pathlib
    pathlib.Path(file + ".begun").touch()
    while not pathlib.Path(file).exists():
        await asyncio.sleep(0.01)
"""
WORKFLOWS = {
    "chain": [{"id": f"s{n}", "action": "steps:add"} for n in range(5)],
    "fails": ["steps:add", "steps:fail"],
    "alert": {"triggers": [{"error": {"watch": "all"}}], "steps": ["steps:add"]},
    "slow": [{"action": "steps:until", "with": {"file": "{{ input }}"}}, "steps:add"],
}


@pytest.fixture
async def engine_on(tmp_path, postgres_url, monkeypatch):
    """Opens engines of one project, which have each run every quick workflow once."""
    monkeypatch.setattr("mendflow.engine.transaction._MARK_TIME_EVERY", 1e6)
    write_project(tmp_path, WORKFLOWS, PYTHON)
    async with contextlib.AsyncExitStack() as stack:

        async def open_one(*, relay=False):
            between = await stack.enter_async_context(relayed(postgres_url)) if relay else None
            engine = await stack.enter_async_context(Engine(tmp_path, store=between.url if relay else postgres_url))
            if relay:
                stack.callback(between.resumed.set)
            for workflow in ("chain", "fails", "chain"):
                await engine.run(workflow)
            await engine.idle()
            return (engine, between) if relay else engine

        yield open_one


@pytest.fixture
async def store_of(postgres_url, open_store):
    async def open_one(project="p", url=postgres_url):
        store = await open_store(url)
        store.writer.project = project
        return store

    return open_one


def run_row(id, **more):
    return RunRow(id, "p", "w", "v", "running", id, id, 1.5, b"{}", owner="a", fence=1, **more)


def fenced(store, id, work=None):
    write = Write(work, ([(id, "", "step", 1, "ended", b"1")], [], None), (id, 1))
    return store.writer.submit_late(lambda: write, persistent=True)


async def until(check):
    async with asyncio.timeout(20):
        while not check():
            await asyncio.sleep(0.01)


def waits_for_a_lock(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]


@contextlib.asynccontextmanager
async def halfway(store, before=lambda db: None, after=lambda db: None, **options):
    """While the block lasts, a transaction has done `before`. Gives the future of what `after` returns."""
    reached, go_on = threading.Event(), threading.Event()

    def work(db):
        seen = before(db)
        db.flush()
        reached.set()
        go_on.wait()
        return after(db) or seen

    done = store.write(work, **options)
    try:
        await until(reached.is_set)
        yield done
    finally:
        go_on.set()
        await asyncio.wait([done])


@pytest.mark.parametrize(
    ("workflow", "options", "is_watched", "commits"),
    [
        ("chain", {}, False, 6),
        ("chain", {"key": "k"}, False, 6),
        ("chain", {"input": {"text": "x" * 5000}}, False, 6),
        ("chain", {}, True, 6),
        ("fails", {}, False, 3 + 2),
    ],
    ids=["plain", "with a key", "with a blob", "with a live feed", "with an error workflow"],
)
async def test_each_commit_of_a_run_is_one_round_trip_with_no_lock(engine_on, workflow, options, is_watched, commits):
    engine, relay = await engine_on(relay=True)
    if is_watched:
        await engine.core.transact(lambda tx: flags.put(tx.db, tx.core.project, changes.LISTENED))
        await engine.run("chain")
    if "key" in options:  # a release's first key stores what a rename is noticed by
        await engine.run("chain", key="first")
    relay.writers_round_trips, relay.sent_by_writers = 0, b""
    before = engine.core.store.writer.commits
    await engine.run(workflow, **options)
    await engine.idle()
    connecting = 3 * relay.sent_by_writers.count(b"mendflow writer")
    assert (engine.core.store.writer.commits - before, relay.writers_round_trips - connecting) == (commits, commits)
    assert b"REPEATABLE READ" not in relay.sent_by_writers


async def test_each_commit_of_a_lone_run_is_one_statement_that_is_planned_once(engine_on):
    engine, relay = await engine_on(relay=True)
    await engine.run("chain")
    relay.sent_by_writers = b""
    await engine.run("chain")
    assert relay.sent_by_writers.count(b"_pg3_") == 6  # psycopg's names for what it has prepared
    assert b"BEGIN" not in relay.sent_by_writers and b"INSERT" not in relay.sent_by_writers


async def test_a_lone_statement_that_fails_as_it_commits_stores_nothing(store_of):
    store = await store_of()

    def use_a_lost_blob(db):
        db.execute("SELECT assume(true)")
        db.execute("INSERT INTO blob_uses VALUES (?, ?)", ("r", "lost"))

    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        await store.database.transact(use_a_lost_blob, {})
    assert await store.read(lambda db: db.rows("SELECT * FROM blob_uses")) == []


async def test_fifty_runs_share_their_round_trips(engine_on):
    engine, relay = await engine_on(relay=True)
    relay.writers_round_trips = 0
    await asyncio.gather(*(engine.run("chain") for _ in range(50)))
    assert relay.writers_round_trips < 50


async def test_a_process_that_is_frozen_in_a_commit_delays_only_its_own_runs(engine_on):
    (frozen, relay), other = await engine_on(relay=True), await engine_on()
    relay.holds_commits = True
    own = asyncio.create_task(frozen.run("chain"))
    await relay.holding.wait()
    async with asyncio.timeout(10):
        await other.operations.pause("slow")
        assert [(await other.run(workflow)).status for workflow in ("chain", "fails")] == ["completed", "failed"]
    assert not own.done()
    relay.resumed.set()
    assert (await own).status == "completed"


async def test_runs_go_on_while_their_process_waits_for_the_projects_lock(engine_on, store_of, postgres_url):
    engine = await engine_on()
    async with halfway(await store_of(engine.core.project)), asyncio.timeout(10):
        pausing = asyncio.create_task(engine.operations.pause("slow"))
        await until(lambda: waits_for_a_lock(postgres_url))
        assert [(await engine.run(workflow)).status for workflow in ("chain", "fails")] == ["completed", "failed"]
        await (await store_of("another project")).write(lambda db: tables.get(db, "another project", "t", "k"))
        assert not pausing.done()
    await pausing


async def test_a_pause_by_another_process_holds_the_very_next_start(engine_on):
    one, other = await engine_on(), await engine_on()
    await other.operations.pause("chain")
    assert (await one.start("chain")).status == "queued"


@pytest.mark.parametrize("declares", [False, True])
async def test_work_that_knows_nothing_of_locks_gets_its_projects(store_of, declares):
    """Each adds a row under the next number, which no conflict on a row would save."""

    def add_next(db):
        tables.put(db, "p", "t", f"{len(list(tables.scan(db, 'p', 't')))} {id(db)}", b"1")

    def sharing_first(db):
        with locking.sharing(db, "something else"):
            tables.get(db, "p", "other", "k")
        add_next(db)

    async def count(store):
        for _ in range(10):
            await store.writer.submit_late(lambda: Write(sharing_first if declares else add_next), persistent=True)

    stores = [await store_of() for _ in range(3)]
    await asyncio.gather(*map(count, stores))
    keys = await stores[0].read(lambda db: [key for key, _ in tables.scan(db, "p", "t")])
    assert sorted(int(key.split()[0]) for key in keys) == list(range(30))


async def test_locked_work_that_read_a_run_is_repeated_if_the_run_ends_before_it_writes(store_of):
    owner, other = await store_of(), await store_of()
    await owner.write(lambda db: runs.insert(db, run_row("r")))

    def ask(db):
        db.execute("UPDATE runs SET wakes = 1 WHERE id = 'r'")

    async with halfway(other, lambda db: runs.get(db, "r").is_open, ask) as was_open:
        await fenced(owner, "r", lambda db: runs.end(db, run_row("r", ended_at=2.0)))
    assert await was_open is False


async def test_a_wake_up_that_commits_during_a_release_is_not_lost(store_of, postgres_url):
    owner, other = await store_of(), await store_of()
    await owner.write(lambda db: runs.insert(db, run_row("r")))
    async with halfway(other, lambda db: runs.wake(db, "r", 5.0)):
        await fenced(owner, "r")  # a step does not wait for it
        released = fenced(owner, "r", lambda db: runs.release(db, run_row("r"), "waiting", None, 7.0))
        await until(lambda: waits_for_a_lock(postgres_url))
    await released
    assert (await owner.read(lambda db: runs.get(db, "r"))).wake_at == 7.0


async def test_a_record_that_meets_a_takeover_is_refused_and_its_batch_is_not(store_of, postgres_url):
    owner, other = await store_of(), await store_of()
    await owner.write(lambda db: [runs.insert(db, run_row(id)) for id in ("taken", "kept")])
    async with halfway(other, lambda db: runs.orphan(db, "a", 5.0, "taken")):
        records = asyncio.gather(fenced(owner, "taken"), fenced(owner, "kept"), return_exceptions=True)
        await until(lambda: waits_for_a_lock(postgres_url))
    assert [type(each) for each in await records] == [LostFence, type(None)]
    assert await owner.read(lambda db: db.rows("SELECT run FROM journal")) == [("kept",)]


async def test_a_commit_that_was_said_to_be_lost_cannot_arrive_later(store_of):
    database = (await store_of()).database
    await database.transact(lambda db: None, {})
    writer = database._writers[-1]
    writer._number += 2  # as if the next commit were still in the network
    assert await asyncio.to_thread(writer.has_landed) is False
    writer._number -= 2
    with pytest.raises(psycopg.errors.NotNullViolation):
        await database.transact(lambda db: None, {})


async def test_retention_keeps_a_blob_that_another_project_has_just_begun_to_use(engine_on, store_of):
    engine, large = await engine_on(), {"text": "x" * 5000}
    old = await engine.run("chain", large)
    async with halfway(
        await store_of("another project"),
        lambda db: retention.has_incident_since(db, "", 0),
        lambda db: retention.remove_run(db, old.id),
    ) as removed:
        new = await engine.run("chain", large)
    await removed
    assert (await engine.show(new.id)).input == large


async def test_the_feed_has_a_change_that_commits_after_a_later_one(engine_on, store_of):
    engine = await engine_on()
    project, events = engine.core.project, engine.background_services.feed.events()
    assert (await anext(events)).type == "sync"
    await engine.run("chain")
    assert [(await anext(events)).status for _ in range(2)] == ["running", "completed"]
    async with halfway(
        await store_of(project), lambda db: changes.add(db, project, 1e12, "run", "late", "w", "queued")
    ):
        await engine.run("chain")
        assert [(await anext(events)).status for _ in range(2)] == ["running", "completed"]
    assert (await asyncio.wait_for(anext(events), 10)).id == "late"
    await events.aclose()


async def test_a_process_that_meets_a_newer_store_records_what_is_in_flight_and_takes_no_more(
    tmp_path, location, monkeypatch, caplog
):
    monkeypatch.setenv("MENDFLOW_KEY", "k" * 64)
    write_project(tmp_path, WORKFLOWS, PYTHON)
    async with Engine(tmp_path, store=location) as engine:
        store = engine.core.store
        await engine.run("chain")
        run = await engine.start("slow", str(tmp_path / "go"))
        await until((tmp_path / "go.begun").exists)
        await store.database.transact(lambda db: db.execute("INSERT INTO migrations VALUES (999)"))
        with pytest.raises(StoreError, match=r"format 999.*upgrade Mendflow"):
            await engine.start("chain")
        await until(lambda: engine.core.dispatcher._closing)
        (tmp_path / "go").touch()
        await until(lambda: not engine.core.dispatcher.holding(run.id))
        left = await engine.show(run.id)
        assert (left.status, [step.status for step in left.steps]) == ("queued", ["completed"])
        assert "format 999" in (await engine.operations.health()).reasons[0]
    assert caplog.text.count("format 999") == 1


@pytest.mark.parametrize("held", ["gate gated", "record t other", "run other", "group other"])
async def test_work_that_shares_something_waits_only_for_that(tmp_path, postgres_url, store_of, held):
    upsert = {"action": "datastore", "with": {"action": "upsert", "table": "t", "key": "k", "data": 1}}
    throttled = {"triggers": [{"error": {"watch": "all", "throttle": "1h"}}], "steps": ["steps:add"]}
    workflows = {"stores": [upsert], "parent": [{"call": "chain"}], "gated": {"concurrency": 1, "steps": ["steps:add"]}}
    write_project(tmp_path, WORKFLOWS | workflows | {"alert": throttled}, PYTHON)
    async with Engine(tmp_path, store=postgres_url) as engine:

        async def run(*workflows):
            return [(await engine.run(workflow)).status for workflow in workflows]

        await run("stores", "parent", "fails", "gated")
        await engine.idle()
        async with halfway(await store_of(engine.core.project), sharing=(held,)), asyncio.timeout(10):
            assert await run("stores", "parent", "fails") == ["completed", "completed", "failed"]
            gated = asyncio.create_task(run("gated"))
            await until(lambda: gated.done() or waits_for_a_lock(postgres_url))
            assert gated.done() == (held != "gate gated")
        assert await gated == ["completed"]


def put(key, then=lambda db: None):
    return lambda db: (tables.put(db, "p", "t", key, b"1"), then(db))


async def stored_keys(store):
    return await store.read(lambda db: [key for key, _ in tables.scan(db, "p", "t")])


async def test_work_that_is_refused_does_not_lock_the_project(store_of):
    store = await store_of()
    await store.write(lambda db: runs.insert(db, run_row("a", key="k")))
    async with halfway(await store_of(), sharing=("other",)), asyncio.timeout(10):
        repeat = put("undone", lambda db: runs.insert(db, run_row("b", key="k")))
        refused, beside = store.write(repeat, sharing=()), store.write(put("kept"), sharing=())
        with pytest.raises(runs.KeyTaken):
            await refused
        await beside
    assert await stored_keys(store) == ["kept"]


async def test_a_batch_that_has_waited_for_its_locks_commits_though_one_job_lacks_another(store_of):
    store, attempts = await store_of(), []
    async with halfway(await store_of(), sharing=("second",)), asyncio.timeout(20):
        async with halfway(await store_of(), sharing=("first",)):
            lacking = store.write(put("late", lambda db: locking.need(db, "second")), sharing=("first",))
            beside = store.write(put("kept", attempts.append), sharing=("first",))
            await until(lambda: store.writer._locked._set_aside)
        await beside
        assert len(attempts) == 1 and await stored_keys(store) == ["kept"]
    await lacking
    assert await stored_keys(store) == ["kept", "late"]


async def test_a_slow_batch_lets_go_of_its_locks_on_the_way(store_of, monkeypatch):
    monkeypatch.setattr("mendflow.store.writer._LONGEST_TURN", -1)
    store = await store_of()
    ids = await asyncio.gather(*(store.write(lambda db: db.row("SELECT txid_current()")) for _ in range(3)))
    assert ids == sorted(set(ids))


async def test_a_claim_passes_over_a_run_that_another_is_changing(store_of):
    claiming, waking = await store_of(), await store_of()
    await claiming.write(lambda db: [runs.insert(db, run_row(id, wake_at=1.0)) for id in "ab"])
    async with halfway(waking, lambda db: runs.wake(db, "a", 5.0), sharing=("run a",)), asyncio.timeout(10):
        due = await claiming.write(lambda db: queues.due_among(db, "ab", 9.0), sharing=())
    assert [run.id for run in due] == ["b"]


async def test_both_sides_of_a_deadlock_commit(store_of, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET deadlock_timeout = 10")
    one, other = await store_of(), await store_of()
    await one.write(lambda db: [runs.insert(db, run_row(id)) for id in "ab"])

    def wake(id):
        return lambda db: runs.wake(db, id, 5.0)

    async with halfway(one, wake("a"), wake("b"), sharing=()):
        crossing = other.write(lambda db: (wake("b")(db), wake("a")(db)), sharing=())
        await until(lambda: waits_for_a_lock(postgres_url))
    await crossing
    assert await one.read(lambda db: db.rows("SELECT wakes FROM runs")) == [(2,), (2,)]


async def test_a_readers_thread_can_ask_a_busy_dispatcher_how_it_is(engine_on):
    core = (await engine_on()).core
    core.dispatcher._stuck_since = asyncio.get_running_loop().time()
    assert await core.store.read(lambda db: core.dispatcher.outage()) is None
