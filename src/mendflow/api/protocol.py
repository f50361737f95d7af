"""The operations, each with its signature and its meaning. `Engine` carries them out, and `Client` asks a server to."""

import os
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Protocol, Self, Unpack

from msgspec import UNSET

from mendflow.api import requests, views
from mendflow.base.errors import Failure
from mendflow.base.values import Json


class HasId(Protocol):
    """A function that `@mendflow.workflow` has made a workflow."""

    @property
    def id(self) -> str: ...


def id_of(workflow: str | HasId) -> str:
    """The id of a workflow that a caller gave by its id or as its function."""
    if not isinstance(id := getattr(workflow, "id", workflow), str):
        raise TypeError(f"A workflow is given by its id, or as a function with `@mendflow.workflow`, not {workflow!r}")
    return id


class Api(Protocol):
    """What both `Engine` and `Client` do. A request that is not carried out raises `Refused`."""

    @property
    def operations(self) -> "OperationsApi":
        """What an operator asks of the project."""

    def omitting_over(self, largest: int | None) -> Self:
        """The same open object, whose runs show `{"$omitted": BYTES}` for each value of more than that many bytes.

        Such a value is not read at all. None of 4,096 bytes or less is left out.
        """

    # Runs

    async def run(
        self,
        workflow: str | HasId,
        input: Json = UNSET,
        *,
        key: str | None = None,
        dev: bool = False,
        fail: Failure | None = None,
    ) -> views.Run:
        """Starts a run and waits for its end. A failed run is returned, not raised.

        Args:
            workflow: The workflow's id, or its function.
            input: The run's input, `{}` by default.
            key: Makes the start safe to repeat: a second start with this key gives the first run.
            dev: Marks it as a development run.
            fail: In a development run, makes the action `fail.step` raise this error instead of acting.
        """

    async def start(
        self,
        workflow: str | HasId,
        input: Json = UNSET,
        *,
        key: str | None = None,
        dev: bool = False,
        detach: bool = False,
        fail: Failure | None = None,
    ) -> views.Run:
        """Starts a run, and returns as soon as it is on disk. It takes the arguments of `run`.

        With `detach`, the run is only queued. A start that a limit refuses raises `Exhausted`.
        """

    async def wait(self, run: str, *, last_steps: int | None = None) -> views.Run:
        """Waits until the run has ended, or is stuck. Its `output` is masked less strictly than by `show`."""

    async def idle(self) -> None:
        """Waits until nothing is queued or running, handlers and notifications included."""

    async def drain(self, wait: float = 0, *, on_end: Callable[[str], None] | None = None) -> list[views.Run]:
        """Carries on work until nothing more is due within `wait` seconds. Gives the runs that it ended."""

    async def show(self, run: str, *, last_steps: int | None = None) -> views.Run:
        """Gives a run with its steps. Inside loops, `last_steps` keeps only the latest, and the first problems."""

    async def outline(self, run: str) -> list[views.Place]:
        """Lists the steps of the definition that the run has, in the order written."""

    async def runs(self, **filters: Unpack[requests.RunFilter]) -> list[views.Run]:
        """Lists runs, newest first, without their steps and handlers."""

    async def signal(self, run: str, name: str, body: Json = None, *, key: str | None = None) -> views.Run:
        """Stores a message for the run, once for each `key`. Returns the run without its steps, which may be many."""

    async def signal_all(
        self, labels: Mapping[str, str], name: str, body: Json = None, *, key: str | None = None
    ) -> list[views.Run]:
        """Stores a message for every open run that has the labels, and gives those. It is refused if there is none.

        With a repeated `key`, nothing more is stored, and it gives the same runs.
        """

    async def update(self, run: str, name: str, body: Json = None) -> views.Reply:
        """Sends a message and waits for the run to handle it. A rejection is returned as `error`."""

    async def cancel(self, run: str) -> views.Run:
        """Asks for a rollback and an end. `wait` gives the run once that is done."""

    async def terminate(self, run: str) -> views.Run:
        """Asks for an end at once, with no undo and no `finalize`."""

    # Incidents

    async def incident(self, incident: str) -> views.Incident:
        """Gives one incident."""

    async def incidents(self, **filters: Unpack[requests.IncidentFilter]) -> list[views.Incident]:
        """Lists the open incidents, oldest first."""

    async def groups(self, *, all: bool = False, limit: int | None = None, trend: bool = False) -> list[views.Group]:
        """Counts incidents by cause, the largest group first. With `trend`, each is a `GroupWithTrend`."""

    async def preview(self, incident: str, **options: Unpack[requests.RedriveOptions]) -> views.Preview:
        """Lists what `redrive` would keep, run and repeat. It changes nothing."""

    async def redrive(
        self, incident: str, *, wait: bool = True, **options: Unpack[requests.RedriveOptions]
    ) -> views.Run:
        """Starts a new run from the failed step on. For missed slots it gives the last of their runs."""

    async def redrive_all(
        self, **options: Unpack[requests.RedriveAllOptions]
    ) -> list[views.Run | views.Preview | views.Skipped]:
        """Redrives each open incident that matches, at most `rate` a second."""

    async def settle(
        self,
        incident: str,
        action: str,
        /,
        *,
        assume: requests.Assumption,
        output: Json = UNSET,
        revision: str | None = None,
    ) -> views.Incident:
        """Says whether the action in doubt at that path took effect. Nothing is run; a later answer replaces this."""

    async def rollback(self, incident: str, **options: Unpack[requests.RollbackOptions]) -> views.Incident:
        """Runs the undo steps that are still owed, then dismisses. If one fails, the incident stays open."""

    async def rollback_all(
        self, **options: Unpack[requests.RollbackAllOptions]
    ) -> list[views.Incident | views.Skipped]:
        """Rolls back each open incident that matches, at most `rate` a second."""

    async def dismiss(self, incident: str, *, revision: str | None = None) -> views.Incident:
        """Gives an incident up. Nothing is undone. With a `revision`, it is refused if the incident has changed."""

    async def dismiss_all(self, **options: Unpack[requests.DismissAllOptions]) -> list[views.Incident | views.Skipped]:
        """Gives up each open incident that matches. Nothing is undone."""

    async def audit(
        self, *, subject: str | None = None, limit: int = 100, before: str | None = None
    ) -> list[views.AuditEntry]:
        """Lists what people and remediation workflows did to runs and incidents, newest first."""


