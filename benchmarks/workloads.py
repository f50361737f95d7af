"""The features that features.py times. Each is described once, for all interfaces, and checks its results."""

import asyncio
import hmac
import itertools
import os
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from engine import expect, many, run_chain

from mendflow import Engine

FEATURES = {}
STEP = {"action": "steps:step", "with": {"i": 1}}
USUAL = ("python", "command", "http")
ALL = ("python", "command", "json", "http")  # where `--json` prints much more or much less than people get
SERVING = ("python", "http")  # where a process for each call would measure only its start


class Feature(NamedTuple):
    work: Callable
    unit: str
    sizes: tuple[int, ...]
    through: tuple[str, ...]  # the first is the default
    given: Callable | None  # fills the project and its store, in another process
    units: Callable  # how many there are at a size


def feature(unit, *sizes, through=USUAL, given=None, units=lambda n: n):
    def register(work):
        FEATURES[work.__name__] = Feature(work, unit, sizes, through, given, units)
        return work

    return register


async def output(mendflow, input=None, workflow="main"):
    run = await mendflow.run(workflow, input or {})
    expect("error", run.error, None)
    return run.output


async def expect_stored(bench, status, count):
    found, before = 0, None
    async with bench.stored() as engine:
        while page := await engine.runs(status=status, limit=1000, before=before):
            found, before = found + len(page), page[-1].id
    expect(f"{status} runs", found, count)


def rows(count):
    """Of 100 bytes each."""
    return [{"id": i, "text": "x" * 78} for i in range(count)]


def each(*steps, **keys):
    return [
        {"id": "loop", "for_each": "{{ input.items }}", "steps": list(steps), **keys},
        {"set": "{{ loop | length }}"},
    ]


async def time_loop(bench, n, steps, input=None, **others):
    bench.write(main=steps, **others)
    mendflow, input = await bench.open(), {"items": list(range(n)), **(input or {})}
    with bench.timed():
        run = await mendflow.run("main", input)
    expect("error and items", (run.error, run.output), (None, n))
    return run


# One run


@feature("item", 100, 1_000, 10_000)
async def for_each(bench, n):
    await time_loop(bench, n, each(STEP))


@feature("item", 1_000, 10_000, 100_000, through=ALL)
async def for_each_100_at_once(bench, n):
    await time_loop(bench, n, each(STEP, concurrency=100))


@feature("step, with its check", 100, 1_000, 10_000)
async def long_workflow(bench, n):
    bench.write(main=[{"id": f"s{i}", **STEP} for i in range(n)])
    with bench.timed():
        expect("output", await output(await bench.open()), {"i": 1, "ok": True})


@feature("item", 100, 1_000, 10_000)
async def items_reading_1mb(bench, n):
    large = {"id": "large", "action": "steps:echo", "with": {"value": "{{ input.rows }}"}}
    read = {"action": "steps:step", "with": {"i": "{{ large[index].id + 1 }}"}}
    undo = [{"id": "back", "action": "steps:echo", "with": {"value": "{{ large[index] }}"}}]
    await time_loop(bench, n, [large, *each(read | {"undo": undo})], input={"rows": rows(10_000)})


@feature("KB", 1, 1_000, 30_000, through=ALL)
async def payload(bench, n):
    bench.write(
        main=[{"id": "a", "action": "steps:echo", "with": {"value": "{{ input.rows }}"}}, {"set": "{{ a | length }}"}]
    )
    mendflow, input = await bench.open(), {"rows": rows(n * 10)}
    with bench.timed():
        expect("rows", await output(mendflow, input), n * 10)


@feature("level", 3, 10, 28, units=lambda n: 200 * n)
async def nesting(bench, n):
    steps = [STEP]
    for _ in range(n):
        steps = [{"try": steps, "catch": [{"set": 0}]}]
    await time_loop(bench, 200, each(*steps))


@feature("child", 100, 1_000, 10_000)
async def children(bench, n):
    await time_loop(bench, n, each({"call": "child"}, concurrency=100), child=[STEP])


