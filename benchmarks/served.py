"""One workload over HTTP against `mendflow serve`, with a token, on an empty store. Checks the results; prints one JSON
line."""

import argparse
import asyncio
import contextlib
import hmac
import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import msgspec
import psutil
import uvloop
from engine import PROJECT, WARM_UP, expect, many

from mendflow import Engine

HOOK_KEY = "the-benchmark's-own-key"
HOOK = {"path": "in", "key": "{{ input.id }}", "auth": {"hmac": {"style": "github", "secret": "HOOK_KEY"}}}
SETTLING = 2  # seconds before idle memory is read


class Driver:
    def __init__(self, http):
        self.http = http
        self.deliveries = itertools.count()

    async def run(self, workflow):
        url = f"/api/v1/projects/bench/workflows/{workflow}/runs?wait=true"
        async with self.http.post(url, json={"start": 0}) as reply:
            expect("status", reply.status, 200)
            return msgspec.json.decode(await reply.read())

    async def chain(self):
        expect("output", (await self.run("chain"))["output"], {"i": 4, "ok": True})

    async def storm(self):
        expect("error", (await self.run("failing"))["error"]["message"], "boom")

    async def webhook(self):
        body = json.dumps({"id": next(self.deliveries), "start": 0}).encode()
        signature = f"sha256={hmac.digest(HOOK_KEY.encode(), body, 'sha256').hex()}"
        headers = {"content-type": "application/json", "x-hub-signature-256": signature}
        async with self.http.post("/hooks/bench/in", data=body, headers=headers) as reply:
            expect("status", reply.status, 202)
            await reply.read()

    async def idle(self):
        async with self.http.get("/api/v1/idle") as reply:
            expect("status", reply.status, 204)


def cpu_seconds(server):
    return sum(sum(each.cpu_times()[:2]) for each in (server, *server.children(recursive=True)))


async def measure(driver, server, options):
    """Gives the figures, and the runs that the store must then hold. A rate counts until the last run has ended."""
    count, workload = options.n, options.workload
    if workload == "idle":
        await asyncio.sleep(SETTLING)
        return {"idle_mb": round(server.memory_info().rss / 1e6)}, {}
    if workload == "latency":
        times = []
        for _ in range(count):
            began = time.perf_counter()
            await driver.chain()
            times.append(time.perf_counter() - began)
        times.sort()
        figures = {f"p{p}_ms": round(1000 * times[math.ceil(count * p / 100) - 1], 2) for p in (50, 99)}
        return figures, {("chain", "completed"): count}
    began, cpu = time.perf_counter(), cpu_seconds(server)
    await many(count, options.in_flight, getattr(driver, workload))
    await driver.idle()
    figures = {
        "runs_per_s": round(count / (time.perf_counter() - began)),
        "server_cpu_us_per_run": round(1e6 * (cpu_seconds(server) - cpu) / count),
    }
    if workload == "storm":
        return figures, {("failing", "failed"): count, ("handler", "completed"): count}
    return figures, {("hooked" if workload == "webhook" else "chain", "completed"): count}


@contextlib.asynccontextmanager
async def serving(folder, settings="{}", workers=1):
    """Gives a driver that has a token, and the server's process."""
    shutil.copytree(PROJECT, folder)
    (folder / "mendflow.yaml").write_text(settings)
    chain = (folder / "workflows/chain.yaml").read_text()
    (folder / "workflows/hooked.yaml").write_text(f"triggers: {json.dumps([{'webhook': HOOK}])}\n{chain}")
    command = [sys.executable, "-m", "mendflow", "--project", folder, "--json"]
    token = json.loads(subprocess.check_output([*command, "tokens", "create", "bench", "--role", "operator"]))["token"]
    environment = os.environ | {"MENDFLOW_SECRET_HOOK_KEY": HOOK_KEY}
    serve = [*command, "serve", "--port", "0", "--workers", str(workers)]
    with (
        (folder.parent / "server.log").open("w") as log,  # a storm logs thousands of incidents
        subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=log, env=environment) as server,
    ):
        try:
            url = json.loads(server.stdout.readline())["url"]
            headers, connector = {"authorization": f"Bearer {token}"}, aiohttp.TCPConnector(limit=0)
            async with aiohttp.ClientSession(url, headers=headers, connector=connector) as http:
                yield Driver(http), psutil.Process(server.pid)
        finally:
            server.terminate()


async def main(options, folder):
    async with serving(folder, workers=options.workers) as (driver, server):
        await many(WARM_UP, 1, driver.chain)
        figures, wanted = await measure(driver, server, options)
    async with Engine(folder, background=False) as reopened:
        stored = Counter((run.workflow, run.status) for run in await reopened.runs())
    expect("stored runs", stored, Counter(wanted) + Counter({("chain", "completed"): WARM_UP}))
    print(json.dumps({"peer": "mendflow serve", "workload": options.workload, "n": options.n} | figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["chain", "storm", "latency", "webhook", "idle"])
    parser.add_argument("-n", type=int, default=3000, help="runs")
    parser.add_argument("--in-flight", type=int, default=100)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        uvloop.run(main(arguments, Path(scratch) / "bench"))
