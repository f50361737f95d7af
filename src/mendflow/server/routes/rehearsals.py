"""Explaining, testing and drilling. No action is called, and the store is left alone."""

import asyncio
import dataclasses
from pathlib import Path

from mendflow.api import requests
from mendflow.definition.project import Project
from mendflow.explain import explain
from mendflow.explain.views import Explanation
from mendflow.server.call import HttpCall
from mendflow.server.routing import Router
from mendflow.testing.drill import Drill, drill
from mendflow.testing.running import Report, run_tests

router = Router("rehearsals")

_PROJECT = "/api/v1/projects/{project}"


def _origin(call: HttpCall, project: str) -> Path | Project:
    served = call.server.projects.named(project)
    if served.folder is not None:
        return served.folder
    assert served.catalog.project is not None
    return dataclasses.replace(served.catalog.project, folder=None)  # the home's tests are not its own


@router.get(f"{_PROJECT}/workflows/{{workflow}}/explanation", role="viewer")
async def explain_workflow(call: HttpCall, project: str, workflow: str) -> Explanation:
    """Say what would become of each step's errors."""
    return await asyncio.to_thread(explain, _origin(call, project), workflow)


@router.post(f"{_PROJECT}/workflows/{{workflow}}/drill", role="editor")
async def drill_workflow(call: HttpCall, project: str, workflow: str, body: requests.DrillStart) -> Drill:
    """Inject every kind of fault at every action, and say what comes of each."""
    return await asyncio.to_thread(drill, _origin(call, project), workflow, test=body.test or "", input=body.input)


@router.post(f"{_PROJECT}/tests", role="editor")
async def run_project_tests(call: HttpCall, project: str, matching: requests.Name | None = None) -> Report:
    """Run the project's tests."""
    return await asyncio.to_thread(run_tests, _origin(call, project), matching=matching or "")
