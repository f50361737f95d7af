"""The processes of `mendflow serve`: several on one port, replaced when they die and when the Python is edited."""

import asyncio
import json
import os
import re
import signal
import sys

import aiohttp
import psutil

# Like a model or a metric, it cannot be imported twice by one process.
TILL = """
    import asyncio, os, pathlib, sys
    assert not hasattr(sys, "registered"), "imported twice"
    sys.registered = True
    async def work():
        %s
    async def slow():
        here = pathlib.Path(__file__).parent
        (here / "began").touch()
        while not (here / "go").exists():
            await asyncio.sleep(0.01)
        return await work()
"""
CALLERS = {"workflows/till.yaml": "steps: ['till:work']", "workflows/slow.yaml": "steps: ['till:slow']"}
START = "/api/v1/projects/shop/workflows/%s/runs?wait=true"
ANEW = {"connection": "close"}


async def test_an_edit_replaces_the_process_and_a_bad_one_leaves_the_last_good_code(spawn, project, until):
    site = await spawn(project(CALLERS | {"till.py": TILL % "raise ValueError('old')"}), "--grace", "0s")
    await site.client.run("till")
    [incident] = await site.client.incidents()
    in_flight = asyncio.create_task(site.post(START % "slow"))
    await until((site.folder / "began").exists)

    site.write({"workflows/unrelated.yaml": "steps: ["})
    await site.client.reload()
    site.write({"till.py": TILL % "return os.getpid()"})
    mended = await site.client.redrive(incident.id)
    assert (mended.status, mended.output != site.process.pid) == ("completed", True)
    (site.folder / "go").touch()
    assert (await in_flight).json["error"]["message"] == "old"
    assert b'mendflow_runs_ended_total{status="failed"} 2.0' in (await site.get("/metrics")).body

    site.write({"till.py": "def work(:", "workflows/unrelated.yaml": "steps: [set: 1]"})
    await until(lambda: site.client.incidents(kind="stuck", workflow="till"))
    assert (await site.client.run("till")).output == mended.output

    site.write({"till.py": TILL % "return 'new'"})
    assert not (await site.client.reload()).errors
    assert ((await site.client.run("till")).output, await site.client.incidents(kind="stuck")) == ("new", [])
    await until(lambda: not psutil.pid_exists(mended.output))
    site.process.terminate()
    assert await site.process.wait() == 0


BOOT = """
    import contextlib, os
    @contextlib.contextmanager
    def pool():
        %s
        yield
    def work(): return os.getpid()
"""


async def test_a_bad_edit_of_what_is_imported_only_at_start_is_told_and_replaces_nothing(spawn, project, until):
    settings = "name: shop\nlifespan: boot:pool"
    files = {"mendflow.yaml": settings, "boot.py": BOOT % "pass", "workflows/boot.yaml": "steps: ['boot:work']"}
    site = await spawn(project(files))
    for edit, cause in (("(", "SyntaxError"), ("raise OSError('no database')", "no database")):
        site.write({"boot.py": BOOT % edit})
        assert cause in (await site.client.reload()).errors[0].message
        assert [each.kind for each in await site.client.incidents()] == ["stuck"]
        assert (await site.client.run("boot")).output == site.process.pid
    site.write({"boot.py": BOOT % "pass"})
    assert ((await site.client.reload()).errors, await site.client.incidents()) == ([], [])


