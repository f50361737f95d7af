"""What the application sees of its engine: its own settings unchanged, the mounted server, and schedules."""

import asyncio
import gc
import logging
import math
import resource
import sqlite3

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from mendflow import Engine, Refused
from mendflow.engine import background
from mendflow.engine.maintenance import garbage_collector, open_files
from mendflow.engine.scheduling import presence

HOOKED = "{triggers: [{webhook: {path: in, auth: none, wait: true}}], steps: [{set: '{{ input.n + 1 }}'}]}"
SCHEDULED = "{triggers: [{schedule: {every: 1s}}], steps: [{set: 1}]}"


async def test_a_closed_engine_leaves_the_process_as_it_was(app, monkeypatch):
    gc.collect()  # other tests leave engines open, as a crash would, and freeing one counts it as closed
    for module in (garbage_collector, open_files):
        monkeypatch.setattr(module, "_engines", 0)
    monkeypatch.setattr(garbage_collector, "_LARGE_HEAP", math.inf)  # or those engines put full collections off
    garbage_collector._allow_full()
    gc.set_threshold(700)
    loop, limits = asyncio.get_running_loop(), resource.getrlimit(resource.RLIMIT_NOFILE)

    def settings():
        return gc.get_threshold(), resource.getrlimit(resource.RLIMIT_NOFILE), loop.get_task_factory()

    @app.has
    async def work():
        return settings() != before

    resource.setrlimit(resource.RLIMIT_NOFILE, (1000, limits[1]))
    try:
        before = settings()
        async with Engine(app.write(main="steps: [{action: 'app:work'}]")) as engine:
            assert (await engine.run("main")).output is True
            assert not {type(None), bytes} & {kind for kind, _ in sqlite3.adapters}
        assert settings() == before
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def client_of(mounted, host="localhost"):
    host_app = Starlette(routes=[Mount("/ops/flows", mounted)])
    return httpx.AsyncClient(transport=httpx.ASGITransport(host_app), base_url=f"http://{host}/ops/flows")


async def test_the_mounted_server_has_webhooks_and_the_stores_tokens_while_the_engine_is_open(app):
    engine = Engine(app.write(main=HOOKED))
    async with client_of(engine.asgi()) as web:
        for _ in range(2):
            assert (await web.get("/healthz")).status_code == 503
            async with engine:
                assert (await web.post("/hooks/shop/in", json={"n": 1})).json() == 2
        async with engine:
            assert (await web.get("/api/v1/runs")).status_code == 401
            token = (await engine.hosting.access().tokens("test").create_token("ada", "admin")).token
            assert (
                "Path=/ops/flows;" in (await web.post("/api/v1/session", json={"token": token})).headers["set-cookie"]
            )
            assert len((await web.get("/api/v1/runs")).json()["items"]) == 2
            web.headers["authorization"] = f"Bearer {token}"
            route = "/api/v1/projects/shop/workflows"
            made = await web.post(route, json={"id": "other", "text": "steps: [{set: 1}]"})
            assert "part of an application" in made.json()["detail"]


async def test_a_blocking_engine_can_be_mounted_and_answers_only_to_its_names(app):
    engine = Engine(app.write(main=HOOKED)).blocking()
    try:
        mounted = engine.asgi(allowed_hosts=["shop.test"])
        async with client_of(mounted, "shop.test") as web, client_of(mounted, "other.test") as stranger:
            assert (await web.post("/hooks/shop/in", json={"n": 2})).json() == 3
            assert (await stranger.get("/healthz")).json()["code"] == "HOST_NOT_ALLOWED"
    finally:
        engine.close()
    with pytest.raises(RuntimeError, match="has been closed"):
        engine.runs()


async def test_schedules_fire_on_request_and_are_reported_when_nobody_keeps_them(app, caplog, monkeypatch):
    monkeypatch.setattr(background, "_LOOK_EVERY", 0.05)
    monkeypatch.setattr(presence, "_SECOND_LOOK", 0)
    folder = app.write(main=SCHEDULED)

    async def finding(engine):
        return [each.level for each in await engine.operations.doctor() if each.check == "schedules"]

    async with Engine(folder, schedules=True) as keeper, Engine(folder) as other:
        while not await keeper.runs():
            await asyncio.sleep(0.05)
        assert await finding(other) == ["ok"]
    assert not caplog.records
    async with Engine(folder) as other:
        assert await finding(other) == ["warning"]
        while not caplog.records:
            await asyncio.sleep(0.02)
    assert [(each.levelno, "schedules=True" in each.message) for each in caplog.records] == [(logging.WARNING, True)]
    with pytest.raises(Refused, match="background"):
        Engine(folder, schedules=True, background=False)
