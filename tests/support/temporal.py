"""A private Temporal development server for the test session.

Import the fixture in a conftest.py: `from support.temporal import temporal_server`.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from atexit import register
from pathlib import Path

import pytest
from support.ports import own_port

# The default of 20 polls a second makes a lone task wait 50 ms.
SETTINGS = ("frontend.enableServerVersionCheck=false", "history.transferProcessorMaxPollRPS=1000")


class Server:
    def __init__(self, program, *settings, options=()):
        self._program, self._options = program, options
        self._settings = (*SETTINGS, *settings)
        self._folder = Path(tempfile.mkdtemp(prefix="mendflow-temporal-"))
        self._environment = {"HOME": str(self._folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self.port = own_port()
        self.address = f"127.0.0.1:{self.port}"
        self.start()

    def start(self):
        log = self._folder / "log"
        command = [self._program, "server", "start-dev", "--headless", "--log-level=error", "--ip=127.0.0.1"]
        command += [f"--port={self.port}", f"--db-filename={self._folder / 'temporal.db'}", *self._options]
        command += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"]
        command += [f"--dynamic-config-value={setting}" for setting in self._settings]
        with log.open("a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=self._environment)
        while self.command("workflow", "count").returncode:
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.1)

    def command(self, *words):
        command = [self._program, *words, f"--address={self.address}"]
        return subprocess.run(command, capture_output=True, text=True, env=self._environment)

    def stop(self):
        """At once, as in a crash. `start` brings it back on the same port."""
        self.process.kill()
        self.process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)


def program():
    """On PATH, or in this virtual environment."""
    return shutil.which("temporal") or shutil.which("temporal", path=Path(sys.executable).parent)


def needed_program():
    if not program():
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("Temporal's command line is not installed: `.ci/get-temporal` puts it in .venv/bin")
    return program()


@functools.cache
def _server():
    server = Server(needed_program())
    register(server.remove)
    return server


@pytest.fixture(scope="session")
def temporal_server():
    return _server()
