"""On PostgreSQL, a holder that loses its connection has a moment to come back before its runs are taken."""

import asyncio

import pytest
from engine.support import Shop, statuses, step, until

from mendflow.store.backends.postgres import Postgres
from mendflow.store.backends.postgres.presence import Presence
from mendflow.store.database import StoreError
from mendflow.store.queries import runs

RESET = (
    "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
    " AND objid = (hashtextextended(?, 0) & 4294967295)::oid"
)


@pytest.fixture
def shop(tmp_path, postgres_url):
    shop = Shop(tmp_path / "shop", postgres_url)
    shop.write(main=f"steps: [{step('charge', 600)}]", quick="steps: [{set: 1}]")
    return shop


async def test_a_live_holder_whose_connection_is_reset_keeps_its_runs(shop):
    async with shop.engine(background=False) as holder, shop.engine() as peer:
        for _ in range(5):
            await holder.start("main")
        await until(lambda: asyncio.sleep(0, shop.running == 5))
        owner = holder.core.dispatcher.owner

        async def reset_until_noticed():
            await peer.core.store.read(lambda db: db.rows(RESET, (owner,)))
            return owner in peer.core.dispatcher._takeovers

        await until(reset_until_noticed)
        await peer.idle()
        assert len(await peer.core.store.read(lambda db: runs.held(db, owner))) == 5
        assert (await statuses(peer, "main"), await peer.incidents()) == (["running"] * 5, [])


async def test_a_process_that_cannot_get_its_lock_back_takes_no_run_that_others_would_take_over(shop, monkeypatch):
    def refuse(_):
        raise StoreError("The pooler is full")

    async def is_healthy():
        return not (await engine.operations.health()).reasons

    async with shop.engine() as engine, shop.engine(background=False) as peer:
        with monkeypatch.context() as patch:
            patch.setattr(Presence, "_lock", refuse)
            await engine.core.store.read(lambda db: db.rows(RESET, (engine.core.dispatcher.owner,)))
            await until(lambda: asyncio.sleep(0, engine.core.dispatcher.outage()))
            assert "takes no new runs" in (await engine.operations.health()).reasons[0]
            run = await engine.start("quick")
            assert [each.id for each in await peer.drain()] == [run.id]
            await engine.start("quick")
            assert sorted(await statuses(engine, "quick")) == ["completed", "queued"]
        await until(is_healthy)
        await engine.idle()
        assert await statuses(engine, "quick") == ["completed"] * 2


@pytest.mark.parametrize(
    ("command", "status"), [("drain", "completed"), ("cancel", "cancelled"), ("terminate", "terminated")]
)
async def test_commands_wait_that_out_and_take_a_dead_holders_runs(shop, monkeypatch, command, status):
    monkeypatch.setattr(Postgres, "reprieve", 0.3)
    async with shop.engine(background=False) as engine:
        run = await engine.start("quick", detach=True)
        await engine.core.store.write(lambda db: runs.claim(db, [run.id], "dead"))
        await (engine.drain() if command == "drain" else getattr(engine, command)(run.id))
        await engine.idle()
        assert await statuses(engine, "quick") == [status]
