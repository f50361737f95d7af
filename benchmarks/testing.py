"""How long a test with three days of backoff takes, and a drill of a workflow with 50 actions; then how both grow.

python benchmarks/testing.py
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mendflow.explain.loading import load
from mendflow.testing.drill import drill
from mendflow.testing.running import run_tests

ACTIONS = 50


def undoable(actions: int) -> dict:
    steps = [{"action": f"shop:do_{n}", "retry": 3, "undo": [f"shop:undo_{n}"]} for n in range(actions)]
    return {"on_failure": "rollback", "steps": steps}


FILES = {
    "mendflow.yaml": {"error_workflow": "alert"},
    "workflows/alert.yaml": {"triggers": [{"error": {}}], "steps": [{"action": "log", "with": {"message": "failed"}}]},
    "workflows/patient.yaml": {
        "steps": [{"action": "shop:sync", "retry": {"attempts": 73, "delay": "1h", "backoff": 1}}]
    },
    "tests/patient.yaml": {"mocks": {"sync": [{"error": "ConnectionError", "times": 72}, "ok"]}},
    "workflows/long.yaml": undoable(ACTIONS),
}


def median_seconds(work: Callable[[], object], rounds: int) -> float:
    def timed() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(timed() for _ in range(rounds))


def write(folder: Path, files: dict) -> None:
    for file, document in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(json.dumps(document))


def ms_per_play(actions: int = 5, tests: int = 0, workflows: int = 1) -> float:
    """Of a test if there are any, else of a drill's fault. Loading the project is left out."""
    test = {"mocks": {"do_1": ["transient", "ok"]}, "expect": {"status": "completed", "calls": {"do_1": 2}}}
    files = {f"workflows/w{n}.yaml": undoable(actions) for n in range(workflows)}
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), files | {"tests/w0.yaml": [test] * tests} if tests else files)
        loaded, began = load(name), time.perf_counter()
        plays = run_tests(loaded).passed if tests else len(drill(loaded, "w0").rows)
        assert plays == (tests or 6 * actions - 1)
        return 1000 * (time.perf_counter() - began) / plays


def growth(what: str, key: str, sizes: tuple[int, ...], **fixed: int) -> None:
    figures = " / ".join(f"{ms_per_play(**fixed, **{key: size}):.1f}" for size in sizes)
    print(f"{what}, with {' / '.join(map(str, sizes))} {key}: {figures} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name), FILES)
        (result,) = run_tests(folder).tests
        assert result.passed
        seconds = median_seconds(lambda: run_tests(folder), 21)
        print(f"test, 73 attempts over {result.virtual_seconds / 86_400:.1f} days: {seconds * 1000:.0f} ms")

        faults = len(drill(folder, "long").rows)
        command = [sys.executable, "-m", "mendflow", "drill", "long", "--project", name]
        seconds = median_seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), 3)
        print(f"mendflow drill, {ACTIONS} actions with retry and undo, {faults} faults: {seconds:.1f} s")

    growth("a test", "tests", (5, 50, 500))
    growth("one of 100 tests", "workflows", (5, 50, 500), tests=100)
    growth("a drill's fault, which plays the whole run", "actions", (2, 10, 100))


if __name__ == "__main__":
    main()
