"""Mishaps that come two at a time, or in two processes."""

import asyncio

import pytest
from engine.support import step, virtual
from engine.test_being_told import FAILING, Heard, channel, handler
from engine.test_releases import folder, serving  # noqa: F401

from mendflow.base.errors import Refused, Unavailable

# ruff: noqa: F811


def lacking(step):
    raise Unavailable("the module 'shop' has no function 'fresh'")


async def test_a_server_leaves_a_run_whose_code_it_lacks_to_one_that_has_it(folder):
    async with serving(folder("old", main=FAILING)) as old, serving(folder("new", main=FAILING)) as new:
        old.core.executor = lacking
        started = [await old.start("main") for _ in range(5)]
        assert [(await new.wait(run.id)).status for run in started] == ["completed"] * 5
        assert await new.incidents(all=True) == []


@virtual
async def test_slots_behind_a_stuck_run_are_missed_and_not_skipped(lab):
    lab.write(main=f"{{triggers: [{{schedule: {{every: 1m}}}}], {FAILING}}}")
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        real, engine.core.executor = engine.core.executor, lacking
        await asyncio.sleep(4 * 60 + 5)
        engine.core.executor = real
        await asyncio.sleep(40)
        (missed,) = await engine.incidents()
        assert (missed.kind, missed.error.details["count"]) == ("missed", 3)
        await engine.redrive(missed.id)
        await engine.idle()
        assert lab.calls == ["a"] * 4


@virtual
async def test_a_channel_learns_what_it_missed_if_its_outage_failed_the_error_workflow_too(lab):
    lab.write(f"error_workflow: alert\n{channel('JOB_FAILED')}", main=FAILING, alert=handler(steps=step("chat")))
    async with lab.engine() as engine:
        heard = Heard(engine)
        heard.gone, lab.broken = True, {"a", "chat"}
        await engine.run("main")
        await asyncio.sleep(60)
        heard.gone, lab.broken = False, set()
        await asyncio.sleep(600)
        assert heard.of("event", "type") == [("JOB_FAILED", "NotificationError")]


@virtual
async def test_the_redrive_of_a_renamed_workflow_says_how_to_go_on(lab):
    lab.write(main=f"{{triggers: [{{schedule: {{every: 1m}}}}], {FAILING}}}")
    async with lab.engine() as engine:
        lab.broken = {"a"}
        await engine.run("main")
        await engine.operations.pause("main")
        await engine.operations.keep_time()
        await asyncio.sleep(70)
        (lab.folder / "workflows/main.yaml").rename(lab.folder / "workflows/other.yaml")
        await engine.reload()
        lab.broken = set()
        failed, missed = await engine.incidents()
        with pytest.raises(Refused, match="Put its file back"):
            await engine.redrive(missed.id)
        with pytest.raises(Refused, match="Add --original"):
            await engine.redrive(failed.id)
        assert (await engine.redrive(failed.id, original=True)).status == "completed"
