"""A waiting run whose function has been deleted is stuck, and a redrive moves it to the current definition."""

import pytest
from engine.support import statuses, step

from mendflow import Refused

STEPS = "steps: [%s, {id: answer, wait_for: go}, {id: send, action: 'mail:%s', with: {text: '{{ answer }}'}}]"


def release(shop, function, workflow="main", first="charge", **others):
    shop.write(**{workflow: STEPS % (step(first), function)}, **others)
    (shop.folder / "mail.py").write_text(f"def {function}(text): return '{function} ' + text")


async def get_stuck(shop, workflow="main", count=1, **others):
    """Gives the runs of `main`, each of which has an incident."""
    release(shop, "post", workflow, **others)
    async with shop.engine(background=False) as engine:
        started = [await engine.start("main") for _ in range(count)]
        await engine.idle()
    release(shop, "courier", workflow)
    async with shop.engine(background=False) as engine:
        for run in await engine.runs(workflow=workflow):
            await engine.signal(run.id, "go", "hello")
        await engine.drain()
        assert [each.kind for each in await engine.incidents()] == ["stuck"] * count
    return started


async def test_a_stuck_run_is_redriven_onto_the_current_definition(shop):
    (run,) = await get_stuck(shop)
    async with shop.engine(background=False) as engine:
        (incident,) = await engine.incidents()
        preview = await engine.preview(incident.id)
        assert (preview.kept, preview.run, preview.repeated) == (["charge"], ["send"], [])
        assert await statuses(engine, "main") == ["waiting"]

        redriven = await engine.redrive(incident.id)
        assert (redriven.output, redriven.redrive_of, shop.calls) == ("courier hello", run.id, ["charge"])
        assert await statuses(engine, "main") == ["terminated", "completed"]
        assert [(each.id, each.resolution) for each in await engine.incidents(all=True)] == [(incident.id, "redriven")]


async def test_a_stuck_child_is_redriven_with_the_run_that_waits_for_it(local):
    (run,) = await get_stuck(local, "child", main=f"steps: [{step('book')}, {{call: child}}]")
    async with local.engine(background=False) as engine:
        redriven = await engine.redrive((await engine.incidents())[0].id)
        assert (redriven.output, redriven.redrive_of, local.calls) == ("courier hello", run.id, ["book", "charge"])
        assert await engine.incidents() == []


async def test_a_redrive_that_is_refused_leaves_the_run_stuck_so_that_it_can_still_go_on(local):
    (run,) = await get_stuck(local)
    release(local, "courier", first="renamed")
    async with local.engine(background=False) as engine:
        with pytest.raises(Refused, match="charge is finished"):
            await engine.redrive((await engine.incidents())[0].id)
    release(local, "post")
    async with local.engine(background=False) as engine:
        await engine.drain()
        assert ((await engine.show(run.id)).output, await engine.incidents()) == ("post hello", [])


async def test_stuck_runs_are_redriven_in_bulk(local):
    await get_stuck(local, count=2)
    async with local.engine(background=False) as engine:
        assert [run.output for run in await engine.redrive_all(workflow="main")] == ["courier hello"] * 2
        assert (local.calls, await engine.incidents()) == (["charge"] * 2, [])


async def test_a_redrive_that_is_stuck_itself_is_redriven_under_its_first_incident(local):
    local.broken.add("charge")
    release(local, "post")
    async with local.engine(background=False) as engine:
        (first,) = (await engine.run("main")).incidents
        local.broken.clear()
        waiting = await engine.redrive(first.id, wait=False)
        await engine.idle()
    release(local, "courier")
    async with local.engine(background=False) as engine:
        await engine.signal(waiting.id, "go", "hello")
        await engine.drain()
        (stuck,) = await engine.incidents(kind="stuck")
        assert (await engine.redrive(stuck.id)).output == "courier hello"
        assert await engine.incidents() == []
