"""Running a schedule's past slots."""

import asyncio
import time
from datetime import datetime

import pytest
from engine.support import START, step, virtual
from engine.test_timekeeping import sleep_through

from mendflow import Refused
from mendflow.cli.commands.backfill import backfill

DAY = 86_400
REPORT = step("{{ input.scheduled_at[8:10] }}", more="retry: 1")
DAILY = f"triggers: [{{schedule: {{cron: '0 0 * * *', catchup: 1m}}}}]\nsteps: [{REPORT}]"


async def fill(engine, first=4, last=1, **options):
    slots = await engine.operations.backfill("main", START - first * DAY, START - last * DAY, **options)
    for slot in slots:
        if slot.run and not slot.skipped and not options.get("detach"):
            await engine.wait(slot.run)
    return [slot.skipped for slot in slots]


async def test_slots_run_in_order_and_none_twice_unasked(shop):
    shop.write(main=DAILY)
    shop.broken.add("29")
    async with shop.engine() as engine:
        began = time.monotonic()
        engine.hosting.set_clock(lambda: START + time.monotonic() - began)
        assert (await fill(engine, dry_run=True), await engine.runs()) == ([None] * 4, [])
        assert await fill(engine) == [None] * 4
        assert await fill(engine) == ["succeeded", "incident", "succeeded", "succeeded"]
        assert shop.calls == ["28", "29", "30", "31"]
        shop.broken.clear()
        await engine.redrive((await engine.incidents())[0].id)
        assert await fill(engine) == ["succeeded"] * 4
        assert await fill(engine, 2, again=True) == [None] * 2
        assert shop.calls[4:] == ["29", "30", "31"]
        assert [entry.action for entry in await engine.audit(subject="main")] == ["backfill"] * 2
        await fill(engine, 5, 5, detach=True)
        assert await fill(engine, 5, 5, again=True, dry_run=True) == ["open"]


@virtual
async def test_a_success_is_known_after_its_run_is_pruned(lab):
    lab.write("limits: {retention: 1h}", main=DAILY)
    lab.broken.add("30")
    async with lab.engine() as engine:
        await fill(engine)
        await engine.dismiss((await engine.incidents())[0].id)
        await asyncio.sleep(7200)
        await engine.operations.prune()
        assert await engine.runs() == []
        assert await fill(engine, 5, dry_run=True) == [None, "succeeded", "succeeded", None, "succeeded"]


@virtual
async def test_what_cannot_be_backfilled_is_refused(lab):
    lab.write(main=DAILY, plain="steps: [{set: 1}]")
    async with lab.engine() as engine:
        assert await fill(engine, 1, -5, dry_run=True) == [None] * 2  # no slot of the future
        for id, since, why in (("plain", 0, "no schedule"), ("main", START + DAY, "in the past"), ("main", 0, "parts")):
            with pytest.raises(Refused, match=why):
                await engine.operations.backfill(id, since, START + DAY)


async def test_a_backfill_needs_the_variables_of_every_production_run(shop, monkeypatch):
    daily = DAILY.replace(REPORT, step("{{ vars.host }}"))
    shop.write("vars: {host: staging}", main=daily, new=daily)
    began = time.monotonic()
    monkeypatch.setenv("MENDFLOW_VAR_HOST", "prod")
    async with shop.engine() as engine:
        engine.hosting.set_clock(lambda: START + time.monotonic() - began)
        await fill(engine, 4, 4)
        await fill(engine, 3, 3)
    monkeypatch.delenv("MENDFLOW_VAR_HOST")
    async with shop.engine() as engine:
        engine.hosting.set_clock(lambda: START + time.monotonic() - began)
        with pytest.raises(Refused, match="MENDFLOW_VAR_HOST"):
            await engine.operations.backfill("new", START - DAY, START - DAY)
        await engine.run("main")  # the latest run now has no variable
        for detach in (False, True):
            with pytest.raises(Refused, match="MENDFLOW_VAR_HOST"):
                await fill(engine, detach=detach)
        assert await fill(engine, dry_run=True) == ["succeeded", "succeeded", None, None]
    assert shop.calls == ["prod", "prod", "staging"]


@pytest.mark.parametrize("before", ["cron: '0 0 * * *'", "every: 1d"])
@virtual
async def test_a_slot_is_known_after_the_schedule_changes(lab, before):
    lab.write("limits: {retention: 1h}", main=DAILY.replace("cron: '0 0 * * *'", before))
    lab.broken.add("29")
    async with lab.engine() as engine:
        await fill(engine, 4, 2)
        lab.write("limits: {retention: 1h}", main=DAILY.replace("0 0 *", "0 0,12 *"))
        await engine.reload()
        expected = ["succeeded", None, "incident", None, "succeeded"]
        assert await fill(engine, 4, 2, dry_run=True) == expected
        await asyncio.sleep(7200)
        await engine.operations.prune()
        assert await engine.runs(status="completed") == []
        assert await fill(engine, 4, 2) == expected
    assert lab.calls == ["28", "29", "30", "28", "29"]


@pytest.mark.parametrize(("word", "meant"), [("2026-12-05", "T23:59:59.999999"), ("2026-12-05T00:00", "T00:00")])
def test_a_plain_date_as_the_end_includes_its_day(word, meant):
    given = backfill.make_context("backfill", ["main", "--from", "2026-12-05", "--to", word]).params
    assert given["since"] == datetime.fromisoformat("2026-12-05").timestamp()
    assert given["until"] == datetime.fromisoformat(f"2026-12-05{meant}").timestamp()


async def miss_three_days(engine):
    await engine.operations.keep_time()
    sleep_through(3.5 * DAY)
    await asyncio.sleep(2)
    [missed] = await engine.incidents()
    assert missed.error.details["count"] == 3
    return missed.id


async def prune_all(engine):
    sleep_through(7200)
    await engine.operations.prune()
    assert await engine.runs() == []


@pytest.mark.parametrize("since", ["pruned", "other times", "again"])
@virtual
async def test_the_redrive_of_missed_slots_leaves_out_those_that_a_backfill_has_run(lab, since):
    lab.write("limits: {retention: 1h}", main=DAILY)
    async with lab.engine() as engine:
        missed = await miss_three_days(engine)
        if since == "other times":
            lab.write("limits: {retention: 1h}", main=DAILY.replace("0 0 *", "0 0,23 *"))
            await engine.reload()
        await fill(engine, -2, -2)
        if since == "pruned":
            await prune_all(engine)
        elif since == "again":
            await fill(engine, -2, -2, again=True)
        lab.calls.clear()
        preview = await engine.preview(missed)
        assert [[at[8:10] for at in times] for times in (preview.kept, preview.run)] == [["03"], ["02", "04"]]
        await engine.redrive(missed)
        assert (lab.calls, await engine.incidents()) == (["02", "04"], [])


@virtual
async def test_missed_slots_that_have_all_succeeded_and_were_pruned_are_not_redriven(lab):
    lab.write("limits: {retention: 1h}", main=DAILY)
    async with lab.engine() as engine:
        missed = await miss_three_days(engine)
        await fill(engine, -1, -3)
        await prune_all(engine)
        with pytest.raises(Refused, match="have succeeded since"):
            await engine.redrive(missed)
    assert lab.calls == ["02", "03", "04"]
