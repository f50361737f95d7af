import asyncio
import textwrap
from collections import defaultdict
from contextlib import nullcontext
from types import SimpleNamespace

import msgspec
import pytest
from aiohttp import web
from support.postgres import postgres_server, postgres_url  # noqa: F401

from mendflow.actions import Actions
from mendflow.base import context as attempt
from mendflow.base.errors import Failed
from mendflow.base.values import decode, encode
from mendflow.secrets import Vault


class Project:
    """A folder with its actions, and the services that an engine would give them."""

    def __init__(self, folder):
        self.folder = folder
        self.vault = Vault(None, {})
        self.payload_limit = 1_000_000
        self.named = set()
        self.memory = {}
        self.actions = Actions(folder, self)

    def origins(self, context):
        return self.named

    async def datastore(self, context, *arguments):
        return arguments

    async def respond(self, context, *arguments):
        self.response = arguments

    async def redrive(self, context, incident, options, *, dry_run):
        return incident, msgspec.to_builtins(options), dry_run

    def leased(self, name):
        return nullcontext()

    async def recall(self, name):
        return self.memory.get(name)

    async def remember(self, name, value):
        self.memory[name] = value

    def write(self, name, source):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(source))

    def step(self, action, params=None, isolate=False):
        return SimpleNamespace(action=action, isolate=isolate, function=None, params=SimpleNamespace(source=params))

    def start(self, action, params=None, *, isolate=False, last_heartbeat=None):
        executor = self.actions.resolve(self.step(action, isolate=isolate))
        self.context = context = attempt.Context("run-1", "step[0]", 1, "identity", last_heartbeat)
        self.heartbeats = beats = asyncio.Queue()
        loop = asyncio.get_running_loop()
        context.on_heartbeat = lambda details: loop.call_soon_threadsafe(beats.put_nowait, details)

        async def perform():
            attempt.current.set(context)
            return await executor(decode(encode(params)), context)

        return asyncio.create_task(perform())

    async def failure(self, *arguments, **options):
        with pytest.raises(Failed) as raised:
            await self.start(*arguments, **options)
        return raised.value.failure


@pytest.fixture
async def make_project(tmp_path):
    made = []

    def make():
        folder = tmp_path / f"project{len(made)}"
        folder.mkdir()
        made.append(Project(folder))
        return made[-1]

    yield make
    for project in made:
        await project.actions.close()


@pytest.fixture
def project(make_project):
    return make_project()


class Service:
    """A loopback HTTP server. Each path gives its replies in turn, and the last one repeats."""

    def __init__(self):
        self.requests = []
        self._replies = defaultdict(lambda: [{}])

    def on(self, path, *replies):
        self._replies[path] = list(replies)
        return self.url + path

    async def answer(self, request):
        seen = SimpleNamespace(
            method=request.method, target=request.raw_path, headers=request.headers, body=await request.read()
        )
        self.requests.append(seen)
        replies = self._replies[request.path]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = await reply(seen) if callable(reply) else reply
        if reply == "hang up":
            request.transport.close()
            return web.Response()
        return web.Response(**reply) if "body" in reply else web.json_response(**{"data": {}} | reply)


@pytest.fixture
async def make_service(project):
    runners = []

    async def make(named=True):
        service = Service()
        runner = web.ServerRunner(web.Server(service.answer, access_log=None), shutdown_timeout=0.1)
        runners.append(runner)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        service.url, service.stop = f"http://127.0.0.1:{runner.addresses[0][1]}", runner.cleanup
        if named:
            project.named.add(service.url)
        return service

    yield make
    for runner in runners:
        await runner.cleanup()


@pytest.fixture
async def service(make_service):
    return await make_service()
