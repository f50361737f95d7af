"""A clock that is wrong for a while stalls nothing."""

import asyncio
import time

import pytest
from engine.support import START, statuses, step, virtual
from engine.test_being_told import Heard, channel
from engine.test_timekeeping import minutes_run, scheduled, sleep_through

from mendflow.base import steady_clock
from mendflow.base.steady_clock import SETTLES_AFTER, SteadyClock
from mendflow.base.values import new_id
from mendflow.engine.scheduling import correction
from mendflow.store.backends.sqlite import Sqlite
from mendflow.store.queries import timers
from mendflow.testing import clock

DAY = 86_400


class Machine:
    """Its clock is `wrong` by some seconds. The engine sees it as it sees the real one."""

    def __init__(self, monkeypatch):
        self.wrong, steady = 0, SteadyClock()
        monkeypatch.setattr(Sqlite, "now", lambda _: (at := clock.now()) + steady.follow(self.wrong, at))

    async def be_wrong(self, by, lasting):
        self.wrong = by
        await asyncio.sleep(lasting)
        self.wrong = 0


@pytest.fixture
def machine(lab, monkeypatch):
    return Machine(monkeypatch)


async def test_a_store_and_new_ids_pass_over_a_jump_until_it_has_lasted(local, monkeypatch):
    local.write(main="steps: [{set: 1}]")
    async with local.engine(background=False) as engine:
        before, id, real, elapsed = engine.core.now(), new_id(), time.time, steady_clock.elapsed
        monkeypatch.setattr(time, "time", lambda: real() + DAY)
        assert (engine.core.now() - before < DAY / 2, int(new_id()[:13], 16) - int(id[:13], 16) < 1e10) == (True, True)
        monkeypatch.setattr(steady_clock, "elapsed", lambda: elapsed() + SETTLES_AFTER)
        assert engine.core.now() - before >= DAY
        monkeypatch.undo()


@pytest.mark.parametrize("by", [DAY, -DAY])
@virtual
async def test_five_seconds_of_a_wrong_date_change_nothing(lab, machine, by):
    lab.write(
        "limits: {retention: 1h}",
        main=scheduled("every: 1m", more="expect_success_every: 1h"),
        nap="steps: [{sleep: 1h}]",
    )
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await engine.start("nap")
        await asyncio.sleep(118)
        await machine.be_wrong(by, 5)
        await asyncio.sleep(120)
        assert (await minutes_run(engine), await statuses(engine, "nap")) == ([1, 2, 3, 4], ["waiting"])
        assert await engine.incidents(all=True) == []


@virtual
async def test_a_schedule_goes_on_after_a_wrong_date_that_was_believed_and_loses_no_slot(lab, machine):
    lab.write(main=scheduled("every: 1m", takes=25))
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await asyncio.sleep(100)
        await machine.be_wrong(DAY, 60)
        await asyncio.sleep(160)
        [missed] = await engine.incidents()
        assert missed.error.details == {"count": 1, "slots": ["2030-01-01T00:02:00.000Z"]}
        await engine.redrive(missed.id)
        minutes = sorted(await minutes_run(engine))
        [schedule] = await engine.operations.schedules()
        assert ([each for each in minutes if each < 1000], schedule.missed, schedule.skipped) == ([1, 2, 4, 5], 1, 2)
        assert len(minutes) == 4 + 3  # only those that had begun are tomorrow's


@pytest.mark.parametrize("by", [-300, -START])
@virtual
async def test_a_clock_that_is_behind_for_a_while_repeats_no_slot_and_ends_no_wait(lab, machine, by):
    lab.write(main=scheduled("every: 1m"), nap="steps: [{sleep: 20m}]")
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await engine.start("nap")
        await asyncio.sleep(610)
        await machine.be_wrong(by, 120)
        await asyncio.sleep(440)
        assert (sorted(await minutes_run(engine)), await statuses(engine, "nap")) == (list(range(1, 20)), ["waiting"])
        assert await engine.incidents(all=True) == []


