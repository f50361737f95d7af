"""An engine without `background` works only on what it is asked for, and only for as long as that lasts."""

import asyncio

from engine.support import statuses, step, until, virtual


@virtual
async def test_it_stops_looking_after_runs_that_have_ended(lab):
    lab.write(
        main="steps: [{set: 1}]",
        waits="steps: [{wait_for: go}]",
        sleeps="steps: [{sleep: 1h}]",
        slow=f"steps: [{step('a', 20)}]",
    )
    async with lab.engine(background=False) as engine:
        still_open = [await engine.start(each) for each in ("waits", "sleeps", "slow")]
        await asyncio.gather(*(engine.run("main") for _ in range(300)))
        for _ in range(3):
            await asyncio.sleep(2)
            engine.core.dispatcher._bell.set()  # as polling does on a store that has a file
        await asyncio.sleep(1)
        assert len(engine.core.dispatcher._following) == 3
        await engine.signal(still_open[0].id, "go")
        assert [(await engine.wait(run.id)).status for run in still_open] == ["completed"] * 3


async def test_a_run_that_waits_for_long_is_still_carried_on(shop):
    shop.write(main="steps: [{set: 1}]", waits="steps: [{wait_for: go}]")
    async with shop.engine(background=False) as engine:
        run = await engine.start("waits")
        await engine.run("main")
        await until(lambda: asyncio.sleep(0, len(engine.core.dispatcher._following) == 1))
        await engine.signal(run.id, "go")
        assert (await engine.wait(run.id)).status == "completed"


@virtual
async def test_drain_does_not_turn_background_work_on_for_good(lab):
    lab.write(main="steps: [{set: 1}]")
    async with lab.engine(background=False) as engine:
        await engine.start("main", detach=True)
        assert len(await engine.drain()) == 1
        await engine.start("main", detach=True)
        await engine.idle()
        assert await statuses(engine, "main") == ["completed", "queued"]
