"""What every kind of database must do."""

import asyncio
import random
import subprocess
import sys
from functools import partial

import pytest
from msgspec.structs import replace

from mendflow.base.errors import Refused
from mendflow.store import Store
from mendflow.store.queries import runs, tables
from mendflow.store.queries.runs import KeyTaken, LostFence, RunRow
from mendflow.store.writer import Write


def run_row(id, **more):
    return RunRow(id, "p", "w", "v", "running", id, id, 1.5, b"{}", **more)


def put(key, data=b"1"):
    return lambda db: tables.put(db, "p", "t", key, data)


async def records(store):
    return await store.read(lambda db: dict(tables.scan(db, "p", "t")))


def record_step(store, id, fence, key):
    write = Write(put(key), ([(id, "", key, 1, "ended", b"1")], [], None), (id, fence))
    return store.writer.submit_late(lambda: write, persistent=True)


async def test_a_row_comes_back_with_its_types(store):
    row = run_row("a", fence=2**40, wake_at=1798874000.123456, output=bytes(range(256)), key="007")
    await store.write(lambda db: runs.insert(db, row))
    assert repr(await store.read(lambda db: runs.get(db, "a"))) == repr(row)
    totals = await store.read(lambda db: db.row("SELECT sum(fence), avg(fence), count(*), '?' FROM runs"))
    assert totals == (2**40, 2**40, 1, "?") and type(totals[0]) is int


async def test_any_text_is_kept_and_sorts_by_its_bytes(store):
    chance = random.Random(1)
    keys = {"".join(chance.choices("\0\1\2\n aAé_%'?\\😀", k=chance.randrange(5))) for _ in range(500)}
    await store.write(lambda db: [put(key, key.encode())(db) for key in keys])
    assert list((await records(store)).items()) == [(key, key.encode()) for key in sorted(keys, key=str.encode)]


async def test_what_is_pending_shares_one_commit(store):
    before = store.writer.commits
    await asyncio.gather(*(store.write(put(f"k{n}")) for n in range(150)))
    assert (store.writer.commits - before, len(await records(store))) == (1, 150)


async def test_the_last_of_two_writes_to_a_row_wins(store):
    await asyncio.gather(*(store.write(put("k", b"%d" % n)) for n in range(20)))
    assert await records(store) == {"k": b"19"}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda db: 1 / 0,
        lambda db: runs.insert(db, run_row("taken")),
        lambda db: db.execute("SELECT nothing FROM nowhere"),
        put("\ud800"),
    ],
    ids=["python", "duplicate", "sql", "surrogate"],
)
async def test_a_failing_job_undoes_only_itself(store, mistake):
    await store.write(lambda db: runs.insert(db, run_row("taken")))
    jobs = [put("before"), lambda db: (put("undone")(db), mistake(db)), put("after")]
    results = await asyncio.gather(*map(store.write, jobs), return_exceptions=True)
    assert [isinstance(each, Exception) for each in results] == [False, True, False]
    assert (list(await records(store)), store.writer.outage) == (["after", "before"], None)


@pytest.mark.parametrize("count", [7, 8, 45, 130])
@pytest.mark.parametrize("has_duplicate", [False, True])
async def test_runs_that_begin_and_end_in_one_batch_are_stored_as_if_one_by_one(store, count, has_duplicate):
    chance = random.Random(count)
    await store.write(lambda db: runs.insert(db, run_row("old")))
    rows = [run_row("old"), *(run_row(f"r{n}", parent=chance.choice([None, "old"])) for n in range(count))]
    ending = {row.id for row in rows if chance.random() < 0.5} | {"old"}

    def work(db, row):
        if row.id != "old":
            runs.insert(db, row)
        if row.id in ending:
            runs.end(db, replace(row, status="completed", output=row.id.encode(), ended_at=2.0))

    jobs = [partial(work, row=row) for row in rows]
    if has_duplicate:
        jobs.insert(3, lambda db: (runs.insert(db, run_row("undone")), runs.insert(db, run_row("old"))))
    results = await asyncio.gather(*map(store.write, jobs), return_exceptions=True)
    assert [at for at, each in enumerate(results) if each is not None] == [3] * has_duplicate
    stored = await store.read(lambda db: db.rows("SELECT id, parent, output FROM runs"))
    assert set(stored) == {(row.id, row.parent, row.id.encode() if row.id in ending else None) for row in rows}


