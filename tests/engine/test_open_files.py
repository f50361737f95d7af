"""More calls at once than the process may have files."""

import asyncio
import json
import sys

from aiohttp import web

BURST = """
import asyncio, collections, json, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
from mendflow import Engine

async def main():
    async with Engine(sys.argv[1]) as engine:
        runs = await asyncio.gather(*(engine.run("main") for _ in range(700)))
    print(json.dumps(collections.Counter(run.status for run in runs)))

asyncio.run(main())
"""


async def test_700_runs_with_two_calls_each_complete_under_a_hard_limit_of_1024(local):
    calls = []

    async def answer(request):
        calls.append(request.path)
        await asyncio.sleep(0.3)  # so that the connections pile up
        return web.json_response({})

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    call = {"action": "http", "with": {"method": "POST", "url": f"http://127.0.0.1:{runner.addresses[0][1]}/"}}
    local.write(main=json.dumps({"steps": [{"parallel": [call | {"id": "one"}, call | {"id": "other"}]}]}))
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", BURST, local.folder, stdout=asyncio.subprocess.PIPE
    )
    said, _ = await process.communicate()
    await runner.cleanup()
    assert (json.loads(said), len(calls)) == ({"completed": 700}, 1400)
