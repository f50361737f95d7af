"""A workflow's trend, and a schedule's count of the slots that still await a run."""

import time

import pytest
from engine.support import virtual
from engine.test_backfill import DAILY, fill, miss_three_days

from mendflow import Refused
from mendflow.base.values import new_id
from mendflow.engine.views import trends
from mendflow.store.queries import runs
from mendflow.store.queries.runs import RunRow


async def test_a_trend_counts_every_run_and_times_a_fair_sample(shop):
    def add(db):
        def one(at, status, took, **more):
            id = new_id()
            runs.insert(db, RunRow(id, engine.core.project, "main", "v", status, id, id, at, b"{}", **more))
            db.execute("UPDATE runs SET ended_at = ? WHERE id = ?", (took and at + took, id))

        for status, took in (("completed", 1), ("completed", 2), ("failed", 9), ("warning", 3), ("waiting", None)):
            one(100, status, took)
        one(100, "failed", 50, is_dev=1)
        for n in range(3 * trends.MOST_TIMED):  # the slow ones come last, and have failed
            one(300 + n / 100, *(("completed", 1) if n < 2 * trends.MOST_TIMED else ("failed", 7)))

    shop.write(main="steps: [set: 1]")
    async with shop.engine(background=False) as engine:
        await engine.core.store.write(add)
        periods = (await engine.hosting.trend("main", 100, 400, 3)).periods
        assert [(it.runs, it.failed, it.parked, it.median, it.p95, it.sampled) for it in periods] == [
            (5, 1, 1, 2, 9, False),
            (0, 0, 0, None, None, False),
            (1500, 500, 0, pytest.approx(1), pytest.approx(7), True),
        ]
        for workflow, until, why in (("mian", 400, "did you mean"), ("main", 100, "before `until`")):
            with pytest.raises(Refused, match=why):
                await engine.hosting.trend(workflow, 100, until, 3)


async def test_each_change_of_a_definition_is_marked_also_one_back_and_one_that_never_ran(shop):
    async def changes(workflow):
        return (await engine.hosting.trend(workflow, 0, time.time() + 60, 1)).changes

    shop.write(main="steps: [set: 1]", other="steps: [set: 1]")
    async with shop.engine(schedules=True) as engine:
        for text in ("steps: [set: 2]", "steps: [set: 2]  # a comment", "steps: [nonsense: 1]", "steps: [set: 1]"):
            shop.write(main=text)
            await engine.reload()
            await engine.run("main")
        first, second, back = await changes("main")
        assert [each.previous for each in (first, second, back)] == [None, first.version, second.version]
        assert [each.runs for each in (first, second, back)] == [0, 3, 1]
        assert back.version == first.version == (await engine.run("main")).version
        assert len(await changes("other")) == 1


@virtual
async def test_missed_slots_count_only_until_they_have_run(lab):
    async def missed():
        (schedule,) = await engine.operations.schedules()
        return schedule.still_missed, schedule.incidents

    lab.write(main=DAILY)
    async with lab.engine() as engine:
        incident = await miss_three_days(engine)
        assert await missed() == (3, [incident])
        await fill(engine, -2, -2)
        assert await missed() == (2, [incident])
        await engine.redrive(incident)
        assert await missed() == (0, [])
