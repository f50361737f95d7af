"""A shared store files a project under its `name`, so no edit of that may leave its work behind unnoticed."""

import pytest
from engine.test_releases import folder, serving  # noqa: F401

from mendflow import Refused

# ruff: noqa: F811

WAITS = "steps: [{wait_for: go}, {set: done}]"


async def types(engine):
    return [each.error.type for each in await engine.incidents()]


@pytest.mark.parametrize("settings", ["name: store", "", "name: [", "name: shop\nvars: ["])
async def test_a_folder_keeps_its_runs_whatever_becomes_of_its_name(folder, settings):
    place = folder("one", main=WAITS)
    async with serving(place) as engine:
        run = await engine.start("main")
        (place.folder / "mendflow.yaml").write_text(settings)
        await engine.reload()
        assert engine.core.catalog.name == "shop"
        assert await types(engine) == ["DefinitionError"]
    async with serving(place) as engine:
        await engine.signal(run.id, "go")
        assert (await engine.wait(run.id)).output == "done"
        assert await types(engine) == ["DefinitionError"]
        place.write("name: shop")
        await engine.reload()
        assert await types(engine) == []


async def test_the_refusal_of_another_name_says_how_to_begin_a_new_project(folder):
    place = folder("one", main=WAITS)
    async with place.engine() as engine:
        await engine.start("main")
    place.write("name: store")
    async with place.engine() as engine:
        with pytest.raises(Refused, match=r"write `name: shop`.*delete \.mendflow/name"):
            await engine.start("main")
    (place.folder / ".mendflow/name").unlink()
    async with place.engine() as engine:
        run = await engine.start("main")
        assert [each.id for each in await engine.runs()] == [run.id]


async def test_a_name_under_which_nothing_was_stored_can_be_changed(folder):
    place = folder("one", main=WAITS)
    async with place.engine(background=False) as engine:
        await engine.runs()
    place.write("name: store")
    async with place.engine() as engine:
        assert engine.core.project == "store"


async def test_a_new_folder_whose_settings_are_not_yaml_serves_the_last_release(folder):
    async with serving(folder("one", main=WAITS)) as engine:
        run = await engine.start("main")
    async with serving(folder("two", "vars: [", main=WAITS)) as engine:
        await engine.signal(run.id, "go")
        assert (await engine.wait(run.id)).output == "done"
        assert await types(engine) == ["DefinitionError"]


@pytest.mark.parametrize(("workflow", "opened"), [("main", ["ProjectRenamedError"]), ("other", [])])
async def test_a_new_name_in_a_new_folder_is_reported_once(folder, workflow, opened):
    async with serving(folder("one", main=WAITS)) as engine:
        await engine.start("main")
    (place := folder("two", **{workflow: WAITS})).write("name: store")
    async with serving(place) as engine:
        assert await types(engine) == opened
        await engine.dismiss_all(workflow="mendflow.yaml")
        place.write("name: store", more=WAITS)
        await engine.reload()
        assert await types(engine) == []
