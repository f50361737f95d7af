import asyncio
import time
import warnings

import pytest

from mendflow.testing import clock


def test_ten_years_of_sleep_pass_at_once():
    async def nap():
        await asyncio.sleep(3650 * 86400)
        await asyncio.sleep(0.001)
        return clock.now()

    assert clock.run(nap(), start=1000) == pytest.approx(1000 + 3650 * 86400 + 0.001, abs=1e-3)


def test_time_stands_still_while_a_thread_works():
    async def work():
        async with asyncio.timeout(0.001):
            await asyncio.to_thread(time.sleep, 0.02)
        return clock.now()

    assert clock.run(work(), start=0) == 0


def test_idle_comes_after_all_work_of_the_instant_and_before_the_next_timer():
    async def watch():
        seen = []

        async def work():
            for turn in range(5):
                await asyncio.sleep(0)
                seen.append(turn)
            await asyncio.sleep(1)
            seen.append("later")

        task = asyncio.create_task(work())
        await clock.virtual_loop().idle()
        task.cancel()
        return seen

    assert clock.run(watch()) == [0, 1, 2, 3, 4]


def test_a_timer_for_the_present_instant_fires_even_after_years():
    async def work():
        await asyncio.sleep(1000 * 86400)
        asyncio.get_running_loop().call_later(0, (rung := asyncio.Event()).set)
        return await rung.wait()

    assert clock.run(work())


def test_it_ends_without_a_warning_after_work_in_a_thread():
    with warnings.catch_warnings(action="error"):
        assert clock.run(asyncio.to_thread(sum, [1, 2])) == 3
