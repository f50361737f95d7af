"""Mendflow on PostgreSQL and on Temporal, on servers of its own. Checks the results; prints one JSON line each.

postgres: `chain` on PostgreSQL alone
storm:    `storm` on PostgreSQL alone
temporal: `chain` on PostgreSQL and Temporal. Its runs begin at once and are short, so they need no Temporal workflow
queued:   the same with detached starts, each of which Temporal hands to the worker
plain:    plain Temporal with one activity a step
scale:    runs whose one step only waits, on 1, 2 and 4 workers
"""

import argparse
import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import timedelta
from functools import partial
from pathlib import Path

import psutil
import psycopg
import uvloop
from engine import PROJECT, WARM_UP, expect, many
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import postgres, temporal
from support.cluster import Cluster, write_project

from mendflow import Engine

IN_FLIGHT = 100
SLOTS, WAIT = 5, 1.0
BILLED = "workflow_execution_started activity_task_scheduled marker_recorded timer_started workflow_execution_signaled"


def say(**figures):
    print(json.dumps(figures), flush=True)


def cpu_seconds():
    """Of this process, the servers and the workers."""
    total, me = 0, psutil.Process()
    for process in (me, *me.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


async def timed(count, work):
    cpu, began = cpu_seconds(), time.perf_counter()
    await work
    seconds = time.perf_counter() - began
    return {"runs_per_s": round(count / seconds, 1), "cpu_ms_per_run": round(1000 * (cpu_seconds() - cpu) / count, 2)}


def ask(url, query):
    with psycopg.connect(url, options="-c search_path=mendflow") as connection:
        return connection.execute(query).fetchone()


async def chain(folder, count, address=None, *, detach=False):
    """Also gives what a run costs PostgreSQL, and the runs' ids."""
    url, ids = postgres._server().new_database(), []
    project = shutil.copytree(PROJECT, folder / f"chain{time.monotonic_ns()}")
    client = address and await Client.connect(address)
    workflows = "WorkflowType = 'MendflowRun' AND ExecutionStatus = "
    earlier = client and (await client.count_workflows(workflows + "'Completed'")).count

    async def one():
        if detach:
            run = await engine.wait((await engine.start("chain", {"start": 0}, detach=True)).id)
        else:
            run = await engine.run("chain", {"start": 0})
        expect("output", run.output, {"i": 4, "ok": True})
        ids.append(run.id)

    async def work(runs):
        await many(runs, IN_FLIGHT, one)
        # A run is over before its workflow is, and that work counts too.
        while client and (await client.count_workflows(workflows + "'Running'")).count:
            await asyncio.sleep(0.1)
        while detach and (await client.count_workflows(workflows + "'Completed'")).count < earlier + len(ids):
            await asyncio.sleep(0.1)

    async with Engine(project, store=url, temporal=address) as engine:
        await work(WARM_UP)
        (log,) = ask(url, "SELECT pg_current_wal_lsn()::text")
        commits = engine.core.store.writer.commits
        figures = await timed(count, work(count))
        figures["commits_per_run"] = round((engine.core.store.writer.commits - commits) / count, 2)
    total = count + WARM_UP
    expect("completed runs", ask(url, "SELECT count(*) FROM runs WHERE status = 'completed'"), (total,))
    logged, written, stored = ask(
        url,
        f"SELECT pg_current_wal_lsn() - '{log}', sum(n_tup_ins + n_tup_upd + n_tup_del),"
        " sum(pg_total_relation_size(relid)) FILTER (WHERE n_tup_ins > 100) FROM pg_stat_user_tables",
    )
    figures["rows_written_per_run"] = round(float(written) / total, 1)
    figures["wal_bytes_per_run"], figures["stored_bytes_per_run"] = round(logged / count), round(stored / total)
    return figures, ids


async def on_postgres(folder, options):
    figures, _ = await chain(folder, options.n or 6000)
    say(workload="chain", on="postgres", **figures)


async def storm_on_postgres(_, options):
    environment = os.environ | {"MENDFLOW_STORE": postgres._server().new_database()}
    storm = [sys.executable, Path(__file__).with_name("engine.py"), "storm", f"-n{options.n or 4000}"]
    said = subprocess.check_output(storm, env=environment)
    say(workload="storm", on="postgres", runs_per_s=json.loads(said)["runs_per_s"])


@activity.defn
async def step(i: int) -> dict:
    return {"i": i, "ok": True}


@workflow.defn
class Chain:
    @workflow.run
    async def run(self) -> dict:
        limit = timedelta(seconds=60)
        return [await workflow.execute_activity(step, i, start_to_close_timeout=limit) for i in range(5)][-1]


async def plain_temporal(_, options):
    """At its fastest: eager starts and activities, cached workflows, no sandbox."""
    count, client = options.n or 300, await Client.connect(temporal._server().address)

    async def one():
        id = f"plain-{time.monotonic_ns()}"
        result = await client.execute_workflow(Chain.run, id=id, task_queue="plain", request_eager_start=True)
        expect("result", result, {"i": 4, "ok": True})

    limits = {"max_concurrent_workflow_tasks": 200, "max_concurrent_activities": 200}
    runner = UnsandboxedWorkflowRunner()
    async with Worker(
        client, task_queue="plain", workflows=[Chain], activities=[step], workflow_runner=runner, **limits
    ):
        await many(WARM_UP, 5, one)
        say(workload="chain", on="plain temporal", **await timed(count, many(count, IN_FLIGHT, one)))


async def history_of(client, id):
    try:
        return (await client.get_workflow_handle(id).fetch_history()).events
    except RPCError as error:
        expect("error", error.status, RPCStatusCode.NOT_FOUND)
        return []


async def on_temporal(folder, options, *, detach=False):
    count, address = options.n or (800 if detach else 6000), temporal._server().address
    client = await Client.connect(address)
    figures, ids = await chain(folder, count, address, detach=detach)
    sample = [await history_of(client, id) for id in ids[:: max(count // 50, 1)]]
    events = Counter(event.WhichOneof("attributes") for history in sample for event in history)
    actions = sum(events[f"{kind}_event_attributes"] for kind in BILLED.split())
    say(
        workload="queued chain" if detach else "chain",
        on="temporal",
        **figures,
        temporal_actions_per_run=round(actions / len(sample), 2),
        temporal_events_per_run=round(events.total() / len(sample), 1),
    )


async def scale(folder, options):
    python = f"import asyncio\n\nasync def wait():\n    await asyncio.sleep({WAIT})\n"
    for workers in (1, 2, 4):
        project, count = folder / f"scale{workers}", (options.n or 75) * workers
        write_project(project, {"waits": ["steps:wait"]}, python)
        with Cluster(project, postgres._server().new_database(), temporal._server().address) as cluster:
            for _ in range(workers):
                cluster.add_worker(f"--slots={SLOTS}")
            async with cluster.engine(background=False) as engine:

                async def work(runs, engine=engine, url=cluster.store):
                    await asyncio.gather(*(engine.start("waits", detach=True) for _ in range(runs)))
                    while ask(url, "SELECT count(*) FROM runs WHERE ended_at IS NULL")[0]:
                        await asyncio.sleep(0.1)

                await work(SLOTS * workers)
                figures = await timed(count, work(count))
                expect("statuses", {run.status for run in await engine.runs()}, {"completed"})
        say(workload="scale", workers=workers, **figures, most_possible=workers * SLOTS / WAIT)


WORKLOADS = {
    "postgres": on_postgres,
    "storm": storm_on_postgres,
    "temporal": on_temporal,
    "queued": partial(on_temporal, detach=True),
    "plain": plain_temporal,
    "scale": scale,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", nargs="?", choices=WORKLOADS, help="default: all")
    parser.add_argument("-n", type=int, help="runs; for scale, runs per worker")
    arguments = parser.parse_args()
    os.environ["MENDFLOW_KEY"] = postgres.KEY
    with tempfile.TemporaryDirectory() as scratch:
        for name in [arguments.workload] if arguments.workload else WORKLOADS:
            uvloop.run(WORKLOADS[name](Path(scratch), arguments))
