"""What only a database across a network can do wrong."""

import asyncio
import signal
import subprocess
import sys
import time
import traceback

import psycopg
import pytest

from mendflow.base.errors import Refused
from mendflow.base.values import new_id
from mendflow.store import Store
from mendflow.store.database import StoreError
from mendflow.store.queries import runs, tables
from mendflow.store.writer import Write


class Wire:
    """A loopback relay to the server, which can be cut."""

    def __init__(self, port):
        self.port = port
        self.down = False
        self.at_commit = None  # lose the next commit's "request" or its "answer", and go down
        self._ends = []

    def cut(self):
        self.down = True
        while self._ends:
            self._ends.pop().close()

    async def relay(self, from_client, to_client):
        if self.down:
            return to_client.close()
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
        self._ends += [to_client, to_server]

        committing = False  # a transaction that takes locks has an earlier answer that says COMMIT
        is_lone = False

        async def pass_on(source, sink, what):
            nonlocal committing, is_lone
            while data := await source.read(2**16):
                if what == "request" and b"COMMIT" in data:
                    committing = b"COMMIT\0" in data
                if what == "request":  # a lone statement commits by itself
                    is_lone = data.startswith(b"B") and b"running" in data
                if self.at_commit == what and (is_lone or (committing and b"COMMIT\0" in data)):
                    self.at_commit = None
                    return self.cut()
                sink.write(data)
            return sink.close()

        passes = pass_on(from_client, to_server, "request"), pass_on(from_server, to_client, "answer")
        return await asyncio.gather(*passes, return_exceptions=True)


@pytest.fixture
async def wire(postgres_server, postgres_url):
    wire = Wire(postgres_server.port)
    async with await asyncio.start_server(wire.relay, "127.0.0.1", 0) as server:
        wire.url = postgres_url.replace(f":{wire.port}/", f":{server.sockets[0].getsockname()[1]}/")
        yield wire
        wire.cut()


def count_up(db):
    number = int(tables.get(db, "p", "t", "n") or 0) + 1
    tables.put(db, "p", "t", "n", b"%d" % number)
    return number


async def until(check):
    async with asyncio.timeout(20):
        while not await check():
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("lost", ["request", "answer"])
async def test_a_commit_that_is_cut_off_happens_once_and_new_work_is_refused_meanwhile(wire, open_store, lost):
    store = await open_store(wire.url)
    wire.at_commit = lost
    record = store.writer.submit_late(lambda: Write(count_up), persistent=True)
    await until(lambda: asyncio.sleep(0, wire.down))
    with pytest.raises(StoreError) as refusal:
        await store.write(count_up)
    assert not refusal.value.fate_unknown and not record.done()
    wire.down = False
    assert (await record, await store.write(count_up), store.writer.outage) == (1, 2, None)


@pytest.mark.parametrize("lost", ["request", "answer"])
async def test_a_commit_in_one_round_trip_that_is_cut_off_happens_once(wire, open_store, lost):
    store = await open_store(wire.url)
    store.writer.project, wire.at_commit = "p", lost
    row = runs.RunRow("r", "p", "w", "v", "running", "r", "r", 1.5, b"{}")
    stored = store.writer.submit_late(lambda: Write(lambda db: runs.insert(db, row)), persistent=True)
    await until(lambda: asyncio.sleep(0, wire.down))
    wire.down = False
    await stored  # a second insert would fail
    assert await store.read(lambda db: runs.get(db, "r")) == row
    assert store.writer.attempts == (lost == "request")


async def test_connections_that_broke_while_idle_fail_nothing(wire, open_store):
    store = await open_store(wire.url)
    await store.write(count_up)
    wire.cut()
    wire.down = False
    assert await store.write(count_up) == 2
    assert await store.read(lambda db: tables.get(db, "p", "t", "n")) == b"2"


async def test_an_owner_takes_its_lock_again_and_gives_others_time_to(wire, postgres_url, open_store):
    mine, other = (await open_store(wire.url)).database, (await open_store(postgres_url)).database

    async def is_free():
        return not await other.is_held("me")

    await mine.hold("me")
    wire.cut()
    await until(is_free)
    wire.down = False
    await until(lambda: other.is_held("me"))
    assert await mine.is_held("not back yet")


STOP_WHILE_WRITING = """
import asyncio, os, signal, sys
from mendflow.store import Store

async def main():
    store = await Store.open(sys.argv[1])
    await store.database.hold("stopped")
    await store.write(lambda db: (print(flush=True), os.kill(os.getpid(), signal.SIGSTOP)))

asyncio.run(main())
"""


async def test_a_process_that_stops_mid_write_loses_its_locks_and_a_blocked_loop_does_not(
    postgres_url, open_store, monkeypatch
):
    monkeypatch.setenv("MENDFLOW_LEASE", "2s")
    store = await open_store(postgres_url)
    await store.database.hold("busy")
    with subprocess.Popen([sys.executable, "-c", STOP_WHILE_WRITING, postgres_url], stdout=subprocess.PIPE) as stopped:
        try:
            stopped.stdout.readline()
            assert await store.database.is_held("stopped")
            time.sleep(2.5)  # as a step that blocks
            assert await store.write(count_up) == 1
            assert [await store.database.is_held(owner) for owner in ("stopped", "busy")] == [False, True]
        finally:
            stopped.send_signal(signal.SIGKILL)


async def test_time_and_ids_follow_the_database(postgres_url, open_store, monkeypatch):
    earlier, true_time, true_ns = new_id(), time.time, time.time_ns
    with monkeypatch.context() as slow_clock:
        slow_clock.setattr(time, "time", lambda: true_time() - 600)
        slow_clock.setattr(time, "time_ns", lambda: true_ns() - 600 * 10**9)
        store = await open_store(postgres_url)
        now, made = store.database.now(), new_id()
    await open_store(postgres_url)
    assert abs(now - true_time()) < 5
    assert 0 <= int(made[:13], 16) - int(earlier[:13], 16) < 60e6


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "hun/ter2", "hun%ter2", "hun/t?er2", "hun ter2"])
async def test_no_error_shows_the_password(postgres_server, password):
    url = f"postgresql://nobody:{password}@127.0.0.1:{postgres_server.port}/postgres"
    with pytest.raises((StoreError, Refused)) as failure:
        await Store.open(url)
    shown = "".join(traceback.format_exception(failure.value))
    assert "hun" not in shown and "er2" not in shown


async def test_a_database_that_cannot_hold_all_text_is_refused(postgres_server):
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(Refused, match="UTF8"):
        await Store.open(f"{postgres_server.url.rpartition('/')[0]}/latin")
