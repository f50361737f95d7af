"""Engines and steps in programs that fork."""

import json
import os
import socket
import subprocess
import sys

import httpx
import psutil
import pytest

POOL = """
import json, multiprocessing, os, sys
import mendflow

def in_child(n):
    return engine.run("pid").output == os.getpid(), audited.start("pid").id

with mendflow.Engine(".", store=sys.argv[1] or None) as engine:
    audited = engine.acting_as("pool")
    busy = [engine.start("pid") for _ in range(20)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.map(in_child, range(4))
    ended = [engine.wait(id).status for id in [*(id for _, id in results), *(run.id for run in busy)]]
    print(json.dumps([[own for own, _ in results], sorted(set(ended)), len(engine.incidents())]))
"""

# The parent closes while the child has the store open. Without locks of its own, the child would lose its writes.
OUTLIVING = """
import os, signal
import mendflow

opened, closed = os.pipe(), os.pipe()
with mendflow.Engine(".") as engine:
    engine.run("pid")
    if not (child := os.fork()):
        engine.run("pid")
        os.write(opened[1], b".")
        os.read(closed[0], 1)
        engine.run("pid")
        os.kill(os.getpid(), signal.SIGKILL)
    os.read(opened[0], 1)
os.write(closed[1], b".")
os.waitpid(child, 0)
with mendflow.Engine(".") as engine:
    print([run.status for run in engine.runs()].count("completed"))
"""

FORKING_STEP = """
import multiprocessing, signal
import psutil

def inherited(_):
    return [signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, len(psutil.Process().net_connections("tcp"))]

def work():
    for _ in range(10):
        with multiprocessing.get_context("fork").Pool(2) as pool:  # leaving it sends SIGTERM to children just born
            pass
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map(inherited, [0])[0]
"""

PRELOADED = """
import json, os
import mendflow

engine = mendflow.Engine(".").blocking()
engine.runs()  # which opens it in the master

def app(environ, start_response):
    runs = [engine.start("pid", detach=True) for _ in range(5)]
    start_response("200 OK", [])
    return [json.dumps([engine.wait(run.id).output == os.getpid() for run in runs]).encode()]
"""


def test_gunicorns_master_leaves_the_steps_to_its_workers(app):
    (app.folder / "web.py").write_text(PRELOADED)
    (app.folder / "steps.py").write_text("import os\ndef pid():\n    return os.getpid()\n")
    folder = app.write(pid="steps: [{action: 'steps:pid'}]")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--no-control-socket", "--bind", f"fd://{listener.fileno()}", "web:app"]
        command = [sys.executable, "-m", "gunicorn", *options]
        with subprocess.Popen(command, cwd=folder, pass_fds=[listener.fileno()]) as master:
            try:
                assert httpx.get(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60).json() == [True] * 5
                assert not [file for file in psutil.Process(master.pid).open_files() if "store.db" in file.path]
            finally:
                master.terminate()


def output_of(app, program, *arguments):
    (app.folder / "steps.py").write_text("import os\ndef pid():\n    return os.getpid()\n")
    folder = app.write(pid="steps: [{action: 'steps:pid'}]")
    done = subprocess.run([sys.executable, "-c", program, *arguments], cwd=folder, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_an_engine_that_was_opened_before_a_fork_works_in_the_child(app, store, request):
    url = request.getfixturevalue("postgres_url") if store == "postgres" else ""
    assert output_of(app, POOL, url) == [[True] * 4, ["completed"], 0]


def test_a_childs_writes_to_sqlite_outlast_its_parents_engine(app):
    assert output_of(app, OUTLIVING) == 3


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_steps_children_have_neither_the_servers_sockets_nor_its_signal_handlers(app, store, request):
    (app.folder / "steps.py").write_text(FORKING_STEP)
    hook = "{webhook: {path: in, auth: none, wait: true}}"
    folder = app.write(main=f"triggers: [{hook}]\nsteps: [{{action: 'steps:work'}}]")
    settings = {"MENDFLOW_STORE": request.getfixturevalue("postgres_url")} if store == "postgres" else {}
    command = [sys.executable, "-m", "mendflow", "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, env=os.environ | settings) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert httpx.post(f"{url}/hooks/shop/in", json={}, timeout=60).json() == [True, 0]
        finally:
            server.terminate()
