"""The parts that one project's engine is made of."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mendflow.definition.project import Checked, Project
from mendflow.definition.tree import Action
from mendflow.engine.runs.cache import RunCache
from mendflow.engine.transaction import TxCore
from mendflow.interpreter.host import Executor
from mendflow.store.queries.runs import RunRow

if TYPE_CHECKING:
    from mendflow.actions import Actions


@dataclass(slots=True, eq=False)
class Core(TxCore):
    """`TxCore` plus what is needed to run steps: the actions and their executors."""

    actions: "Actions" = field(init=False)
    executor: Callable[[Action], Executor] = field(init=False)
    quarantine: asyncio.Lock = field(default_factory=asyncio.Lock)
    cache: RunCache = field(default_factory=RunCache)
    # Called for each run that ends in this process.
    on_end: list[Callable[[RunRow], None]] = field(default_factory=list)
    server_url: str | None = None  # where this process serves the project, if it does
    compared: Project | None = None  # the version in which renamed workflows were last looked for
    # Tasks that wait for threads which outlived their timeout.
    late_results: set[asyncio.Task[None]] = field(default_factory=set)

    async def refresh(self) -> Checked:
        """Reloads the files and the Python, so that a fix takes effect without a restart."""
        self.actions.reload_if_changed()
        return await self.catalog.reload()

    async def exchange_functions(self, *, offer: bool) -> None:
        """Learns which Python functions the store's other processes have. With `offer`, it tells them its own."""
        if self.store.database.shared:
            workflows = [each for project in self.catalog.releases for each in project.workflows.values()]
            await self.intake.exchange(self.store, self.dispatcher.owner, workflows if offer else ())
