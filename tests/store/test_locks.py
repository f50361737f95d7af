"""Whoever holds SQLite's write lock, the event loop goes on and writers get an answer."""

import asyncio
import contextlib
import sqlite3

import pytest

from mendflow.store import Store
from mendflow.store.backends import sqlite
from mendflow.store.backends.locks import FileLock
from mendflow.store.database import StoreError
from mendflow.store.writer import Write


@contextlib.contextmanager
def as_another_program(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextlib.contextmanager
def as_a_frozen_mendflow(path):
    with contextlib.closing(FileLock(path.with_name("store.db-lock"))) as lock:
        assert lock.try_acquire()
        yield


@pytest.mark.parametrize("held", [as_another_program, as_a_frozen_mendflow])
async def test_new_work_is_refused_and_work_in_progress_waits(tmp_path, open_store, held, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_SECONDS", 0.1)
    store = await open_store(str(path := tmp_path / "store.db"))
    with held(path):
        record = store.writer.submit_late(lambda: Write(lambda db: "written"), persistent=True)
        with pytest.raises(StoreError, match="another process holds its write lock"):
            await store.write(lambda db: None)
        reader = await Store.open(str(path))
        assert await reader.read(lambda db: db.rows("SELECT * FROM runs")) == []
        await reader.close()
        assert not record.done()
    assert await record == "written"


async def test_a_wait_that_was_given_up_does_not_keep_the_lock(tmp_path):
    holder, waiter, third = (FileLock(tmp_path / "lock") for _ in range(3))
    assert holder.try_acquire() and not await waiter.acquire(0)
    holder.release()
    while waiter._queued:
        await asyncio.sleep(0.001)
    assert third.try_acquire()
    for lock in (holder, waiter, third):
        lock.close()


async def test_a_store_opens_and_closes_while_this_loop_is_in_a_slow_commit(tmp_path, open_store, monkeypatch):
    """As when a server opens a newly deployed project. A wait on the loop would never end."""
    monkeypatch.setattr(sqlite, "_QUICK_COMMIT", -1)
    busy = await open_store(location := str(tmp_path / "store.db"))

    async def write_on():
        while True:
            await busy.write(lambda db: None)

    load = asyncio.create_task(write_on())
    for _ in range(20):
        other = await Store.open(location)
        await other.write(lambda db: None)
        await other.close()
    load.cancel()
    assert busy.writer.commits > 2
