"""Starting runs, looking at them, and reaching them."""

from typing import Annotated

from msgspec import UNSET, Meta, Raw

from mendflow.api import requests, views
from mendflow.api.requests import Moment, Name
from mendflow.api.views import Reply, Run, Status, Step
from mendflow.base import bulky
from mendflow.base.errors import Refused
from mendflow.base.values import Json, encode_in_parts
from mendflow.engine import Engine
from mendflow.journal.address import from_path
from mendflow.server import paging
from mendflow.server.call import HttpCall
from mendflow.server.paging import Cursor, LabelFilter, Limit, ProjectFilter
from mendflow.server.routing import JSON, Router
from mendflow.testing.faults import injected

router = Router("runs")

_ONCE = {"Idempotency-Key": "With a repeated key, nothing more is stored."}

Wait = Annotated[bool, Meta(description="Answer once the run has ended, or is stuck.")]
Largest = Annotated[
    Annotated[int, Meta(ge=0, le=10**12)] | None,
    Meta(description='A value of more bytes than this, and than 4,096, stands as `{"$omitted": BYTES}`.'),
]
LastSteps = Annotated[int, Meta(ge=0, le=10**9, description="Of steps in loops, about this many.")] | None
StepPath = Annotated[Name | None, Meta(description="A step's path. Default: the run's own.")]
Nth = Annotated[int, Meta(ge=1, description="Which, if a handler's step ran under that path several times.")]


async def _engine(call: HttpCall, run: str, largest: int | None = None) -> Engine:
    return call.acting((await call.server.projects.of_run(run)).engine).omitting_over(largest)


@router.post(
    "/api/v1/projects/{project}/workflows/{workflow}/runs",
    role="operator",
    replies={200: (JSON, Run), 202: (JSON, Run)},
    headers={"Idempotency-Key": "A repeated key gives the first run."},
)
async def start_run(
    call: HttpCall,
    project: str,
    workflow: str,
    body: Json,
    wait: Wait = False,
    dev: Annotated[bool, Meta(description="Mark it as a development run.")] = False,
    detach: Annotated[bool, Meta(description="Only queue it.")] = False,
    fail: Annotated[Name | None, Meta(description="With `dev`: make an action fail, as STEP or STEP=TYPE.")] = None,
    largest: Largest = None,
) -> Run:
    """Start a run.

    The body is the input. The answer is 202 once the run is stored; with `wait`, 200 once it has ended.
    """
    served, key = call.server.projects.named(project), call.header("idempotency-key")
    engine = call.acting(served.engine if largest is None else served.engine.omitting_over(largest))
    fault = injected(served.catalog.project, served.catalog.known(workflow), fail) if fail else None
    if wait:
        return await call.while_connected(engine.run(workflow, body, key=key, dev=dev, fail=fault))
    call.status = 202
    return await engine.start(workflow, body, key=key, dev=dev, detach=detach, fail=fault)


