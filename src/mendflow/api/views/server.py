"""The replies that only a server gives: pages, problems, tokens and the texts of definitions."""

from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta

from mendflow.api.requests.server import Role
from mendflow.api.views.operations import (
    Breaker,
    Channel,
    Delivery,
    Diagnosis,
    GroupWithTrend,
    Record,
    Schedule,
    Slot,
    Table,
    Workflow,
)
from mendflow.api.views.runs import AuditEntry, Doubt, Incident, Place, Preview, Run, Skipped, Status, View
from mendflow.base.errors import Cause, Finding
from mendflow.base.values import Json

_Item = TypeVar("_Item")


class Problem(View):
    """An error, as in RFC 9457. Programs go by `code`."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: list[Finding]
    cause: Cause | msgspec.UnsetType = UNSET  # with RESOURCE_EXHAUSTED: the gate that refused


class Page(View, Generic[_Item]):
    """A part of a list. Each kind has a class of its own, which names it in the OpenAPI description."""

    items: list[_Item]
    next: str | None


class RunPage(Page[Run]):
    """A page of runs. `next` is the cursor for the following page, or null."""


class ProjectIncident(Incident):
    """An incident with the name of its project."""

    project: str


class Question(Doubt):
    """An action in doubt, with all that a person needs in order to answer for it."""

    parameters: Json
    has_verify: bool  # without an answer, its `verify` runs first
    is_repeatable: bool  # without an answer, a redrive runs it again under the same key
    is_in_undo: bool  # a rollback then runs it again if it did not happen
    read_in_redrive: str | None  # what reads its output, which an answer of `applied` must then give
    read_in_rollback: str | None
    output: Json = UNSET  # the one that its answer gave


class IncidentDetails(View):
    """What a redrive or a rollback of an incident would act on."""

    scope: str | None  # the parked item, branch, route or step; null for the whole run
    questions: list[Question]


class ProjectGroup(GroupWithTrend):
    """An incident group with the name of its project."""

    project: str


class IncidentPage(Page[ProjectIncident]):
    """A page of incidents."""


class GroupPage(Page[ProjectGroup]):
    """A page of incident groups."""


class AuditPage(Page[AuditEntry]):
    """A page of the audit log."""


class PlacePage(Page[Place]):
    """A page of the steps in a run's definition."""


class WorkflowPage(Page[Workflow]):
    """A page of workflows."""


class Backfill(View):
    """The slots of a backfill, oldest first."""

    slots: list[Slot]


class SchedulePage(Page[Schedule]):
    """A page of schedules."""


class BreakerPage(Page[Breaker]):
    """A page of circuit breakers."""


class TablePage(Page[Table]):
    """A page of the datastore's tables."""


class RecordPage(Page[Record]):
    """A page of one table's records."""


class DiagnosisPage(Page[Diagnosis]):
    """A page of the findings of `doctor`."""


class ChannelPage(Page[Channel]):
    """A page of notification channels."""


class DeliveryPage(Page[Delivery]):
    """A page of the channels' answers to a test message."""


class SecretPage(Page[str]):
    """A page of the stored secrets' names."""


class Accepted(View):
    """What a webhook's sender is told."""

    id: str
    workflow: str
    status: Status


class BulkCounts(View):
    """What has become of a bulk redrive's incidents so far. Each is counted once."""

    mended: int  # the new run has completed
    failed: int  # it has failed, parked work or is stuck
    waiting: int  # it is queued, or waits for a retry, a timer or a message
    running: int
    cancelled: int  # or terminated
    skipped: int
    left: int  # not reached


class Unmended(View):
    """An incident of a bulk redrive that was skipped, or whose new run has not completed."""

    incident: str
    run: str | None
    outcome: Status | Literal["stuck", "skipped"]
    reason: str | None  # the error, or why it was skipped
    in_doubt: list[str]


class BulkRedrive(View):
    """A bulk redrive's progress. It is `running` until each incident is skipped or its new run has ended."""

    id: str
    project: str
    actor: str
    dry_run: bool
    state: Literal["running", "done", "stopped"]
    done: int
    total: int
    started_at: datetime
    counts: BulkCounts
    unmended: list[Unmended]  # the first 200
    # The results, once it is no longer running.
    runs: list[Run]
    previews: list[Preview]
    skipped: list[Skipped]
    group: str | None = None  # if it was started for one
    keep_going: bool = False  # even if the first ten all fail again
    stopped_by: str | None = None
    stopped_at: datetime | None = None
    reason: str | None = None  # why it stopped by itself


class BulkRedrivePage(Page[BulkRedrive]):
    """A page of bulk redrives."""


class BulkResult(View):
    """The incidents as a bulk rollback or dismissal has left them, and those that it was refused for."""

    incidents: list[Incident]
    skipped: list[Skipped]


class Me(View):
    """The caller's token name and role."""

    name: str
    role: Role


class Token(View):
    """An access token, without its value."""

    name: str
    role: Role
    created_at: datetime


class IssuedToken(Token):
    """A new access token, with its value."""

    token: Annotated[str, Meta(description="Shown this once.")]


class TokenPage(Page[Token]):
    """A page of access tokens."""


class Findings(View):
    """The errors and warnings that checking a definition has found."""

    errors: list[Finding]
    warnings: list[Finding]


class Project(View):
    """A project on this server. While it has `errors`, its last good version runs."""

    name: str
    origin: Literal["folder", "deployed"]
    version: str | None
    error_workflow: str | None
    errors: list[Finding]
    warnings: list[Finding]


class ProjectPage(Page[Project]):
    """A page of projects."""


class Text(View):
    """A definition as it is written. `version` is null for settings that have no file yet."""

    file: str
    text: str
    version: str | None


class Saved(Text):
    """A definition as it was saved, with any warnings about it."""

    warnings: list[Finding]
    held_up: list[Finding]  # errors in other files that keep it from being used; until then the old version runs


class Alive(View):
    """The reply of a server that is up."""

    status: Literal["ok"]