@virtual
async def test_queues_rates_breakers_throttles_and_alerts_go_on_after_a_wrong_date(lab, machine):
    rule = channel("").replace("events: []", "rule: {consecutive_failures: 1, cooldown: 2m}")
    lab.write(
        f"limits: {{start_rate: 100/s}}\nhosts: {{api.test: {{rate: 10/s, breaker: true}}}}\n{rule}",
        main=f"steps: [{step('a')}]",
        held="steps: [{set: 1}]",
        alert="{triggers: [{error: {watch: all, throttle: 2m}}], steps: [{set: 1}]}",
    )
    lab.broken = {"a"}
    async with lab.engine() as engine:
        heard = Heard(engine)
        await engine.operations.keep_time()
        await engine.operations.pause("held")
        machine.wrong = DAY
        await asyncio.sleep(30)
        assert engine.core.now() > START + DAY
        await engine.start("held")
        for _ in range(5):
            await engine.run("main")
        await engine.start("main")  # it waits for the breaker
        await machine.be_wrong(DAY, 5)
        await engine.operations.unpause("held")
        await asyncio.sleep(200)
        assert (await statuses(engine, "held"), await statuses(engine, "main")) == (["completed"], ["failed"] * 6)
        assert "summary" in [run.input["incident"]["phase"] for run in await engine.runs(workflow="alert")]
        told = len(heard)
        await engine.run("main")
        await engine.idle()
        assert (engine.core.now() < START + 600, len(heard)) == (True, told + 1)


@virtual
async def test_a_retry_does_not_wait_for_the_wrong_date(lab, machine):
    lab.write(main=f"steps: [{step('a', more='retry: {attempts: 2, delay: 1m}')}]")
    lab.broken = {"a"}
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        machine.wrong = DAY
        await asyncio.sleep(30)
        await engine.start("main")
        await machine.be_wrong(DAY, 5)
        lab.broken = set()
        await asyncio.sleep(120)
        assert await statuses(engine, "main") == ["completed"]


async def test_each_kind_of_store_moves_its_times_back(shop):
    shop.write(main="steps: [{set: 1}]")
    async with shop.engine(background=False) as engine:
        core, real = engine.core, engine.core.now
        core.now = lambda: real() + DAY
        run = await engine.start("main", detach=True)
        await core.transact(lambda tx: tx.set_timer("breaker", "api.test", tx.now + 300))
        core.now = real
        assert any("ahead of the clock" in each.message for each in await engine.operations.doctor())
        await correction.correct(core)
        [timer] = await core.store.read(lambda db: timers.earliest(db, core.project, 1))
        assert 200 < timer.due - real() < 400
        assert [each.id for each in await engine.drain()] == [run.id]


@pytest.mark.parametrize("is_new", [False, True])
@virtual
async def test_a_clock_that_returns_from_an_hour_ago_owes_no_slot_of_that_hour(lab, machine, is_new):
    lab.write(main="steps: [{set: 1}]" if is_new else scheduled("every: 1m"), other=scheduled("every: 1m"))
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await asyncio.sleep(310)
        machine.wrong = -3600
        await asyncio.sleep(20)
        lab.write(main=scheduled("every: 1m"))
        await engine.reload()
        await machine.be_wrong(-3600, 60)
        await asyncio.sleep(100)
        assert sorted(await minutes_run(engine)) == list(range(6 if is_new else 1, 9))
        assert await engine.incidents(all=True) == []


@virtual
async def test_slots_that_were_missed_before_the_clock_was_behind_stay_missed_and_no_others_join_them(lab, machine):
    lab.write(main=scheduled("every: 1m, catchup: 100s"))
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await asyncio.sleep(70)
        sleep_through(240)
        await asyncio.sleep(180)
        [before] = await engine.incidents()
        await machine.be_wrong(-3600, 60)
        await asyncio.sleep(60)
        [after] = await engine.incidents()
        assert (after.error.details, before.error.details["count"]) == (before.error.details, 2)
        await engine.redrive(after.id)
        assert sorted(await minutes_run(engine)) == list(range(1, 11))


@virtual
async def test_a_schedule_that_began_under_a_wrong_date_goes_on_and_loses_no_slot(lab, machine):
    lab.write(main=scheduled("every: 1m, catchup: 10m"))
    machine.wrong = DAY
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await machine.be_wrong(DAY, 20)
        await asyncio.sleep(290)
        assert sorted(await minutes_run(engine)) == [1, 2, 3, 4, 5]


@virtual
async def test_a_backfill_outlasts_a_step_back_and_its_slots_do_not_fire_again_once_pruned(lab, machine):
    lab.write("limits: {retention: 1h}", main=scheduled("every: 6h", takes=40))
    async with lab.engine() as engine:
        machine.wrong = DAY + 600
        await asyncio.sleep(30)
        await engine.operations.keep_time()
        asked = await engine.operations.backfill("main", START + 1, START + 18 * 3600)
        await machine.be_wrong(DAY + 600, 1)
        await asyncio.sleep(600)
        assert [(await engine.show(slot.run)).status for slot in asked] == ["completed"] * 3
        sleep_through(5.5 * 3600)
        await engine.operations.prune()
        assert len(await engine.runs()) < 3
        for _ in range(2):
            sleep_through(6 * 3600)
            await asyncio.sleep(100)
        assert (lab.calls, await engine.incidents()) == (["a"] * 3, [])
