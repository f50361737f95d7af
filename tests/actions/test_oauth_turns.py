"""Processes that share a store take turns with a rotating refresh token."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from urllib.parse import parse_qs

import pytest
from support.postgres import KEY

import mendflow
from mendflow.base.errors import Failed
from mendflow.store.database import StoreError


class Provider:
    """Rotates its refresh token, and remembers each one that was presented."""

    def __init__(self, service):
        self.presented = []
        self.asked, self.may_answer = asyncio.Event(), asyncio.Event()
        grant = {"token_url": service.on("/token", self.token), "client_id": "app", "refresh_token": "refresh-0"}
        self.params = {"url": service.url, "auth": {"oauth2": grant}}

    async def token(self, request):
        [token] = parse_qs(request.body.decode())["refresh_token"]
        self.presented.append(token)
        self.asked.set()
        await self.may_answer.wait()
        return {"data": {"access_token": "access", "refresh_token": f"refresh-{int(token[-1]) + 1}"}}


@pytest.fixture
def provider(project, service):
    provider = Provider(service)
    project.write("mendflow.yaml", "name: shop")
    project.write("workflows/main.json", json.dumps({"steps": [{"action": "http", "with": provider.params}]}))
    return provider


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setenv("MENDFLOW_KEY", KEY)
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "store.db")


async def test_no_refresh_token_is_presented_twice(project, provider, store):
    provider.may_answer.set()
    async with AsyncExitStack() as stack:
        engines = [mendflow.Engine(project.folder, store=store, background=False) for _ in range(3)]
        for engine in engines:
            await stack.enter_async_context(engine)
        runs = await asyncio.gather(*(engine.run("main") for engine in engines))
    assert [run.status for run in runs] == ["completed"] * 3
    assert provider.presented == ["refresh-0", "refresh-1", "refresh-2"]


async def test_a_process_that_is_killed_in_its_turn_holds_up_nobody(project, provider, store, monkeypatch):
    monkeypatch.setenv("MENDFLOW_STORE", store)
    other = await asyncio.create_subprocess_exec(sys.executable, "-m", "mendflow", "run", "main", cwd=project.folder)
    try:
        await provider.asked.wait()
    finally:
        other.kill()
        await other.wait()
    provider.may_answer.set()
    async with mendflow.Engine(project.folder, store=store, background=False) as engine:
        assert (await engine.run("main")).status == "completed"


async def test_the_turn_lasts_until_the_new_token_is_stored(project, provider, service):
    turn, remember = asyncio.Lock(), project.remember

    async def out_of_space(name, value):
        raise StoreError("The store cannot be written")

    provider.may_answer.set()
    project.leased, project.remember = lambda name: turn, out_of_space
    with pytest.raises(StoreError):
        await project.start("http", provider.params)
    assert turn.locked()
    project.remember = remember
    service.on("/token", {"status": 503})
    with pytest.raises(Failed):
        await project.start("http", provider.params)
    assert not turn.locked() and list(project.memory.values()) == ["refresh-1"]