@feature("child", 10, 100, 1_000)
async def children_one_by_one(bench, n):
    await time_loop(bench, n, each({"call": "child"}), child=[STEP])


@feature("attempt", 2, 10, 100)
async def isolate(bench, n):
    await time_loop(bench, n, each(STEP | {"isolate": True}))


@feature("item of 3 attempts", 100, 1_000, 10_000)
async def retries(bench, n):
    flaky = {"action": "steps:flaky", "retry": {"attempts": 3, "delay": "1ms", "backoff": 2}}
    run = await time_loop(bench, n, each(flaky, concurrency=100))
    expect("attempts", sum(len(step.attempts) for step in run.steps), 3 * n)


@feature("undo", 100, 1_000, 10_000)
async def rollback(bench, n):
    loop = each(STEP | {"undo": [{"id": "back", **STEP}]})[0]
    bench.write(main=[loop, {"action": "steps:fail", "on_error": "rollback"}])
    mendflow = await bench.open()
    with bench.timed():
        run = await mendflow.run("main", {"items": list(range(n))})
    expect("undone", sum(step.status == "undone" for step in run.steps), n)


@feature("request", 100, 1_000, 10_000)
async def http(bench, n):
    import aiohttp
    from aiohttp import web

    requests = itertools.count()

    async def answer(_):
        next(requests)
        return web.json_response({"ok": True})

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/"
    await time_loop(bench, n, each({"action": "http", "with": {"url": url}}, concurrency=50))
    expect("requests", next(requests), n)
    if bench.interface == "python":
        async with aiohttp.ClientSession() as session:

            async def bare():
                async with session.get(url) as reply:
                    expect("reply", await reply.json(), {"ok": True})

            began = time.perf_counter()
            await many(n, 50, bare)
        bench.figures["bare_aiohttp_us"] = round(1e6 * (time.perf_counter() - began) / n)
    await runner.cleanup()


@feature("write", 100, 1_000, 10_000)
async def datastore(bench, n):
    write = {"action": "datastore", "with": {"action": "upsert", "table": "t", "key": "{{ item }}", "data": {"n": 1}}}
    await time_loop(bench, n, each(write, concurrency=100))
    async with bench.stored() as engine:
        expect("records", len(await engine.operations.records("t", limit=n + 1)), n)


async def customers(bench, n):
    from mendflow.base.values import encode
    from mendflow.store.queries import tables

    async with bench.stored() as engine:

        def fill(db):
            for i in range(n):
                record = {"email": f"c{i}@example.com", "plan": "free", "seats": i}
                tables.put(db, engine.core.project, "customers", f"{i:09}", encode(record))

        await engine.core.store.write(fill)


async def searched_customers(bench, n):
    """A table's first `find` by a field scans it, and starts an index."""
    from mendflow.engine.datastore import indexes

    await customers(bench, n)
    find = {"action": "find", "table": "customers", "where": {"email": "c{{ item }}@example.com"}}
    bench.write(main=each({"action": "datastore", "with": find})[:1])
    await output(await bench.open(), {"items": [0]})  # `lists.py records` times this, and the filling
    await asyncio.gather(*indexes._filling.values())
    await bench.close()


