"""What the server and its clients send each other, beside the views."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta

from mendflow.api import reports
from mendflow.api.views import AuditEntry, Incident, Place, Preview, Run, Skipped, Status, View
from mendflow.base.errors import Finding
from mendflow.base.values import Json

TOKEN_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}$"

Role = Literal["viewer", "operator", "editor", "admin"]
Name = Annotated[str, Meta(min_length=1, max_length=500, pattern=r"^[^\x00-\x1f\x7f]*$")]
Moment = Annotated[datetime, Meta(tz=True)]


class Body(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A request. A misspelt key is refused, as passing over it could redrive more than was meant."""


class Problem(View):
    """An error, as in RFC 9457. Programs go by `code`."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: list[Finding]
    cause: reports.Cause | msgspec.UnsetType = UNSET  # with RESOURCE_EXHAUSTED: the gate that refused


class RunPage(View):
    items: list[Run]
    next: str | None


class ProjectIncident(Incident):
    project: str


class ProjectGroup(reports.GroupWithTrend):
    project: str


class IncidentPage(View):
    items: list[ProjectIncident]
    next: str | None


class GroupPage(View):
    items: list[ProjectGroup]
    next: str | None


class AuditPage(View):
    items: list[AuditEntry]
    next: str | None


class PlacePage(View):
    items: list[Place]
    next: str | None


class WorkflowPage(View):
    items: list[reports.Workflow]
    next: str | None


class SchedulePage(View):
    items: list[reports.Schedule]
    next: str | None


class BreakerPage(View):
    items: list[reports.Breaker]
    next: str | None


class TablePage(View):
    items: list[reports.Table]
    next: str | None


class RecordPage(View):
    items: list[reports.Record]
    next: str | None


class DiagnosisPage(View):
    items: list[reports.Diagnosis]
    next: str | None


class DeliveryPage(View):
    items: list[reports.Delivery]
    next: str | None


class SecretPage(View):
    items: list[str]
    next: str | None


class Accepted(View):
    """What a webhook's sender is told."""

    id: str
    workflow: str
    status: Status


class Message(Body):
    name: Name
    body: Json = UNSET


Assume = Annotated[
    Literal["applied", "not-applied"] | None,
    Meta(description="What became of the actions in doubt that are left once any `verify` has run."),
]


class Redrive(Body, rename={"patch": "with", "start_from": "from"}):
    patch: Annotated[Json, Meta(description="A JSON Merge Patch on the failed action's parameters.")] = UNSET
    input: Annotated[Json, Meta(description="A JSON Merge Patch on the input.")] = UNSET
    output: Annotated[Json, Meta(description="Of the action in doubt, or the failed step; it is not run.")] = UNSET
    step: Annotated[Name | None, Meta(description="Which action in doubt `output` is for.")] = None
    start_from: Annotated[Name | None, Meta(description="An earlier step, to run anew with all after it.")] = None
    original: Annotated[bool | None, Meta(description="Use the definition that the run had.")] = None
    assume: Assume = None
    preview: Annotated[Name | None, Meta(description="A preview's id. It is refused if that is out of date.")] = None


class RedriveAll(Redrive):
    """Give `group`, `workflow` or `since`, or say `all`."""

    group: Name | None = None
    workflow: Name | None = None
    since: Moment | None = None
    all: bool | None = None
    rate: Annotated[float, Meta(ge=1e-6, description="Starts per second.")] | None = None
    dry_run: bool | None = None


class BulkRedrive(View):
    """Its lists fill when it has ended. `total` is null until the first incident is done."""

    id: str
    project: str
    actor: str
    dry_run: bool
    state: Literal["running", "done", "stopped", "failed"]
    done: int
    total: int | None
    started_at: datetime
    runs: list[Run]
    previews: list[Preview]
    skipped: list[Skipped]
    problem: Problem | None


class BulkRedrivePage(View):
    items: list[BulkRedrive]
    next: str | None


class Rollback(Body):
    assume: Assume = None
    output: Annotated[Json, Meta(description="Of the action in doubt, which then counts as applied.")] = UNSET
    step: Annotated[Name | None, Meta(description="Which action in doubt `output` is for.")] = None
    original: Annotated[bool | None, Meta(description="Use each `undo` as the run had it.")] = None


class RollbackAll(Rollback):
    """Give `group`, `workflow` or `since`, or say `all`."""

    group: Name | None = None
    workflow: Name | None = None
    since: Moment | None = None
    all: bool | None = None
    rate: Annotated[float, Meta(ge=1e-6, description="Starts per second.")] | None = None


class DismissAll(Body):
    """Give `group`, `workflow` or `since`, or say `all`."""

    group: Name | None = None
    workflow: Name | None = None
    since: Moment | None = None
    all: bool | None = None


class BulkResult(View):
    """The incidents as a bulk rollback or dismissal has left them, and those that it was refused for."""

    incidents: list[Incident]
    skipped: list[Skipped]


class Settlement(Body):
    path: Annotated[Name, Meta(description="Of the action, as the incident lists it.")]
    assume: Literal["applied", "not-applied"]
    output: Annotated[Json, Meta(description="With `applied`: the output that later steps and its undo see.")] = UNSET


class Me(View):
    name: str
    role: Role


class SignIn(Body):
    token: Name


class NewToken(Body):
    name: Annotated[str, Meta(pattern=TOKEN_NAME)]
    role: Role


class Token(View):
    name: str
    role: Role
    created_at: datetime


class IssuedToken(Token):
    token: Annotated[str, Meta(description="Shown this once.")]


class TokenPage(View):
    items: list[Token]
    next: str | None


class Findings(View):
    errors: list[Finding]
    warnings: list[Finding]


class Project(View):
    """While it has `errors`, its last good version runs."""

    name: str
    origin: Literal["folder", "deployed"]
    version: str | None
    error_workflow: str | None
    errors: list[Finding]
    warnings: list[Finding]


class ProjectPage(View):
    items: list[Project]
    next: str | None


class Deployment(Body):
    files: Annotated[dict[Name, str], Meta(description="The texts of mendflow.yaml and workflows/**, by path.")]


class Text(View):
    """A definition as it is written. `version` is null for settings that have no file yet."""

    file: str
    text: str
    version: str | None


class Draft(Body):
    text: str


class NewWorkflow(Draft):
    id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$(?!\n)")]


class Edit(Draft):
    version: Annotated[Name | None, Meta(description="Of the text that was edited.")]


class Saved(Text):
    warnings: list[Finding]


class DrillStart(Body):
    test: Annotated[Name | None, Meta(description="Start from the passing tests with this in their name.")] = None
    input: Annotated[Json, Meta(description="Start from this input.")] = UNSET


class GraphqlRequest(msgspec.Struct, rename="camel"):
    query: Annotated[str, Meta(min_length=1, max_length=100_000)]
    variables: dict[str, Json] | None = None
    operation_name: str | None = None


class SecretValue(Body):
    value: str


class Alive(View):
    status: Literal["ok"]
