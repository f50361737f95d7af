"""Finding runs by label and by text in a large store. Prints one JSON line with each case's median in milliseconds.

MENDFLOW_STORE may name an empty database, which needs MENDFLOW_KEY too.
"""

import argparse
import asyncio
import json
import tempfile
import time
from functools import partial
from pathlib import Path

from lists import BATCH, DAY, ERROR, WORKFLOWS, run_id, timed

from mendflow import Engine
from mendflow.base.values import encode
from mendflow.engine import labels
from mendflow.store.queries import labels as index
from mendflow.store.queries import runs
from mendflow.store.queries.runs import RunRow

SEARCHED = 100_000


def add_runs(core, numbers, now, db):
    """Each has two labels and an input of about 200 bytes, and one in five failed."""
    version = core.catalog.known("w0").version
    for n in numbers:
        id, at, failed = run_id(n), now - 20 * DAY + n, n % 5 == 0
        input = encode({"id": f"A{n}", "email": f"Customer{n}@example.com", "note": "Leave it by the door. " * 6})
        row = RunRow(
            id, core.project, f"w{n % WORKFLOWS}", version, "failed" if failed else "completed", id, id, at, input
        )
        row.ended_at, row.error = at + 1, ERROR if failed else None
        row.labels = encode({"order": f"A{n}", "region": f"r{n % 3}"})
        runs.insert(db, row)
        labels.enter(core.vault, db, row)
        index.end_run(db, id)


async def main(n, folder):
    (folder / "workflows").mkdir()
    (folder / "mendflow.yaml").write_text("name: finding")
    (folder / "workflows" / "w0.yaml").write_text("steps: [{set: 1}]")
    async with Engine(folder, background=False) as engine:
        page, now = partial(engine.runs, limit=50), time.time()

        async def fill(start, stop):
            for first in range(start, stop, BATCH):
                await engine.core.store.write(
                    partial(add_runs, engine.core, range(first, min(first + BATCH, stop)), now)
                )

        await fill(0, SEARCHED)
        oldest = partial(page, search="customer7@")
        figures = {
            "text in the oldest of 100,000": await timed(oldest, 1),
            "text in every run": await timed(partial(page, search="the door"), 50),
        }
        began = time.process_time()
        await oldest()
        figures["CPU time of the search for the oldest"] = round(1000 * (time.process_time() - began), 1)
        searching, meanwhile = asyncio.create_task(oldest()), []
        while not searching.done():
            began = time.perf_counter()
            await engine.run("w0")
            meanwhile.append(time.perf_counter() - began)
            await asyncio.sleep(0.02)
        figures["slowest run during a search"] = round(1000 * max(meanwhile), 1)
        await fill(SEARCHED, n)
        figures |= {
            "a rare label": await timed(partial(page, labels={"order": "A7"}), 1),
            "a common label": await timed(partial(page, labels={"region": "r1"}), 50),
            "both": await timed(partial(page, labels={"region": "r1", "order": "A7"}), 1),
        }
    print(json.dumps({"workload": "finding", "n": n} | figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=1_000_000, help="stored runs; 100,000 or more")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args().n, Path(scratch)))
