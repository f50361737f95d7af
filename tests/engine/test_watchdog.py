"""Work that is due and does not move gets an incident, whatever holds it up."""

import asyncio

import pytest
from engine.support import Shop, statuses, step, virtual
from engine.test_timekeeping import scheduled

from mendflow.dispatch.contract import Survey
from mendflow.engine import services
from mendflow.engine.redrive import automatic
from mendflow.engine.scheduling import schedules
from mendflow.engine.watchdog import rounds, waiting
from mendflow.store.backends.sqlite import Sqlite
from mendflow.store.queries import runs, stalls

ALERT = "{triggers: [{error: {watch: all}}], steps: [{set: 1}]}"
PARKS = step("fail", more="on_error: break")
MINUTES = 6 * 60


def lasting(seconds):
    return step("a", takes=seconds, more="timeout: none")


async def reasons(engine):
    return [each.error.message.partition(" minutes: ")[2] for each in await engine.incidents(kind="stuck")]


async def stuck_until_mended(engine, why, mend):
    await asyncio.sleep(4 * 60)
    assert await reasons(engine) == []
    await asyncio.sleep(MINUTES)
    [reason], [incident] = await reasons(engine), await engine.incidents(kind="stuck", all=True)
    assert why in reason
    await mend()
    await asyncio.sleep(2 * rounds.EVERY)
    assert (await engine.incident(incident.id)).resolution == "recovered"


@virtual
async def test_a_queue_behind_a_run_that_waits_for_a_message_is_stuck_and_somebody_is_told(lab):
    lab.write(main="{sequential: true, steps: [{wait_for: go}]}", alert=ALERT)
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        first, *_ = [await engine.start("main") for _ in range(20)]
        await stuck_until_mended(engine, f"run {first.id} waits for a message", lambda: engine.signal(first.id, "go"))
        assert await statuses(engine, "alert") == ["completed"]


@virtual
async def test_a_queue_behind_parked_work_is_stuck(lab):
    lab.write(main=f"{{sequential: true, steps: [{PARKS}]}}")
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        first = await engine.run("main")
        await engine.start("main")
        await stuck_until_mended(engine, "has parked work", lambda: engine.dismiss(first.incidents[0].id))


@virtual
async def test_slots_that_queue_behind_a_run_that_never_ends_are_stuck(lab):
    lab.write(main="{triggers: [{schedule: {every: 1m, overlap: queue}}], steps: [{wait_for: go}]}")
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await asyncio.sleep(61)
        [first] = await engine.runs()
        await stuck_until_mended(engine, "do not overlap", lambda: engine.cancel(first.id))


async def _undo(monkeypatch, engine):
    monkeypatch.undo()
    await engine.reload()


@pytest.mark.parametrize(
    ("where", "name", "broken", "workflow", "why"),
    [
        (services.Worker, "survey", lambda *_: Survey(), "steps: [{set: 1}]", "no process takes it up"),
        (schedules, "fire", None, scheduled("every: 1m, overlap: allow"), "its schedule does not fire"),
        (
            automatic,
            "start",
            None,
            f"steps: [{step('fail', more='on_error: {then: break, redrive: {attempts: 1}}')}]",
            "the automatic redrive",
        ),
    ],
)
@virtual
async def test_a_cause_that_nobody_foresaw_is_reported_all_the_same(lab, where, name, broken, workflow, why):
    lab.write(main=workflow)
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(where, name, broken)
            await engine.start("main", detach=True)
            await stuck_until_mended(engine, why, lambda: _undo(patch, engine))


@virtual
async def test_news_for_a_project_that_is_not_served_is_stuck(lab, tmp_path):
    lab.write("watchers: [ops]", main=f"steps: [{step('fail')}]")
    ops = Shop(tmp_path / "ops", ":memory:")
    ops.write(main="steps: [{set: 1}]")
    async with lab.engine() as engine, ops.engine() as watcher:
        await engine.operations.keep_time()
        await engine.run("main")
        await stuck_until_mended(engine, "the watching project ops", lambda: engine.operations.link([watcher]))


