"""One workload through `Engine`, on an empty store with default settings. Checks the results; prints one JSON line."""

import argparse
import asyncio
import ctypes
import json
import math
import os
import resource
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import uvloop

from mendflow import Engine

PROJECT = Path(__file__).with_name("project")
WARM_UP = 20
STEPS = {"storm": 4, "long": 1}  # for each of -n, where that is not 5


def expect(what, got, wanted):
    if got != wanted:
        raise SystemExit(f"{what}: got {got!r}, wanted {wanted!r}")


def syncs():
    """As counted by slow_sync.c, if that is preloaded."""
    return ctypes.c_long.in_dll(ctypes.CDLL(None), "syncs").value if "slow_sync" in os.getenv("LD_PRELOAD", "") else 0


def long_workflow(steps):
    return [
        {"id": f"s{i}", "action": "steps:step", "with": {"i": f"{{{{ s{i - 1}.i + 1 }}}}" if i else 0}}
        for i in range(steps)
    ]


async def run_chain(engine, workflow="chain"):
    expect("output", (await engine.run(workflow, {"start": 0})).output, {"i": 4, "ok": True})


async def run_failing(engine):
    expect("status", (await engine.run("failing", {"start": 0})).status, "failed")


async def many(count, in_flight, run):
    numbers = iter(range(count))

    async def worker():
        for _ in numbers:
            await run()

    await asyncio.gather(*(worker() for _ in range(in_flight)))


async def measure(engine, options):
    """Gives the figures, and the runs that the store must then hold."""
    count, workload = options.n, options.workload
    began = time.perf_counter()
    if workload == "latency":
        times = []
        for _ in range(count):
            began = time.perf_counter()
            await run_chain(engine)
            times.append(time.perf_counter() - began)
        times.sort()
        figures = {f"p{p}_ms": round(1000 * times[math.ceil(count * p / 100) - 1], 2) for p in (50, 99)}
        return figures, {("chain", "completed"): count}
    if workload == "long":
        run = await engine.run(workload)
        seconds = time.perf_counter() - began
        expect("output", run.output, {"i": count - 1, "ok": True})
        expect("steps", sum(len(step.attempts) for step in (await engine.show(run.id)).steps), count)
        return {"steps_per_s": round(count / seconds)}, {(workload, "completed"): 1}
    if workload == "storm":
        await many(count, options.in_flight, lambda: run_failing(engine))
        await engine.idle()
        stored = {("failing", "failed"): count, ("handler", "completed"): count}
    else:
        await many(count, options.in_flight, lambda: run_chain(engine, workload))
        stored = {(workload, "completed"): count}
    return {"runs_per_s": round(count / (time.perf_counter() - began))}, stored


async def main(options, folder):
    shutil.copytree(PROJECT, folder)
    if options.workload == "long":
        (folder / "workflows/long.json").write_text(json.dumps({"steps": long_workflow(options.n)}))
    async with Engine(folder) as engine:
        for _ in range(WARM_UP):
            await run_chain(engine)
        commits, synced = engine.core.store.writer.commits, syncs()
        figures, wanted = await measure(engine, options)
        figures["commits"] = engine.core.store.writer.commits - commits
        if "SYNC_DELAY_US" in os.environ:
            expect("syncs for each commit", syncs() - synced >= figures["commits"], True)
            figures["syncs_per_run"] = round((syncs() - synced) / options.n, 2)
        figures["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    async with Engine(folder) as reopened:
        stored = Counter((run.workflow, run.status) for run in await reopened.runs())
        query = "SELECT count(*) FROM journal WHERE kind = 'ended'"
        (steps,) = await reopened.core.store.read(lambda db: db.row(query))
    expect("stored steps", steps, 5 * WARM_UP + options.n * STEPS.get(options.workload, 5))
    expect("stored runs", stored, Counter(wanted) + Counter({("chain", "completed"): WARM_UP}))
    print(json.dumps({"peer": "mendflow", "workload": options.workload, "n": options.n} | figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["chain", "plain_chain", "latency", "storm", "long"])
    parser.add_argument("-n", type=int, default=1000, help="runs; for long, steps")
    parser.add_argument("--in-flight", type=int, default=100)
    parser.add_argument("--uvloop", action="store_true", help="instead of asyncio's own event loop")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (uvloop if arguments.uvloop else asyncio).run(main(arguments, Path(scratch) / "bench"))
