"""Mendflow's interfaces behind the methods of `Engine`, so that a feature is described once and timed through each."""

import asyncio
import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import termios
import time
from pathlib import Path

import msgspec
import psutil
from engine import expect

import mendflow
from mendflow import Engine
from mendflow.api import views

TOKEN = "the-benchmark's-own-token"
# A child's `ru_maxrss` starts at its parent's, so the command reports its own peak as it ends.
MENDFLOW = """
import atexit, sys
report = sys.argv.pop(1)
atexit.register(lambda: open(report, "w").write(open("/proc/self/status").read()))
from mendflow.cli import main
main()
"""
# In a process of its own, so that only the server can hold it up.
BYSTANDER = """
import select, socket, sys, time
slowest, server = 0, socket.create_connection(("127.0.0.1", sys.argv[1]))
while not select.select([sys.stdin], [], [], 0.02)[0]:
    began = time.perf_counter()
    server.sendall(b"HEAD /healthz HTTP/1.1\\r\\nHost: 127.0.0.1\\r\\n\\r\\n")
    assert server.recv(10_000).startswith(b"HTTP/1.1")
    slowest = max(slowest, time.perf_counter() - began)
print(round(1000 * slowest))
"""


def peak_mb(status):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(status).read_text())[1]) // 1024


class Bench:
    """One measurement: a project, the interface to reach it by, and the figures."""

    def __init__(self, folder, interface="python"):
        self.folder = folder
        self.interface = interface
        self.figures = {}
        self._left_out = 0
        self.stack = contextlib.AsyncExitStack()
        self.cpu_seconds = time.process_time  # of whichever process does the work
        self.peak_mb = lambda: peak_mb("/proc/self/status")

    def write(self, settings=None, **workflows):
        """A workflow is its steps, or its whole definition."""
        if settings:
            (self.folder / "mendflow.yaml").write_text(json.dumps(settings))
        for name, steps in workflows.items():
            definition = steps if isinstance(steps, dict) else {"steps": steps}
            (self.folder / "workflows" / f"{name}.yaml").write_text(json.dumps(definition))

    async def open(self):
        """It stays open until `close`, or the end of the measurement."""
        return await self.stack.enter_async_context(INTERFACES[self.interface](self))

    async def close(self):
        await self.stack.aclose()

    def stored(self):
        """For checks. It advances nothing."""
        return Engine(self.folder, background=False)

    @contextlib.contextmanager
    def timed(self):
        began, cpu, self._left_out = time.perf_counter(), self.cpu_seconds(), 0
        yield
        self.figures["seconds"] = time.perf_counter() - began - self._left_out
        self.figures["cpu_seconds"] = self.cpu_seconds() - cpu
        self.figures["peak_mb"] = self.peak_mb()

    @contextlib.contextmanager
    def untimed(self):
        """Inside `timed`."""
        began = time.perf_counter()
        yield
        self._left_out += time.perf_counter() - began


@contextlib.asynccontextmanager
async def served(bench):
    command = [sys.executable, "-m", "mendflow", "serve", "--port=0", "--log-level=warning", "--json"]
    environment = os.environ | {"MENDFLOW_TOKEN": TOKEN}
    with subprocess.Popen(command, cwd=bench.folder, stdout=subprocess.PIPE, env=environment) as server:
        try:
            before = bench.cpu_seconds()
            bench.cpu_seconds = lambda: before + sum(psutil.Process(server.pid).cpu_times()[:4])
            bench.peak_mb = lambda: peak_mb(f"/proc/{server.pid}/status")
            url = json.loads(server.stdout.readline())["url"]
            asking = [sys.executable, "-Sc", BYSTANDER, url.rpartition(":")[2]]
            with subprocess.Popen(asking, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bystander:
                async with mendflow.Client(url, TOKEN, bench.folder.name) as client:
                    yield client
                bench.figures["stall_ms"] = int(bystander.communicate()[0])
        finally:
            server.terminate()


class Command(contextlib.AbstractAsyncContextManager):
    """Each call is a whole process, with `--json`."""

    def __init__(self, bench):
        self.bench = bench
        self.status = bench.folder.parent / "status"
        before = bench.cpu_seconds() - sum(os.times()[2:4])
        bench.cpu_seconds = lambda: before + sum(os.times()[2:4])
        bench.peak_mb = lambda: peak_mb(self.status)

    async def __aexit__(self, *_):
        pass

    async def spawn(self, words, **options):
        words = [sys.executable, "-c", MENDFLOW, self.status, *words]
        return await asyncio.create_subprocess_exec(*words, cwd=self.bench.folder, **options)

    async def ask(self, words, kind, look_up):
        with (self.bench.folder.parent / "reply").open("w+b") as reply:
            status = await (await self.spawn([*words, "--json"], stdout=reply)).wait()
            with self.bench.untimed():
                reply.seek(0)
                expect("refusal", status == 2 and reply.read(), False)
                return msgspec.json.decode(reply.read(), type=kind)

    async def run(self, workflow, input=None):
        async def look_up(engine):
            return await engine.show((await engine.runs(workflow=workflow, limit=1))[0].id)

        file = self.bench.folder.parent / "input.json"
        with self.bench.untimed():
            file.write_bytes(msgspec.json.encode(input or {}))
        return await self.ask(["run", workflow, f"--input=@{file}"], views.Run, look_up)

    async def idle(self):
        await self.ask(["drain"], list[views.Run], lambda engine: engine.idle())

    async def show(self, run):
        return await self.ask(["show", run, "--full"], views.Run, lambda engine: engine.show(run))

    async def runs(self, limit):
        return await self.ask(["runs", f"--limit={limit}"], list[views.Run], lambda engine: engine.runs(limit=limit))

    async def incidents(self, limit):
        words = ["incidents", f"--limit={limit}"]
        return await self.ask(words, list[views.Incident], lambda engine: engine.incidents(limit=limit))

    async def redrive_all(self):
        async def look_up(engine):
            return [run for run in await engine.runs() if run.redrive_of]

        return await self.ask(["redrive", "--all"], list[views.Run], look_up)

    async def reload(self):
        return await self.ask(["check"], Findings, lambda engine: engine.reload())


class Findings(msgspec.Struct):
    errors: list


class Terminal(Command):
    """Each call is a whole process that prints for people, on a terminal. Its result is then read from the store."""

    async def ask(self, words, kind, look_up):
        screen, device = pty.openpty()
        termios.tcsetwinsize(device, (40, 120))
        environment = os.environ | {"TERM": "xterm-256color"}
        process = await self.spawn(words, stdout=device, stderr=device, env=environment)
        os.close(device)
        shown = await asyncio.to_thread(read_until_closed, screen)
        status = await process.wait()
        with self.bench.untimed():
            expect("trouble", (status == 2 or not shown or b"mendflow/cli/" in shown) and shown[-2000:], False)
            async with self.bench.stored() as engine:
                return await look_up(engine)


def read_until_closed(screen):
    shown = bytearray()
    with os.fdopen(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):  # how a terminal ends
        while chunk := file.read(1 << 16):
            shown += chunk
    return shown


INTERFACES = {
    "python": lambda bench: Engine(bench.folder, grace=0),
    "command": Terminal,
    "json": Command,
    "http": served,
}
