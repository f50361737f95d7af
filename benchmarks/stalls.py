"""How long one large piece of work holds up the server's other callers, as a Markdown table.

While the work goes on, one process asks for `/healthz` and another starts runs of five steps, every 20 ms. A row gives
the slowest answer to each. Its second figure is the processor time that the server used meanwhile, which holds on a
busy machine too. It fails if either is held up for longer than the limit.
"""

import argparse
import asyncio
import json
import logging
import os
import random
import subprocess
import sys
import time

import aiohttp
from engine import PROJECT, expect
from features import copy_of
from interfaces import TOKEN, Bench, peak_mb
from workloads import STEP, each

LIMIT_MS = 250
SIZE = 30_000_000
ITEMS = 100_000
API = "/api/v1/projects/bench"
ECHO = {"id": "echo", "action": "steps:echo", "with": {"value": "{{ input.rows }}"}}
COUNT = {"set": "{{ echo | length }}"}
BYSTANDER = """
import http.client, select, sys, time
port, pid, method, path, token = sys.argv[1:]
clock, server, slowest = (~int(pid) << 3) | 2, http.client.HTTPConnection("127.0.0.1", port), (0, 0)
while True:
    began = time.perf_counter(), time.clock_gettime(clock)
    server.request(method, path, headers={"Authorization": "Bearer " + token})
    with server.getresponse() as reply:
        assert (answer := reply.read()) and reply.status == 200, answer
    if not slowest[0]:  # the first request pays for imports
        slowest = 1e-9, 0
        print(flush=True)
        continue
    slowest = max(slowest[0], time.perf_counter() - began[0]), max(slowest[1], time.clock_gettime(clock) - began[1])
    if select.select([sys.stdin], [], [], 0.02)[0]:
        break
print(*(round(1000 * each) for each in slowest))
"""
ROWS = {}


def listed(entry):
    """About 30 MB of JSON, and the number of its entries."""
    count = SIZE // (len(entry) + 1)
    return b"[%b]" % b",".join([entry] * count), count


def rows_that_differ():
    """Equal pieces are stored once, so only these rows, the keys and the text make the store write 30 MB."""
    row, count = b'{"id":"%06d","url":"https://example.com/%b","mail":"ada@example.com"}', SIZE // 100
    return b"[%b]" % b",".join(row % (number, b"x" * 28) for number in range(count)), count


