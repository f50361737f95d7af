"""What the engine shows of runs and incidents, in Python and as JSON. Secrets are masked."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from mendflow.base.errors import Failure, Kind
from mendflow.base.values import Json, to_builtins

Status = Literal["queued", "running", "waiting", "completed", "warning", "failed", "cancelled", "terminated"]
StepRole = Literal["step", "handler", "undo", "finalize", "message", "verify", "remind"]
Resolution = Literal["redriven", "recovered", "rolled_back", "cancelled", "dismissed"]
# What holds a run back: first its keys, then the other gates, then its own steps.
WaitsFor = Literal[
    "key",
    "parked_work",
    "quiet",
    "unpause",
    "release",
    "cost_cap",
    "earlier_run",
    "workflow_permit",
    "permit",
    "start_time",
    "process",
    "repair",
    "message",
    "child",
    "operation",
    "retry",
    "host",
    "timer",
]


class View(msgspec.Struct, gc=False):
    """The base of all replies. Fields can be read as attributes, or by key as in the JSON."""

    def __getitem__(self, name: str) -> Json:
        if name not in self.__struct_fields__:
            raise KeyError(name)
        return getattr(self, name)

    def to_json(self) -> dict[str, Json]:
        """The view as plain maps and lists."""
        fields: dict[str, Json] = to_builtins(self)
        return fields


class Error(View):
    """A failure, with the step at which it happened and its chain of causes."""

    type: str
    kind: Kind
    message: str
    retryable: bool
    details: Json
    stack: str | None
    step: str | None
    path: str | None
    attempts: int
    outcome_unknown: bool
    cause: "Error | None"
    idempotency_key: str | None  # of the action that failed
    directive: str | UnsetType = UNSET  # in a run's `errors`: how it was handled

    @classmethod
    def of(cls, failure: Failure) -> "Error":
        """The view of a failure and its causes. It masks nothing."""
        return cls(
            failure.type,
            failure.kind,
            failure.message,
            failure.retryable,
            failure.details,
            failure.stack,
            failure.step,
            failure.path,
            failure.attempts,
            failure.outcome_unknown,
            cls.of(failure.cause) if failure.cause else None,
            failure.idempotency_key,
        )


class LogLine(View):
    """A line that an action logged during an attempt."""

    at: Json
    level: str
    message: Json


class Attempt(View):
    """One try of a step's action or call."""

    started_at: datetime
    ended_at: datetime | None
    error: Error | None
    logs: list[LogLine]


class Step(View):
    """One execution of a step. Inside loops, `path` has the indexes too, as in `send[3]`."""

    id: str
    path: str
    status: Literal["running", "waiting", "completed", "failed", "skipped", "cancelled", "undone"]
    output: Json
    error: Error | None
    attempts: list[Attempt]
    input: Json  # an action's or call's parameters
    started_at: datetime
    ended_at: datetime | None
    directive: str | None  # how its error was settled
    waits_until: datetime | None
    child: str | None  # a call's run
    role: StepRole
    because_of: str | None  # unless the role is `step`: the id of the step that it ran for; null for the workflow


class Pending(View):
    """A step that is between attempts or in a later one, or whose Nexus operation has started and not ended."""

    path: str
    state: Literal["Scheduled", "BackingOff", "Started", "CancelRequested"]
    attempt: int  # the one under way, or the next
    next_attempt_schedule_time: datetime | None
    last_attempt_failure: Error | None
    operation_token: str | None


class UnreadMessage(View):
    """A message that was sent to a run, and that no wait has taken."""

    name: str
    body: Json
    sent_at: datetime


class Place(View):
    """Where a step lies in its workflow."""

    id: str
    kind: str
    parent: str | None  # the step that holds it
    aside: bool  # it stands directly in a handler, an `undo` or a `finalize`
    has_undo: bool


class Doubt(View):
    """An action of which nobody knew whether it took effect, and the answer once there is one."""

    path: str
    run: str | None  # the run that it belongs to, which may be a child of the incident's
    idempotency_key: str | None
    answer: Literal["applied", "not-applied"] | None
    answered_by: Literal["person", "verify", "attempt"] | None


