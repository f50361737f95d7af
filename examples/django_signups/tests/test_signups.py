"""Needs MENDFLOW_STORE, an empty database, and MENDFLOW_KEY. Run `python -m pytest` in the example's folder."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import psycopg
import pytest

import mendflow

MOST_CONNECTIONS = 80  # of the 100 that PostgreSQL allows by default
# While the test holds this lock, each step keeps its connection, as behind a slow query.
HOLD_UP_STEPS = """
SELECT pg_advisory_lock(1);
CREATE FUNCTION held() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
CREATE TRIGGER held BEFORE UPDATE ON signups_signup FOR EACH ROW EXECUTE FUNCTION held()
"""


@pytest.fixture(scope="module")
def database():
    subprocess.run(
        [sys.executable, "-m", "django", "migrate", "--run-syncdb", "--settings=signups.settings"], check=True
    )
    with psycopg.connect(os.environ["MENDFLOW_STORE"], autocommit=True) as connection:
        yield lambda query: connection.execute(query).fetchone()[0]


@contextmanager
def gunicorn():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--no-control-socket", "--bind", f"fd://{listener.fileno()}"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/signups"
            finally:
                server.terminate()


async def sign_up(url, emails):
    async with httpx.AsyncClient(timeout=120, limits=httpx.Limits(max_keepalive_connections=0)) as client:
        replies = await asyncio.gather(*(client.post(url, data={"email": email}) for email in emails))
    return sorted(reply.status_code for reply in replies)


def test_150_requests_at_once_and_a_restart_welcome_each_signup_once(database):
    emails = [f"user{number}@example.com" for number in range(140)]
    with gunicorn() as url:
        database(HOLD_UP_STEPS)
        statuses = asyncio.run(sign_up(url, emails + emails[:10]))
        connections = database("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
        database("SELECT pg_advisory_unlock(1)")
    assert statuses == [201] * 140 + [409] * 10
    assert connections < MOST_CONNECTIONS
    with gunicorn():  # it gets no request, and carries on what the first one left
        while database("SELECT count(*) FROM signups_signup WHERE welcomes = 0"):
            time.sleep(0.1)
    assert database("SELECT max(welcomes) FROM signups_signup") == 1
    with mendflow.Engine(background=False) as engine:
        engine.drain()
        assert [run.status for run in engine.runs()] == ["completed"] * 140
        assert engine.incidents() == []
