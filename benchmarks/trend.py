"""A workflow's trend when all runs of a large store are its own. Prints one JSON line with medians in milliseconds.

MENDFLOW_STORE may name an empty database, which needs MENDFLOW_KEY too.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from lists import BATCH, DAY, ERROR

from mendflow import Engine
from mendflow.base.values import new_id
from mendflow.store.queries import runs
from mendflow.store.queries.runs import RunRow


async def add_month(engine, n):
    """`n` runs of `main` over the last 29 days, of which every tenth failed."""
    real, now = await engine.run("main"), time.time()

    def add(numbers, db):
        for number in numbers:
            id, at, failed = new_id(), now - 29 * DAY * (1 - number / n), number % 10 == 0
            status = "failed" if failed else "completed"
            row = RunRow(id, engine.core.project, "main", real.version, status, id, id, at, b'{"id":%d}' % number)
            row.ended_at, row.error = at + 0.1 + number % 7, ERROR if failed else None
            runs.insert(db, row)

    for first in range(1, n, BATCH):
        await engine.core.store.write(partial(add, range(first, min(first + BATCH, n))))


async def timed(call):
    times = []
    for _ in range(5):
        began, used = time.perf_counter(), time.process_time()
        await call()
        times.append((time.perf_counter() - began, time.process_time() - used))
    took, used = (round(1000 * statistics.median(each), 1) for each in zip(*times, strict=True))
    return {"ms": took, "cpu_ms": used}


async def main(n, folder):
    (folder / "workflows").mkdir()
    (folder / "mendflow.yaml").write_text("name: trend")
    (folder / "workflows" / "main.yaml").write_text("steps: [{set: 1}]")
    async with Engine(folder, background=False) as engine:
        await add_month(engine, n)
        now = time.time()
        month = partial(engine.hosting.trend, "main", now - 30 * DAY, now, 30)
        if (found := sum(period.runs for period in (await month()).periods)) != n:
            raise SystemExit(f"The trend has {found} runs, wanted {n}")
        figures = {
            "the last day": await timed(partial(engine.hosting.trend, "main", now - DAY, now, 24)),
            "the last 30 days": await timed(month),
            "a count of runs": await timed(partial(engine.hosting.count_runs, {})),
        }
    print(json.dumps({"workload": "trend", "n": n} | figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=1_000_000, help="stored runs")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args().n, Path(scratch)))
