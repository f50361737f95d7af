"""Incidents, and what people do about them."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta
from msgspec.structs import asdict

from mendflow.api import requests, views
from mendflow.api.requests import Moment, Name
from mendflow.api.views import Incident, Preview, Run, Skipped, View
from mendflow.base.errors import Refused
from mendflow.engine import Engine
from mendflow.engine.views.viewer import moment
from mendflow.server import paging
from mendflow.server.call import HttpCall
from mendflow.server.paging import Cursor, LabelFilter, Limit, ProjectFilter
from mendflow.server.routes.runs import Largest, LastSteps, Wait
from mendflow.server.routing import JSON, PROJECT, Router

router = Router("incidents")

T = TypeVar("T")
All = Annotated[bool, Meta(description="Also those that were resolved or dismissed.")]


async def _engine(call: HttpCall, incident: str) -> Engine:
    return call.acting((await call.server.projects.of_incident(incident)).engine)


def _of_project(kind: Callable[..., T], view: View, engine: Engine) -> T:
    return kind(**asdict(view), project=engine.hosting.catalog.name)


def _options(body: requests.Redrive | requests.Rollback) -> dict[str, Any]:
    names = (requests.Redrive if isinstance(body, requests.Redrive) else requests.Rollback).__struct_fields__
    return {name: getattr(body, name) for name in names}


def _selection(body: requests.RedriveAll | requests.RollbackAll | requests.DismissAll) -> dict[str, Any]:
    if not (body.all or body.group or body.workflow or body.since):
        raise Refused("Say which incidents: give `group`, `workflow` or `since`, or set `all`")
    return {"group": body.group, "workflow": body.workflow, "since": body.since and body.since.timestamp()}


def _result(results: list[Incident | Skipped]) -> views.BulkResult:
    skipped = [each for each in results if isinstance(each, Skipped)]
    return views.BulkResult([each for each in results if isinstance(each, Incident)], skipped)


@router.get("/api/v1/incidents", role="viewer")
async def list_incidents(
    call: HttpCall,
    project: ProjectFilter = None,
    workflow: Name | None = None,
    group: Name | None = None,
    kind: Literal["failed", "incomplete", "missed", "overdue", "stuck"] | None = None,
    state: Literal["open", "retrying", "resolved", "dismissed"] | None = None,
    since: Moment | None = None,
    label: LabelFilter = (),
    all: All = False,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> views.IncidentPage:
    """List incidents, oldest first."""

    async def read(engine: Engine) -> list[views.ProjectIncident]:
        found = await engine.incidents(
            all=all,
            group=group,
            workflow=workflow,
            kind=kind,
            state=state,
            since=since.timestamp() if since else None,
            labels=requests.read_labels(label),
            limit=limit + 1,
            after=cursor,
        )
        return [_of_project(views.ProjectIncident, each, engine) for each in found]

    return views.IncidentPage(*paging.page(await paging.from_each(call, project, read), limit, newest_first=False))


@router.get("/api/v1/groups", role="viewer")
async def list_groups(
    call: HttpCall,
    project: ProjectFilter = None,
    all: All = False,
    limit: Limit = 50,
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,9}$")] | None = None,
) -> views.GroupPage:
    """Count incidents by cause, the largest group first."""
    start = int(cursor or 0)
    end = start + limit

    async def read(engine: Engine) -> list[views.ProjectGroup]:
        found = await engine.groups(all=all, limit=end + 1, trend=True)
        return [_of_project(views.ProjectGroup, each, engine) for each in found]

    groups = await paging.from_each(call, project, read)
    groups.sort(key=lambda group: -group.count)
    return views.GroupPage(groups[start:end], str(end) if len(groups) > end else None)


@router.get("/api/v1/incidents/{id}", role="viewer")
async def get_incident(call: HttpCall, id: str) -> views.ProjectIncident:
    """Show an incident."""
    engine = await _engine(call, id)
    return _of_project(views.ProjectIncident, await engine.incident(id), engine)


@router.get("/api/v1/incidents/{id}/details", role="operator", needs_code=True)
async def get_incident_details(
    call: HttpCall,
    id: str,
    original: Annotated[bool, Meta(description="By the definition that the run had.")] = False,
    largest: Largest = None,
) -> views.IncidentDetails:
    """Show an open incident's parked scope, and its actions in doubt with their parameters and outputs."""
    return await (await _engine(call, id)).hosting.incident_details(id, largest, original=original)


@router.get("/api/v1/runs/{id}/related-incidents", role="viewer")
async def list_related_incidents(call: HttpCall, id: str) -> views.IncidentPage:
    """List the incidents that a run is a part of without listing them.

    They are the one that it redrives, those of its later redrives, and for a child those that its failure caused.
    """
    engine = (await call.server.projects.of_run(id)).engine
    found = await engine.hosting.incidents_around(id)
    return views.IncidentPage([_of_project(views.ProjectIncident, each, engine) for each in found], None)


@router.post("/api/v1/incidents/{id}/preview", role="operator", needs_code=True)
async def preview_redrive(call: HttpCall, id: str, body: requests.Redrive) -> Preview:
    """List what a redrive would keep, run and repeat."""
    return await (await _engine(call, id)).preview(id, **_options(body))


