"""The engine as its users see it. `Api` says what each operation means; its logic lies in the folders beside this."""

import dataclasses
import functools
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

import msgspec
from msgspec import UNSET

from mendflow.api import requests, views
from mendflow.api.protocol import Api, HasId, id_of
from mendflow.base import bulky
from mendflow.base.errors import Failure, Refused
from mendflow.base.values import Json
from mendflow.definition.compile import compile_workflow
from mendflow.definition.project import Checked, Project
from mendflow.definition.tree import Workflow
from mendflow.dispatch.contract import News
from mendflow.engine import assembly
from mendflow.engine.background import BackgroundServices
from mendflow.engine.core import Core
from mendflow.engine.definitions import applications, catalog
from mendflow.engine.hosting import Hosting
from mendflow.engine.incidents import lifecycle
from mendflow.engine.opening import Opening
from mendflow.engine.operations import Operations
from mendflow.engine.redrive import bulk, dismissing, rollback, settling
from mendflow.engine.runs import awaiting, caller_answers, commands, control, pending_starts, starting, stuck
from mendflow.engine.views import listings, viewer
from mendflow.store.database import Db
from mendflow.store.lent_connections import LentConnection
from mendflow.store.packing import lies_apart
from mendflow.store.queries import messages

if TYPE_CHECKING:
    from mendflow.actions.builtin.exec import Caller


P = ParamSpec("P")
T = TypeVar("T")
Method = Callable[Concatenate["Engine", P], Coroutine[Any, Any, T]]


def _finding_committed(method: Method[P, T]) -> Method[P, T]:
    """Lets a method find a run whose start the application has committed a moment ago."""

    @functools.wraps(method)
    async def call(self: "Engine", /, *args: P.args, **options: P.kwargs) -> T:
        try:
            return await method(self, *args, **options)
        except Refused as refusal:
            if refusal.code != "NOT_FOUND":
                raise
        await pending_starts.accept_committed(self.core)
        return await method(self, *args, **options)

    return call


