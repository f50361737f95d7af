"""The editor's routes. None of them writes anything: a text is saved through the routes for definitions."""

import asyncio
from typing import Annotated

from msgspec import UNSET, Meta

from mendflow.api import requests, views
from mendflow.base.errors import Finding, Refused, Unavailable
from mendflow.base.values import Json
from mendflow.definition import tree
from mendflow.definition.layout import ways
from mendflow.explain.own_errors import OwnErrors
from mendflow.server.call import HttpCall
from mendflow.server.editing import Definitions
from mendflow.server.editor import merging, python_view, step_ids
from mendflow.server.editor.changes import Change, Place
from mendflow.server.editor.drafts import Draft, Sketch
from mendflow.server.editor.palette import Palette, palette
from mendflow.server.editor.pills import Pills, pills
from mendflow.server.editor.real_runs import recent_cases
from mendflow.server.editor.webhooks import Webhooks, webhooks
from mendflow.server.routing import PROJECT, WORKFLOW, Router
from mendflow.testing.drill import Drill, drill
from mendflow.testing.trial import Trial, try_out

router = Router("editor")

_DRAFT = f"{WORKFLOW}/draft"
Origin = Annotated[
    Annotated[str, Meta(pattern=r"^https?://[^/\s]+$", max_length=300)] | None,
    Meta(description="The server's scheme and host as the caller sees them, if a proxy hides those."),
]


class OpenedDraft(views.View):
    file: str
    version: str | None
    sketch: Sketch
    held_up: list[Finding]  # the errors that keep the saved text from being used


class DraftChange(requests.Draft):
    change: Change | None = None


class DraftPlace(requests.Draft):
    at: Place


class DraftTrial(requests.Draft):
    input: Json = UNSET
    fail: requests.Name | None = None


class DraftBase(requests.Draft):
    base: str


class Conflict(views.View):
    theirs: views.Text
    difference: list[str]  # from the base to theirs
    merged: str | None  # null if the changes collide


async def _draft(call: HttpCall, project: str, workflow: str, text: str) -> Draft:
    definitions = Definitions(call.server.projects, project)
    return await asyncio.to_thread(Draft, definitions, workflow, text.removeprefix("\ufeff"))


def _saved(call: HttpCall, project: str, workflow: str) -> views.Text:
    """The saved text, with the line ends that a browser has. Saving gives the file its own again."""
    definitions = Definitions(call.server.projects, project)
    saved = definitions.read(definitions.existing(workflow))
    return views.Text(saved.file, saved.text.replace("\r\n", "\n"), saved.version)


@router.get(_DRAFT, role="viewer")
async def open_draft(call: HttpCall, project: str, workflow: str) -> OpenedDraft:
    """Read a workflow's file, with its graph, its findings and what would become of each step's errors."""
    saved = _saved(call, project, workflow)
    served = call.server.projects.named(project)
    if saved.file.endswith(".py"):
        sketch = await asyncio.to_thread(python_view.sketch, served, workflow, saved.file, saved.text)
    else:
        sketch = await (await _draft(call, project, workflow, saved.text)).sketch()
    vault = served.vault
    if not call.may_edit:
        sketch.text, sketch.document = vault.mask_text(sketch.text), vault.mask(sketch.document)
    return OpenedDraft(
        saved.file, saved.version, sketch, Definitions(call.server.projects, project).holding_up(workflow)
    )


@router.post(_DRAFT, role="editor")
async def change_draft(call: HttpCall, project: str, workflow: str, body: DraftChange) -> Sketch:
    """Give the same for a text that is not saved, after making a change to it if one is given."""
    draft, at = await _draft(call, project, workflow, body.text), None
    if body.change is not None:
        text, at = await asyncio.to_thread(step_ids.changed, draft.text, draft.file, body.change)
        draft = await _draft(call, project, workflow, text)
    sketch = await draft.sketch()
    sketch.changed = at
    return sketch


@router.post(f"{_DRAFT}/pills", role="editor")
async def list_pills(call: HttpCall, project: str, workflow: str, body: DraftPlace) -> Pills:
    """List the data that an expression can read at a place in a text."""
    return await pills(await _draft(call, project, workflow, body.text), body.at)


@router.post(f"{_DRAFT}/trial", role="editor")
async def try_draft(call: HttpCall, project: str, workflow: str, body: DraftTrial) -> Trial:
    """Run a text on a virtual clock, with no action called. `fail` is STEP or STEP=TYPE, and is steered to."""
    draft = await _draft(call, project, workflow, body.text)
    return await asyncio.to_thread(lambda: try_out(draft.project(), workflow, body.input, fail=body.fail))


@router.post(f"{_DRAFT}/drill", role="editor")
async def drill_draft(call: HttpCall, project: str, workflow: str, body: requests.Draft) -> Drill:
    """Drill a text, starting from the workflow's recent runs and its tests."""
    draft = await _draft(call, project, workflow, body.text)
    drafted = await asyncio.to_thread(draft.project)
    runs, notes = await recent_cases(draft.served, drafted, workflow)
    result = await asyncio.to_thread(drill, drafted, workflow, runs=runs)
    result.notes += notes
    return result


@router.post(f"{_DRAFT}/merge", role="editor")
async def merge_draft(call: HttpCall, project: str, workflow: str, body: DraftBase) -> Conflict:
    """Join a text with what was saved since `base` was read."""
    theirs = _saved(call, project, workflow)
    return Conflict(
        theirs, merging.difference(body.base, theirs.text), merging.merged(body.base, body.text, theirs.text)
    )


@router.get(f"{WORKFLOW}/webhooks", role="viewer")
async def list_webhooks(call: HttpCall, project: str, workflow: str, origin: Origin = None) -> Webhooks:
    """List a workflow's webhooks, each with its address and a `curl` command that tries it."""
    base = (origin or f"{call.scope['scheme']}://{call.header('host')}") + call.prefix
    return webhooks(call.server.projects.named(project), workflow, base)


@router.get(f"{PROJECT}/palette", role="viewer")
async def get_palette(call: HttpCall, project: str) -> Palette:
    """List the actions, functions and kinds of step that a workflow can have."""
    served = call.server.projects.named(project)
    return palette(served, await asyncio.to_thread(lambda: OwnErrors(served.catalog.project).by_type))


@router.get(f"{PROJECT}/actions/{{action}}/schema", role="viewer")
async def get_action_schema(call: HttpCall, project: str, action: str) -> dict[str, Json]:
    """Give the JSON Schema of an action's parameters. Below the role editor, only of one that a workflow uses."""
    served = call.server.projects.named(project)
    steps = (step for each in served.workflows for step in ways(each).steps())
    # Finding a function imports its module, which runs code.
    if not call.may_edit and not any(isinstance(step, tree.Action) and step.action == action for step in steps):
        raise Refused(f"No workflow of {project!r} uses the action {action!r}", code="NOT_FOUND")
    try:
        return served.engine.hosting.actions.schema_of(action)
    except Unavailable as error:
        raise Refused(served.vault.mask_text(str(error)), code="NOT_FOUND") from None