async def test_workers_share_a_port_their_figures_and_their_bulk_redrives_and_one_that_dies_is_replaced(
    spawn, project, until
):
    site = await spawn(project(CALLERS | {"till.py": TILL % "return os.getpid()"}), "--workers", "2")
    supervisor = psutil.Process(site.process.pid)

    async def through(worker):
        """A session whose one connection is to that worker."""
        others = [each for each in supervisor.children() if each != worker]
        session = aiohttp.ClientSession(site.url, headers={"authorization": f"Bearer {site.token}"})
        for each in others:
            each.suspend()
        try:
            await (await session.get("/api/v1/me")).read()
        finally:
            for each in others:
                each.resume()
        return await site._stack.enter_async_context(session)

    async def ask(session, method, path, **options):
        return json.loads(await (await session.request(method, path, **options)).read())

    async def ended(session, status):
        text = await (await session.get("/metrics")).text()
        return float(re.search(rf'runs_ended_total{{status="{status}"}} (.*)', text)[1])

    workers = supervisor.children()
    one, two, listener = [await through(each) for each in (*workers, workers[1])]
    events = await listener.get("/api/v1/events")
    while b"sync" not in await events.content.readline():
        pass
    runs = [await ask(each, "POST", START % "till") for each in (one, two)]
    assert [run["output"] for run in runs] == [each.pid for each in workers]
    assert [await ended(each, "completed") for each in (one, two)] == [2, 2]
    while runs[0]["id"].encode() not in await events.content.readline():
        pass

    for _ in range(3):
        await ask(one, "POST", START % "pay", json={"amount": -1})
    bulk = await ask(one, "POST", "/api/v1/projects/shop/redrives", json={"all": True, "rate": 0.01})
    assert [each["id"] for each in (await ask(two, "GET", "/api/v1/redrives"))["items"]] == [bulk["id"]]
    assert (await ask(two, "POST", f"/api/v1/redrives/{bulk['id']}/stop"))["state"] == "stopped"
    assert (await ask(two, "GET", f"/api/v1/redrives/{bulk['id']}"))["state"] == "stopped"
    link = site.said["sign_in"].removeprefix(site.url)
    assert [bool((await each.get(link, allow_redirects=False)).cookies) for each in (two, one)] == [True, False]

    async def tried(bulk, times):
        while (shown := await ask(two, "GET", f"/api/v1/redrives/{bulk['id']}?wait=0.05"))["counts"]["failed"] < times:
            pass
        return shown["counts"]["left"]

    await tried(bulk, 3 - (await ask(two, "GET", f"/api/v1/redrives/{bulk['id']}"))["counts"]["left"])
    bulk = await ask(one, "POST", "/api/v1/projects/shop/redrives", json={"all": True, "rate": 0.001})
    assert await tried(bulk, 1) == 2
    workers[0].kill()
    [new] = await until(lambda: set(supervisor.children()) - set(workers))
    assert await tried(bulk, 2) <= 1
    assert (await ask(await through(new), "POST", START % "till"))["output"] == new.pid
    assert await ended(two, "completed") == 3
    supervisor.send_signal(signal.SIGKILL)
    await until(lambda: not any(_is_alive(each) for each in (new, workers[1])))
    await site.process.communicate()


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_two_projects_with_modules_of_the_same_name_run_in_processes_of_their_own(spawn, project):
    source = """
        import asyncio, os
        async def work():
            await asyncio.sleep(0.1)
            import own
            return own.NAME, os.getpid()
    """
    files = {"workflows/till.yaml": "steps: ['till:work']", "till.py": source}
    shop, bank = (project(files | {"own.py": f"NAME = {name!r}"}, name) for name in ("shop", "bank"))
    site = await spawn(shop, "--project", bank)
    names = ["shop", "bank"] * 3
    answers = await asyncio.gather(*(site.post(START.replace("shop", name) % "till", headers=ANEW) for name in names))
    outputs = [tuple(each.json["output"]) for each in answers]
    assert ([name for name, _ in outputs], len({pid for _, pid in outputs}), len(set(outputs))) == (names, 2, 2)
    site.process.terminate()
    assert await site.process.wait() == 0


async def test_a_server_without_a_worker_and_a_command_without_the_code_leave_runs_to_one_that_has_it(
    spawn, project, tmp_path, monkeypatch
):
    folder = project({"workflows/app.yaml": "steps: [set: 1, 'elsewhere:work']"})
    site = await spawn(folder, "--no-worker")
    queued = [await site.client.start(each) for each in ("echo", "app")]
    assert ([(await site.client.show(run.id)).status for run in queued], await site.client.incidents()) == (
        ["queued", "queued"],
        [],
    )

    async def mendflow(*words, **environment):
        command = [sys.executable, "-m", "mendflow", "--json", *words]
        return await asyncio.create_subprocess_exec(
            *command, cwd=folder, env=os.environ | environment, stdout=-1, stderr=-1
        )

    (tmp_path / "elsewhere.py").write_text("import os\ndef work(): return os.getpid()")
    worker = await mendflow("worker", PYTHONPATH=str(tmp_path))
    try:
        assert (await site.client.wait(queued[1].id)).output == worker.pid
        # Or the worker might take the run before the command sees it in the queue.
        await site.client.operations.pause("app")
        command = await mendflow("run", "app")
        out, errors = await command.communicate()
        await site.client.operations.unpause("app")
        run = await site.client.wait(json.loads(out)["id"])
        assert (command.returncode, run.output, await site.client.incidents(all=True)) == (0, worker.pid, [])
        assert b"This one lacks elsewhere:work" in errors
    finally:
        worker.kill()
        await worker.communicate()
