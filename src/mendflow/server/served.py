"""One project as the server has it, kept up to date with its files."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TypeVar

from mendflow.api import views
from mendflow.base.errors import Finding, Refused
from mendflow.definition.broken import is_stand_in
from mendflow.definition.project import Checked
from mendflow.definition.settings import Settings
from mendflow.definition.tree import Action, WebhookTrigger, Workflow
from mendflow.engine import Engine
from mendflow.explain.loading import Loaded
from mendflow.server import file_changes
from mendflow.server.logs import log
from mendflow.store.database import StoreError

T = TypeVar("T")


async def never() -> bool:
    """Answers no, for a server that has no other workers to ask."""
    return False


class Served:
    """A project's open engine, with the last check of its files and an index of its webhooks."""

    def __init__(self, engine: Engine, folder: Path | None, is_replaced: Callable[[], Awaitable[bool]] = never) -> None:
        self.engine = engine
        self._is_replaced = is_replaced
        self.folder = folder  # None if it was deployed
        self.catalog = engine.hosting.catalog
        self.vault = engine.hosting.vault
        self.checked = Checked(None, [])
        self.editing = asyncio.Lock()
        self.hooks: dict[str, tuple[Workflow, WebhookTrigger]] = {}
        self.modules: frozenset[str] = frozenset()  # that its steps call
        self._files: file_changes.Fingerprint = frozenset()
        self._first_lifespan = self.settings.lifespan
        self.catalog.on_change.append(self._index)
        self._index()

    @property
    def name(self) -> str:
        return self.catalog.name if self.catalog.project else self.checked.name or self.catalog.name

    @property
    def settings(self) -> Settings:
        return self.catalog.settings

    @property
    def has_new_lifespan(self) -> bool:
        """Whether the setting has changed since the engine was opened."""
        return self.folder is not None and self.settings.lifespan != self._first_lifespan

    @property
    def payload_limit(self) -> int:
        return self.catalog.settings.limits.payload

    @property
    def workflows(self) -> Iterable[Workflow]:
        return self.catalog.workflows.values()

    def loaded(self, only: str | None = None) -> Loaded:
        """The project as it is explained and tested."""
        if self.folder is not None:
            return Loaded(self.folder, only, self.catalog.finder.given)
        assert self.catalog.project is not None
        return Loaded(dataclasses.replace(self.catalog.project, folder=None))  # the home's tests are not its own

    async def start_at(self, workflow: Workflow, address: str, start: Callable[[str], Awaitable[T]]) -> T:
        """Starts the workflow that a sender reached. If it has been renamed since, a 404 would lose the request."""
        try:
            return await start(workflow.id)
        except Refused as refusal:
            moved = next((each for each in self.workflows if address in each.addresses), None)
            if refusal.code != "NOT_FOUND" or moved is None or moved.id == workflow.id:
                raise
        return await self.start_at(moved, address, start)

    def masked(self, findings: list[Finding]) -> list[Finding]:
        return [Finding(self.vault.mask_text(each.message), each.file, each.line) for each in findings]

    def view(self) -> views.Project:
        return views.Project(
            self.name,
            "folder" if self.folder else "deployed",
            self.catalog.project.version if self.catalog.project else None,
            self.settings.error_workflow,
            self.masked(self.checked.errors),
            self.masked(self.checked.warnings),
        )

    async def reload(self) -> None:
        before, files = self.checked, self.look()
        if await self._is_replaced():
            self._files = files
            return
        self.checked = await self.engine.reload()
        if self.has_new_lifespan and not await self._is_replaced():
            self.checked = await self.engine.reload()  # to report why not
        self._files = files
        if self.checked.errors != before.errors:
            for finding in self.checked.errors:
                log.error("%s", finding, extra={"project": self.name})
            self._log_what_is_held_up()
        if not self.checked.errors and (before.project or before.errors):
            log.info("Reloaded", extra={"project": self.name})

    async def catch_up(self) -> None:
        """Takes up what has changed in its files or in the store, without waiting to notice it."""
        await (self.reload() if self.look() != self._files else self.catalog.catch_up())

    def _log_what_is_held_up(self) -> None:
        kept = {id: self.catalog.keeps(id) for id in self.checked.blocked}
        if self.checked.partial is None:
            kept = {"The project": self.catalog.project is not None}
        for what, is_kept in kept.items():
            effect = "its last good version stays" if is_kept else "it cannot be started"
            log.error("%s is held up by errors; %s", what, effect, extra={"project": self.name})

    async def keep_current(self) -> None:
        while self.folder is not None:
            await file_changes.change(self.look, lambda: self._files)
            try:
                await self.reload()
            except Exception as error:
                trace = not isinstance(error, StoreError)
                log.error("The change is not in use yet: %s", error, exc_info=trace, extra={"project": self.name})
                await asyncio.sleep(2)

    def look(self) -> file_changes.Fingerprint:
        """The state of its files."""
        packages = {module.partition(".")[0] for module in self.modules}
        packages |= {str(error.file).partition("/")[0] for error in self.checked.unimported}  # to see them mended
        return file_changes.fingerprint(self.folder, packages) if self.folder else frozenset()

    def _index(self) -> None:
        workflows = sorted(self.workflows, key=is_stand_in, reverse=True)  # a broken file takes no other's webhook
        self.hooks = {hook.path: (each, hook) for each in workflows if each.enabled for hook in each.webhooks}
        steps = (step for each in workflows for step in each.every_step())
        actions = (step.action for step in steps if isinstance(step, Action))
        bodies = (each.body for each in workflows if each.body)
        names = (*actions, *bodies, self.settings.lifespan or "", self.settings.around_step or "")
        self.modules = frozenset(name.partition(":")[0] for name in names if ":" in name).union(self.settings.modules)
