"""A server on the store of an application that has workflows of its own."""

import time

import mendflow
from mendflow.store.queries import schedules, workflows


@mendflow.workflow(triggers=[{"schedule": {"every": "1h"}}], expect_success_every="1d")
async def hourly():
    pass


@mendflow.workflow
async def other():
    pass


def application(shop, workflow=hourly, **options):
    return mendflow.Engine(shop.folder, store=shop.store, workflows=[workflow], **options)


async def stored(engine):
    """The workflows whose schedules and expected successes the store keeps track of."""

    def read(db):
        kept = [id.split()[0] for id in schedules.every(db, engine.core.project)]
        return kept, list(workflows.last_successes(db, engine.core.project))

    return await engine.core.store.read(read)


async def test_a_schedule_is_forgotten_once_its_workflow_has_left_the_applications_module(shop, monkeypatch):
    shop.write()
    async with application(shop, schedules=True):
        pass
    async with shop.engine(schedules=True) as server:
        assert await stored(server) == (["hourly"], ["hourly"])
        assert [each.workflow for each in await server.operations.schedules()] == ["hourly"]
        assert len(await server.operations.backfill("hourly", time.time() - 7200, time.time(), dry_run=True)) == 2
    monkeypatch.delitem(globals(), "hourly")
    async with application(shop, other, schedules=True) as engine:
        assert await stored(engine) == ([], [])
    async with shop.engine() as server:
        assert await server.operations.schedules() == []


async def test_another_applications_schedule_is_kept_and_reported_until_a_person_lets_it_go(shop):
    shop.write()
    async with application(shop, schedules=True):
        pass
    async with application(shop, other, schedules=True) as engine:
        assert (await stored(engine), await engine.incidents()) == ((["hourly"], ["hourly"]), [])
        await engine.core.store.write(lambda db: db.execute("UPDATE schedules SET next_at = ?", (time.time() - 600,)))
        await engine.reload()
        (incident,) = await engine.incidents()
        assert (incident.workflow, incident.error.type) == ("hourly", "UnfiredScheduleError")
        await engine.dismiss(incident.id)
        await engine.reload()
        assert ((await stored(engine))[0], await engine.incidents()) == ([], [])


async def test_a_server_does_not_count_as_the_keeper_of_an_applications_schedules(shop):
    async def is_warned(engine):
        return any(each.message == "No process is firing the schedules" for each in await engine.operations.doctor())

    shop.write()
    async with shop.engine(schedules=True), application(shop) as engine:
        assert await is_warned(engine)
        async with application(shop, schedules=True):
            assert not await is_warned(engine)


async def test_a_server_leaves_runs_to_an_application_that_made_the_newest_release(shop):
    shop.write()
    async with shop.engine(schedules=True) as server, application(shop, other, schedules=True):
        await server.core.catalog.catch_up()
        await server.core.exchange_functions(offer=True)
        assert not server.core.intake.takes_at_once(server.core.catalog.current("other"))
