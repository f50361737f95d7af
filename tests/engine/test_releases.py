"""Several versions of a project on one store: a checkout beside production, and two servers a release apart."""

import asyncio
import contextlib

import pytest
from engine.support import Shop, statuses, step, until

from mendflow import Engine, Refused
from mendflow.definition.project import load_project
from mendflow.engine.definitions import blocked_work
from mendflow.store.queries import definitions, outbox, schedules, workflows

MAIN = "steps: [{set: %s}]"
TICK = "{triggers: [{schedule: {every: 1s}}], expect_success_every: 1h, steps: [{set: 1}]}"
ALERT = "{triggers: [{error: {watch: all, %s}}], steps: [{set: '{{ input.incident.phase }}'}]}"
KEPT = ("projects", "releases", "definitions", "runs", "incidents", "audit", "schedules", "timers", "flags", "alarms")


@pytest.fixture
def folder(shop, tmp_path, monkeypatch):
    """Makes a folder of the project `shop`. All of them use one store."""
    monkeypatch.setenv("MENDFLOW_KEY", "ab" * 32)

    def make(name, settings="", **workflows):
        made = Shop(tmp_path / name, shop.store or str(tmp_path / "shared.db"))
        made.write(f"name: shop\n{settings}", **workflows)
        return made

    return make


@contextlib.asynccontextmanager
async def serving(place, **options):
    async with place.engine(**options) as engine:
        await engine.reload()
        await engine.operations.keep_time()
        yield engine


def deployed(place, **options):
    return Engine.deployed(load_project(place.folder).project, store=place.store, home=place.folder, **options)


async def contents(engine):
    return await engine.core.store.read(lambda db: {table: list(db.rows(f"SELECT * FROM {table}")) for table in KEPT})


async def stored_schedules(engine):
    return await engine.core.store.read(lambda db: schedules.every(db, "shop"))


async def make_late(engine, seconds):
    await engine.core.store.write(lambda db: db.execute("UPDATE schedules SET next_at = next_at - ?", (seconds,)))


async def test_commands_in_a_checkout_change_nothing_that_production_serves(folder):
    checkout = folder("checkout", main=MAIN % "edited", draft="steps: [{wait_for: go}, {set: done}]")
    async with deployed(folder("released", main=MAIN % "released"), actor="ann") as production:
        before = await contents(production)
        async with checkout.engine(background=False) as command:
            await command.incidents(), await command.runs(), await command.audit()
            await command.operations.workflows(), await command.operations.schedules()
            await command.operations.doctor()
        assert await contents(production) == before

        async with checkout.engine(background=False) as command:
            assert (await command.run("main")).output == "edited"
            waiting = await command.start("draft")
        await production.core.catalog.catch_up()
        assert (await production.run("main")).output == "released"
        assert await production.core.store.read(definitions.deployed) == ["shop"]
        assert [(each.actor, each.action) for each in await production.audit()] == [("ann", "deploy")]
        await production.signal(waiting.id, "go")
        assert (await production.wait(waiting.id)).output == "done"


async def test_a_server_of_a_folder_makes_an_audited_release_and_the_project_stays_deployed(folder):
    async with deployed(folder("one", main=MAIN % 1)) as follower, serving(folder("two", main=MAIN % 2), actor="two"):
        await follower.core.catalog.catch_up()
        assert (await follower.run("main")).output == 2
        assert (await follower.audit())[0].actor == "two"
        assert await follower.core.store.read(definitions.deployed) == ["shop"]


async def test_an_older_server_leaves_the_schedules_and_expectations_of_a_newer_one(folder):
    old, new = folder("old", main=MAIN % 1), folder("new", main=MAIN % 1, tick=TICK)
    async with serving(old), serving(new) as ahead:

        async def fired_twice():
            return len(runs := await ahead.runs(workflow="tick", status="completed")) > 1 and runs

        async with serving(old) as restarted:
            times = sorted([(await ahead.show(run.id)).input["scheduled_at"] for run in await until(fired_twice)])
            assert (int(times[1][17:19]) - int(times[0][17:19])) % 60 == 1
            assert [each.action for each in await restarted.audit()] == ["serve", "serve"]
    async with serving(old) as alone:
        assert len(await stored_schedules(alone)) == 1
        assert "tick" in await alone.core.store.read(lambda db: workflows.last_successes(db, "shop"))


async def test_a_schedule_that_only_a_stopped_release_has_is_reported_until_a_person_lets_it_go(folder):
    old, new = folder("old", main=MAIN % 1), folder("new", tick=TICK)
    for place in (old, new):
        async with serving(place):
            pass
    async with old.engine() as engine:  # it keeps no time, so it cannot catch up meanwhile
        await make_late(engine, 600)
    async with serving(old) as engine:
        (incident,) = await engine.incidents()
        assert (incident.kind, incident.workflow, incident.error.type) == ("stuck", "tick", "UnfiredScheduleError")
        await engine.dismiss(incident.id)
        await engine.reload()
        assert (await stored_schedules(engine), await engine.incidents()) == ({}, [])
        assert await engine.core.store.read(engine.core.catalog.is_newest)


