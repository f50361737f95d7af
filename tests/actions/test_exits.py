"""`sys.exit` anywhere in a step fails that step, and the process goes on."""

import asyncio

import pytest
import uvloop

from mendflow import Engine

STEPS = """
import asyncio, sys

async def leave():
    await asyncio.sleep(0)
    sys.exit(3)

async def gathered():
    await asyncio.gather(leave(), asyncio.sleep(0))

async def timed():
    await asyncio.wait_for(leave(), 60)

async def grouped():
    async with asyncio.TaskGroup() as group:
        group.create_task(gathered())

async def in_a_thread():
    await asyncio.gather(asyncio.to_thread(sys.exit, 3))

async def sound():
    asyncio.create_task(leave()).cancel()
    return await asyncio.gather(asyncio.sleep(0, "fine"))
"""
EXITING = ("gathered", "timed", "grouped", "in_a_thread")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_an_exit_in_a_task_of_a_step_fails_the_step(tmp_path, run):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "steps.py").write_text(STEPS)
    for name in (*EXITING, "sound"):
        (tmp_path / f"workflows/{name}.yaml").write_text(f"steps: [{{action: 'steps:{name}'}}]")

    async def main():
        async with Engine(tmp_path) as engine:
            return [await engine.run(name) for name in (*EXITING, "sound")]

    *failed, sound = run(main())
    assert [each.status for each in failed] == ["failed"] * len(EXITING)
    assert (failed[0].error.type, sound.output) == ("SystemExit", ["fine"])
