"""A test that is made from a run ends as that run did, also where a timeout ended it."""

import asyncio

from mendflow import Engine
from mendflow.explain.loading import load
from mendflow.testing.reading import case_of
from mendflow.testing.recording import recorded_test
from mendflow.testing.stage import Stage

SLOW = """
    import asyncio, mendflow

    async def nap(seconds: float = 0.2):
        await asyncio.sleep(seconds)

    async def fail():
        await nap()
        raise ValueError

    async def beat():
        while True:
            mendflow.context().heartbeat()
            await nap(0.01)

    @mendflow.workflow
    async def body():
        async with asyncio.timeout(0.1):
            await napping()

    napping = mendflow.step(nap)
"""
TIMING_OUT = {
    "run": "{timeout: 100ms, steps: ['slow:nap', {set: 1}]}",
    "cut": "{timeout: 100ms, steps: [{action: 'slow:nap', with: {seconds: 60}, idempotent: true}]}",
    "total": "steps: [{action: 'slow:fail', retry: {attempts: 2, delay: 10ms}, timeout: {total: 300ms}}]",
    "calling": "steps: [{call: child, timeout: 100ms}]",
    "beating": "steps: [{action: 'slow:beat', timeout: {attempt: 600ms, heartbeat: 500ms}}]",
    "silent": "steps: [{action: 'slow:nap', with: {seconds: 60}, timeout: {heartbeat: 100ms}}]",
}


def test_a_timeout_of_the_run_is_replayed(folder):
    folder.write("slow.py", SLOW).write("mendflow.yaml", "modules: [slow]").workflow(["slow:nap", {"set": 1}], "child")
    for id, text in TIMING_OUT.items():
        folder.workflow(text, id)

    async def record():
        async with Engine(folder.path) as engine:
            runs = await asyncio.gather(*(engine.run(id) for id in (*TIMING_OUT, "body")))
            return {
                run.id: (run.error, await recorded_test(engine, loaded.project, run.id, timed=True)) for run in runs
            }

    loaded = load(folder)
    for error, test in asyncio.run(record()).values():
        again = Stage(loaded).play(case_of(loaded.project, test)).run.error
        assert again, test
        assert (again.type, again.path, again.details) == ("TimeoutError", error.path, error.details)