async def test_a_key_is_taken_once_across_processes(location, open_store):
    stores = [await open_store(location) for _ in range(3)]
    starts = [each.write(lambda db, n=n: runs.insert(db, run_row(f"r{n}", key="k"))) for n, each in enumerate(stores)]
    results = await asyncio.gather(*starts, return_exceptions=True)
    assert sorted(type(each).__name__ for each in results) == [KeyTaken.__name__] * 2 + ["NoneType"]


async def test_reading_then_writing_loses_no_update_across_processes(location, open_store):
    async def count(store):
        for _ in range(30):
            await store.write(lambda db: put("n", b"%d" % (int(tables.get(db, "p", "t", "n") or 0) + 1))(db))

    stores = [await open_store(location) for _ in range(3)]
    await asyncio.gather(*map(count, stores))
    assert await records(stores[0]) == {"n": b"90"}


async def test_a_replaced_owner_writes_nothing_and_fails_no_other_run(store):
    rows = [run_row("mine", owner="a", fence=1), run_row("taken", owner="b", fence=2), run_row("orphan", fence=1)]
    await store.write(lambda db: [runs.insert(db, row) for row in rows])
    results = await asyncio.gather(*(record_step(store, row.id, 1, row.id) for row in rows), return_exceptions=True)
    assert [type(each) for each in results] == [type(None), LostFence, LostFence]
    assert await store.read(lambda db: db.rows("SELECT run FROM journal")) == [("mine",)]
    assert list(await records(store)) == ["mine"]


async def test_a_read_sees_one_moment(location, open_store):
    reader, writer = await open_store(location), await open_store(location)
    loop = asyncio.get_running_loop()

    async def change():
        await writer.write(put("k"))

    def twice(db):
        first = tables.get(db, "p", "t", "k")
        asyncio.run_coroutine_threadsafe(change(), loop).result()
        return first, tables.get(db, "p", "t", "k")

    assert await reader.read(twice, heavy=True) == (None, None)
    assert await records(reader) == {"k": b"1"}


HOLD = """
import asyncio, os, sys
from mendflow.store import Store

async def main():
    store = await Store.open(sys.argv[1])
    await store.database.hold(sys.argv[2])
    if not os.fork():
        os._exit(len(sys.stdin.read()))
    print(flush=True)
    await asyncio.Event().wait()

asyncio.run(main())
"""


async def test_owners_that_start_at_once_on_a_new_store_are_held_until_they_die(location, open_store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    owners = {name: subprocess.Popen([sys.executable, "-c", HOLD, location, name], **pipes) for name in "abcd"}
    try:
        assert [process.stdout.readline() for process in owners.values()] == [b"\n"] * 4
        database = (await open_store(location)).database
        owners["a"].kill()  # the child that it forked lives on
        async with asyncio.timeout(10):
            while await database.is_held("a"):
                await asyncio.sleep(0.01)
        assert [await database.is_held(name) for name in "bcde"] == [True, True, True, False]
    finally:
        for process in owners.values():
            process.kill()
            process.communicate()


async def test_a_newer_store_is_refused(store, location):
    await store.write(lambda db: db.execute("INSERT INTO migrations VALUES (999)"))
    with pytest.raises(Refused, match="upgrade Mendflow"):
        await Store.open(location)


async def test_a_backup_is_a_store_or_names_the_tool_for_one(store, location, open_store, tmp_path):
    await store.write(put("k"))
    if location.startswith("postgres"):
        with pytest.raises(Refused, match="pg_dump"):
            await store.database.backup(tmp_path / "copy")
        return
    await store.database.backup(tmp_path / "copy")
    assert await records(await open_store(str(tmp_path / "copy"))) == {"k": b"1"}
    with pytest.raises(Refused, match="exists"):
        await store.database.backup(tmp_path / "copy")
