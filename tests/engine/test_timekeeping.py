import asyncio
import itertools
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from engine.support import START, metric, statuses, step, until, virtual
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow.definition.tree import ScheduleTrigger
from mendflow.engine.scheduling import slots


def scheduled(schedule, takes=0, more=""):
    return f"{{triggers: [{{schedule: {{{schedule}}}}}], steps: [{step('a', takes)}], {more}}}"


async def minutes_run(engine):
    runs = reversed(await engine.runs(workflow="main"))
    return [(datetime.fromisoformat(run.input["scheduled_at"]).timestamp() - START) / 60 for run in runs]


def sleep_through(seconds):
    """As a machine that was off: the clock moves, and nothing runs."""
    asyncio.get_running_loop()._elapsed += seconds


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2030-03-30T12:00+01:00", ["31 03:00+0200", "01 02:30+0200"]),
        ("30 2 * * *", "2030-10-26T12:00+02:00", ["27 02:30+0200", "28 02:30+0100"]),
        ("30 2 * * *", "2030-10-27T02:10+01:00", ["28 02:30+0100"]),
        ("*/30 2 * * *", "2030-10-27T01:00+02:00", ["27 02:00+0200", "27 02:30+0200", "28 02:00+0100"]),
        ("0 */2 * * *", "2030-03-31T01:00+01:00", ["31 03:00+0200", "31 04:00+0200"]),
        ("@hourly", "2030-10-27T01:30+02:00", ["27 02:00+0200", "27 02:00+0100", "27 03:00+0100"]),
    ],
)
def test_a_local_time_fires_once_on_both_daylight_saving_days(cron, start, expected):
    times = slots.after(ScheduleTrigger(cron=cron, timezone="Europe/Berlin"), datetime.fromisoformat(start).timestamp())
    local = (datetime.fromtimestamp(at, ZoneInfo("Europe/Berlin")) for at in times)
    assert [f"{at:%d %H:%M%z}" for at in itertools.islice(local, len(expected))] == expected


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from(["30 2 * * *", "*/20 1-3 * * *", "*/45 * * * *", "0 0 * * *", 0.1, 7, 3600]),
    st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]),
    st.sampled_from(["2030-03-30", "2030-04-06", "2030-09-07", "2030-10-05", "2030-10-26"]),
    st.integers(0, 86400),
)
def test_slots_are_the_same_from_wherever_they_are_taken_up(when, zone, day, seconds):
    schedule = ScheduleTrigger(timezone=zone, **{"cron" if isinstance(when, str) else "every": when})
    times = list(
        itertools.islice(slots.after(schedule, datetime.fromisoformat(f"{day}T00Z").timestamp() + seconds), 40)
    )
    assert [next(slots.after(schedule, at)) for at in times[:-1]] == times[1:]


@virtual
async def test_only_an_engine_that_keeps_time_fires_and_only_what_is_enabled(lab):
    lab.write(main=scheduled("every: 1m"), off=scheduled("every: 1m", more="enabled: false"))
    async with lab.engine() as engine:
        await asyncio.sleep(150)
        await engine.drain()
        await engine.operations.keep_time()
        await asyncio.sleep(120)
        assert (await minutes_run(engine), await statuses(engine, "off")) == ([3, 4], [])
        main, off = await engine.operations.schedules()
        assert ([at.minute for at in main.next], main.last_at.minute, off.next) == ([5, 6, 7], 4, [])


@pytest.mark.parametrize(
    ("overlap", "ran", "peak", "skipped"),
    [("skip", [1, 4], 1, 3), ("queue", [1, 2, 3, 4, 5], 1, 0), ("allow", [1, 2, 3, 4, 5], 3, 0)],
)
@virtual
async def test_a_slot_whose_predecessor_is_open_does_as_overlap_says(lab, overlap, ran, peak, skipped):
    slow = step("a", takes=150, more="timeout: 1h")
    lab.write(main=f"{{triggers: [{{schedule: {{every: 1m, overlap: {overlap}}}}}], steps: [{slow}]}}")
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await asyncio.sleep(330)
        assert (await minutes_run(engine), lab.peak) == (ran, peak)
        assert (await engine.operations.schedules())[0].skipped == skipped
        assert len(lab.calls) >= 2


