"""The engine as its users see it. The command line and the server are thin fronts on these methods."""

import asyncio
import copy
import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
from msgspec import UNSET

from mendflow.api import views
from mendflow.base.errors import Failure, Refused
from mendflow.base.values import Json, decode
from mendflow.definition.compile import compile_workflow
from mendflow.definition.project import Checked, Project
from mendflow.definition.tree import Workflow
from mendflow.dispatch.contract import News
from mendflow.engine import assembly
from mendflow.engine.background import BackgroundServices
from mendflow.engine.core import Core
from mendflow.engine.definitions import catalog
from mendflow.engine.incidents import lifecycle
from mendflow.engine.limits import claims
from mendflow.engine.maintenance import garbage_collector, open_files
from mendflow.engine.notifications import resending
from mendflow.engine.redrive import bulk, requests, rollback, settling
from mendflow.engine.redrive.requests import Options
from mendflow.engine.redrive.settling import Assumption
from mendflow.engine.runs import caller_answers, commands, control, starting, stuck
from mendflow.engine.views import viewer
from mendflow.store.database import Db
from mendflow.store.packing import lies_apart
from mendflow.store.queries import audit, incidents, journal, runs, timers
from mendflow.store.queries.runs import RunRow

if TYPE_CHECKING:
    from mendflow.actions.builtin.exec import Caller
    from mendflow.engine.operations import Operations


