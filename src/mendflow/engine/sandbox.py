"""An engine in memory that reaches nothing outside, for tests of workflows and for drills."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any, cast

from mendflow.actions import Actions
from mendflow.api import views
from mendflow.base.values import Json
from mendflow.definition.project import Project
from mendflow.definition.tree import Action, Workflow
from mendflow.engine import assembly, labels
from mendflow.engine.core import Core
from mendflow.engine.incidents import alerts
from mendflow.engine.incidents.lifecycle import REDRIVE_TIMER
from mendflow.engine.runs import bodies, control, starting
from mendflow.engine.runs.live import LiveRun
from mendflow.engine.services import ActionServices
from mendflow.engine.views import viewer
from mendflow.interpreter.host import Executor
from mendflow.secrets import Vault
from mendflow.store import MEMORY
from mendflow.store.database import Db
from mendflow.store.queries import incidents, runs, timers


class Sandbox:
    """An open engine in memory. It has only the secrets that it is given, and imports Python from `folder`."""

    def __init__(self, core: Core, secrets: Mapping[str, str], folder: Path | None) -> None:
        self._core = core
        core.logs_incidents = False  # they are not real, and an error reporter would page somebody
        core.server_url = "https://mendflow.test"  # for links, in a project that has no `public_url`
        self.vault = core.vault = Vault(None, environ={})  # real secrets stay out, even if they are set
        self.vault.load(dict(secrets))
        self.actions = core.actions = Actions(folder, ActionServices(core))

    def execute_with(self, executor: Callable[[Action], Executor]) -> None:
        """Lets `executor` stand in for every action."""
        self._core.executor = executor

    def on_end(self, listener: Callable[[], None]) -> None:
        """Calls the listener whenever a run ends."""
        self._core.on_end.append(lambda _: listener())

    async def start(self, workflow: Workflow, input: Json) -> str:
        """Starts a run, and gives its id."""
        row, _ = await starting.start(self._core, workflow, input)
        return row.id

    async def signal(self, run: str, name: str, body: Json) -> None:
        """Stores a message for a run."""
        await control.send(self._core, run, name, body, "test")

    def workflow_of(self, run: str) -> Workflow:
        """The workflow of a run that is under way."""
        live = self._core.dispatcher.holding(run)
        assert isinstance(live, LiveRun)
        return live.workflow

    async def with_calls(self, run: str, workflow: Workflow) -> Workflow:
        """The workflow in Python with the calls that this run made as its steps."""
        return await bodies.to_draw(self._core, run, workflow)

    def has_timeout(self, run: str) -> bool:
        """Says whether the run is under way, and its workflow limits its time."""
        live = self._core.dispatcher.holding(run)
        return isinstance(live, LiveRun) and bool(live.workflow.timeout)

    async def more_is_due(self) -> bool:
        """Says whether anything will still happen by itself."""
        project = self._core.project

        def read(db: Db) -> bool:
            if any(each.step is None for each in incidents.oldest(db, project, kind="stuck", limit=None)):
                return False  # its run is tried again for ever, to no effect
            return (
                runs.next_due(db, project) is not None
                or bool(runs.owners(db, project))
                or any(each.kind in (REDRIVE_TIMER, alerts.SUMMARY_TIMER) for each in timers.earliest(db, project, 100))
            )

        return await self._core.store.read(read)

    async def everything(self) -> tuple[list[views.Run], list[views.Incident]]:
        """Gives all runs and incidents, oldest first, with nothing hidden as confidential."""
        core = cast(Core, _Frank(self._core))

        def read(db: Db) -> tuple[list[views.Run], list[views.Incident]]:
            rows = reversed(runs.newest(db, core.project))
            found = incidents.oldest(db, core.project, closed_too=True, limit=None)
            return [*map(viewer.Viewer(core, db).whole, rows)], [viewer.incident(core, row) for row in found]

        return await core.store.read(read)


@contextlib.asynccontextmanager
async def opened(
    project: Project, secrets: Mapping[str, str], now: Callable[[], float], folder: Path | None
) -> AsyncIterator[Sandbox]:
    """Opens a sandbox that takes its time from `now`."""
    core = await assembly.assemble(project, MEMORY, background=True, now=now)
    try:
        yield Sandbox(core, secrets, folder)
    finally:
        await assembly.dismantle(core, 0)


class _Frank:
    """The engine's parts, for views that hide nothing of a confidential run: its data is the test's own."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def labels_of(self, row: runs.RunRow) -> labels.Labels:
        return labels.masked(self._core.vault, row.labels)

    def is_confidential(self, *_: object) -> bool:
        return False
