"""A server under steady mixed load: successes, failures with their handler, webhooks, lists, redrives and retention.

Prints its memory and the latency of `chain` for each tenth of the time. Fails if the last tenths are worse than
the third and fourth, by when retention has set in.
"""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop
from engine import expect
from served import serving

ALLOWED_GROWTH = {"rss_mb": 1.05, "p50_ms": 1.5}


async def paced(per_second, work):
    began = time.perf_counter()
    for count in range(1, sys.maxsize):
        await work()
        await asyncio.sleep(began + count / per_second - time.perf_counter())


async def soak(driver, server, seconds):
    http, times, tenths = driver.http, [], []

    async def chain():
        began = time.perf_counter()
        await driver.chain()
        times.append(1000 * (time.perf_counter() - began))

    async def on_call():
        for path in ("runs", "incidents?limit=5"):
            async with http.get(f"/api/v1/{path}") as reply:
                items = (await reply.json())["items"]
        for incident in items:
            for action in ("redrive?wait=true", "dismiss"):
                async with http.post(f"/api/v1/incidents/{incident['id']}/{action}", json={}) as reply:
                    expect(action, reply.status, 200)

    loads = [*[(20, chain)] * 5, (20, driver.storm), (50, driver.webhook), (2, on_call)]
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(paced(*load)) for load in loads]
        for tenth in range(1, 11):
            ours, theirs = time.process_time(), sum(server.cpu_times()[:2])
            await asyncio.sleep(seconds / 10)
            cuts = statistics.quantiles(times, n=100)
            figures = {"rss_mb": round(server.memory_info().rss / 1e6), "p50_ms": cuts[49], "p99_ms": cuts[98]}
            # The client's work never changes, so its processor time shows when the machine itself is slower.
            figures |= {
                "server_cpu_s": sum(server.cpu_times()[:2]) - theirs,
                "client_cpu_s": time.process_time() - ours,
            }
            print(
                json.dumps({"seconds": tenth * seconds / 10} | {k: round(v, 2) for k, v in figures.items()}), flush=True
            )
            times.clear()
            tenths.append(figures)
        for task in tasks:
            task.cancel()
    for figure, growth in ALLOWED_GROWTH.items():
        early, late = (min(each[figure] for each in some) for some in (tenths[2:4], tenths[-2:]))
        expect(f"{figure} stayed flat", late <= early * growth, True)


async def main(seconds, folder):
    async with serving(folder, "limits: {retention: 1m}") as (driver, server):
        await soak(driver, server, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    with tempfile.TemporaryDirectory() as scratch:
        uvloop.run(main(parser.parse_args().seconds, Path(scratch) / "bench"))
