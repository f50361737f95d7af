"""Commands on a store whose workflows only an application has."""

import json
import subprocess
import sys

import pytest

APP = """
import mendflow

@mendflow.workflow
async def welcome(name: str):
    return f"Hello, {name}"

def main():
    with mendflow.Engine(workflows=[welcome]) as engine:
        engine.drain()
"""


@pytest.mark.parametrize("launch", [["-c", "import app; app.main()"], ["-c", f"{APP}main()"]], ids=["module", "script"])
def test_a_command_queues_a_run_for_the_application(cli, launch):
    def application():
        subprocess.run([sys.executable, *launch], cwd=cli.folder, env=cli.env, check=True)

    cli.write("app.py", APP)
    application()
    assert "input: " in cli("run", "welcome", "--input", "7", exits=2).stderr
    done = cli("run", "welcome", "--input", '"Ada"', "--json")
    assert (json.loads(done.stdout)["status"], "is queued for a process" in done.stderr) == ("queued", True)
    application()
    assert [(run["status"], run["output"]) for run in cli.json("runs")] == [("completed", "Hello, Ada")]
