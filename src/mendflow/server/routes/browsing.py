"""What a person looks up about a workflow and its runs: counts, trends, and what a start needs."""

from typing import Annotated

from msgspec import Meta

from mendflow.api import requests, views
from mendflow.api.requests import Moment, Name
from mendflow.base.values import Json
from mendflow.engine.views.trends import Trend
from mendflow.server.call import HttpCall
from mendflow.server.paging import LabelFilter, ProjectFilter
from mendflow.server.routing import WORKFLOW, Router

router = Router("runs")

_DAY = 86_400


class RunCount(views.View):
    """How many runs match. With `more`, the counting has stopped short of them all."""

    count: int
    more: bool


class InputSchema(views.View):
    """The JSON Schema of a workflow's input, or null if it takes any."""

    schema: Json


@router.get("/api/v1/run-count", role="viewer")
async def count_runs(
    call: HttpCall,
    project: ProjectFilter = None,
    workflow: Name | None = None,
    status: views.Status | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    is_dev: bool | None = None,
    label: LabelFilter = (),
    search: Name | None = None,
) -> RunCount:
    """Count the runs that the list of runs would have.

    In each project it stops at 100,000, and with `label` or `search` at 1,000.
    """
    filters = requests.RunFilter(
        workflow=workflow,
        status=status,
        since=since.timestamp() if since else None,
        until=until.timestamp() if until else None,
        is_dev=is_dev,
        labels=requests.read_labels(label),
        search=search,
    )
    counts = [
        await call.while_connected(each.engine.hosting.count_runs(filters))
        for each in call.server.projects.chosen(project)
    ]
    return RunCount(sum(count for count, _ in counts), any(more for _, more in counts))


@router.get(f"{WORKFLOW}/trend", role="viewer")
async def get_trend(
    call: HttpCall,
    project: str,
    workflow: str,
    since: Annotated[Moment | None, Meta(description="Default: a day before `until`.")] = None,
    until: Annotated[Moment | None, Meta(description="Default: now.")] = None,
    periods: Annotated[int, Meta(ge=1, le=120, description="How many equal parts that time is divided into.")] = 24,
) -> Trend:
    """Give a workflow's runs, failures and durations over time, and the changes of its definition."""
    hosting = call.engine(project).hosting
    end = until.timestamp() if until else hosting.now()
    return await hosting.trend(workflow, since.timestamp() if since else end - _DAY, end, periods)


@router.get(f"{WORKFLOW}/input", role="viewer")
async def get_input_schema(call: HttpCall, project: str, workflow: str) -> InputSchema:
    """Give the JSON Schema of a workflow's input. For one in Python it is made from the annotation."""
    served = call.server.projects.named(project)
    return InputSchema(served.vault.mask(served.catalog.known(workflow).input_schema))


@router.get(f"{WORKFLOW}/runs", role="operator")
async def find_run_by_key(call: HttpCall, project: str, workflow: str, key: Name) -> views.RunPage:
    """List the run that a start with this `Idempotency-Key` would give, if there is one. It starts nothing."""
    engine = call.engine(project).omitting_over(0)
    id = await engine.hosting.run_with_key(workflow, key)
    return views.RunPage([await engine.show(id, last_steps=0)] if id else [], None)
