"""The replies that only a server gives: pages, problems, tokens and the texts of definitions."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta

from mendflow.api.requests.server import Role
from mendflow.api.views.operations import (
    Breaker,
    Delivery,
    Diagnosis,
    GroupWithTrend,
    Record,
    Schedule,
    Table,
    Workflow,
)
from mendflow.api.views.runs import AuditEntry, Incident, Place, Preview, Run, Skipped, Status, View
from mendflow.base.errors import Cause, Finding


class Problem(View):
    """An error, as in RFC 9457. Programs go by `code`."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: list[Finding]
    cause: Cause | msgspec.UnsetType = UNSET  # with RESOURCE_EXHAUSTED: the gate that refused


class RunPage(View):
    items: list[Run]
    next: str | None


class ProjectIncident(Incident):
    project: str


class ProjectGroup(GroupWithTrend):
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
    items: list[Workflow]
    next: str | None


class SchedulePage(View):
    items: list[Schedule]
    next: str | None


class BreakerPage(View):
    items: list[Breaker]
    next: str | None


class TablePage(View):
    items: list[Table]
    next: str | None


class RecordPage(View):
    items: list[Record]
    next: str | None


class DiagnosisPage(View):
    items: list[Diagnosis]
    next: str | None


class DeliveryPage(View):
    items: list[Delivery]
    next: str | None


class SecretPage(View):
    items: list[str]
    next: str | None


class Accepted(View):
    """What a webhook's sender is told."""

    id: str
    workflow: str
    status: Status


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


class BulkResult(View):
    """The incidents as a bulk rollback or dismissal has left them, and those that it was refused for."""

    incidents: list[Incident]
    skipped: list[Skipped]


class Me(View):
    name: str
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


class Text(View):
    """A definition as it is written. `version` is null for settings that have no file yet."""

    file: str
    text: str
    version: str | None


class Saved(Text):
    warnings: list[Finding]


class Alive(View):
    status: Literal["ok"]
