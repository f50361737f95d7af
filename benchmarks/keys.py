"""What concurrency keys cost. Prints one JSON line with median times of a whole run, in milliseconds.

`alone` has nothing queued, `beside_a_busy_key` has N runs of another key queued, and `among_10_keys` and
`among_n_keys` have N runs queued under that many keys. In those two, each timed run is the next of a queued key.
MENDFLOW_STORE may name an empty database, which needs MENDFLOW_KEY too.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from mendflow import Engine
from mendflow.base.values import encode, new_id
from mendflow.engine.limits import run_keys
from mendflow.store.queries import queues, turns

BATCH = 10_000
TIMED = 100
WORKFLOW = "{sequential: {key: '{{ input.who }}'}, steps: [{set: 1}]}"


def fill(core, numbers, keys, tx):
    """Queued runs that nobody has called yet, as if each key were held."""
    workflow = core.catalog.known("main")
    same = core.project, workflow.version, tx.now, queues.NEW, turns.WAITING
    own = ((new_id(), f"k{n % keys}", n) for n in numbers)
    tx.db.many(
        "INSERT INTO runs (project, version, started_at, stage, turn, id, root_run, slot, input, line, turn_order,"
        " workflow, status, is_dev, awaited, depth, fence) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
        " 'main', 'queued', 0, 0, 0, 0)",
        [(*same, id, id, id, encode({"who": key}), run_keys.digest(workflow, key), n) for id, key, n in own],
    )
    queues.add_queued(tx.db, core.project, len(numbers))


async def another_key(engine, number):
    """A run from its start to its end, with all that it causes."""
    await engine.run("main", {"who": f"other{number}"})


async def next_of_a_key(keys, engine, number):
    """Gives a key's first run its turn and waits for it. The engine follows no other run, so the next stays queued."""
    line = run_keys.digest(engine.core.catalog.known("main"), f"k{number * 487 % keys}")

    def call(tx):
        tx.lines.call_next("main", line)
        return turns.first(tx.db, engine.core.project, line, turns.CALLED)[0][0]

    engine.core.dispatcher.follow(id := await engine.core.transact(call))
    await engine.wait(id)


async def filled(stack, folder, queued, keys):
    (folder / "workflows").mkdir(parents=True)
    (folder / "mendflow.yaml").write_text(f"{{name: {folder.name}, limits: {{queued: {queued + 1000}}}}}")
    (folder / "workflows" / "main.yaml").write_text(WORKFLOW)
    engine = await stack.enter_async_context(Engine(folder, background=False))
    await another_key(engine, "first")
    for first in range(0, queued, BATCH):
        await engine.core.transact(partial(fill, engine.core, range(first, min(first + BATCH, queued)), keys))
    return engine


async def main(n, folder):
    cases = {
        "alone": (0, 1, another_key),
        "beside_a_busy_key": (n, 1, another_key),
        "among_10_keys": (n, 10, partial(next_of_a_key, 10)),
        "among_n_keys": (n, n, partial(next_of_a_key, n)),
    }
    times = {name: [] for name in cases}
    async with contextlib.AsyncExitStack() as stack:
        engines = {name: await filled(stack, folder / name, queued, keys) for name, (queued, keys, _) in cases.items()}
        for number in range(TIMED):  # by turns, so that other load on the machine falls on all alike
            for name, (_, _, work) in cases.items():
                began = time.perf_counter()
                await work(engines[name], number)
                times[name].append(time.perf_counter() - began)
    figures = {name: round(statistics.median(each) * 1000, 2) for name, each in times.items()}
    print(json.dumps({"workload": "keys", "n": n} | figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=100_000, help="queued runs; 1,000 or more")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args().n, Path(scratch)))
