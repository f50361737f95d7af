import pytest
from support.cluster import Cluster, write_project
from support.postgres import postgres_server, postgres_url  # noqa: F401
from support.temporal import temporal_server  # noqa: F401

STEPS = """
import asyncio, os, pathlib, time

HERE = pathlib.Path(__file__).parent

async def pid():
    return os.getpid()

async def note(what):
    with (HERE / "notes").open("a") as notes:
        print(what, file=notes)

async def held(what):
    await note(what)
    while not (HERE / "go").exists():
        await asyncio.sleep(0.02)

async def block(seconds):
    await asyncio.sleep(3.5)  # by then the local activity has handed the run to one with a lease
    time.sleep(seconds)

async def crash_once():
    if not (HERE / "crashed").exists():
        (HERE / "crashed").touch()
        os.kill(os.getpid(), 9)

async def echo(value):
    return value

async def text(length):
    return os.urandom(length // 2).hex()

async def overlap():
    began = time.time()
    await asyncio.sleep(0.15)
    return [began, time.time()]
"""


@pytest.fixture
def cluster_of(tmp_path, request):
    """Makes a project of these workflows, on a new database."""

    def make(workflows, **environment):
        write_project(tmp_path, workflows, STEPS)
        address = request.getfixturevalue("temporal_server").address
        cluster = Cluster(tmp_path, request.getfixturevalue("postgres_url"), address, **environment)
        request.addfinalizer(cluster.__exit__)
        return cluster

    return make