@feature("run of 100 finds", 10_000, 100_000, 1_000_000, given=searched_customers, units=None)
async def datastore_find(bench, n):
    wanted = [n * part // 100 for part in range(100)]
    mendflow = await bench.open()
    with bench.timed():
        found = await output(mendflow, {"items": wanted})
    expect("seats", [record["data"]["seats"] for (record,) in found], wanted)


def set_200_secrets():
    os.environ.update({f"MENDFLOW_SECRET_S{i}": os.urandom(16).hex() for i in range(200)})


@feature("item that holds one", 100, 1_000, 10_000)
async def masking_200_secrets(bench, n):
    set_200_secrets()
    leak = {"action": "steps:echo", "with": {"value": "order {{ item }}, key {{ secrets.S7 }}"}}
    bench.write(main=each(leak, concurrency=100)[:1])
    mendflow = await bench.open()
    with bench.timed():
        texts = await output(mendflow, {"items": list(range(n))})
    expect("masked", texts, [f"order {item}, key ***" for item in range(n)])


# Many runs


@feature("run", 100, 1_000, 10_000, through=SERVING)
async def with_200_secrets(bench, n):
    set_200_secrets()
    mendflow = await bench.open()
    with bench.timed():
        await many(n, 100, lambda: run_chain(mendflow))
    await bench.close()
    bench.figures["store_bytes_per_run"] = (
        sum(file.stat().st_size for file in bench.folder.glob(".mendflow/store.db*") if file.is_file()) // n
    )


@feature("signed delivery", 100, 1_000, 10_000, through=("http",))
async def webhooks(bench, n):
    import aiohttp

    os.environ["MENDFLOW_SECRET_HOOK_KEY"] = key = os.urandom(16).hex()
    hook = {"path": "in", "key": "{{ input.id }}", "auth": {"hmac": {"style": "github", "secret": "HOOK_KEY"}}}
    bench.write(main={"triggers": [{"webhook": hook}], "steps": [STEP]})
    client, ids = await bench.open(), itertools.count()
    async with aiohttp.ClientSession(client.connection.url) as session:

        async def deliver():
            body = b"id=%d&note=%s" % (next(ids), b"x" * 2000)
            headers = {
                "content-type": "application/x-www-form-urlencoded",
                "x-hub-signature-256": f"sha256={hmac.digest(key.encode(), body, 'sha256').hex()}",
            }
            async with session.post("/hooks/bench/in", data=body, headers=headers) as reply:
                expect("status", reply.status, 202)

        with bench.timed():
            await many(n, 100, deliver)
            await client.idle()
    await expect_stored(bench, "completed", n)


@feature("run", 100, 1_000, 10_000, through=SERVING)
async def waiting(bench, n):
    bench.write(main=[STEP, {"wait_for": "go"}])
    mendflow = await bench.open()
    with bench.timed():
        await many(n, 100, lambda: mendflow.start("main"))
        await mendflow.idle()
    await expect_stored(bench, "waiting", n)


@feature("100 wakings", 10, 1_000, 10_000, through=SERVING, units=None)
async def waking_after_rounds(bench, n):
    bench.write(main=[{"repeat": [STEP, {"wait_for": "go", "when": f"index >= {n}"}], "max": n + 200}])
    mendflow = await bench.open()
    run = await mendflow.start("main")
    await mendflow.idle()
    with bench.timed():
        for _ in range(100):
            expect("reply", (await mendflow.update(run.id, "go", 1)).output, 1)
            await mendflow.idle()


async def start_two_days_ago(bench, n, workflow, input=None):
    async with Engine(bench.folder) as engine:
        engine.core.now = lambda: time.time() - 2 * 86_400
        await many(n, 100, lambda: engine.start(workflow, input or {}))
        await engine.idle()


async def overdue_sleepers(bench, n):
    bench.write(main=[{"sleep": "1h"}, STEP])
    await start_two_days_ago(bench, n, "main")
    await expect_stored(bench, "waiting", n)


async def carry_on(bench, n):
    with bench.timed():
        await (await bench.open()).idle()
    await expect_stored(bench, "completed", n)


@feature("run", 1_000, 10_000, 100_000, given=overdue_sleepers)
async def timers_due_at_once(bench, n):
    await carry_on(bench, n)


async def killed_midway(bench, n):
    bench.write({"limits": {"concurrency": n}}, main=[STEP, {"action": "steps:hang_if_broken", "idempotent": True}])
    os.environ["BROKEN"] = "1"
    async with Engine(bench.folder) as engine:
        await asyncio.gather(*(engine.start("main") for _ in range(n)))
        while int(os.environ.get("HANGING", 0)) < n:
            await asyncio.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)