class Engine:
    """Runs one project's workflows. Use `async with`; in a script that has no event loop, `with`.

    With `background`, it also carries on all queued, due and interrupted work while it is open. Without, it advances
    only the runs that its caller asks for. Closing gives attempts in flight `grace` seconds; open runs stay stored.
    """

    def __init__(
        self,
        project: str | os.PathLike[str] | Project = ".",
        *,
        store: str | os.PathLike[str] | None = None,
        temporal: str | None = None,
        background: bool = True,
        grace: float = 30,
        actor: str = "python",
    ) -> None:
        self.grace = grace
        self.actor = actor  # who the audit log names
        self._largest: int | None = None
        self._shows_input = True
        self._origin = project if isinstance(project, Project) else Path(project).resolve()
        self._store = store and os.fspath(store)
        self._background = background
        self._temporal = temporal
        self._core: Core | None = None
        self.background_services: BackgroundServices

    @classmethod
    def deployed(
        cls, project: str | Project, *, store: str | None = None, home: str | os.PathLike[str] = ".", **options: Any
    ) -> Self:
        """On a project that has no folder: a name in the store, or a version that opening deploys.

        `home` is where Python modules and the key are looked for, and the store unless another is set.
        """
        folder = Path(home).resolve()
        origin = (
            catalog.as_stored(project, folder)
            if isinstance(project, str)
            else dataclasses.replace(project, folder=folder)
        )
        store = store or os.environ.get("MENDFLOW_STORE") or str(folder / assembly.STATE / assembly.STORE_FILE)
        return cls(origin, store=store, **options)

    @property
    def core(self) -> Core:
        if self._core is None:
            raise RuntimeError("The engine is not open: use `async with Engine(...)` or `with Engine(...)`")
        return self._core

    @property
    def operations(self) -> "Operations":
        from mendflow.engine.operations import Operations

        _ = self.core
        return Operations(self.background_services, self.actor)

    def acting_as(self, actor: str) -> Self:
        """The same open engine, with another name in the audit log."""
        view = copy.copy(self)
        view.actor = actor
        return view

    def omitting_over(self, largest: int | None) -> Self:
        """The same open engine, whose runs show `{"$omitted": BYTES}` for each value of more than that many bytes.

        Such a value is not read at all. None of 4,096 bytes or less is left out.
        """
        view = copy.copy(self)
        view._largest = largest
        return view

    def without_input(self) -> Self:
        """The same open engine, whose `show` and `wait` leave a run's input unread and give null for it."""
        view = copy.copy(self)
        view._shows_input = False
        return view

    def _viewer(self, db: Db) -> viewer.Viewer:
        return viewer.Viewer(self.core, db, self._largest)

    async def __aenter__(self) -> Self:
        self._core = await assembly.assemble(
            self._origin, self._store or None, background=self._background, temporal=self._temporal
        )
        self._core.catalog.on_check.append(self._drop_old_code)
        if isinstance(self._origin, Project) and not self._origin.source.get("as_stored"):
            try:
                await self.deploy(self._origin)
            except BaseException:
                await assembly.dismantle(self._core, 0)
                raise
        self.background_services = BackgroundServices(self._core, background=self._background)
        garbage_collector.relax()
        open_files.raise_limit()
        return self

    async def __aexit__(self, *_: object) -> None:
        garbage_collector.restore()
        try:
            await self.background_services.close(self.grace)
        finally:
            await assembly.dismantle(self.core, self.grace)
            self._core = None
        await self.background_services.flush_traces()

    def __enter__(self) -> Any:
        from mendflow.api.blocking import Blocking

        self._blocking = Blocking(self)
        return self._blocking

    def __exit__(self, *_: object) -> None:
        self._blocking.close()

    # Definitions

    async def reload(self) -> Checked:
        """Takes up changed files and Python. From now on, errors in them leave the last good version in use."""
        core = self.core
        core.catalog.keeps_last_good = True
        core.actions.reload_if_changed()
        checked = await core.catalog.reload()
        core.dispatcher.hear(News(due=True))  # a limit may have been raised
        return checked

    async def deploy(self, project: Project) -> None:
        """Makes this version the current one, for an engine from `deployed`."""
        from mendflow.engine.definitions import releases

        await releases.deploy(self.core, project, self.actor)

    async def _drop_old_code(self) -> None:
        """Functions that can no longer be imported stay in use only while the project has errors."""
        if not self.core.catalog.checked.errors:
            self.core.actions.drop_last_good()

    async def _definition(self, workflow: str, dev: bool, fail: Failure | None) -> Workflow:
        known = self.core.catalog
        definition = await known.workflow(workflow, or_last_good=known.keeps_last_good)
        if fail is not None:
            if not dev:
                raise Refused("An error can be injected only into a development run; add --dev")
            definition = compile_workflow(definition.source | {"fail": msgspec.to_builtins(fail)})
            known.add(definition)
        return definition

    # Runs

    async def run(
        self,
        workflow: str,
        input: Json = UNSET,
        *,
        key: str | None = None,
        dev: bool = False,
        request: Json = None,
        fail: Failure | None = None,
    ) -> views.Run:
        """Starts a run and waits for its end. A failed run is returned, not raised."""
        core, definition = self.core, await self._definition(workflow, dev, fail)
        row, live = await starting.start(
            core, definition, {} if input is UNSET else input, key=key, dev=dev, request=request, linger=True
        )
        if live is not None and live.ended is not None and self._largest is None:
            run = viewer.just_ended(core, row, live.ended)
            is_plain = live.ended.all_clear and not caller_answers.has_calls(definition)
            return run if is_plain else await self._with_answer(run)
        return await self.wait(row.id)

    async def start(
        self,
        workflow: str,
        input: Json = UNSET,
        *,
        key: str | None = None,
        dev: bool = False,
        detach: bool = False,
        request: Json = None,
        fail: Failure | None = None,
    ) -> views.Run:
        """Returns once the run is durably accepted. A repeated `key` gives the first run. `detach` only queues it.

        `request` is a webhook's `headers` and `query`. `fail` makes the action `fail.step` of a `dev` run raise it.
        A start that a limit refuses raises `reports.Exhausted`.
        """
        core, definition = self.core, await self._definition(workflow, dev, fail)
        row, live = await starting.start(
            core, definition, {} if input is UNSET else input, key=key, dev=dev, detach=detach, request=request
        )
        if live is not None and row.ended_at is None and not lies_apart(row.input):
            return viewer.just_accepted(core, row, await core.unpack(row.input))
        return await self._with_answer(await self.show(row.id))

    async def exec(
        self, name: str, command: Sequence[str], *, caller: "Caller | None" = None, wait: bool = True
    ) -> views.Run:
        """Runs a program, in this folder and environment, as a workflow that has no file. `caller` has its streams."""
        return await (self.wait if wait else self.show)(await commands.start(self.core, name, command, caller))

    async def wait(self, run: str, *, last_steps: int | None = None) -> views.Run:
        """Until the run has ended, or is stuck. Its `output` is the answer, which is masked less than in `show`."""
        if not self._background:
            await starting.warn_if_held(self.core, run)
        await requests.ending_of(self.core, run, or_stuck=True)
        return await self._with_answer(await self.show(run, last_steps=last_steps))

    async def _with_answer(self, run: views.Run) -> views.Run:
        if run.output is not None:
            run.output = None  # a large one is not held twice
            run.output = await caller_answers.output(self.core, run.id, self._largest)
        return run

    async def idle(self) -> None:
        """Until nothing is queued or running here, handlers and notifications included."""
        _ = self.core
        await self.background_services.idle()

    async def drain(self, wait: float = 0, *, on_end: Callable[[str], None] | None = None) -> list[views.Run]:
        """Carries on work until nothing more is due within `wait` seconds. Gives the runs that it ended."""
        from mendflow.engine.definitions import releases
        from mendflow.engine.scheduling import correction
        from mendflow.engine.watchdog import rounds

        core = self.core
        ended: dict[str, RunRow] = {}

        def note(row: RunRow) -> None:
            ended[row.id] = row
            if on_end is not None:
                on_end(row.id)

        def soonest(db: Db) -> float | None:
            times = [claims.next_due(core, db, stuck.TRIES - 1), self.background_services.relay.next_due(db)]
            times += [timer.due for timer in timers.earliest(db, core.project, 1)]
            return min((time for time in times if time is not None), default=None)

        core.on_end.append(note)
        try:
            await releases.report(core)
            await correction.correct(core)
            await core.transact(lambda tx: runs.hasten_faulty(tx.db, core.project, tx.now))
            with core.dispatcher.following_everything():
                self.background_services.relay.wake()
                await self.idle()
                while (due := await core.store.read(soonest)) is not None and (left := due - core.now()) <= wait:
                    await asyncio.sleep(min(max(left, 0.01), 1) if core.store.database.shared else max(left, 0))
                    self.background_services.relay.wake()
                    await self.idle()
                await rounds.check(core, keeps_time=False)
                await self.idle()
        finally:
            core.on_end.remove(note)
        return await core.store.read(lambda db: [*map(self._viewer(db).listed, ended.values())], heavy=True)

    async def show(self, run: str, *, last_steps: int | None = None) -> views.Run:
        """`last_steps` leaves out all but about that many of the steps inside loops."""
        core = self.core

        def read(db: Db) -> views.Run:
            row = core.run(db, run)
            row = row if self._shows_input else msgspec.structs.replace(row, input=b"null")
            return self._viewer(db).whole(row, last_steps)

        short = await core.store.read(lambda db: None if run.isalnum() and journal.is_long(db, run) else read(db))
        return short or await core.store.read(read, heavy=True)

    async def outline(self, run: str) -> list[views.Place]:
        """The steps of the definition that the run has, in the order written."""
        core = self.core
        row = await core.store.read(lambda db: core.run(db, run))
        return viewer.outline(await core.catalog.version(row.version))

    async def runs(
        self,
        *,
        workflow: str | None = None,
        status: str | None = None,
        since: float | None = None,
        until: float | None = None,
        is_dev: bool | None = None,
        limit: int | None = None,
        before: str | None = None,
    ) -> list[views.Run]:
        """Newest first, without their steps and handlers. `since` and `until` bound the start, in Unix time."""
        core = self.core
        _refuse_unless_among("status", status, runs.STATUSES)

        def read(db: Db) -> list[views.Run]:
            rows = runs.newest(
                db,
                core.project,
                workflow=workflow,
                status=status,
                is_dev=is_dev,
                since=since,
                until=until,
                before=before,
                limit=limit,
            )
            return [*map(self._viewer(db).listed, rows)]

        return await core.store.read(read, heavy=True)

    async def signal(self, run: str, name: str, body: Json = None) -> views.Run:
        """Gives the run without its steps, of which one that loops over messages has ever more."""
        _, row = await control.send(self.core, run, name, body, self.actor)
        return await self.core.store.read(lambda db: self._viewer(db).listed(self.core.run(db, row.id)))

    async def update(self, run: str, name: str, body: Json = None) -> views.Reply:
        """Waits for the run to handle the message. A rejection is returned as `error`."""
        return await control.update(self.core, run, name, body, self.actor)

    async def cancel(self, run: str) -> views.Run:
        """Asks for a rollback and an end. `wait` gives the run once that is done."""
        return await self.show((await control.request(self.core, run, "cancel", self.actor)).id)

    async def terminate(self, run: str) -> views.Run:
        """Asks for an end at once, with no undo and no `finalize`."""
        return await self.show((await control.request(self.core, run, "terminate", self.actor)).id)

    # Incidents

    async def incident(self, incident: str) -> views.Incident:
        core = self.core
        return await core.store.read(lambda db: viewer.incident(core, lifecycle.get(core, db, incident)))

    async def incidents(
        self,
        *,
        all: bool = False,
        group: str | None = None,
        workflow: str | None = None,
        kind: str | None = None,
        state: str | None = None,
        since: float | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[views.Incident]:
        """Oldest first; with `all`, also those that were resolved or dismissed."""
        core = self.core
        _refuse_unless_among("kind", kind, incidents.KINDS)
        _refuse_unless_among("state", state, incidents.STATES)

        def read(db: Db) -> list[views.Incident]:
            rows = incidents.oldest(
                db,
                core.project,
                closed_too=all,
                limit=limit,
                after=after,
                since=since,
                grp=group,
                workflow=workflow,
                kind=kind,
                state=state,
            )
            return [viewer.incident(core, row) for row in rows]

        return await core.store.read(read, heavy=True)

    async def groups(self, *, all: bool = False, limit: int | None = None, trend: bool = False) -> list[views.Group]:
        """Incidents counted by cause, the largest group first. With `trend`, each is a `reports.GroupWithTrend`."""
        core = self.core

        def read(db: Db) -> list[views.Group]:
            counted = incidents.groups(db, core.project, closed_too=all, limit=limit)
            found = [viewer.group(core, db, *each) for each in counted]
            return [viewer.with_trend(core, db, each, closed_too=all) for each in found] if trend else found

        return await core.store.read(read, heavy=True)

    async def preview(self, incident: str, **options: Any) -> views.Preview:
        """What `redrive` would keep, run and repeat. Changes nothing."""
        from mendflow.engine.maintenance.restoring import releasing
        from mendflow.engine.scheduling import missed

        if await missed.is_one(self.core, incident):
            return await missed.preview(self.core, incident, Options(**options))
        if await resending.is_one(self.core, incident):
            return await resending.preview(self.core, incident, Options(**options) != Options())
        if await releasing.is_one(self.core, incident):
            return await releasing.preview(self.core, incident, Options(**options) != Options())
        return (await requests.prepare(self.core, incident, Options(**options), reload=True, dry_run=True)).preview

    async def redrive(self, incident: str, *, wait: bool = True, **options: Any) -> views.Run:
        """A new run from the failed step on; of missed slots, the last. The options are the fields of `Options`."""
        from mendflow.engine.maintenance.restoring import releasing
        from mendflow.engine.scheduling import missed

        if await missed.is_one(self.core, incident):
            run = await missed.redrive(self.core, incident, Options(**options), self.actor, wait=wait)
        elif await resending.is_one(self.core, incident):
            run = await resending.redrive(self.core, incident, Options(**options) != Options(), self.actor)
        elif await releasing.is_one(self.core, incident):
            run = await releasing.redrive(self.core, incident, Options(**options) != Options(), self.actor)
        else:
            ready = await requests.prepare(self.core, incident, Options(**options), reload=True)
            await requests.submit(self.core, ready, self.actor)
            run = ready.row.id
        return await (self.wait if wait else self.show)(run)

    async def redrive_all(
        self,
        *,
        group: str | None = None,
        workflow: str | None = None,
        since: float | None = None,
        rate: float | None = None,
        dry_run: bool = False,
        on_progress: Callable[[int, int], None] | None = None,
        **options: Any,
    ) -> list[views.Run | views.Preview | views.Skipped]:
        """Redrives each open incident that matches, at most `rate` a second. `on_progress` gets done and total."""
        from mendflow.engine.scheduling import missed

        core, selection, edits = self.core, bulk.Selection(group, workflow, since), Options(**options)
        runless = await missed.redrive_all(core, selection, edits, self.actor, dry_run)
        for id in await resending.open_ones(core, *selection) if edits == Options() else ():
            runless[id] = await (self.preview(id) if dry_run else self.redrive(id))
        others = await bulk.redrive(core, selection, edits, self.actor, rate, dry_run, on_progress, self._largest)
        return [*runless.values(), *(each for each in others if getattr(each, "incident", None) not in runless)]

    async def settle(
        self, incident: str, action: str, /, *, assume: Assumption, output: Json = UNSET
    ) -> views.Incident:
        """Says whether the action in doubt at that path took effect. Nothing is run; a later answer replaces this."""
        await settling.settle(self.core, incident, action, assume, output, self.actor)
        return await self.incident(incident)

    async def rollback(self, incident: str, **options: Any) -> views.Incident:
        """Runs the undo steps that are still owed, then dismisses. If one fails, the incident stays open.

        The options are the fields of `rollback.Options`.
        """
        if not (asked := rollback.Options(**options)).original:
            await requests.refresh(self.core)
        await rollback.request(self.core, incident, asked, self.actor)
        return await self.incident(incident)

    async def rollback_all(
        self,
        *,
        group: str | None = None,
        workflow: str | None = None,
        since: float | None = None,
        rate: float | None = None,
        on_progress: Callable[[int, int], None] | None = None,
        **options: Any,
    ) -> list[views.Incident | views.Skipped]:
        """Rolls back each open incident that matches, at most `rate` a second."""
        selection = bulk.Selection(group, workflow, since)
        return await bulk.roll_back(self.core, selection, rollback.Options(**options), self.actor, rate, on_progress)

    async def dismiss(self, incident: str) -> views.Incident:
        await requests.dismiss(self.core, incident, self.actor)
        return await self.incident(incident)

    async def dismiss_all(
        self,
        *,
        group: str | None = None,
        workflow: str | None = None,
        since: float | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> list[views.Incident | views.Skipped]:
        """Gives up each open incident that matches. Nothing is undone."""
        return await bulk.dismiss(self.core, bulk.Selection(group, workflow, since), self.actor, on_progress)

    async def audit(
        self, *, subject: str | None = None, limit: int = 100, before: str | None = None
    ) -> list[views.AuditEntry]:
        """What people and remediation workflows did to runs and incidents, newest first."""
        core = self.core
        rows = await core.store.read(
            lambda db: audit.newest(db, core.project, subject=subject, before=before, limit=limit)
        )
        return [
            views.AuditEntry(id, viewer.moment(at), actor, action, subject, decode(details))
            for id, at, actor, action, subject, details in rows
        ]


def _refuse_unless_among(what: str, value: str | None, known: tuple[str, ...]) -> None:
    if value is not None and value not in known:
        raise Refused(f"There is no {what} {value!r}; there are {', '.join(known)}")