@router.post(
    "/api/v1/incidents/{id}/redrive", role="operator", needs_code=True, replies={200: (JSON, Run), 202: (JSON, Run)}
)
async def redrive_incident(
    call: HttpCall,
    id: str,
    body: requests.Redrive,
    wait: Wait = False,
    last_steps: LastSteps = None,
    largest: Largest = None,
) -> Run:
    """Start a new run from the failed step on."""
    engine = (await _engine(call, id)).omitting_over(largest)
    run = await engine.hosting.begin_redrive(id, body, engine.actor)
    if wait:
        return await call.while_connected(engine.wait(run, last_steps=last_steps))
    call.status = 202
    return await engine.show(run, last_steps=last_steps)


@router.post("/api/v1/incidents/{id}/settle", role="operator")
async def settle_action(call: HttpCall, id: str, body: requests.Settlement) -> Incident:
    """Say whether an action in doubt took effect. Nothing is run, and a later answer replaces this one."""
    engine = await _engine(call, id)
    return await engine.settle(id, body.path, assume=body.assume, output=body.output, revision=body.revision)


@router.post("/api/v1/incidents/{id}/rollback", role="operator", needs_code=True)
async def roll_back_incident(call: HttpCall, id: str, body: requests.Rollback) -> Incident:
    """Run the undo steps that are owed, then dismiss. If one fails, the incident stays open."""
    return await (await _engine(call, id)).rollback(id, **_options(body))


@router.post("/api/v1/incidents/{id}/dismiss", role="operator")
async def dismiss_incident(call: HttpCall, id: str, revision: requests.Revision = None) -> Incident:
    """Give an incident up. Nothing is undone."""
    return await (await _engine(call, id)).dismiss(id, revision=revision)


@router.post(f"{PROJECT}/rollbacks", role="operator", needs_code=True)
async def roll_back_incidents(call: HttpCall, project: str, body: requests.RollbackAll) -> views.BulkResult:
    """Roll back every open incident that matches. It goes on without the caller."""
    return _result(
        await call.engine(project).rollback_all(rate=body.rate, up_to=body.up_to, **_selection(body), **_options(body))
    )


@router.post(f"{PROJECT}/dismissals", role="operator")
async def dismiss_incidents(call: HttpCall, project: str, body: requests.DismissAll) -> views.BulkResult:
    """Give up every open incident that matches. Nothing is undone."""
    engine = call.engine(project)
    return _result(await engine.dismiss_all(up_to=body.up_to, spare_doubts=body.spare_doubts, **_selection(body)))


@router.post(
    f"{PROJECT}/redrives",
    role="operator",
    needs_code=True,
    status=202,
    headers={"Idempotency-Key": "A repeated key gives the first bulk redrive."},
)
async def start_bulk_redrive(
    call: HttpCall, project: str, body: requests.BulkRedriveStart, largest: Largest = None
) -> views.BulkRedrive:
    """Redrive every open incident that matches.

    It is stored, and goes on without the caller and after a restart. A dry run's results come in the reply,
    whose `id` can be given as `preview`.
    """
    engine, options = call.engine(project), _selection(body) | _options(body)
    if not body.dry_run:
        options |= {"rate": body.rate, "keep_going": body.keep_going}
        return await engine.operations.start_bulk_redrive_omitting(largest, call.header("idempotency-key"), **options)
    id = await engine.operations.bulk_preview_id(original=body.original)
    now, results = moment(engine.hosting.now()), await call.while_connected(engine.redrive_all(dry_run=True, **options))
    previews = [each for each in results if isinstance(each, Preview)]
    skipped = [each for each in results if isinstance(each, Skipped)]
    counts, total = views.BulkCounts(0, 0, 0, 0, 0, skipped=len(skipped), left=len(previews)), len(results)
    return views.BulkRedrive(
        id, project, call.actor, True, "done", total, total, now, counts, [], [], previews, skipped
    )


async def _engine_of_bulk(call: HttpCall, id: str) -> Engine:
    return call.acting((await call.server.projects.of_bulk_redrive(id)).engine)


@router.get("/api/v1/redrives", role="viewer")
async def list_bulk_redrives(
    call: HttpCall,
    project: ProjectFilter = None,
    all: Annotated[bool, Meta(description="Also each project's latest 20 that have ended.")] = False,
) -> views.BulkRedrivePage:
    """List the bulk redrives that are running, with their counts."""
    found = await paging.from_each(call, project, lambda engine: engine.operations.bulk_redrives(all=all))
    return views.BulkRedrivePage(sorted(found, key=lambda bulk: bulk.id), None)


@router.get("/api/v1/redrives/{id}", role="viewer")
async def get_bulk_redrive(
    call: HttpCall,
    id: str,
    wait: Annotated[float, Meta(ge=0, le=60, description="Seconds to wait for its end.")] = 0,
    results: Annotated[bool, Meta(description="Once it has ended, fill `runs` and `skipped`.")] = True,
) -> views.BulkRedrive:
    """Show a bulk redrive's progress, and then its results, with the `largest` that it was started with."""
    operations = (await _engine_of_bulk(call, id)).operations
    return await call.while_connected(operations.bulk_redrive(id, wait=wait, results=results))


@router.post("/api/v1/redrives/{id}/stop", role="operator")
async def stop_bulk_redrive(call: HttpCall, id: str) -> views.BulkRedrive:
    """Start no more of a bulk redrive. Its runs that have begun go on."""
    return await (await _engine_of_bulk(call, id)).operations.stop_bulk_redrive(id)
