"""Approval links on each kind of store, and where no server has an address."""

import asyncio
import time

import pytest
from engine.support import step, until, virtual

from mendflow import Refused
from mendflow.engine.runs import control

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


LINK = step("{{ link('ok')[-46:] }}")
OVER = {
    "wait": f"steps: [{LINK}, {{wait_for: \"{{{{ 'o' ~ 'k' }}}}\", timeout: 1h}}]",
    "run": f"{{timeout: 1h, steps: [{LINK}, {{wait_for: ok}}]}}",
    "cancel": f"steps: [{LINK}, {{wait_for: ok}}]",
}


@pytest.mark.parametrize("how", OVER)
async def test_a_link_is_refused_once_its_wait_is_over_although_no_worker_has_seen_that(shop, how):
    shop.write("public_url: https://flows.example.com", main=OVER[how])
    async with shop.engine() as engine:
        run = await engine.start("main")
        await until(lambda: engine.runs(status="waiting"))
        engine.core.intake.pauses += 1
        assert (await engine.hosting.look_at_link(shop.calls[0])).name == "ok"
        if how == "cancel":
            await control.request(engine.core, run.id, "cancel", "test")
        else:
            engine.hosting.set_clock(lambda: time.time() + 3601)
        with pytest.raises(Refused, match="no longer waits"):
            await engine.hosting.use_link(shop.calls[0])


@virtual
async def test_a_link_works_after_another_wait_has_timed_out(lab):
    other = "{wait_for: other, timeout: 1m, continue_on_error: true}"
    lab.write("public_url: https://flows.example.com", main=f"steps: [{LINK}, {other}, {{wait_for: ok, timeout: 1h}}]")
    async with lab.engine() as engine:
        run = await engine.start("main")
        await asyncio.sleep(10)
        engine.core.intake.pauses += 1
        await asyncio.sleep(120)
        await engine.hosting.use_link(lab.calls[0])
        engine.core.intake.pauses -= 1
        assert (await engine.drain())[0].id == run.id


PARKING = """
steps:
  - for_each: [ann, bob]
    steps:
      - %s
      - %s
      - {wait_for: "ok {{ item }}"}"""


async def test_each_parked_items_link_and_message_reach_its_own_redrive(shop):
    ask, gate = step("{{ link('ok ' ~ item, item)[-46:] }}"), step("gate", more="on_error: break")
    shop.write("public_url: https://flows.example.com", main=PARKING % (ask, gate))
    shop.broken.add("gate")
    async with shop.engine() as engine:
        run = await engine.run("main")
        shop.broken.clear()
        anns_link = shop.calls[0]
        bobs = await engine.redrive(run.incidents[1].id, wait=False)
        with pytest.raises(Refused, match="no longer waits"):
            await engine.hosting.use_link(anns_link)
        anns = await engine.redrive(run.incidents[0].id, wait=False)
        await engine.idle()
        assert (await engine.signal(run.id, "ok bob", "by hand")).id == bobs.id
        await engine.hosting.use_link(anns_link)
        assert [(await engine.wait(each.id)).output for each in (anns, bobs)] == ["ann", "by hand"]