async def test_a_schedule_that_a_release_removes_is_forgotten_once_no_older_server_fires_it(folder):
    old, new = folder("old", tick=TICK), folder("new", main=MAIN % 1)
    async with serving(old):
        pass
    async with serving(new) as ahead:
        assert not await stored_schedules(ahead)
        async with serving(old):
            await until(lambda: ahead.runs(workflow="tick"))
        await make_late(ahead, 60)
        await ahead.reload()
        assert (await stored_schedules(ahead), await ahead.incidents()) == ({}, [])


async def test_an_older_process_carries_on_the_work_of_a_newer_release_with_that_release(folder):
    old = folder("old", main=MAIN % 1)
    alert = ALERT % "kinds: [failed, recovered], throttle: 200ms"
    new = folder("new", parent="steps: [{call: child}]", child=f"steps: [{step('fail')}]", alert=alert)
    async with deployed(new, background=False) as ahead:
        for _ in range(2):
            await ahead.start("parent", detach=True)
    async with old.engine(background=False) as behind:
        await behind.drain(1)
        assert [each.error.cause.type for each in await behind.incidents()] == ["ConnectionError"] * 2
        for incident in await behind.incidents():
            await behind.dismiss(incident.id)
        await behind.idle()
        told = [(await behind.show(run.id)).output for run in await behind.runs(workflow="alert")]
        assert told == ["recovered", "summary", "opened"]


async def test_an_older_process_keeps_runs_for_as_long_as_the_newer_release_asks(folder):
    old = folder("old", "limits: {retention: 1ms}", main=MAIN % 1)
    async with deployed(folder("new", main=MAIN % 1)) as ahead, old.engine(background=False) as behind:
        await ahead.run("main")
        await asyncio.sleep(0.01)
        await behind.operations.prune()
        assert await statuses(ahead, "main") == ["completed"]


@pytest.mark.parametrize("queue", ["", outbox.ASIDE], ids=["first sent", "sent again"])
async def test_an_older_process_sends_to_a_channel_that_only_the_newer_release_has(folder, inbox, queue):
    channel = "notifications: [{events: [JOB_FAILED], webhook: {url: '%s/%s'}}]"
    old = folder("old", channel % (inbox.url, "old"), main=MAIN % 1)
    new = folder("new", channel % (inbox.url, "new"), main="steps: [{fail: no}]")
    async with deployed(new, background=False) as ahead:
        await ahead.background_services.relay.close(0)
        await ahead.run("main")
        [message] = await ahead.core.store.read(lambda db: outbox.heads(db, "shop"))
        await ahead.core.store.write(lambda db: outbox.move(db, message.id, message.channel + queue))
    assert not inbox
    async with old.engine(background=False) as behind:
        await behind.drain()
    assert [path for path, *_ in inbox] == ["/new"]


@pytest.mark.parametrize("renamed", [True, False])
async def test_the_queued_runs_of_a_paused_workflow_whose_file_is_gone_are_reported_and_can_be_run(folder, renamed):
    place = folder("live", main=MAIN % "old", alert=ALERT % "kinds: [stuck]")
    async with serving(place) as engine:
        await engine.operations.pause("main")
        unwanted, wanted = [await engine.start("main") for _ in range(2)]
        file = place.folder / "workflows/main.yaml"
        file.rename(file.with_stem("other")) if renamed else file.unlink()
        await engine.reload()
        await blocked_work.report(engine.core)
        (incident,) = await engine.incidents()
        assert (incident.kind, "mendflow unpause main" in incident.error.message) == ("stuck", True)
        assert len(await engine.runs(workflow="alert")) == 1

        await engine.cancel(unwanted.id)
        assert (await engine.wait(unwanted.id)).status == "cancelled"
        assert not (await engine.operations.unpause("main")).paused
        assert (await engine.wait(wanted.id)).output == "old"
        assert (await engine.incident(incident.id)).state == "resolved"
        with pytest.raises(Refused, match="There is no workflow"):
            await engine.operations.unpause("main")


async def test_without_a_server_drain_reports_the_queued_runs_of_a_workflow_that_is_gone(local):
    local.write(main=MAIN % 1, other=MAIN % 2)
    async with local.engine(background=False) as engine:
        await engine.operations.pause("main")
        await engine.start("main")
    (local.folder / "workflows/main.yaml").unlink()
    async with local.engine(background=False) as engine:
        await engine.drain()
        assert [each.error.type for each in await engine.incidents()] == ["WorkflowGoneError"]
