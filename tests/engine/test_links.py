"""Approval links on each kind of store, and where no server has an address."""

import asyncio

import pytest
from engine.support import step, until

from mendflow import Refused

ASK = step("{{ link('ok', {by: item})[-46:] }}")
ASKING = f"steps: [{{for_each: [ann, bob], steps: [{ASK}]}}, {{wait_for: ok}}]"


async def test_a_link_outlives_its_process_and_only_one_sibling_is_used(shop):
    shop.write("public_url: https://flows.example.com", main=ASKING)
    async with shop.engine() as engine:
        run = await engine.start("main")
        await until(lambda: engine.runs(status="waiting"))
    async with shop.engine() as engine:
        uses = await asyncio.gather(*map(engine.hosting.use_link, shop.calls), return_exceptions=True)
        (used,) = (each for each in uses if not isinstance(each, Refused))
        assert ((await engine.wait(run.id)).output, len(uses)) == (used.body, 2)
        with pytest.raises(Refused, match="already been given"):
            await engine.hosting.look_at_link(shop.calls[0])


async def test_a_link_needs_an_address_and_a_run(shop):
    shop.write(main=ASKING, early="labels: {a: \"{{ link('ok') }}\"}\nsteps: [{set: 1}]")
    async with shop.engine() as engine:
        assert "public_url" in (await engine.run("main")).error.message
        with pytest.raises(Refused, match="not known yet"):
            await engine.run("early")
