"""Several processes on one PostgreSQL that is a network hop away. Checks the results; prints one JSON line.

Each process runs five-step workflows from a few callers, as the workers of a web application do. With --fail the
third step fails and starts an error workflow, and the time includes that of the last handler.
"""

import argparse
import asyncio
import json
import logging
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import postgres
from support.cluster import write_project
from support.relay import relayed

from mendflow import Engine

STEPS = 5
PYTHON = "def add(value):\n    return value + 1\n\ndef fail(value):\n    raise ValueError(value)\n"


def workflows(fail):
    reads = ["input", *(f"s{i}" for i in range(STEPS - 1))]
    steps = [
        {"id": f"s{i}", "action": "steps:add", "with": {"value": f"{{{{ {read} }}}}"}} for i, read in enumerate(reads)
    ]
    if not fail:
        return {"chain": steps}
    steps[2]["action"] = "steps:fail"
    handler = [{"action": "steps:add", "with": {"value": 1}}]
    return {"chain": steps, "alert": {"triggers": [{"error": {"watch": "all"}}], "steps": handler}}


async def member(options):
    """One process of the fleet. Prints how long it took, and each of its runs."""
    expected = ("failed", None) if options.fail else ("completed", 1 + STEPS)

    async def caller(until):
        times = []
        while (began := time.perf_counter()) < until:
            run = await engine.run("chain", 1)
            assert (run.status, run.output) == expected, run
            times.append(time.perf_counter() - began)
        return times

    async def call_for(seconds):
        began = time.perf_counter()
        times = await asyncio.gather(*(caller(began + seconds) for _ in range(options.callers)))
        if options.fail:
            await engine.idle()
        return time.perf_counter() - began, [each for some in times for each in some]

    logging.getLogger("mendflow.incidents").disabled = True
    folder, url = options.member
    async with Engine(folder, store=url) as engine:
        for _ in range(3):  # the first runs store the workflows and open the connections
            await call_for(0.1)
        print(flush=True)
        await asyncio.to_thread(input)
        print(json.dumps(await call_for(options.seconds)), flush=True)


async def measure(folder, options):
    write_project(folder, workflows(options.fail), PYTHON)
    url, members = postgres.new_database(), []
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 2**24}
    async with relayed(url, options.delay, watches=False) as relay:
        command = [sys.executable, __file__, *sys.argv[1:], "--member", folder, relay.url]
        for _ in range(options.processes):
            members.append(await asyncio.create_subprocess_exec(*command, **pipes))
        for each in members:
            assert await each.stdout.readline() == b"\n"
        said = [
            json.loads(output) for output, _ in await asyncio.gather(*(each.communicate(b"\n") for each in members))
        ]
    with psycopg.connect(url) as connection:
        stored = dict(connection.execute("SELECT status, count(*) FROM mendflow.runs GROUP BY status"))
    times = [seconds for _, some in said for seconds in some]
    assert stored["completed"] >= len(times) and stored.keys() <= {"completed", "failed"}, stored
    assert stored.get("failed", 0) == (stored["completed"] if options.fail else 0), stored
    figures = {
        "runs_per_s": round(sum(len(some) / seconds for seconds, some in said), 1),
        "p50_ms": round(1000 * statistics.median(times), 1),
    }
    print(json.dumps({"workload": "fleet", "processes": options.processes, "fail": options.fail} | figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--callers", type=int, default=2, help="in each process")
    parser.add_argument("--delay", type=float, default=0.001, help="seconds added in each direction")
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--fail", action="store_true")
    parser.add_argument("--member", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    os.environ["MENDFLOW_KEY"] = postgres.KEY
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(member(arguments) if arguments.member else measure(Path(scratch), arguments))
