"""Tests written in Python. This is what the pytest fixture `workflows` gives."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

from mendflow.api import views
from mendflow.base.values import Json
from mendflow.explain.loading import Origin, load
from mendflow.testing.drill import Drill, drill
from mendflow.testing.expectations import undone
from mendflow.testing.reading import case_of
from mendflow.testing.running import run_case
from mendflow.testing.signatures import Signatures
from mendflow.testing.stage import Stage


@dataclass(slots=True)
class Played:
    run: views.Run
    calls: list[str]
    params: dict[str, Json]  # of each action's last call
    undone: list[str]
    told: list[str]
    incidents: list[views.Incident]
    seconds: float  # of virtual time


class Bench:
    def __init__(self, project: Origin) -> None:
        self._loaded = load(project)
        self._stage = Stage(self._loaded)
        self._signatures = Signatures(self._loaded.project.folder)
        self._thread = ThreadPoolExecutor(1)  # the test may be async, and a thread runs only one event loop

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._signatures.close()

    def run(self, workflow: str, input: Json = None, **keys: Json) -> Played:
        """Takes the keys of a YAML test. With `expect`, raises `AssertionError` unless that holds."""
        __tracebackhide__ = True
        case = case_of(self._loaded.project, {"workflow": workflow, "input": {} if input is None else input, **keys})
        result, played = self._thread.submit(run_case, self._stage, case, self._signatures).result()
        if "expect" not in keys:
            result.mismatches = []
        if result.problems or result.mismatches:
            raise AssertionError("\n".join([f"{workflow} did not run as expected", *result.failure()]))
        params = {call.name: call.params for call in played.calls}
        calls = [call.name for call in played.calls]
        return Played(played.run, calls, params, undone(played), played.told, played.incidents, played.seconds)

    def drill(self, workflow: str, **options: Any) -> Drill:
        return self._thread.submit(drill, self._loaded, workflow, **options).result()