class Engine(Api):
    """Runs one project's workflows. Use `async with`; in a script that has no event loop, `with`.

    Args:
        project: The project's folder.
        workflows: Functions with `@mendflow.workflow`, besides the workflows that the folder defines.
        store: Where runs are kept: a SQLite file or a PostgreSQL URL. By default it is `MENDFLOW_STORE`, or else a file
            in the project's `.mendflow/`.
        temporal: The Temporal service that dispatches runs, by default `MENDFLOW_TEMPORAL`.
        background: Also carries on all queued, due and interrupted work while it is open. With False, it advances only
            the runs that its caller asks for.
        schedules: Also does the timed work of a server: schedules, retention and the watchdog.
        worker: With False, it advances no run at all, and leaves them to the store's other processes.
        grace: The seconds that attempts in flight get when it closes. Open runs stay stored.
        actor: The name under which the audit log lists what it does.
    """

    def __init__(
        self,
        project: str | os.PathLike[str] | Project = ".",
        *,
        workflows: Iterable[HasId] = (),
        store: str | os.PathLike[str] | None = None,
        temporal: str | None = None,
        background: bool = True,
        schedules: bool = False,
        worker: bool = True,
        grace: float = 30,
        actor: str = "python",
    ) -> None:
        if schedules and not background:
            raise Refused("`schedules=True` needs `background=True`, or the scheduled runs would only queue")
        given = tuple(workflows)
        if given and isinstance(project, Project):
            raise Refused("`workflows` are added to a project's folder, not to a version that is loaded already")
        self.grace = grace
        self.actor = actor  # who the audit log names
        self._starter: str | None = None  # who its runs were started by; a program's own starts name nobody
        self._largest: int | None = None
        self._shows_input = True
        self._opening = Opening(
            origin=project if isinstance(project, Project) else Path(project).resolve(),
            workflows=given,
            store=os.fspath(store) if store else None,
            temporal=temporal,
            wants_background=background,
            schedules=schedules,
            worker=worker,
        )

    @classmethod
    def deployed(
        cls,
        project: str | Project,
        *,
        store: str | None = None,
        home: str | os.PathLike[str] = ".",
        temporal: str | None = None,
        background: bool = True,
        worker: bool = True,
        grace: float = 30,
        actor: str = "python",
    ) -> Self:
        """An engine for a project with no folder: the name of one in the store, or a version to deploy on opening.

        `home` is where Python modules and the key are looked for, and the store unless another is set.
        """
        folder = Path(home).resolve()
        origin = (
            catalog.as_stored(project, folder)
            if isinstance(project, str)
            else dataclasses.replace(project, folder=folder)
        )
        store = store or os.environ.get("MENDFLOW_STORE") or str(folder / assembly.STATE / assembly.STORE_FILE)
        return cls(
            origin, store=store, temporal=temporal, background=background, worker=worker, grace=grace, actor=actor
        )

    @property
    def core(self) -> Core:
        """The engine's parts. Only code in this package, and tests, use them."""
        return self._opening.require_core()

    @property
    def operations(self) -> Operations:
        """The operator's methods: pauses, schedules, secrets, backups and health."""
        return Operations(self._services, self.actor)

    @property
    def hosting(self) -> Hosting:
        """What the server and the command need beyond the operations."""
        return Hosting(self.core)

    @property
    def background_services(self) -> BackgroundServices:
        """What it runs beside its workflows. Only code in this package, and tests, use them."""
        return self._opening.services

    @property
    def _services(self) -> BackgroundServices:
        _ = self.core  # raises unless the engine is open
        return self.background_services

    def acting_as(self, actor: str) -> Self:
        """The same open engine, with another name in the audit log and as `started_by` of the runs that it starts."""
        view = self._copy()
        view.actor = view._starter = actor
        return view

    def omitting_over(self, largest: int | None) -> Self:
        view = self._copy()
        view._largest = largest
        return view

    def without_input(self) -> Self:
        """The same open engine, whose `show` and `wait` leave a run's input unread and give null for it."""
        view = self._copy()
        view._shows_input = False
        return view

    def deferring_python(self) -> Self:
        """Before it is opened: the workflows in Python are then not imported until the catalog is asked to."""
        self._opening.finds_python = False
        return self

    def _copy(self) -> Self:
        """A server makes one for each request, and `copy.copy` takes eight times as long."""
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        return view

    def _viewer(self, db: Db) -> viewer.Viewer:
        return viewer.Viewer(self.core, db, self._largest)

    async def __aenter__(self) -> Self:
        await self._opening.open(self.actor)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._opening.close(self.grace)

    # Definitions

    async def reload(self) -> Checked:
        """Takes up changed files and Python. From now on, errors in them leave the last good version in use."""
        core = self.core
        core.catalog.keeps_last_good = True
        checked = await core.refresh()
        core.dispatcher.hear(News(due=True))  # a limit may have been raised
        return checked

    async def deploy(self, project: Project) -> None:
        """Makes this version the current one, for an engine from `deployed`."""
        from mendflow.engine.definitions import releases

        await releases.deploy(self.core, project, self.actor)

    async def _definition(self, workflow: str | HasId, dev: bool, fail: Failure | None) -> Workflow:
        known = self.core.catalog
        try:
            definition = await known.workflow(id_of(workflow), or_last_good=known.keeps_last_good)
        except Refused as refusal:
            definition = await applications.find(self.core, id_of(workflow), refusal)
        if fail is not None:
            if not dev:
                raise Refused("An error can be injected only into a development run; add --dev")
            definition = compile_workflow(definition.source | {"fail": msgspec.to_builtins(fail)})
            known.add(definition)
        return definition

    # Runs

    async def run(
        self,
        workflow: str | HasId,
        input: Json = UNSET,
        *,
        key: str | None = None,
        dev: bool = False,
        request: Json = None,
        fail: Failure | None = None,
    ) -> views.Run:
        core, definition = self.core, await self._definition(workflow, dev, fail)
        row, live = await starting.start(
            core,
            definition,
            {} if input is UNSET else input,
            key=key,
            dev=dev,
            request=request,
            linger=True,
            by=self._starter,
        )
        if live is not None and live.ended is not None and self._largest is None:
            is_slow_to_mask = bulky.held and not live.ended.all_clear  # a read from the store moves to a thread
            if is_slow_to_mask or (row.wakes and await core.store.read(lambda db: messages.count_untaken(db, row.id))):
                return await self.wait(row.id)
            run = viewer.just_ended(core, row, live.ended)
            # Only a child's journal may know that a part of the output is a credential.
            is_plain = live.ended.all_clear and not any(map(attrgetter("child"), run.steps or ()))
            return run if is_plain else await self._with_answer(run)
        if live is None and row.faults >= stuck.TRIES:
            await stuck.try_again(core, row)  # the key has found a run from before the code was mended
        return await self.wait(row.id)

    async def start(
        self,
        workflow: str | HasId,
        input: Json = UNSET,
        *,
        key: str | None = None,
        dev: bool = False,
        detach: bool = False,
        connection: object = None,
        request: Json = None,
        fail: Failure | None = None,
    ) -> views.Run:
        """Stores a run and returns it without waiting for its end. A repeated `key` gives the first run.

        With `connection`, of psycopg, SQLAlchemy or Django, the start is a part of that connection's transaction.
        `request` is for the server, which passes a webhook's `headers` and `query` in it.
        """
        core, definition = self.core, await self._definition(workflow, dev, fail)
        if connection is not None:
            lent = connection if isinstance(connection, LentConnection) else LentConnection(connection)
            given = {} if input is UNSET else input
            row, given = await pending_starts.write(core, definition, given, lent, key, dev, request, self._starter)
            return (
                await self._with_answer(await self.show(row.id))
                if row.input
                else viewer.just_accepted(core, row, given)
            )
        detach = detach or self._opening.hands_over
        row, live = await starting.start(
            core,
            definition,
            {} if input is UNSET else input,
            key=key,
            dev=dev,
            detach=detach,
            request=request,
            by=self._starter,
        )
        if live is not None and row.ended_at is None and not lies_apart(row.input):
            return viewer.just_accepted(core, row, await core.unpack(row.input))
        run = await listings.run(core, row.id, self._largest, None, with_input=self._shows_input, explained=False)
        return await self._with_answer(run)

    async def exec(
        self, name: str, command: Sequence[str], *, caller: "Caller | None" = None, wait: bool = True
    ) -> views.Run:
        """Runs a program, in this folder and environment, as a workflow that has no file. `caller` has its streams."""
        return await (self.wait if wait else self.show)(
            await commands.start(self.core, name, command, caller, self._starter)
        )

    @_finding_committed
    async def wait(self, run: str, *, last_steps: int | None = None) -> views.Run:
        if not self._opening.background:
            await starting.warn_if_held(self.core, run)
        await awaiting.ending_of(self.core, run, or_stuck=True)
        return await self._with_answer(await self.show(run, last_steps=last_steps))

    async def _with_answer(self, run: views.Run) -> views.Run:
        if run.output is not None:
            run.output = None  # a large one is not held twice
            run.output = await caller_answers.output(self.core, run.id, self._largest)
        return run

    async def idle(self) -> None:
        await self._services.idle()

    async def drain(self, wait: float = 0, *, on_end: Callable[[str], None] | None = None) -> list[views.Run]:
        from mendflow.engine import draining

        ended = await draining.drain(self._services, wait, on_end)
        return await self.core.store.read(lambda db: [*map(self._viewer(db).listed, ended)], heavy=True)

    @_finding_committed
    async def show(self, run: str, *, last_steps: int | None = None) -> views.Run:
        return await listings.run(self.core, run, self._largest, last_steps, with_input=self._shows_input)

    @_finding_committed
    async def outline(self, run: str) -> list[views.Place]:
        return viewer.outline(await self.hosting.definition_of(run))

    async def runs(self, **filters: Unpack[requests.RunFilter]) -> list[views.Run]:
        await pending_starts.accept_committed(self.core)
        return await listings.runs(self.core, self._largest, **filters)

    @_finding_committed
    async def signal(self, run: str, name: str, body: Json = None, *, key: str | None = None) -> views.Run:
        _, row = await control.send(self.core, run, name, body, self.actor, key)
        return await self.core.store.read(lambda db: self._viewer(db).listed(self.core.run(db, row.id)))

    @_finding_committed
    async def signal_all(
        self, labels: Mapping[str, str], name: str, body: Json = None, *, key: str | None = None
    ) -> list[views.Run]:
        from mendflow.engine.runs import signals

        core = self.core
        told = await signals.send(core, labels, name, body, self.actor, key)
        return await core.store.read(lambda db: [self._viewer(db).listed(core.run(db, id)) for id in told], heavy=True)

    @_finding_committed
    async def update(self, run: str, name: str, body: Json = None) -> views.Reply:
        return await control.update(self.core, run, name, body, self.actor)

    @_finding_committed
    async def cancel(self, run: str) -> views.Run:
        return await self.show((await control.request(self.core, run, "cancel", self.actor)).id)

    @_finding_committed
    async def terminate(self, run: str) -> views.Run:
        return await self.show((await control.request(self.core, run, "terminate", self.actor)).id)

    # Incidents

    async def incident(self, incident: str) -> views.Incident:
        core = self.core
        return await core.store.read(lambda db: viewer.incident(core, lifecycle.get(core, db, incident)))

    async def incidents(self, **filters: Unpack[requests.IncidentFilter]) -> list[views.Incident]:
        return await listings.incidents(self.core, **filters)

    async def groups(self, *, all: bool = False, limit: int | None = None, trend: bool = False) -> list[views.Group]:
        return await listings.groups(self.core, all=all, limit=limit, trend=trend)

    async def preview(self, incident: str, **options: Unpack[requests.RedriveOptions]) -> views.Preview:
        from mendflow.engine.redrive import kinds

        kind, asked = await kinds.for_request(self.core, incident, requests.Redrive(**options))
        return await kind.preview(self.core, incident, asked)

    async def redrive(
        self, incident: str, *, wait: bool = True, **options: Unpack[requests.RedriveOptions]
    ) -> views.Run:
        from mendflow.engine.redrive import kinds

        run = await kinds.redrive(self.core, incident, requests.Redrive(**options), self.actor, wait=wait)
        return await (self.wait if wait else self.show)(run)

    async def redrive_all(
        self, **options: Unpack[requests.RedriveAllOptions]
    ) -> list[views.Run | views.Preview | views.Skipped]:
        from mendflow.engine.redrive import kinds

        return await kinds.redrive_all(self.core, self.actor, self._largest, self.wait, **options)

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
        await settling.settle(self.core, incident, action, assume, output, self.actor, revision)
        return await self.incident(incident)

    async def rollback(self, incident: str, **options: Unpack[requests.RollbackOptions]) -> views.Incident:
        if not (asked := requests.Rollback(**options)).original:
            await self.core.refresh()
        await rollback.request(self.core, incident, asked, self.actor)
        return await self.incident(incident)

    async def rollback_all(
        self, **options: Unpack[requests.RollbackAllOptions]
    ) -> list[views.Incident | views.Skipped]:
        return await bulk.roll_back(self.core, self.actor, **options)

    async def dismiss(self, incident: str, *, revision: str | None = None) -> views.Incident:
        await dismissing.dismiss(self.core, incident, self.actor, revision)
        return await self.incident(incident)

    async def dismiss_all(self, **options: Unpack[requests.DismissAllOptions]) -> list[views.Incident | views.Skipped]:
        return await bulk.dismiss(self.core, self.actor, **options)

    async def audit(
        self, *, subject: str | None = None, limit: int = 100, before: str | None = None
    ) -> list[views.AuditEntry]:
        return await listings.audit_entries(self.core, subject=subject, limit=limit, before=before)