@feature("run", 100, 1_000, 10_000, given=killed_midway, through=ALL)
async def recovery(bench, n):
    await carry_on(bench, n)


async def expired_runs(bench, n):
    await start_two_days_ago(bench, n, "chain", {"start": 0})
    bench.write({"limits": {"retention": "1d"}})


@feature("run removed", 100, 1_000, 10_000, given=expired_runs, through=SERVING)
async def retention_while_running(bench, n):
    mendflow = await bench.open()
    with bench.timed():
        pruning, slowest, kept = asyncio.ensure_future(mendflow.operations.prune()), 0, 0
        while not pruning.done():
            began = time.perf_counter()
            await run_chain(mendflow)
            slowest, kept = max(slowest, time.perf_counter() - began), kept + 1
    await pruning
    await expect_stored(bench, "completed", kept)
    bench.figures["slowest_run_ms"] = round(1000 * slowest)


# On call


async def failed_runs(bench, n):
    bench.write(main=[STEP, {"action": "steps:unless_broken", "with": {"i": 1}}])
    os.environ["BROKEN"] = "1"
    async with Engine(bench.folder) as engine:
        await many(n, 100, lambda: engine.run("main"))


async def parked_items(bench, n):
    send = {"action": "steps:unless_broken", "with": {"i": "{{ item }}"}, "on_error": "break"}
    bench.write(main=each(send, concurrency=100))
    os.environ["BROKEN"] = "1"
    async with Engine(bench.folder) as engine:
        (bench.folder / "run").write_text((await engine.run("main", {"items": list(range(n))})).id)


@feature("incident", 100, 1_000, 10_000, given=failed_runs, through=ALL)
async def bulk_redrive(bench, n):
    mendflow = await bench.open()
    with bench.timed():
        redriven = await mendflow.redrive_all()
    expect("statuses", [run.status for run in redriven], ["completed"] * n)


@feature("parked item", 100, 1_000, 10_000, given=parked_items)
async def bulk_redrive_of_items(bench, n):
    mendflow = await bench.open()
    if bench.interface == "http":  # or the reply would hold the whole list once for each item, as `--json` does
        mendflow = mendflow.omitting_over(0)
    with bench.timed():
        redriven = await mendflow.redrive_all()
    expect("outputs", sorted(run.output for run in redriven), list(range(n)))


@feature("parked item", 100, 1_000, 10_000, given=parked_items, through=ALL)
async def show_in_full(bench, n):
    mendflow = await bench.open()
    with bench.timed():
        run = await mendflow.show((bench.folder / "run").read_text())
    expect("failed steps", sum(step.status == "failed" for step in run.steps), n)


@feature("run and its incident", 100, 1_000, 10_000, given=failed_runs, through=ALL)
async def list_runs_and_incidents(bench, n):
    mendflow = await bench.open()
    with bench.timed():
        runs, incidents = await mendflow.runs(limit=n), await mendflow.incidents(limit=n)
    expect("listed", (len(runs), len(incidents)), (n, n))


# Large projects


def write_many(bench, n):
    bench.write(**{f"w{number}": [{"id": f"s{i}", **STEP} for i in range(10)] for number in range(n)})


@feature("workflow", 5, 50, 500, through=("command", "python", "http"))
async def check_command(bench, n):
    mendflow = await bench.open()
    write_many(bench, n)
    with bench.timed():
        expect("errors", (await mendflow.reload()).errors, [])


@feature("run, by the workflows in its project", 5, 50, 500, through=("command", "python", "http"), units=None)
async def run_command(bench, n):
    write_many(bench, n)
    mendflow = await bench.open()
    began = time.perf_counter()
    await output(mendflow, workflow="w0")
    bench.figures[f"first_by_{bench.interface}_ms"] = round(1000 * (time.perf_counter() - began))
    with bench.timed():
        expect("output", await output(mendflow, workflow="w0"), {"i": 1, "ok": True})
