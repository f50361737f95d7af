"""A lease on PostgreSQL, whose holder may be without its connection for a moment."""

import asyncio
import contextlib

import pytest
from support.cluster import write_project

from mendflow import Engine
from mendflow.engine.maintenance.leases import leased
from mendflow.store.queries import leases


@pytest.fixture
async def cores(tmp_path, postgres_url):
    write_project(tmp_path, {"nothing": [{"set": 1}]}, "")
    async with contextlib.AsyncExitStack() as stack:
        engines = [Engine(tmp_path, store=postgres_url, background=False) for _ in range(2)]
        yield [(await stack.enter_async_context(engine)).core for engine in engines]


async def take(core):
    async with leased(core, "token"):
        pass


async def test_a_holder_that_reconnects_keeps_its_lease_and_one_that_leaves_delays_nobody(cores, monkeypatch):
    one, other = cores
    other.store.database.reprieve = 1000
    answers, is_held = asyncio.Queue(), other.store.database.is_held

    async def watched(owner):
        answers.put_nowait(answer := await is_held(owner))
        return answer

    monkeypatch.setattr(other.store.database, "is_held", watched)
    async with asyncio.timeout(20):
        async with leased(one, "token"):
            holder = await one.store.read(lambda db: leases.holder(db, one.project, "token"))
            await one.store.database.let_go(holder)
            taking = asyncio.create_task(take(other))
            assert [await answers.get() for _ in range(3)] == [False] * 3
            await one.store.database.hold(holder)
            while not await answers.get():
                pass
            assert not taking.done()
        await taking


async def test_a_holder_that_stays_away_loses_its_lease_and_cannot_free_the_next_ones(cores):
    one, other = cores
    other.store.database.reprieve = 0.1

    def holder(db):
        return leases.holder(db, one.project, "token")

    async with asyncio.timeout(20), contextlib.AsyncExitStack() as second:
        async with leased(one, "token"):
            await one.store.database.let_go(first := await one.store.read(holder))
            await second.enter_async_context(leased(other, "token"))
        assert await one.store.read(holder) not in (None, first)