@router.get("/api/v1/runs", role="viewer")
async def list_runs(
    call: HttpCall,
    project: ProjectFilter = None,
    workflow: Name | None = None,
    status: Status | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    is_dev: bool | None = None,
    label: LabelFilter = (),
    search: Annotated[Name | None, Meta(description="Text in the input, labels, key or errors; or a short id.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    largest: Largest = None,
) -> views.RunPage:
    """List runs, newest first, without their steps and handlers."""

    async def read(engine: Engine) -> list[Run]:
        return await engine.omitting_over(largest).runs(
            workflow=workflow,
            status=status,
            since=since.timestamp() if since else None,
            until=until.timestamp() if until else None,
            is_dev=is_dev,
            labels=requests.read_labels(label),
            search=search,
            limit=limit + 1,
            before=cursor,
        )

    found = paging.from_each(call, project, read)
    return views.RunPage(
        *paging.page(await (call.while_connected(found) if search else found), limit, newest_first=True)
    )


@router.get("/api/v1/runs/{id}", role="viewer")
async def get_run(
    call: HttpCall,
    id: str,
    last_steps: LastSteps = None,
    wait: Wait = False,
    largest: Largest = None,
) -> Run:
    """Show a run with its steps and handlers."""
    engine = await _engine(call, id, largest)
    if wait:
        run = await call.while_connected(engine.wait(id, last_steps=last_steps))
        if call.caller is not None and call.caller.role != "viewer":  # the answer is for those who may start runs
            return run
    return await engine.show(id, last_steps=last_steps)


@router.get("/api/v1/runs/{id}/input", role="viewer")
async def get_input(call: HttpCall, id: str, step: StepPath = None, nth: Nth = 1, largest: Largest = None) -> Json:
    """Give only a run's input, or a step's parameters."""
    return await _as_json((await _run_or_step(await _engine(call, id, largest), id, step, nth)).input)


@router.get("/api/v1/runs/{id}/output", role="viewer")
async def get_output(call: HttpCall, id: str, step: StepPath = None, nth: Nth = 1, largest: Largest = None) -> Json:
    """Give only a run's output, or a step's."""
    return await _as_json((await _run_or_step(await _engine(call, id, largest), id, step, nth)).output)


async def _as_json(value: Json) -> Raw:
    return Raw(await bulky.aside(encode_in_parts, value))


async def _run_or_step(engine: Engine, id: str, path: str | None, nth: int) -> Run | Step:
    run = await engine.show(id, last_steps=None if path and from_path(path).scope else 0)
    if path is None:
        return run
    if len(found := [step for step in run.steps or () if step.path == path]) < nth:
        raise Refused(f"Run {id} has no step {path!r}" + f" that ran {nth} times" * (nth > 1), code="NOT_FOUND")
    return found[nth - 1]


@router.get("/api/v1/runs/{id}/outline", role="viewer")
async def get_outline(call: HttpCall, id: str) -> views.PlacePage:
    """List the steps of the definition that a run has."""
    return views.PlacePage(await (await _engine(call, id)).outline(id), None)


@router.post("/api/v1/runs/{id}/signal", role="operator", status=202, headers=_ONCE)
async def signal_run(call: HttpCall, id: str, body: requests.Message, largest: Largest = None) -> Run:
    """Store a message for a run."""
    engine, message = await _engine(call, id, largest), None if body.body is UNSET else body.body
    return await engine.signal(id, body.name, message, key=call.header("idempotency-key"))


@router.post("/api/v1/projects/{project}/signals", role="operator", status=202, headers=_ONCE)
async def signal_by_label(
    call: HttpCall, project: str, body: requests.MessageByLabel, largest: Largest = None
) -> views.RunPage:
    """Store a message for every open run that has some labels.

    The answer lists those runs. It is 404 if there is none.
    """
    engine = call.engine(project).omitting_over(largest)
    told = await engine.signal_all(body.labels, body.name, body.body, key=call.header("idempotency-key"))
    return views.RunPage(told, None)


@router.post("/api/v1/runs/{id}/update", role="operator")
async def update_run(call: HttpCall, id: str, body: requests.Message) -> Reply:
    """Send a run a message, and wait for its answer."""
    engine = await _engine(call, id)
    return await call.while_connected(engine.update(id, body.name, None if body.body is UNSET else body.body))


@router.post("/api/v1/runs/{id}/cancel", role="operator", status=202)
async def cancel_run(call: HttpCall, id: str, largest: Largest = None) -> Run:
    """Ask a run to roll back and end."""
    return await (await _engine(call, id, largest)).cancel(id)


@router.post("/api/v1/runs/{id}/terminate", role="operator", status=202)
async def terminate_run(call: HttpCall, id: str, largest: Largest = None) -> Run:
    """Ask a run to end at once, with no undo and no `finalize`."""
    return await (await _engine(call, id, largest)).terminate(id)


@router.post("/api/v1/projects/{project}/drain", role="operator")
async def drain(
    call: HttpCall,
    project: str,
    wait: Annotated[float, Meta(ge=0, le=10**9, description="Also for work that is due within these seconds.")] = 0,
    largest: Largest = None,
) -> views.RunPage:
    """Wait until nothing is due, and list the runs that ended meanwhile."""
    return views.RunPage(await call.while_connected(call.engine(project).omitting_over(largest).drain(wait)), None)


@router.get("/api/v1/idle", role="viewer")
async def wait_until_idle(call: HttpCall, project: ProjectFilter = None) -> None:
    """Wait until nothing is queued or running."""
    for each in call.server.projects.chosen(project):
        await call.while_connected(each.engine.idle())
