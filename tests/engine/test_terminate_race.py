"""A terminate that arrives while its run is leaving memory."""

import asyncio

from mendflow.engine.runs.live import LiveRun


async def test_a_terminate_is_not_lost_while_the_run_is_being_released(local, monkeypatch):
    local.write(main="steps: [{wait_for: paid}]")
    release = LiveRun._release

    async def release_with_a_terminate_on_the_way(live):
        commit = live.commit

        async def late_commit():
            work, live.recorder._staged = live.recorder._staged, []
            await commit()
            await engine.terminate(live.row.id)
            live.recorder._staged = work
            await commit()

        live.commit = late_commit
        await release(live)

    monkeypatch.setattr(LiveRun, "_release", release_with_a_terminate_on_the_way)
    async with local.engine() as engine:
        run = await engine.start("main")
        assert (await asyncio.wait_for(engine.wait(run.id), 10)).status == "terminated"
