import asyncio
import contextlib
import json
import os
from dataclasses import dataclass

import aiohttp
import pytest
from aiohttp import web
from support.ports import own_port
from support.postgres import postgres_server, postgres_url  # noqa: F401

from mendflow.server.process import serving

TOKEN = "the-admin-token-of-the-tests"


@dataclass
class Message:
    """A request or a reply."""

    headers: dict
    body: bytes
    status: int = 0
    path: str = ""
    query: dict = None

    @property
    def json(self):
        return json.loads(self.body)


class Peer:
    """The other side of the protocol: a handler or a caller's callback address, on loopback."""

    def __init__(self, http):
        self.http = http
        self.seen = []
        self.replies = {}  # by the path's last part: replies or functions of the request; the last repeats
        self._unread = {}

    async def handle(self, request):
        message = Message(request.headers, await request.read(), path=request.raw_path.partition("?")[0])
        message.query, name = dict(request.query), request.path.rpartition("/")[2]
        self.seen.append(message)
        self._queue(name).put_nowait(message)
        replies = self.replies.get(name, [(202 if name == "cancel" else 200, None)])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        status, body, *headers = await reply(message) if callable(reply) else reply
        return web.json_response(body, status=status, headers=dict(*headers))

    def _queue(self, name):
        return self._unread.setdefault(name, asyncio.Queue())

    async def next(self, name):
        return await asyncio.wait_for(self._queue(name).get(), 30)

    async def post(self, url, body=None, headers=None):
        data = None if body is None else json.dumps(body)
        async with self.http.post(
            url, data=data, headers={"content-type": "application/json"} | (headers or {})
        ) as reply:
            return Message(reply.headers, await reply.read(), reply.status)

    async def complete(self, start, state, body, token="T1"):
        headers = {"Nexus-Operation-State": state} | ({"Nexus-Operation-Token": token} if token else {})
        return await self.post(start.query["callback"], body, headers)


class Site:
    """The project `shop`, and its server on a port that stays the same."""

    def __init__(self, folder):
        self.folder, self._stack = folder, contextlib.AsyncExitStack()
        self.port = own_port()
        self.url = f"http://127.0.0.1:{self.port}"
        (folder / "workflows").mkdir()

    def write(self, settings=None, **workflows):
        (self.folder / "mendflow.yaml").write_text(json.dumps({"name": "shop"} | (settings or {})))
        for id, workflow in workflows.items():
            document = {"steps": workflow} if isinstance(workflow, list) else workflow
            (self.folder / "workflows" / f"{id}.json").write_text(json.dumps(document))

    async def serve(self, settings=None, **workflows):
        if workflows:
            self.write(settings, **workflows)
        self.server = await self._stack.enter_async_context(serving([self.folder], port=self.port, grace=1))
        assert self.server.projects.home.checked.errors == []
        self.engine = self.server.projects.home.engine
        return self.engine

    async def stop(self):
        await self._stack.aclose()

    async def waiting(self, run, state="Started"):
        """The run, once it has left memory with a step in that state."""
        async with asyncio.timeout(30):
            while True:
                run = await self.engine.show(run.id)
                assert run.ended_at is None, run.error
                if run.status == "waiting" and state in [each.state for each in run.pending]:
                    return run
                await asyncio.sleep(0.01)


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("MENDFLOW_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MENDFLOW_TOKEN", TOKEN)


@pytest.fixture
async def peer():
    async with aiohttp.ClientSession() as http:
        peer = Peer(http)
        runner = web.ServerRunner(web.Server(peer.handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        peer.url = "http://{}:{}".format(*runner.addresses[0])
        yield peer
        await runner.cleanup()


@pytest.fixture
async def site(tmp_path, peer):
    """It stops before the peer does."""
    site = Site(tmp_path)
    yield site
    await site.stop()
