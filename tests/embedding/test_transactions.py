"""`start(connection=...)`: the run exists if and only if the application's transaction commits."""

import asyncio
import contextlib
import subprocess
import sys

import psycopg
import pytest
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from mendflow import Engine, Refused

ECHO = "steps: [{set: '{{ input }}'}]"

ASYNC_DJANGO = """
import asyncio, sys
from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.db import connection, transaction
from psycopg.conninfo import conninfo_to_dict
import mendflow

url = conninfo_to_dict(sys.argv[1])
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": url.pop("dbname"), "OPTIONS": url}}
)

def view(engine, commits):
    with transaction.atomic():
        async_to_sync(engine.start)("main", commits, connection=connection)
        transaction.set_rollback(not commits)

async def main():
    async with mendflow.Engine(store=sys.argv[1]) as engine:
        for commits in (False, True):
            await sync_to_async(view)(engine, commits)
        await engine.idle()
        print([(await engine.show(run.id)).output for run in await engine.runs()])

asyncio.run(main())
"""


def for_sqlalchemy(url):
    return {"url": url.replace("postgresql:", "postgresql+psycopg:"), "poolclass": sqlalchemy.NullPool}


@contextlib.asynccontextmanager
async def connect(kind, url):
    if kind == "psycopg":
        with psycopg.connect(url, row_factory=dict_row, cursor_factory=psycopg.RawCursor) as connection:
            yield connection
    elif kind == "async psycopg":
        async with await psycopg.AsyncConnection.connect(url) as connection:
            yield connection
    elif kind == "session":
        with Session(sqlalchemy.create_engine(**for_sqlalchemy(url))) as session:
            yield session
    elif kind == "async session":
        async with AsyncSession(create_async_engine(**for_sqlalchemy(url))) as session:
            yield session
    else:
        async with create_async_engine(**for_sqlalchemy(url)).connect() as connection:
            yield connection


async def done(result):
    if result is not None:
        await result


async def test_a_run_follows_the_transaction_of_each_kind_of_connection(app, postgres_url):
    async with Engine(app.write(main=ECHO), store=postgres_url) as engine:
        for count, kind in enumerate(["psycopg", "async psycopg", "session", "async session", "async connection"]):
            async with connect(kind, postgres_url) as connection:
                undone = await engine.start("main", "undone", key=kind, connection=connection)
                await done(connection.rollback())
                kept = await engine.start("main", text := "50% :p0 ? " * 1000, key=kind, connection=connection)
                assert (await engine.start("main", "again", key=kind, connection=connection)).id == kept.id
                assert (kept.status, len(await engine.runs())) == ("queued", count)
                await done(connection.commit())
                assert (await engine.wait(kept.id)).output == text
                assert (await engine.start("main", "later", key=kind, connection=connection)).id == kept.id
            with pytest.raises(Refused, match="There is no run"):
                await engine.show(undone.id)


async def test_a_run_takes_an_update_as_soon_as_its_start_is_committed(app, postgres_url):
    async with Engine(app.write(main="steps: [{wait_for: go}]"), store=postgres_url, background=False) as engine:
        with psycopg.connect(postgres_url) as connection:
            run = await engine.start("main", connection=connection)
        assert (await engine.update(run.id, "go", 7)).output == 7


async def test_a_server_finds_the_project_of_a_run_as_soon_as_its_start_is_committed(app, postgres_url):
    async with Engine(app.write(main=ECHO), store=postgres_url, background=False) as engine:
        with psycopg.connect(postgres_url) as connection:
            run = await engine.start("main", connection=connection)
        assert await engine.hosting.has_run(run.id)


async def test_an_open_transaction_holds_up_no_run_and_its_start_outlives_the_engine(app, postgres_url):
    ran = asyncio.Event()

    @app.has
    async def work():
        ran.set()

    folder = app.write(main="steps: [{action: 'app:work'}]", other=ECHO)
    with psycopg.connect(postgres_url) as connection:
        async with Engine(folder, store=postgres_url) as engine:
            await engine.start("main", key="a", connection=connection)
            assert (await engine.run("other", 1)).output == 1
        assert not ran.is_set()
    app.write(main="steps: [{set: edited}]")  # the run keeps the version that it was started with
    async with Engine(folder, store=postgres_url):
        await ran.wait()


def test_a_blocking_engine_keeps_a_secret_in_the_input_encrypted(app, postgres_url, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_CARD", card := "4242-4242-4242")
    folder = app.write(main="steps: [{set: '{{ input | length }}'}]")
    with Engine(folder, store=postgres_url) as engine:
        with psycopg.connect(postgres_url) as connection:
            run = engine.start("main", card, connection=connection)
            (stored,) = connection.execute("SELECT start FROM mendflow.pending_starts").fetchone()
        assert card.encode() not in bytes.fromhex(stored) and card not in run.input
        assert engine.wait(run.id).output == len(card)


async def test_a_connection_that_cannot_carry_the_start_is_refused(app, postgres_url, postgres_server):
    folder = app.write(main=ECHO)
    with psycopg.connect(postgres_server.url) as elsewhere:
        async with Engine(folder, store=postgres_url) as engine:
            with pytest.raises(Refused, match="database 'postgres' that is not the store"):
                await engine.start("main", connection=elsewhere)
            with pytest.raises(Refused, match="this is a Cursor"):
                await engine.start("main", connection=elsewhere.cursor())
        async with Engine(folder) as engine:
            with pytest.raises(Refused, match="needs the store to be in"):
                await engine.start("main", connection=elsewhere)
        assert elsewhere.execute("SELECT 1").fetchone() == (1,)  # its transaction is unharmed


def test_an_async_engine_finds_the_thread_of_djangos_transaction(app, postgres_url):
    command = [sys.executable, "-c", ASYNC_DJANGO, postgres_url]
    assert subprocess.check_output(command, cwd=app.write(main=ECHO), text=True) == "[True]\n"
