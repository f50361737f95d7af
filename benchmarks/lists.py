"""Lists, filters and gates on a large store. Prints one JSON line with each one's median time in milliseconds.

`records` prints a line for each of three sizes, with a step's mean time. MENDFLOW_STORE may name an empty database,
which needs MENDFLOW_KEY too.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from mendflow import Engine
from mendflow.base.errors import Failure
from mendflow.base.values import encode
from mendflow.engine.datastore import indexes
from mendflow.engine.limits import claims
from mendflow.store.packing import seal
from mendflow.store.queries import incidents, queues, runs, tables
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow

WORKFLOWS = 20
GROUPS = 100
PAGE = 100
DAY = 86_400
BATCH = 20_000
ERROR = encode(Failure("ServiceError", "The service answered 500", step="call"))


def run_id(number):
    return f"{number:020x}"


def add_history(options, version, first, db):
    """Runs over 20 days. One in five failed, and half of those incidents are open."""
    for n in range(first, min(first + BATCH, options.n)):
        id, workflow, at = run_id(n), f"w{n // 10 % WORKFLOWS}", options.now - 20 * DAY * (1 - n / options.n)
        failed = n % 5 == 0
        row = RunRow(id, "", workflow, version, "failed" if failed else "completed", id, id, at, b'{"id":1}')
        row.is_dev, row.ended_at, row.error = int(n % 9973 == 0), at + 1, ERROR if failed else None
        runs.insert(db, row)
        if failed:
            state, closed_at = ("resolved", at + 60) if n % 10 else ("open", None)
            about = (f"g{n // 10 % GROUPS}", workflow, id, None, "call", "call", ERROR, "[]", None, at)
            incidents.save(db, IncidentRow(id, "", "failed", state, *about, closed_at=closed_at))


def add_queue(options, version, first, db):
    for n in range(first, min(first + BATCH, options.n)):
        id, at = run_id(options.n + n), options.now - 1 + n / options.n
        runs.insert(db, RunRow(id, "", f"w{n % 2}", version, "queued", id, id, at, b"{}", wake_at=at, stage=queues.NEW))


def add_records(core, sealed, numbers, db):
    for n in numbers:
        data = encode({"email": f"c{n}@example.com", "plan": "free", "seats": n})
        tables.put(db, core.project, "customers", f"{n:09}", seal(core.vault, data, sealed))


async def timed(call, expected):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        found = await call()
        times.append(time.perf_counter() - began)
        if len(found) != expected:
            raise SystemExit(f"{call}: got {len(found)} results, wanted {expected}")
    return round(statistics.median(times) * 1000, 1)


def lists(engine, options):
    some_runs, some_incidents = partial(engine.runs, limit=PAGE), partial(engine.incidents, limit=PAGE)
    ago, middle = options.now - 10 * DAY, run_id(options.n // 20 * 10)
    return {
        "runs": (some_runs, PAGE),
        "runs, deep page": (partial(some_runs, before=middle), PAGE),
        "runs by workflow": (partial(some_runs, workflow="w3"), PAGE),
        "runs by status": (partial(some_runs, status="failed"), PAGE),
        "runs by status, none": (partial(some_runs, status="cancelled"), 0),
        "runs by time": (partial(some_runs, since=ago - DAY, until=ago), PAGE),
        "dev runs": (partial(some_runs, is_dev=True), min(PAGE, -(-options.n // 9973))),
        "incidents": (some_incidents, PAGE),
        "incidents, all, deep page": (partial(some_incidents, all=True, after=middle), PAGE),
        "incidents by group": (partial(some_incidents, group="g7"), PAGE),
        "incidents by workflow and time": (partial(some_incidents, workflow="w3", since=ago), PAGE),
        "incidents by kind, none": (partial(some_incidents, all=True, kind="stuck"), 0),
        "incidents by state": (partial(some_incidents, state="resolved"), PAGE),
        "groups": (engine.groups, GROUPS),
        "groups with trend": (partial(engine.groups, trend=True), GROUPS),
        "groups, all": (partial(engine.groups, all=True), GROUPS),
        "workflows": (engine.operations.workflows, WORKFLOWS),
    }


def gates(engine, _):
    async def due():
        return (await engine.core.store.read(lambda db: claims.survey(engine.core, db, None, 200))).due

    async def run_another():
        return [await engine.run("w2")]

    return {"choosing among the queued": (due, 1), "a run of another workflow": (run_another, 1)}


async def records(options, folder, n):
    """The first `find` reads the table, and begins its index. The loops run once that is filled."""
    email = {"email": "c{{ item }}@example.com"}
    steps = {"find": {"where": email}, "upsert": {"key": "new {{ item }}", "data": email}}
    (folder / "workflows").mkdir(parents=True)
    (folder / "mendflow.yaml").write_text(f"name: records{n}")
    for name, params in steps.items():
        step = {"action": "datastore", "with": {"action": name, "table": "customers"} | params}
        loop = {"for_each": "{{ input }}", "steps": [step]}
        (folder / "workflows" / f"{name}.json").write_text(json.dumps({"steps": [loop]}))
    (folder / "workflows" / "other.yaml").write_text("steps: [{set: 1}]")

    async def each_ms(workflow, items):
        began = time.perf_counter()
        run = await engine.run(workflow, list(items))
        took = time.perf_counter() - began
        if run.status != "completed" or (
            workflow == "find" and [r["data"]["seats"] for (r,) in run.output] != [*items]
        ):
            raise SystemExit(f"{workflow}: wrong result; {run.error}")
        return round(1000 * took / len(items), 2)

    async with Engine(folder) as engine:
        for first in range(0, n, BATCH):
            numbers = range(first, min(first + BATCH, n))
            await engine.core.store.write(partial(add_records, engine.core, options.encrypted, numbers))
        figures = {"write, no index": await each_ms("upsert", range(n, n + 1000))}
        began = time.perf_counter()
        figures["first find"] = await each_ms("find", [77])
        meanwhile = [0]
        while indexes._filling:
            meanwhile.append(await each_ms("other", [0]))
            await asyncio.sleep(0.1)
        figures["until indexed"] = round(1000 * (time.perf_counter() - began))
        figures["slowest other run meanwhile"] = max(meanwhile)
        figures["find"] = await each_ms("find", range(0, n, n // 1000))
        figures["write"] = await each_ms("upsert", range(n + 1000, n + 2000))
    print(json.dumps({"workload": "records", "n": n} | figures), flush=True)


async def main(options, folder):
    if options.workload == "records":
        for n in (options.n // 100, options.n // 10, options.n):
            await records(options, folder / str(n), n)
        return
    (folder / "workflows").mkdir()
    (folder / "mendflow.yaml").write_text("name: lists")
    for number in range(WORKFLOWS):
        (folder / "workflows" / f"w{number}.yaml").write_text(f"{{sequential: {number == 1}, steps: [{{set: 1}}]}}")
    fill, cases = {"lists": (add_history, lists), "gates": (add_queue, gates)}[options.workload]
    async with Engine(folder, background=False) as engine:
        await engine.operations.pause("w0")
        version = engine.core.catalog.known("w0").version
        for first in range(0, options.n, BATCH):
            await engine.core.store.write(partial(fill, options, version, first))
        figures = {name: await timed(*case) for name, case in cases(engine, options).items()}
    print(json.dumps({"workload": options.workload, "n": options.n} | figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=["lists", "gates", "records"], default="lists")
    parser.add_argument("-n", type=int, default=1_000_000, help="stored runs, queued runs or records; 100,000 or more")
    parser.add_argument("--encrypted", action="store_true", help="records as a confidential run writes them")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(namespace=argparse.Namespace(now=time.time())), Path(scratch)))
