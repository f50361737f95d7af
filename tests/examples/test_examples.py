import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import mendflow
from mendflow.engine.definitions.checking import check_project
from mendflow.secrets import Vault

ROOT = Path(__file__).parents[2]
PROJECTS = sorted(folder.parent for folder in ROOT.glob("examples/*/workflows"))


@pytest.fixture
def copy(tmp_path):
    def of(name):
        return shutil.copytree(ROOT / name, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "rates.txt"))

    return of


@pytest.mark.parametrize("folder", [*PROJECTS, ROOT / "src/mendflow/cli/starter"], ids=lambda folder: folder.name)
def test_check_finds_nothing(copy, folder):
    checked = check_project(copy(folder), Vault(None))
    assert checked.errors + checked.warnings == []


def test_the_demo_shows_a_retry_a_route_a_rollback_an_alert_a_redrive_and_a_verify():
    demo = subprocess.Popen(
        [sys.executable, ROOT / "examples/shop/demo.py"], stdout=subprocess.PIPE, text=True, start_new_session=True
    )
    shown = demo.communicate()[0]
    assert demo.returncode == 0
    in_order = [
        "charge  succeeded on attempt 3",
        "on error: ✓ note",
        "undo: ✓ release",
        "undo: ✓ refund",
        "error workflow: ✓ alert",
        "Order A3 failed at ship",
        "The shop holds for A3: nothing",
        "REPEAT  reserve, charge",
        "No incidents.",
        r"The shop holds for A3: hold-\d+, charge-\d+, shipment-\d+\n",
        "verify: ✓ look_up",
        r"The shop holds for A4: hold-\d+, charge-\d+, shipment-\d+\n$",
    ]
    assert re.search(".*".join(in_order), shown, re.DOTALL), shown
    assert [pid for pid in psutil.pids() if _session_of(pid) == demo.pid] == []


def _session_of(pid):
    try:
        return os.getsid(pid)
    except OSError:
        return None


@pytest.mark.parametrize(
    ("broken", "directive", "status", "prepare", "incidents"),
    [
        ("one", "commit", "completed", "completed", []),
        ("two", "rollback", "failed", "undone", ["failed"]),
        ("three", "break", "warning", "completed", ["incomplete"]),
    ],
)
async def test_the_nearest_handler_takes_each_modules_error(copy, broken, directive, status, prepare, incidents):
    async with mendflow.Engine(copy("examples/hierarchy")) as engine:
        run = await engine.run("scenario", {"broken": broken})
    steps = {step.id: step for step in run.steps}
    assert (steps[broken].directive, run.status, steps["prepare"].status) == (directive, status, prepare)
    assert [incident.kind for incident in run.incidents] == incidents


@pytest.mark.parametrize(
    ("workflow", "status", "output", "incidents", "repairs"),
    [
        ("stop", "failed", None, ["open"], []),
        ("keep_going", "completed", "report without prices", [], []),
        ("remediate", "failed", None, ["resolved"], [{"status": "completed", "output": "report at 1.08"}]),
    ],
)
async def test_each_mode_treats_the_failed_step_its_own_way(copy, workflow, status, output, incidents, repairs):
    async with mendflow.Engine(copy("examples/three_modes")) as engine:
        started = await engine.start(workflow)
        await engine.wait(started.id)
        await engine.idle()
        run = await engine.show(started.id)
    assert (run.steps[0].status, len(run.steps[0].attempts), run.status, run.output) == ("failed", 2, status, output)
    assert [incident.state for incident in run.incidents] == incidents
    assert [handler.output for handler in run.handlers] == repairs