class Incident(View):
    """A failure or a stall that stays open until it is redriven, recovers or is dismissed."""

    id: str
    kind: Literal["failed", "incomplete", "missed", "overdue", "stuck"]
    state: Literal["open", "retrying", "resolved", "dismissed"]
    group: str
    workflow: str
    run: str | None
    step: str | None
    path: str | None
    error: Error
    in_doubt: list[str]  # the paths of the doubts that have no answer
    doubts: list[Doubt]
    undo_failed: bool  # its run's or a child's; a redrive is refused, and a rollback tries the undo again
    created_at: datetime
    retry_at: datetime | None  # of the next automatic redrive
    closed_at: datetime | None
    resolution: Resolution | None  # what closed it
    busy_with: str | None  # the run that is redriving it or rolling it back
    labels: dict[str, str]  # of its run, and of the top-level run if that is another
    revision: str  # it changes with the incident; a request that names an earlier one is refused


class Triage(View):
    """Who has taken a group, its note and its mute. They end with the group's last open incident."""

    taken_by: str | None = None
    taken_at: datetime | None = None
    note: str | None = None
    noted_by: str | None = None
    noted_at: datetime | None = None
    muted_by: str | None = None
    muted_until: datetime | None = None
    muted_failures: int = 0  # since the mute began


class Group(View):
    """The incidents that have the same cause, with the error of the latest."""

    group: str
    count: int
    kind: str
    workflow: str
    step: str | None
    type: str
    message: str
    first_at: datetime
    last_at: datetime
    latest: str  # an incident's id
    triage: Triage


class Run(View):
    """One execution of a workflow. `error` is what ended it, and `errors` are those that it handled."""

    id: str
    project: str
    workflow: str
    version: str
    status: Status
    input: Json
    output: Json
    error: Error | None
    errors: list[Error]
    incidents: list[Incident]
    parent: str | None
    error_handler_for: str | None
    redrive_of: str | None
    is_dev: bool
    labels: dict[str, str]
    started_at: datetime
    ended_at: datetime | None
    concurrency_key: str | None = None  # under `concurrency` or `sequential`; a confidential run shows no key
    debounce_key: str | None = None
    starts: int = 1  # how many starts it stands for, under `debounce`
    waits_for: WaitsFor | None = None  # a list of runs, and the answer to a start, know only the first three
    waiting_with: int | None = None  # how many others wait in the same line, counted up to 10,000
    begins_at: datetime | None = None  # when it waits for quiet or its start time; another start may put it off
    stopping: Literal["cancelling", "terminating"] | None = None  # it was asked to, and has not ended yet
    started_by: str | None = None  # who started it by hand: a token's name, or the user of the command
    # Lists of runs leave these out.
    steps: list[Step] | UnsetType = UNSET
    steps_left_out: int | UnsetType = UNSET  # about how many, if `last_steps` left out any
    pending: list[Pending] | UnsetType = UNSET
    awaited_messages: list[str] | UnsetType = UNSET  # the names that its steps wait for now
    unread_messages: list[UnreadMessage] | UnsetType = UNSET  # the oldest 20
    unread_count: int | UnsetType = UNSET
    handlers: "list[Run] | UnsetType" = UNSET
    redrives: list[str] | UnsetType = UNSET
    edits: Json = UNSET  # the options of the redrive that made it


class Preview(View):
    """What a redrive would do, by path."""

    incident: str
    workflow: str
    kept: list[str]  # finished, and not run again
    run: list[str]  # failed or never started
    repeated: list[str]  # ran before, or may have
    id: str | None = None  # a redrive that names it is refused once the incident or the definition has changed
    to_verify: list[str] = []  # in doubt, and their `verify` runs first
    in_doubt: list[str] = []  # a person must settle these first
    passed_over: list[str] = []  # calls that a body made after its error; the redrive needs `from` or `pass_over`
    notes: list[str] = []  # on edits that change nothing that will run


class Skipped(View):
    """An incident that a bulk command left alone, and why."""

    incident: str
    reason: str


class Reply(View):
    """A run's answer to an update: its output, or the error that rejected it."""

    output: Json = UNSET
    error: Error | UnsetType = UNSET


class AuditEntry(View):
    """Who did what to which run, incident or other subject, and when."""

    id: str
    at: datetime
    actor: str
    action: str
    subject: str
    details: Json
