"""Explaining, testing and drilling. No action is called, and the store is left alone."""

import asyncio

from mendflow.api import requests
from mendflow.explain.views import Explanation
from mendflow.server.call import HttpCall
from mendflow.server.routing import PROJECT, WORKFLOW, Router
from mendflow.testing.drill import Drill, drill
from mendflow.testing.running import Report, run_tests
from mendflow.testing.tracing import explained

router = Router("rehearsals")


@router.get(f"{WORKFLOW}/explanation", role="viewer")
async def explain_workflow(call: HttpCall, project: str, workflow: str) -> Explanation:
    """Say what would become of each step's errors."""
    served = call.server.projects.named(project)
    return await asyncio.to_thread(lambda: explained(served.loaded(workflow), workflow))


@router.post(f"{WORKFLOW}/drill", role="editor")
async def drill_workflow(call: HttpCall, project: str, workflow: str, body: requests.DrillStart) -> Drill:
    """Inject every kind of fault at every action, and say what comes of each."""
    served = call.server.projects.named(project)
    return await asyncio.to_thread(
        lambda: drill(served.loaded(workflow), workflow, test=body.test or "", input=body.input)
    )


@router.post(f"{PROJECT}/tests", role="editor")
async def run_project_tests(call: HttpCall, project: str, matching: requests.Name | None = None) -> Report:
    """Run the project's tests."""
    served = call.server.projects.named(project)
    return await asyncio.to_thread(lambda: run_tests(served.loaded(), matching=matching or ""))
