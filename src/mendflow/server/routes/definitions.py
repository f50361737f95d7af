"""Projects and their definitions: reading, checking, saving and deploying."""

from mendflow.api import requests, views
from mendflow.base.values import Json
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.server.call import HttpCall
from mendflow.server.editing import Definitions
from mendflow.server.routing import PROJECT, WORKFLOW, Router

router = Router("definitions")


@router.get("/api/v1/projects", role="viewer")
async def list_projects(call: HttpCall) -> views.ProjectPage:
    """List the projects."""
    return views.ProjectPage([each.view() for each in call.server.projects], None)


@router.get(PROJECT, role="viewer")
async def get_project(call: HttpCall, project: str) -> views.Project:
    """Show a project, with what the last check of its files found."""
    return call.server.projects.named(project).view()


@router.post(f"{PROJECT}/reload", role="operator", needs_code=True)
async def reload_project(call: HttpCall, project: str) -> views.Project:
    """Check the files now, and take them into use if they pass."""
    served = call.server.projects.named(project)
    await served.reload()
    await call.server.projects.tell_peers()
    return served.view()


@router.get("/api/v1/schema", role="viewer")
async def get_schema(call: HttpCall, settings: bool = False) -> dict[str, Json]:
    """Give the JSON Schema of a workflow file, or of mendflow.yaml."""
    from mendflow.definition.schema import json_schema, settings_schema

    return settings_schema() if settings else json_schema()


@router.put("/api/v1/deployments/{name}", role="editor")
async def deploy_project(call: HttpCall, name: str, body: requests.Deployment) -> views.Project:
    """Store a version of a project that has no folder on the server."""
    return (await call.server.projects.deploy(name, body.files, call.actor)).view()


def _read(call: HttpCall, definitions: Definitions, file: str) -> views.Text:
    text = definitions.read(file)
    if not call.may_edit:
        text.text = definitions.served.vault.mask_text(text.text)
    return text


@router.get(f"{PROJECT}/settings/text", role="viewer")
async def read_settings(call: HttpCall, project: str) -> views.Text:
    """Read mendflow.yaml."""
    return _read(call, Definitions(call.server.projects, project), SETTINGS_FILE)


@router.post(f"{PROJECT}/settings/check", role="editor")
async def check_settings(call: HttpCall, project: str, body: requests.Draft) -> views.Findings:
    """Check a text for mendflow.yaml without saving it."""
    return await Definitions(call.server.projects, project).check(SETTINGS_FILE, body.text)


@router.put(f"{PROJECT}/settings/text", role="editor")
async def save_settings(call: HttpCall, project: str, body: requests.Edit) -> views.Saved:
    """Save mendflow.yaml, unless the text has errors or the file has changed."""
    return await Definitions(call.server.projects, project).save(SETTINGS_FILE, body.text, body.version, call.actor)


@router.post(f"{PROJECT}/workflows", role="editor", status=201)
async def create_workflow(call: HttpCall, project: str, body: requests.NewWorkflow) -> views.Saved:
    """Write a new workflow's file."""
    definitions = Definitions(call.server.projects, project)
    definitions.refuse_if_taken(body.id)
    return await definitions.save(f"workflows/{body.id}.yaml", body.text, None, call.actor)


@router.get(f"{WORKFLOW}/text", role="viewer")
async def read_workflow(call: HttpCall, project: str, workflow: str) -> views.Text:
    """Read a workflow's file."""
    definitions = Definitions(call.server.projects, project)
    return _read(call, definitions, definitions.existing(workflow))


@router.post(f"{WORKFLOW}/check", role="editor")
async def check_workflow(call: HttpCall, project: str, workflow: str, body: requests.Draft) -> views.Findings:
    """Check a text for a workflow, which may be a new one, without saving it."""
    definitions = Definitions(call.server.projects, project)
    return await definitions.check(definitions.file_of(workflow) or f"workflows/{workflow}.yaml", body.text)


@router.put(f"{WORKFLOW}/text", role="editor")
async def save_workflow(call: HttpCall, project: str, workflow: str, body: requests.Edit) -> views.Saved:
    """Save a workflow's file, unless the text has errors or the file has changed."""
    definitions = Definitions(call.server.projects, project)
    return await definitions.save(definitions.existing(workflow), body.text, body.version, call.actor)


@router.post("/graphql", role="viewer")
async def graphql(call: HttpCall, body: requests.GraphqlRequest) -> dict[str, Json]:
    """Read and set error workflows through GraphQL. Its mutations need the role editor."""
    from mendflow.server.graphql import execute

    return await execute(call, body)