class OperationsApi(Protocol):
    """What both `engine.operations` and `client.operations` do."""

    async def workflows(self) -> list[views.Workflow]:
        """Lists the workflows, each with its triggers, pause, open incidents and last run."""

    async def schedules(self) -> list[views.Schedule]:
        """Lists the schedules, each with its next times and its counts of missed and skipped slots."""

    async def backfill(
        self,
        workflow: str,
        since: float,
        until: float,
        *,
        dry_run: bool = False,
        again: bool = False,
        detach: bool = False,
    ) -> list[views.Slot]:
        """Queues a run for each past slot between two Unix times, both included, and lists the slots.

        One that has succeeded runs only with `again`. One with an open run or incident is left alone.
        """

    async def breakers(self) -> list[views.Breaker]:
        """Lists the circuit breakers."""

    async def probe(self, host: str) -> views.Probe:
        """Finds out now whether an open breaker's host is back: by a call that waits, or else by a HEAD request."""

    async def pause(self, workflow: str) -> views.Workflow:
        """Pauses a workflow: its new runs queue, and those that have begun go on."""

    async def unpause(self, workflow: str) -> views.Workflow:
        """Lets a paused workflow's queued runs start."""

    async def start_bulk_redrive(self, **options: Unpack[requests.BulkRedriveOptions]) -> "views.BulkRedrive":
        """Stores a redrive of the open incidents that match now. It goes on without its caller, and after a restart.

        It stops by itself if the first ten all fail again, unless `keep_going` is set.
        """

    async def bulk_redrive(self, id: str, *, wait: float = 0, results: bool = True) -> "views.BulkRedrive":
        """Gives it once it has ended, or after `wait` seconds. `results` fills `runs` and `skipped` then."""

    async def bulk_redrives(self, *, all: bool = False) -> "list[views.BulkRedrive]":
        """Lists the stored bulk redrives that are running, and with `all` the latest 20 too, oldest first."""

    async def stop_bulk_redrive(self, id: str) -> "views.BulkRedrive":
        """Lets it start no more runs. Those that have begun go on."""

    async def take_group(self, group: str, *, over: bool = False) -> views.Triage:
        """Says that the caller looks after a group of incidents. Without `over`, it is refused if someone else does."""

    async def release_group(self, group: str) -> views.Triage:
        """Leaves a group to anyone."""

    async def note_group(self, group: str, text: str) -> views.Triage:
        """Replaces a group's note, of up to 2,000 characters. An empty text removes it."""

    async def mute_group(self, group: str, seconds: float) -> views.Triage:
        """Keeps a group's failures from the channels for up to 3 days. Then they get the count. Error workflows run."""

    async def unmute_group(self, group: str) -> views.Triage:
        """Ends a group's mute now."""

    async def tables(self) -> list[views.Table]:
        """Lists the datastore's tables, each with its number of records."""

    async def records(
        self,
        table: str,
        after: str | None = None,
        limit: int = 100,
        *,
        key: str | None = None,
        field: str | None = None,
    ) -> list[views.Record]:
        """Lists a table's records by key. `after` is the last key of the page before.

        `key` keeps those whose key begins so, and `field`, as `NAME=VALUE`, those that have that value.
        """

    async def secrets(self) -> list[str]:
        """Lists the names of the stored secrets."""

    async def set_secret(self, name: str, value: str) -> None:
        """Stores a secret, encrypted, in place of any with that name."""

    async def delete_secret(self, name: str) -> None:
        """Removes a secret."""

    async def backup(self, path: str | os.PathLike[str]) -> views.Backup:
        """Copies the whole store, as of one moment, to a new file on the caller's machine."""

    async def prune(self) -> views.Pruned:
        """Removes what is older than `limits.retention` and no longer needed."""

    async def health(self) -> views.Health:
        """Says whether the store, the timers and the dispatcher are working, and why not."""

    async def doctor(self) -> list[views.Diagnosis]:
        """Checks the project, the settings, the store and the services, and says how to fix each problem."""

    async def channels(self) -> list[views.Channel]:
        """Lists the notification channels."""

    async def test_notifications(self, entry: int | None = None) -> list[views.Delivery]:
        """Sends a message that is marked as a test to each channel, or to those of one entry, and gives the answers."""

    def events(self) -> AsyncGenerator[views.Event, None]:
        """Yields changes of runs and incidents, whichever process makes them. Close it with `contextlib.aclosing`."""
