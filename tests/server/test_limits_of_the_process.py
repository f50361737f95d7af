"""What a caller, a step or another program must not be able to do to the server."""

import asyncio
import contextlib
import resource
import sqlite3

import pytest

from mendflow import Refused
from mendflow.server import protocol
from mendflow.server.process import serving
from mendflow.store.backends import sqlite

REQUEST = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n"
UPLOAD = b"POST /hooks/shop/in HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n"


async def exchange(site, *parts):
    """The statuses that the server answers with before it hangs up."""
    reader, writer = await asyncio.open_connection("127.0.0.1", int(site.url.rpartition(":")[2]))
    with contextlib.closing(writer):
        writer.writelines(parts)
        answers = await reader.read()
    return [int(answer[:3]) for answer in answers.split(b"HTTP/1.1 ")[1:]]


async def test_headers_that_are_too_long_or_never_end_are_refused(serve, monkeypatch):
    site = await serve()
    assert await exchange(site, REQUEST, b"connection: close\r\nx: ", b"a" * 60_000, b"\r\n\r\n") == [200]
    assert await exchange(site, REQUEST, b"x: ", b"a" * 66_000) == [431]
    assert await exchange(site, REQUEST, b"x: a\r\n" * 11_000) == [431]
    assert await exchange(site, b"GET /", b"a" * 66_000) == [431]
    assert 200 not in await exchange(site, UPLOAD, b"0\r\ntrailer: ", b"a" * 140_000)
    monkeypatch.setattr(protocol, "_HEADER_SECONDS", 0.05)
    assert await exchange(site, REQUEST) == [408]


async def test_a_connection_that_asks_for_nothing_is_closed(serve, monkeypatch):
    monkeypatch.setattr("mendflow.server.process._KEEP_ALIVE", 0.05)
    assert await exchange(await serve()) == []


async def test_a_large_body_is_not_taken_for_headers(serve):
    site = await serve()
    assert len((await site.client.run("echo", {"text": "a" * 500_000})).output["text"]) == 500_000


async def test_while_another_program_holds_the_write_lock_starts_get_503_and_reads_go_on(serve, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_SECONDS", 0.1)
    site = await serve({"workflows/hooked.yaml": "{triggers: [{webhook: {path: in}}], steps: [{set: 1}]}"})
    with contextlib.closing(sqlite3.connect(site.folder / ".mendflow/store.db", isolation_level=None)) as other:
        await asyncio.sleep(0)
        other.execute("BEGIN IMMEDIATE")
        assert (await site.post("/hooks/shop/in", json={})).problem == (503, "UNAVAILABLE")
        assert await site.client.runs() == []
    assert (await site.client.run("echo", 1)).output == 1


async def test_the_soft_limit_of_open_files_is_raised(serve):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and hard <= 1024:
        pytest.skip("the hard limit leaves no room")
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        await serve()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 1024
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


async def test_an_order_of_folders_that_would_task_a_deployed_project_is_refused(serve, project):
    async with serving([former_home := project(name="home")], port=0) as server:
        await server.projects.deploy("billing", {"workflows/main.yaml": "steps: [{set: 1}]"}, "test")
    with pytest.raises(Refused, match="holds the deployed billing"):
        await serve(None, former_home)
