"""A channel that is out for longer than its messages are tried."""

import asyncio

import pytest
from engine.support import virtual
from engine.test_being_told import FAILING, Heard, channel

from mendflow import StepError


@pytest.mark.parametrize("retryable", [False, True])
@virtual
async def test_a_channel_that_is_out_for_days_still_learns_that_it_missed_something(lab, retryable):
    async def refuse(letter):
        raise StepError("The channel is out", type="DataError", retryable=retryable)

    lab.write(channel("GROUP_OPENED"), main=FAILING)
    lab.broken = {"a"}
    async with lab.engine() as engine:
        engine.background_services.relay.send = refuse
        await engine.run("main")
        for _ in range(3):
            await asyncio.sleep(600)
            asyncio.get_running_loop()._elapsed += 86_400
        await asyncio.sleep(600)
        heard = Heard(engine)
        await asyncio.sleep(600)
        [lost] = [each for each in await engine.incidents() if "redrive this incident" in each.error.message]
        assert (lost.group, "GROUP_OPENED") in heard.of("group", "event")
