"""The README's workflow in Python and the agent example, each killed and resumed."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import mendflow

ROOT = Path(__file__).parents[2]


def test_the_readmes_file_goes_on_after_a_kill(tmp_path):
    source = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert len(source.splitlines()) <= 15
    (tmp_path / "welcome.py").write_text(source)
    command = [sys.executable, "-u", "welcome.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "To Ada: Hello!\n"
        with mendflow.Engine(tmp_path, background=False) as engine:
            [run] = engine.runs()
            while len(engine.show(run.id).steps) < 2:  # until it sleeps
                time.sleep(0.01)
            first.kill()
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "To Ada: How is it going?\n"


def test_the_agents_own_tests_pass(tmp_path):
    folder = shutil.copytree(ROOT / "examples/agent", tmp_path / "agent", ignore=shutil.ignore_patterns(".*"))
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, check=True)
