"""What the engine tells those who operate it: of schedules, gates, stored data and its own health."""

from datetime import datetime
from typing import Literal

import msgspec

from mendflow.api.views.runs import Group, Status, View
from mendflow.base.values import Json


class GroupWithTrend(Group):
    """An incident group with its hourly counts for the last day."""

    trend: list[int]  # new incidents in each of the last 24 hours, oldest first


class Workflow(View):
    """A workflow's state at a glance: its triggers, pause, open incidents and last run."""

    id: str
    name: str
    triggers: list[str]  # their kinds
    enabled: bool
    paused: bool
    open_incidents: int
    last_run: str | None
    last_status: Status | None


class Schedule(View):
    """A schedule trigger, with its next times and its counts of missed and skipped slots."""

    workflow: str
    cron: str | None
    every: float | None
    timezone: str
    overlap: str
    enabled: bool
    next: list[datetime]
    last_at: datetime | None  # the latest slot that started a run
    missed: int  # ever, as is `skipped`
    skipped: int
    still_missed: int = 0  # those that have had no run since, and were not dismissed
    incidents: list[str] = msgspec.field(default_factory=list)  # the open ones about its missed slots


class Slot(View):
    """One of a schedule's past times, and what a backfill does about it."""

    at: datetime
    run: str | None  # the new run; or, if it is skipped, its latest one unless that was pruned
    skipped: Literal["succeeded", "open", "incident"] | None  # why it gets no new run


class Breaker(View):
    """The circuit breaker of a host or a Nexus endpoint. While it is open, calls wait for a probe to succeed."""

    host: str
    state: Literal["closed", "open"]
    failures: int  # in a row
    opened_at: datetime | None
    probe_at: datetime | None  # from then on, the next call is the probe
    probe: Literal["later", "next_call", "under_way"] | None = None  # null while it is closed


class Probe(View):
    """What came of probing a breaker. `probing` means that a run's own call is finding out."""

    host: str
    outcome: Literal["closed", "open", "probing"]
    answer: str


class Table(View):
    """A datastore table and its number of records."""

    name: str
    count: int


class Record(View):
    """A datastore record. `data` is null if a confidential run wrote it."""

    key: str
    data: Json


class Response(View):
    """What a `respond` step says to a waiting webhook."""

    status: int
    headers: dict[str, str]
    body: Json


class Event(View):
    """A run or an incident has a new status. `sync` comes first, and after events were dropped: read lists anew."""

    type: Literal["run", "incident", "sync"]
    project: str
    id: str | None = None
    workflow: str | None = None
    status: str | None = None


class Health(View):
    """Whether the engine is working, and the reasons if it is not."""

    ok: bool
    reasons: list[str]


class Diagnosis(View):
    """One finding of `doctor`, with what to do about it."""

    check: str
    level: Literal["ok", "warning", "error"]
    message: str
    remedy: str | None = None


class Channel(View):
    """Where an entry under `notifications` sends its messages. Its address is left out, as that is often a secret."""

    entry: int  # its place under `notifications`, from 1
    channel: str  # email, slack, telegram or webhook
    events: list[str]
    rule: str | None  # in words
    workflows: list[str] | None  # null for all


class Delivery(View):
    """How a channel answered a test message."""

    entry: int  # its place under `notifications`, from 1
    channel: str  # email, slack, telegram or webhook
    ok: bool
    answer: str


class Backup(View):
    """The file that a backup was written to, and its size."""

    path: str
    bytes: int


class Pruned(View):
    """How many runs and incidents retention has deleted."""

    runs: int
    incidents: int