@pytest.mark.parametrize(
    ("settings", "workflow"),
    [
        ("{}", f"{{concurrency: 1, steps: [{lasting(100)}]}}"),
        ("{}", f"{{concurrency: 1, steps: [{lasting(900)}]}}"),
        ("{}", "{sequential: true, steps: [{call: child}]}"),
        ("limits: {concurrency: 1}", f"steps: [{lasting(100)}]"),
    ],
)
@virtual
async def test_work_that_waits_its_turn_or_that_a_person_paused_is_not_stuck(lab, settings, workflow):
    lab.write(
        settings, main=workflow, child="steps: [{sleep: 15m}]", last="steps: [{set: 1}]", held="steps: [{set: 1}]"
    )
    async with lab.engine() as engine:
        await engine.operations.keep_time()
        await engine.operations.pause("held")
        for id in ("held", *["main"] * 12, "last"):
            await engine.start(id)
        await asyncio.sleep(1000)
        assert (await engine.incidents(all=True), (await statuses(engine, "main"))[-1]) == ([], "queued")


class Clock:
    """Lets time pass for every SQLite store, with no waiting."""

    def __init__(self, monkeypatch):
        self.ahead, real = 0, Sqlite.now.fget
        monkeypatch.setattr(Sqlite, "now", lambda database: real(database)() + self.ahead)


async def test_a_step_that_hangs_is_reported_after_an_hour_and_a_dismissal_lasts_for_another(shop):
    shop.write(main=f"{{concurrency: 1, steps: [{lasting(9999)}]}}")
    async with shop.engine() as engine:
        first, _ = [await engine.start("main") for _ in range(2)]
        await shop_is_calling(shop)
        real, found = engine.core.now, []
        for seconds in (60, 3000, 4000, 7000, 8000):
            engine.core.now = lambda seconds=seconds: real() + seconds
            await rounds.check(engine.core, keeps_time=True)
            found.append(len(incidents := await engine.incidents()))
            for incident in incidents:
                assert f"run {first.id} has finished no step" in incident.error.message
                await engine.dismiss(incident.id)
    assert found == [0, 0, 1, 0, 1]


async def shop_is_calling(shop):
    async with asyncio.timeout(20):
        while not shop.calls:
            await asyncio.sleep(0.01)


async def test_runs_of_a_process_that_stops_answering_are_stuck(local, monkeypatch):
    local.write(main=f"steps: [{lasting(9999)}]")
    clock = Clock(monkeypatch)
    async with local.engine(background=False) as command, local.engine() as server:
        await command.start("main")
        found = []
        for answers in (True, True, False, False, True):
            clock.ahead += 400
            if answers:
                await command.background_services._answer_watchdog()
            await rounds.check(server.core, keeps_time=True)
            found.append(len(await reasons(server)))
    assert found == [0, 0, 1, 1, 0]


async def test_drain_reports_and_resolves_without_a_server(local, monkeypatch):
    local.write(main=f"{{sequential: true, steps: [{PARKS}]}}")
    clock = Clock(monkeypatch)
    async with local.engine(background=False) as engine:
        first = await engine.run("main")
        await engine.start("main", detach=True)
    for found in (0, 1):
        clock.ahead += 400
        async with local.engine(background=False) as engine:
            await engine.drain()
            assert len(await reasons(engine)) == found
    async with local.engine(background=False) as engine:
        await engine.dismiss(first.incidents[0].id)
        await engine.drain()
        assert (await reasons(engine), await engine.core.store.read(lambda db: stalls.every(db, ""))) == ([], {})


@virtual
async def test_a_round_costs_the_same_however_long_the_queue_is(lab):
    lab.write(main="{sequential: true, steps: [{wait_for: go}]}")
    async with lab.engine() as engine:
        core = engine.core
        _, queued = [await engine.start("main") for _ in range(2)]
        await asyncio.sleep(60)

        def lengthen(db):
            row = runs.get(db, queued.id)
            for number in range(5000):
                row.id = f"{queued.id}{number}"
                runs.insert(db, row)

        def instructions(db):
            counted = []
            db.raw.set_progress_handler(lambda: counted.append(1), 1)
            assert len(list(waiting.find(core, db, keeps_time=True))) == 1
            db.raw.set_progress_handler(None, 1)
            return len(counted)

        short = await core.store.read(instructions)
        await core.store.write(lengthen)
        assert 0 < await core.store.read(instructions) < 1.5 * short
