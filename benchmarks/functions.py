"""One workload as Python functions, on an empty store with default settings. Checks the results; prints one JSON line.

`chain`, `plain_chain`, `latency` and `long` are those of engine.py. `replay` times a new engine's waking of a run
that has -n finished steps. `waiting` gives how much the process grows while -n runs begin to wait, at its peak and
once it has settled. `transcript` gives that for one run whose -n steps each add 4 KB to a text, through a replay.
`parked` gives the processor time of a redrive of each of 100 parked items, in a list of -n numbers and one of -n rows.
"""

import argparse
import asyncio
import gc
import json
import logging
import resource
import sys
import tempfile
import time
from collections import Counter

import psutil
from engine import WARM_UP, expect, many, measure, run_chain

import mendflow
from mendflow.code.loop import BodyLoop


@mendflow.step
async def step(i: int) -> dict:
    return {"i": i, "ok": True}


@mendflow.step
def plain_step(i: int) -> dict:
    return {"i": i, "ok": True}


async def in_a_row(step, start, count):
    result = await step(start)
    for _ in range(count - 1):
        result = await step(result["i"] + 1)
    return result


@mendflow.workflow
async def chain(input: dict) -> dict:
    return await in_a_row(step, input["start"], 5)


@mendflow.workflow
async def plain_chain(input: dict) -> dict:
    return await in_a_row(plain_step, input["start"], 5)


@mendflow.workflow
async def waits(steps: int) -> dict:
    result = await in_a_row(step, 0, steps)
    await mendflow.wait_for("go")
    return result


@mendflow.step
async def extend(text: str, turn: int) -> str:
    return text + f"{turn:08}" * 512


@mendflow.workflow
async def agent(turns: int) -> int:
    text = ""
    for turn in range(turns):
        text = await extend(text, turn)
    await mendflow.wait_for("go")
    return len(text)


PARKED = 100
broken = set()


@mendflow.step
async def unless_broken(i: int) -> None:
    expect("broken", i in broken, False)


@mendflow.workflow
async def batch(items: list) -> None:
    await mendflow.each(items, lambda item: unless_broken(item["id"] if type(item) is dict else item), 100, "break")


def open_engine(folder, options):
    @mendflow.workflow
    async def long() -> dict:
        return await in_a_row(step, 0, options.n)

    return mendflow.Engine(folder, workflows=[chain, plain_chain, long, waits, agent, batch])


async def replay(engine, steps):
    """From the message to the run's end, so with the reading of its journal."""
    (run,) = await engine.runs(workflow="waits")
    began = time.perf_counter()
    await engine.signal(run.id, "go", None)
    await engine.idle()
    seconds = time.perf_counter() - began
    run = await engine.show(run.id)
    expect("output", run.output, {"i": steps - 1, "ok": True})
    expect("attempts", sum(len(each.attempts) for each in run.steps if each.id.startswith("step")), steps)
    return {"seconds": round(seconds, 3)}, {("waits", "completed"): 1}


def resident():
    return psutil.Process().memory_info().rss / 2**20


def memory_since(before):
    """In MB: the process's size now, and how far above `before` it is now and was at its highest."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    now = resident()
    return {"resident_mb": round(now), "grown_mb": round(now - before, 1), "peak_grown_mb": round(peak - before, 1)}


async def transcript(engine, options):
    engine, before = engine.omitting_over(1000), resident()
    run = await engine.start(agent, options.n)
    await engine.idle()
    await engine.signal(run.id, "go", None)
    expect("length", (await engine.wait(run.id)).output, options.n * 4096)
    return memory_since(before), {("agent", "completed"): 1}


async def parked(engine, options):
    logging.getLogger("mendflow.incidents").disabled = True
    engine, figures, rows = engine.omitting_over(0), {}, [{"id": i, "text": f"{i:078}"} for i in range(options.n)]
    for name, items in {"numbers_ms": list(range(options.n)), "rows_ms": rows}.items():
        broken.update(range(PARKED))
        await engine.run(batch, items)
        broken.clear()
        began = time.process_time()
        await engine.redrive_all(workflow="batch")
        figures[name] = round(1000 * (time.process_time() - began) / PARKED, 1)
    return figures, {("batch", "warning"): 2, ("batch", "completed"): 2 * PARKED}


async def waiting(engine, options):
    async def resident_after(count):
        await many(count, options.in_flight, lambda: engine.start(waits, 1))
        await engine.idle()
        return resident()

    # The first tenth fills the caches and the allocator's pools, which any work would.
    first = options.n // 10
    before = await resident_after(first)
    await resident_after(options.n - first)
    figures = memory_since(before)
    expect("bodies in memory", sum(type(each) is BodyLoop for each in gc.get_objects()), 0)
    return figures, {("waits", "waiting"): options.n}


async def main(options, folder):
    if options.workload == "replay":
        async with open_engine(folder, options) as engine:
            await engine.start(waits, options.n)
            await engine.idle()
    async with open_engine(folder, options) as engine:
        for _ in range(WARM_UP):
            await run_chain(engine)
        if options.workload == "replay":
            figures, wanted = await replay(engine, options.n)
        else:
            own = {"waiting": waiting, "transcript": transcript, "parked": parked}
            figures, wanted = await own.get(options.workload, measure)(engine, options)
    async with open_engine(folder, options) as reopened:
        stored = Counter((run.workflow, run.status) for run in await reopened.runs())
    expect("stored runs", stored, Counter(wanted) + Counter({("chain", "completed"): WARM_UP}))
    print(json.dumps({"peer": "mendflow-functions", "workload": options.workload, "n": options.n} | figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workload", choices=["chain", "plain_chain", "latency", "long", "replay", "waiting", "transcript", "parked"]
    )
    parser.add_argument(
        "-n", type=int, default=1000, help="runs; for long, replay and transcript, steps; for parked, items"
    )
    parser.add_argument("--in-flight", type=int, default=100)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), scratch))
