"""Tests written in Python. This is what the pytest fixture `workflows` gives."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from msgspec import UNSET

from mendflow.api import views
from mendflow.api.protocol import HasId, id_of
from mendflow.base.values import Json
from mendflow.explain.loading import Loaded, Origin, load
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
        self._given: list[HasId] = []
        self._loaded = load(project)
        self._stage = Stage(self._loaded)
        self._signatures = Signatures(self._loaded.project.folder)
        self._thread = ThreadPoolExecutor(1)  # the test may be async, and a thread runs only one event loop

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._signatures.close()

    def add(self, *workflows: HasId) -> None:
        """Adds workflows that the project's files do not name, as `Engine(workflows=...)` does."""
        folder = self._loaded.project.folder
        if folder and (new := [each for each in workflows if each.id not in self._loaded.project.workflows]):
            self._given += new
            self._loaded = Loaded(folder, given=self._given)
            self._stage = Stage(self._loaded)

    def _id_of(self, workflow: str | HasId) -> str:
        if not isinstance(workflow, str):
            self.add(workflow)
        return id_of(workflow)

    def run(
        self, workflow: str | HasId, input: object = None, *, real: bool | Collection[str] = False, **keys: Json
    ) -> Played:
        """Takes the keys of a YAML test. With `expect`, raises `AssertionError` unless that holds.

        A mock may also be a function or an exception. `real` names the Python functions to call after all.
        """
        __tracebackhide__ = True
        workflow, mocks = self._id_of(workflow), keys.get("mocks") or {}
        functions = {name: mock for name, mock in mocks.items() if callable(mock) or isinstance(mock, BaseException)}
        # As `ok`, so that their names are checked too.
        written = dict.fromkeys(() if isinstance(real, bool) else real, "ok") | mocks | dict.fromkeys(functions, "ok")
        input = {} if input is None else input
        case = case_of(self._loaded.project, {"workflow": workflow, "input": input, **keys, "mocks": written})
        case.mocks = {name: replies for name, replies in case.mocks.items() if name in mocks}
        case.functions, case.real = functions, real
        result, played = self._thread.submit(run_case, self._stage, case, self._signatures).result()
        if "expect" not in keys:
            result.mismatches = []
        if result.problems or result.mismatches:
            raise AssertionError("\n".join([f"{workflow} did not run as expected", *result.failure()]))
        params = {call.name: call.params for call in played.calls}
        calls = [call.name for call in played.calls]
        return Played(played.run, calls, params, undone(played), played.told, played.incidents, played.seconds)

    def drill(self, workflow: str | HasId, *, test: str = "", input: Json = UNSET) -> Drill:
        """Injects every kind of fault, starting from `input` or from the passing tests with `test` in their names."""
        workflow = self._id_of(workflow)
        return self._thread.submit(drill, self._loaded, workflow, test=test, input=input).result()
