"""`engine.hosting`: what the server, the command and the demo need of an engine beyond its public operations."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mendflow.api import views
from mendflow.api.requests import Redrive, RunFilter
from mendflow.base.errors import Failure, Finding
from mendflow.base.values import Json
from mendflow.definition.tree import Workflow
from mendflow.dispatch.contract import News
from mendflow.engine.core import Core
from mendflow.engine.incidents import payload
from mendflow.engine.limits import pausing
from mendflow.engine.observability.meter import Meter
from mendflow.engine.runs import bodies, links, pending_starts, rows, start_keys
from mendflow.store.database import Db
from mendflow.store.queries import bulk_redrives, definitions, incidents, open_runs, runs

if TYPE_CHECKING:
    from mendflow.engine.access import Access
    from mendflow.engine.nexus.endpoint import Endpoint
    from mendflow.engine.views.trends import Trend


class Hosting:
    """An open engine, as the program around it sees it."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.catalog = core.catalog
        self.vault = core.vault
        self.actions = core.actions

    @property
    def store_name(self) -> str:
        """Where the engine's writes go, in words that can follow `in`."""
        return self._core.store.database.name

    @property
    def nexus(self) -> "Endpoint":
        """The engine's side of the Nexus routes."""
        from mendflow.engine.nexus.endpoint import Endpoint

        return Endpoint(self._core)

    def access(self, admin_token: str | None = None) -> "Access":
        """Makes the object that checks the tokens and sessions in this engine's store."""
        from mendflow.engine.access import Access

        return Access(self._core, admin_token)

    async def begin_redrive(self, incident: str, options: Redrive, actor: str) -> str:
        """Starts a redrive, and gives only its run's id, as the view of a long run takes seconds."""
        from mendflow.engine.redrive import kinds

        return await kinds.redrive(self._core, incident, options, actor, wait=False)

    def now(self) -> float:
        """Gives the engine's time, as a Unix time."""
        return self._core.now()

    def set_clock(self, now: Callable[[], float]) -> None:
        """Makes the engine take its time from `now`."""
        self._core.now = now

    def serve_at(self, url: str | None) -> None:
        """Names the server that links to runs and Nexus callbacks lead to."""
        self._core.server_url = url

    def wind_down(self) -> None:
        """Starts no further step. Attempts in flight go on."""
        self._core.dispatcher.wind_down()

    @property
    def meter(self) -> Meter:
        """What this engine has counted."""
        return self._core.meter

    @contextmanager
    def taking_no_runs(self) -> Iterator[None]:
        """Inside the block, due runs stay in the queue. Those that it holds go on."""
        self._core.intake.pauses += 1
        try:
            yield
        finally:
            self._core.intake.pauses -= 1
            self._core.dispatcher.hear(News(due=True))

    def pass_on_runs(self, tell: Callable[[str, frozenset[str]], None] | None) -> None:
        """Waiting for a run whose Python is missing here ends at once, and `tell` gets its id and what is missing."""
        self._core.intake.on_passing_on = tell

    async def release_runs(self) -> bool:
        """Has each run that this engine holds start no further step. Says whether any is still held."""
        dispatcher = self._core.dispatcher
        held = await self._core.store.read(lambda db: runs.held(db, dispatcher.owner))
        for run in filter(None, (dispatcher.holding(each.run) for each in held)):
            run.suspend()
        return bool(held)

    async def record(self, actor: str, action: str, subject: str, details: Json) -> None:
        """Adds an entry to the audit log."""
        await self._core.transact(lambda tx: tx.audit(actor, action, subject, details))

    async def look_at_link(self, token: str) -> links.Offer:
        """Says what an approval link would do. Raises `Refused` if it is unknown or has ended."""
        return await links.look(self._core, token)

    async def use_link(self, token: str) -> links.Offer:
        """Sends an approval link's message, once."""
        return await links.use(self._core, token)

    async def count_runs(self, filters: RunFilter) -> tuple[int, bool]:
        """Gives how many runs match, and whether there are more than it has counted."""
        from mendflow.engine.views import counting

        return await counting.runs(self._core, **filters)

    async def trend(self, workflow: str, since: float, until: float, periods: int) -> "Trend":
        """Gives a workflow's runs, failures and durations in that many periods, and the changes of its definition."""
        from mendflow.engine.views.trends import of_workflow

        core = self._core
        return await core.store.read(lambda db: of_workflow(core, db, workflow, since, until, periods), heavy=True)

    async def run_with_key(self, workflow: str, key: str) -> str | None:
        """Gives the id of the run that a start with this key would give, or None."""
        core, like = self._core, rows.new_run(self._core, self.catalog.known(workflow))
        found = (
            await core.store.read(lambda db: start_keys.first_run(core, db, like, key)) if key.isprintable() else None
        )
        return found.id if found else None

    async def deployed_projects(self) -> list[str]:
        """Lists the projects that were deployed to this engine's store."""
        return await self._core.store.read(definitions.deployed)

    async def has_run(self, id: str) -> bool:
        """Says whether the run is one of this project's, also if the application has only just committed its start."""
        await pending_starts.accept_committed(self._core)
        return await self._has(lambda db: runs.get(db, id))

    async def has_incident(self, id: str) -> bool:
        """Says whether the incident is one of this project's."""
        return await self._has(lambda db: incidents.get(db, id))

    async def has_bulk_redrive(self, id: str) -> bool:
        """Says whether the stored bulk redrive is one of this project's."""
        return await self._has(lambda db: bulk_redrives.get(db, id))

    async def _has(
        self, get: Callable[[Db], runs.RunRow | incidents.IncidentRow | bulk_redrives.BulkRow | None]
    ) -> bool:
        row = await self._core.store.read(get)
        return row is not None and row.project == self._core.project

    async def check_open(self) -> list[Finding]:
        """Says which open runs and incidents would be stuck or break with the files and the code at hand."""
        from mendflow.engine.observability import open_work

        await self.catalog.inspect()
        return await open_work.check(self._core)

    async def open_runs(self) -> Counter[Workflow]:
        """Counts the runs that have not ended, by the version of their workflow that they have."""
        counts = await self._core.store.read(lambda db: open_runs.by_version(db, self._core.project), heavy=True)
        return Counter({await self.catalog.version(version): count for version, count in counts.items()})

    async def pause_ahead(self, workflow: str, actor: str) -> None:
        """Pauses a workflow that is about to come into being."""
        await self._core.transact(lambda tx: pausing.set_paused(tx, workflow, True, actor))

    async def pass_on_keys(self, workflow: str, new: str) -> None:
        """Has the keys that a workflow was started with count for the id that it is about to get."""
        if (current := self.catalog.current(workflow)) is not None:
            await self._core.transact(lambda tx: start_keys.pass_on(tx, workflow, current.version, new))

    async def definition_of(self, run: str) -> Workflow:
        """Gives the version of its workflow that a run has. One in Python has the calls that the run made."""
        row = await self._core.store.read(lambda db: self._core.run(db, run))
        return await bodies.to_draw(self._core, row.id, await self.catalog.version(row.version))

    async def incident_details(self, id: str, largest: int | None, *, original: bool) -> "views.IncidentDetails":
        """Says what a redrive or a rollback would act on, and what it would ask about each action in doubt."""
        from mendflow.engine.redrive import questions

        return await questions.details(self._core, id, largest, original=original)

    async def incidents_around(self, run: str) -> list[views.Incident]:
        """Lists the incidents that a run is a part of, and that its own view lacks."""
        from mendflow.engine.views import lineage

        return await self._core.store.read(lambda db: lineage.incidents_around(self._core, db, run), heavy=True)

    def sample_error_input(self, workflow: Workflow, error: Failure) -> dict[str, Json]:
        """The input that an error workflow would get for this failure of that workflow, without the incident."""
        return payload.of_error(self._core, payload.of_workflow(self._core, workflow, "…"), workflow, error, None)
