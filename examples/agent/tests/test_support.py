import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import mendflow

ASKED = ["turn 1", "look up A7", "turn 2", "ask refund 40 for A7?"]


@pytest.fixture
def project(tmp_path):
    ignored = shutil.ignore_patterns(".*", "world.log")
    return shutil.copytree(Path(__file__).parents[1], tmp_path / "agent", ignore=ignored)


def drain(project, kill_after=""):
    """Carries the work on in a new process, and gives its exit status."""
    command = [sys.executable, "-m", "mendflow", "drain", "--wait", "5s"]
    return subprocess.run(command, cwd=project, env=os.environ | {"KILL_AFTER": kill_after}).returncode


def events(project):
    return (project / "world.log").read_text().splitlines()


def test_two_kills_repeat_only_the_turn_that_was_cut_off(project):
    with mendflow.Engine(project, background=False) as engine:
        run = engine.start("support", "Order A7 arrived broken", detach=True)
    assert drain(project, kill_after="turn 2") == -signal.SIGKILL
    assert drain(project) == 0
    asked = ["turn 1", "look up A7", "turn 2", "turn 2", "ask refund 40 for A7?"]
    assert events(project) == asked

    subprocess.run([sys.executable, "-m", "mendflow", "signal", run.id, "approval", "true"], cwd=project, check=True)
    assert drain(project, kill_after="refund A7") == -signal.SIGKILL
    assert drain(project) == 0
    assert events(project) == [*asked, "refund A7", "turn 3"]
    with mendflow.Engine(project, background=False) as engine:
        assert (engine.show(run.id).output, engine.incidents()) == ("We have refunded 40 euros.", [])


def test_a_refusal_pays_nothing(project):
    with mendflow.Engine(project) as engine:
        run = engine.start("support", "Order A7 arrived broken")
        engine.signal(run.id, "approval", False)
        assert engine.wait(run.id).output == "Sorry, I could not refund it: it was not approved."
    assert events(project) == [*ASKED, "turn 3"]


def test_the_model_reads_a_tools_error(project):
    with mendflow.Engine(project) as engine:
        run = engine.run("support", "Order Z9 arrived broken")
    assert run.output == "Sorry, I could not refund it: there is no order Z9."
    assert [error.type for error in run.errors] == ["LookupError"]
