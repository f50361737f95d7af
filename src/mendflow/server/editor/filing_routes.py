"""The routes that rename, copy and delete a workflow."""

from typing import Annotated

from msgspec import Meta

from mendflow.api import requests, views
from mendflow.server.call import HttpCall
from mendflow.server.editing import Definitions
from mendflow.server.editor import filing
from mendflow.server.editor.filing import Filing
from mendflow.server.routing import WORKFLOW, Router

router = Router("definitions")

DryRun = Annotated[bool, Meta(description="Only say what it would do, and what stands in its way.")]


@router.post(f"{WORKFLOW}/copy", role="editor", status=201)
async def copy_workflow(call: HttpCall, project: str, workflow: str, body: requests.NewId) -> views.Saved:
    """Copy a workflow's file. If it has triggers, the copy is not enabled."""
    return await filing.copy(Definitions(call.server.projects, project), workflow, body.id, call.actor)


@router.post(f"{WORKFLOW}/rename", role="editor")
async def rename_workflow(
    call: HttpCall, project: str, workflow: str, body: requests.NewId, dry_run: DryRun = False
) -> Filing:
    """Give a workflow another id, also in the workflows, the settings and the tests that name it."""
    return await filing.refile(call.server.projects, project, workflow, body.id, call.actor, dry_run)


@router.delete(WORKFLOW, role="editor")
async def delete_workflow(call: HttpCall, project: str, workflow: str, dry_run: DryRun = False) -> Filing:
    """Delete a workflow's file and its tests, unless something still needs it."""
    return await filing.refile(call.server.projects, project, workflow, None, call.actor, dry_run)
