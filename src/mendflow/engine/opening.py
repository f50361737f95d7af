"""Opens and closes an engine, and holds what exists of it while it is open in one process."""

import asyncio
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from mendflow.actions.python import exits
from mendflow.definition.project import Project
from mendflow.engine import assembly
from mendflow.engine.background import BackgroundServices
from mendflow.engine.core import Core
from mendflow.engine.definitions import applications
from mendflow.engine.incidents import late_alerts
from mendflow.engine.maintenance import garbage_collector, open_files

_inherited: list[object] = []  # never freed, as finalizers would act on what is the parent's


@dataclass(eq=False)
class Opening:
    """An engine's settings and open state. Its views share this object, so they keep working when it is reopened."""

    origin: Path | Project
    workflows: tuple[object, ...]
    store: str | None
    temporal: str | None
    wants_background: bool
    schedules: bool
    worker: bool
    finds_python: bool = True

    core: Core | None = None
    pid: int = 0
    background: bool = False
    hands_over: bool = False  # `start` only queues, for the parent process to take
    services: BackgroundServices = field(init=False)
    loop: asyncio.AbstractEventLoop = field(init=False)
    changes: ExitStack = field(init=False)  # to settings of the whole process, which closing takes back

    async def open(self, actor: str) -> None:
        """Puts the engine together and sets it to work. The audit log lists what that releases under `actor`."""
        self._begin()
        self.core = core = await assembly.assemble(
            self.origin,
            self.store,
            background=self.background,
            temporal=self.temporal,
            worker=self.worker,
            workflows=self.workflows,
            finds_python=self.finds_python,
        )
        core.catalog.on_check.append(self._drop_old_code)
        self.services = BackgroundServices(core, background=self.background)
        garbage_collector.relax()
        self.changes.callback(garbage_collector.restore)
        self.changes.enter_context(open_files.raised_limit())
        self.changes.enter_context(exits.restoring_factory())
        try:
            if isinstance(self.origin, Project) and not self.origin.source.get("as_stored"):
                from mendflow.engine.definitions import releases

                await releases.deploy(core, self.origin, actor)
            await applications.announce(core)
            if self.background:
                await core.exchange_functions(offer=True)
                await late_alerts.check_and_tell(core)
                core.catalog.on_check.append(lambda: late_alerts.tell(core, just_checked=True))
            if self.background and self.worker and (entering := core.actions.enter_lifespan()) is not None:
                await entering
            if self.background and self.schedules:
                await core.catalog.inspect()
                await self.services.keep_time(actor)
        except BaseException:
            await self.close(0)
            raise

    async def close(self, grace: float) -> None:
        """Stops the services and the runs, giving attempts in flight `grace` seconds, and closes the store."""
        core = self.require_core()
        with self.changes:
            try:
                await self.services.close(grace)
            finally:
                await assembly.dismantle(core, grace)
                self.core = None
        await self.services.flush_traces()

    async def _drop_old_code(self) -> None:
        """Functions that can no longer be imported stay in use only while the project has errors."""
        core = self.require_core()
        if not core.catalog.checked.errors:
            core.actions.drop_last_good()

    def _begin(self) -> None:
        """Sets the state for a new opening.

        A child of `multiprocessing` may be ended at any moment, so it leaves background work to its parent.
        """
        is_inherited = self.core is not None and self.pid != os.getpid()
        if is_inherited:
            _inherited.append(dict(vars(self)))
            self.core = None
        multiprocessing = sys.modules.get("multiprocessing")
        is_helper = is_inherited and multiprocessing is not None and multiprocessing.parent_process() is not None
        self.background, self.hands_over = self.wants_background and not is_helper, self.wants_background and is_helper
        self.pid, self.loop, self.changes = os.getpid(), asyncio.get_running_loop(), ExitStack()

    def require_core(self) -> Core:
        """The engine's parts. Raises unless the engine is open in this process."""
        if self.core is None:
            raise RuntimeError("The engine is not open: use `async with Engine(...)` or `with Engine(...)`")
        if self.pid != os.getpid():
            raise RuntimeError("The engine's event loop did not survive the fork: use `async with engine` in the child")
        return self.core
