"""The keys of starts follow a workflow that is renamed in its file or its code."""

import subprocess
import sys

import pytest
from cli.conftest import cli  # noqa: F401
from engine.support import step

import mendflow

PAY, REFUND = (f"steps: [{step(label)}]" for label in ("pay", "refund"))


def release(shop, **workflows):
    for file in shop.folder.glob("workflows/*"):
        file.unlink()
    shop.write(**workflows)


async def run(shop, workflow, key="k"):
    async with shop.engine() as engine:
        return (await engine.run(workflow, key=key)).id


async def test_keys_follow_a_renamed_file_there_and_back(shop):
    release(shop, a=PAY)
    first = await run(shop, "a")
    for id in "bc":
        release(shop, **{id: f"name: Now {id}\n{PAY}"})
        assert await run(shop, id) == first
    second = await run(shop, "c", "other")
    release(shop, a=PAY)
    assert (await run(shop, "a"), await run(shop, "a", "other"), shop.calls) == (first, second, ["pay"] * 2)


async def test_keys_follow_in_an_engine_that_stays_open(shop):
    release(shop, a=PAY)
    async with shop.engine() as engine:
        first = await engine.run("a", key="k")
        release(shop, b=PAY)
        await engine.reload()
        assert (await engine.run("b", key="k")).id == first.id


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"b": REFUND}),
        ({}, {"b": f"{PAY}\noutput: other"}),
        ({}, {"a": PAY, "b": PAY}),
        ({}, {"a": "steps: [{nonsense: 1}]", "b": PAY}),
        ({"b": PAY}, {"b": PAY}),
        ({}, {"b": PAY, "c": PAY}),
        ({"x": PAY}, {"b": PAY}),
    ],
    ids=["other steps", "other keys", "a copy", "a copy of a broken one", "an earlier copy", "two came", "two went"],
)
async def test_what_is_no_rename_has_keys_of_its_own(shop, before, after):
    release(shop, a=PAY, **before)
    first = await run(shop, "a")
    release(shop, **after)
    assert (await run(shop, "b") != first, len(shop.calls)) == (True, 2)


BODY = """
import mendflow, steps

@mendflow.workflow
async def {id}(input):
    for each in [each for each in "ab" if each in {{"a", "x", "y", "z"}}]:
        await mendflow.step(steps.note)("{does}")
    return {id}.id
"""
FACTORY = """
import mendflow, steps

def make(what):
    @mendflow.workflow(id="{id}")
    async def flow():
        await mendflow.step(steps.note)(what)
    return flow

flow = make("{does}")
"""
NAMING = """
import mendflow, steps
{above}

@mendflow.workflow
async def {{id}}():
    await send({argument})
"""
OWN_STEP = NAMING.format(above="@mendflow.step\ndef send(): return steps.note('{does}')", argument="")
CONSTANT = NAMING.format(above="send, WHAT = mendflow.step(steps.note), '{does}'", argument="WHAT")
OBJECT = NAMING.format(above="send, WHAT = mendflow.step(steps.note), ['{does}']", argument="WHAT[0]")


@pytest.mark.parametrize(
    ("source", "then", "calls"),
    [(source, "pay", ["pay"]) for source in (BODY, OWN_STEP)]
    + [(source, "refund", ["pay", "refund"]) for source in (BODY, FACTORY, OWN_STEP, CONSTANT, OBJECT)],
    ids=["renamed", "with its step", "other code", "made by a factory", "other step", "other constant", "other object"],
)
def test_keys_follow_a_function_whose_code_is_the_same(cli, source, then, calls):  # noqa: F811
    cli.write("workflows/old.py", source.format(id="old", does="pay"))
    cli("run", "old", "--key", "k")
    (cli.folder / "workflows/old.py").unlink()
    cli.write("workflows/new.py", "# It has moved down.\n" + source.format(id="new", does=then))
    cli("run", "new", "--key", "k")
    assert cli.calls == calls


def test_keys_follow_an_applications_workflow_also_for_a_command_that_lacks_its_code(cli):  # noqa: F811
    def application(id, does):
        source = f"{BODY.format(id=id, does='pay')}\nwith mendflow.Engine(workflows=[{id}]) as engine: {does}"
        subprocess.run([sys.executable, "-c", source], cwd=cli.folder, env=cli.env, check=True)

    application("old", "engine.run(old, key='k')")
    application("new", "pass")
    assert cli.json("run", "new", "--key", "k")["workflow"] == "old"


async def test_a_workflow_that_this_engine_was_not_given_has_not_gone(shop):
    shop.write()
    ids = []
    for workflow in (first_notice, second_notice):
        async with mendflow.Engine(shop.folder, store=shop.store, workflows=[workflow]) as engine:
            ids.append((await engine.run(workflow, key="k")).workflow)
    assert ids == ["first_notice", "second_notice"]


@mendflow.workflow
async def first_notice():
    pass


@mendflow.workflow
async def second_notice():
    pass