@virtual
async def test_recent_slots_are_caught_up_and_older_ones_open_one_incident_whose_redrive_runs_them(lab):
    alert = f"{{triggers: [{{error: {{watch: all, kinds: [missed]}}}}], steps: [{step('alert')}]}}"
    lab.write(main=scheduled("cron: '*/10 * * * *', catchup: 25m", takes=1), alert=alert)
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        sleep_through(61 * 60)
        await asyncio.sleep(10)
        assert (await minutes_run(engine), await statuses(engine, "alert")) == ([40, 50, 60], ["completed"])
        [incident] = await engine.incidents(kind="missed")
        listed = [f"2030-01-01T00:{minute}:00.000Z" for minute in (10, 20, 30)]
        assert incident.error.details["slots"] == (await engine.preview(incident.id)).run == listed
        assert await metric(engine, "schedule_missed_catchup_window_total", workflow="main") == 3
        assert [run.status for run in await engine.redrive_all(group=incident.group)] == ["completed"]
        assert (await minutes_run(engine), await engine.incidents()) == ([40, 50, 60, 10, 20, 30], [])
        assert await statuses(engine, "main") == ["completed"] * 6


@virtual
async def test_a_long_outage_lists_a_thousand_slots_and_redrives_them_all(lab):
    lab.write(main="{triggers: [{schedule: {every: 1s, catchup: 0, overlap: allow}}], steps: [{set: 1}]}")
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        sleep_through(1200.5)
        await asyncio.sleep(0.1)
        [incident] = await engine.incidents()
        assert (incident.error.details["count"], len(incident.error.details["slots"])) == (1199, 1000)
        await engine.redrive(incident.id)
        assert sorted(round(minute * 60) for minute in await minutes_run(engine)) == list(range(1, 1201))


@virtual
async def test_a_slot_that_does_not_succeed_in_time_is_overdue_until_its_redrive_does(lab):
    lab.write(main=scheduled("every: 10m, expect_within: 1m"))
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await asyncio.sleep(15 * 60)
        assert await engine.incidents() == []
        lab.broken = {"a"}
        await asyncio.sleep(7 * 60)
        failed, overdue = await engine.incidents()
        assert (failed.kind, overdue.kind, overdue.run, overdue.created_at.minute) == (
            "failed",
            "overdue",
            failed.run,
            21,
        )
        lab.broken = set()
        await engine.redrive(failed.id)
        assert await engine.incidents() == []


@virtual
async def test_the_absence_of_success_opens_one_incident_that_resolves_itself(lab):
    lab.write(main=f"{{expect_success_every: 10m, steps: [{step('a')}]}}")
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await asyncio.sleep(300)
        await engine.run("main")
        await asyncio.sleep(1800)
        await engine.run("main", dev=True)
        [first] = await engine.incidents()
        assert (first.kind, first.created_at.minute) == ("overdue", 15)
        await engine.dismiss(first.id)
        await asyncio.sleep(601)
        assert len(await engine.incidents()) == 1
        await engine.run("main")
        assert [each.state for each in await engine.incidents(all=True)] == ["dismissed", "resolved"]


@virtual
async def test_health_goes_red_while_time_is_not_kept(lab, monkeypatch):
    lab.write(main=scheduled("every: 1m"))
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        assert (await engine.operations.health()).ok
        with monkeypatch.context() as patch:
            patch.setattr(slots, "after", None)
            await asyncio.sleep(90)
            assert "Schedules have not been looked at" in (await engine.operations.health()).reasons[0]
        await asyncio.sleep(5)
        assert ((await engine.operations.health()).ok, await minutes_run(engine)) == (True, [1])


async def test_two_engines_fire_each_slot_once(shop):
    shop.write(main=scheduled("every: 100ms, overlap: queue, expect_within: 1m", more="expect_success_every: 1m"))
    async with shop.engine() as one, shop.engine() as other:
        await one.operations.keep_time()
        await other.operations.keep_time()

        async def enough():
            return len(shop.calls) >= 6

        await until(enough)
        ticks = [round(minute * 600) for minute in await minutes_run(one)]
    assert ticks == list(range(ticks[0], ticks[0] + len(ticks)))