SHAPES = {
    "rows": rows_that_differ,
    "digits": lambda: listed(b"1"),
    "floats": lambda: listed(b"1.5"),
    "lists": lambda: listed(b"[1]"),
    "maps": lambda: listed(b'{"a":1}'),
    "keys": lambda: (b"{%b}" % b",".join(b'"%07d":1' % key for key in range(SIZE // 12)), SIZE // 12),
    "text": lambda: (b'"%b"' % random.Random(0).randbytes(SIZE // 2).hex().encode(), SIZE),
}


async def post(http, path, body=b"{}"):
    async with http.post(path, data=body, headers={"content-type": "application/json"}) as reply:
        answer = await reply.read()
        expect("refusal", reply.status >= 300 and answer, False)
        return answer


def payload(shape):
    async def prepare(bench):
        bench.write(main=[ECHO, COUNT])
        rows, count = SHAPES[shape]()

        async def work(http):
            answer = await post(http, f"{API}/workflows/main/runs?wait=true", b'{"rows":%b}' % rows)
            expect("whole reply", (b'"output":%d,' % count in answer, len(answer) > 3 * len(rows)), (True, True))

        return work

    return prepare


ROWS |= {shape: (f"30 MB of {shape} through a step, and back", payload(shape)) for shape in SHAPES}


async def several(bench):
    work = await payload("rows")(bench)
    return lambda http: asyncio.gather(*(work(http) for _ in range(4)))


async def failing(bench):
    """The run is stored whole, and read back for its redrive."""
    bench.write(main=[ECHO, {"fail": "The end"}])
    rows, _ = SHAPES["maps"]()

    async def work(http):
        path = f"{API}/workflows/main/runs?wait=true&largest=0"
        (incident,) = json.loads(await post(http, path, b'{"rows":%b}' % rows))["incidents"]
        run = json.loads(await post(http, f"/api/v1/incidents/{incident['id']}/redrive?wait=true&largest=0"))
        expect("error", run["error"]["message"], "The end")

    return work


async def webhook(bench):
    hook = {"webhook": {"path": "in", "auth": "none"}}
    bench.write(main={"triggers": [hook], "steps": [ECHO, COUNT]})
    rows, count = SHAPES["maps"]()

    async def work(http):
        accepted = json.loads(await post(http, "/hooks/bench/in", b'{"rows":%b}' % rows))
        async with http.get(f"/api/v1/runs/{accepted['id']}?wait=true&largest=0") as reply:
            expect("output", (await reply.json())["output"], count)

    return work


async def long_run(bench):
    """Gives the path of the incident of a run that failed after its loop, and whose cause is mended."""
    last = {"id": "last", "action": "steps:unless_broken", "with": {"i": 1}}
    bench.write(main=[each(STEP, concurrency=100)[0], last])
    os.environ["BROKEN"] = "yes"
    run = await (await bench.open()).run("main", {"items": list(range(ITEMS))})
    del os.environ["BROKEN"]
    return f"/api/v1/incidents/{run.incidents[0].id}"


async def preview(bench):
    path = await long_run(bench)

    async def work(http):
        found = json.loads(await post(http, f"{path}/preview"))
        expect("preview", (len(set(found["kept"])), found["run"]), (ITEMS, ["last"]))

    return work


async def redrive(bench):
    path = await long_run(bench)

    async def work(http):
        answer = await post(http, f"{path}/redrive?wait=true")
        expect("completed steps, and the run", answer.count(b'"status":"completed"'), ITEMS + 3)

    return work


ROWS["several"] = "four times 30 MB of rows at once", several
ROWS["webhook"] = "30 MB of maps from a webhook", webhook
ROWS["failing"] = "30 MB of maps in a run that fails, and its redrive", failing
ROWS["preview"] = "the preview of a redrive of 100,000 items", preview
ROWS["redrive"] = "that redrive, and its reply", redrive


async def measure(prepare, folder):
    bench = Bench(folder)
    async with bench.stack:
        work = await prepare(bench)
    command = [sys.executable, "-m", "mendflow", "serve", "--port=0", "--log-level=error", "--json"]
    environment = os.environ | {"MENDFLOW_TOKEN": TOKEN}
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, env=environment) as server:
        try:
            return await beside_others(work, json.loads(server.stdout.readline())["url"], server.pid)
        finally:
            server.terminate()


async def beside_others(work, url, pid):
    asking = [sys.executable, "-Sc", BYSTANDER, url.rpartition(":")[2], str(pid)]
    bystanders = [
        subprocess.Popen([*asking, *request, TOKEN], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for request in (("GET", "/healthz"), ("POST", f"{API}/workflows/small/runs?wait=true"))
    ]
    try:
        for bystander in bystanders:
            bystander.stdout.readline()
        clock, headers = (~pid << 3) | 2, {"authorization": f"Bearer {TOKEN}"}  # Linux's clock of that process
        async with aiohttp.ClientSession(url, headers=headers, timeout=aiohttp.ClientTimeout()) as http:
            began = time.perf_counter(), time.clock_gettime(clock)
            await work(http)
            taken = time.perf_counter() - began[0], time.clock_gettime(clock) - began[1]
        await asyncio.sleep(1)  # memory is still being freed
    finally:
        request, run = ([*map(int, bystander.communicate()[0].split())] for bystander in bystanders)
    return request, run, [round(1000 * each) for each in taken], peak_mb(f"/proc/{pid}/status")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", help=f"default: all of {', '.join(ROWS)}")
    print("| work | a request, ms | a run, ms | the work itself, ms | the server's peak MB |\n" + "|---" * 5 + "|")
    longest = 0
    logging.getLogger("mendflow.incidents").disabled = True
    for name in parser.parse_args().rows or ROWS:
        title, prepare = ROWS[name]
        with copy_of(PROJECT) as folder:
            Bench(folder).write(small=[{"id": f"s{i}", **STEP} for i in range(5)])
            *times, peak = asyncio.run(measure(prepare, folder))
        print("|", " | ".join([title, *(f"{wall:,} ({cpu:,})" for wall, cpu in times), f"{peak:,}"]), "|", flush=True)
        longest = max(longest, times[0][0], times[1][0])
    sys.exit(f"A caller was held up for {longest:,} ms, and the limit is {LIMIT_MS}" if longest > LIMIT_MS else 0)


if __name__ == "__main__":
    main()
