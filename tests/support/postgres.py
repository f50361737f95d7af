"""A private PostgreSQL server for the test session.

Import both fixtures in a conftest.py: `from support.postgres import postgres_server, postgres_url`.
"""

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from atexit import register
from pathlib import Path

import pytest
from support.ports import own_port

KEY = "the key of every test's shared store"


class Server:
    def __init__(self, programs):
        self._programs = programs
        self._folder = Path(tempfile.mkdtemp(prefix="mendflow-postgres-"))
        self._as_owner = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self._folder, "postgres")
            self._as_owner |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run([programs / "initdb", "data", *options], check=True, stdout=subprocess.PIPE, **self._as_owner)
        self.port = own_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.start()

    def start(self):
        log = self._folder / "log"
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with log.open("a") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, **self._as_owner)
        ready = [self._programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        while subprocess.run(ready).returncode:
            assert self._process.poll() is None, log.read_text()
            time.sleep(0.05)

    def stop(self):
        """At once, as in a crash. `start` brings it back on the same port."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    @contextlib.contextmanager
    def pooler(self, *settings):
        """A PgBouncer in front of the server. Gives its port."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if program is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("PgBouncer is not installed")
        port = own_port()
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.port} user=postgres", "[pgbouncer]", "auth_type = any"]
        lines += ["listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =", *settings]
        (file := self._folder / f"{port}.ini").write_text("\n".join([*lines, ""]))
        with subprocess.Popen([program, file], stderr=subprocess.PIPE, text=True, **self._as_owner) as process:
            try:
                assert any("process up" in line for line in process.stderr)
                yield port
            finally:
                process.kill()

    def new_database(self):
        import psycopg

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url.rpartition('/')[0]}/{name}"


@functools.cache
def _server():
    """One for the process, however many conftest.py files import the fixtures."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    if not initdb:
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("PostgreSQL is not installed: initdb is neither on PATH nor in /usr/lib/postgresql/*/bin")
    server = Server(Path(initdb).resolve().parent)
    register(server.remove)
    return server


def new_database():
    """The URL of a new, empty database, for code that has no fixtures."""
    return _server().new_database()


@pytest.fixture(scope="session")
def postgres_server():
    return _server()


@pytest.fixture
def postgres_url(postgres_server, monkeypatch):
    """The URL of a new, empty database. MENDFLOW_KEY is set, as a shared store needs it."""
    monkeypatch.setenv("MENDFLOW_KEY", KEY)
    return postgres_server.new_database()
