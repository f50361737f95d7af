"""A body holds no memory while it waits, and only what each step added of a text that grows."""

import asyncio
import gc
import tracemalloc

import pytest

import mendflow
from mendflow.code.loop import BodyLoop

TURNS, ADDED = 150, 2400
undone = []


def turn(number):
    return f"{number:08}" * (ADDED // 8)


def forget(result, transcript):
    undone.append((type(result["text"]), len(result["text"]), len(transcript)))


@mendflow.step
async def extend(transcript: str) -> str:
    return transcript + turn(len(transcript) // ADDED)


@mendflow.step(undo=forget)
async def wrap(transcript: str) -> dict:
    return {"text": transcript + "."}


@mendflow.step
async def publish(transcript: str, works: bool = True) -> int:
    if not works:
        raise ValueError("not yet")
    return len(transcript)


@mendflow.workflow
async def measure(text: str) -> int:
    return len(text)


@mendflow.workflow(on_failure="rollback")
async def agent(input: dict) -> list:
    transcript = ""
    try:
        await publish("", works=False)
    except ValueError:
        while len(transcript) < input["turns"] * ADDED:
            transcript = await extend(transcript)
    wrapped = await wrap(transcript)
    if input["waits"]:
        await mendflow.wait_for("go")
    return [await publish(wrapped["text"], input["works"]), await mendflow.call(measure, transcript)]


async def through_a_replay_and_a_redrive(engine, turns):
    run = await engine.start(agent, {"turns": turns, "waits": True, "works": False})
    await engine.idle()
    await engine.signal(run.id, "go")
    (incident,) = (await engine.wait(run.id)).incidents
    return await engine.redrive(incident.id, input={"works": True, "waits": False}, start_from="wrap")


async def test_a_growing_text_is_not_held_in_every_version(tmp_path):
    every_version = TURNS * TURNS * ADDED  # each is an argument and a result
    async with mendflow.Engine(tmp_path, workflows=[agent, measure]) as whole:
        await through_a_replay_and_a_redrive(engine := whole.omitting_over(1000), 1)  # for the imports
        tracemalloc.start()
        try:
            run = await through_a_replay_and_a_redrive(engine, TURNS)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert run.output == [TURNS * ADDED + 1, TURNS * ADDED]
    assert undone[-1] == (str, TURNS * ADDED + 1, TURNS * ADDED)
    assert peak < every_version / 2


async def test_whoever_asks_for_the_steps_gets_plain_text(tmp_path):
    async with mendflow.Engine(tmp_path, workflows=[agent, measure]) as engine:
        run = await engine.run(agent, {"turns": 5, "waits": False, "works": True})
    last = [step for step in run.steps if step.id.startswith("extend")][-1]
    assert (type(last.input["transcript"]), type(last.output)) == (str, str)
    assert last.output == "".join(map(turn, range(5)))


@mendflow.workflow
async def waits() -> None:
    await mendflow.wait_for("go")


@mendflow.workflow
async def naps() -> None:
    await asyncio.gather(extend(""), extend("a"))
    async with asyncio.timeout(5000):
        await mendflow.each([1, 2], lambda _: mendflow.sleep("1h"), concurrency=2)


@pytest.mark.parametrize("workflow", [waits, naps], ids=["waits", "naps"])
async def test_a_waiting_body_is_freed_without_the_garbage_collector(tmp_path, workflow):
    async with mendflow.Engine(tmp_path, workflows=[workflow]) as engine:
        gc.collect()
        gc.disable()
        try:
            before = sum(type(each) is BodyLoop for each in gc.get_objects())
            await engine.start(workflow)
            await engine.idle()
            assert [run.status for run in await engine.runs()] == ["waiting"]
            assert sum(type(each) is BodyLoop for each in gc.get_objects()) == before
        finally:
            gc.enable()
