"""Puts an engine together from a project and the settings in the environment."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mendflow.actions import Actions
from mendflow.base.errors import Refused
from mendflow.definition.project import Project
from mendflow.dispatch.contract import Dispatcher
from mendflow.dispatch.local import LocalDispatcher
from mendflow.engine.core import Core
from mendflow.engine.definitions import catalog
from mendflow.engine.definitions.catalog import Catalog
from mendflow.engine.definitions.finding import PythonFinder
from mendflow.engine.limits.intake import Intake
from mendflow.engine.maintenance import key_guard, shared_store
from mendflow.engine.runs import late_results
from mendflow.engine.services import ActionServices, Worker
from mendflow.engine.waiters import Waiters
from mendflow.secrets import Vault
from mendflow.store import MEMORY, Store, is_postgres
from mendflow.store.queries import restores

log = logging.getLogger("mendflow.store")

STATE = ".mendflow"
STORE_FILE = "store.db"
_PERMITS = "200"


def state_folder(folder: Path) -> Path:
    """Creates the project's `.mendflow` folder if needed, and returns it."""
    if not folder.is_dir():
        raise Refused(f"There is no project folder at {folder}; `mendflow init` makes one", code="NOT_FOUND")
    state = folder / STATE
    try:
        state.mkdir(0o700, exist_ok=True)
        if not (ignore := state / ".gitignore").exists():
            ignore.write_text("*\n")
    except OSError as error:
        raise Refused(f"The folder {state} cannot be written: {error.strerror}") from None
    return state


async def assemble(
    origin: Path | Project,
    store: str | None,
    *,
    background: bool,
    now: Callable[[], float] | None = None,
    temporal: str | None = None,
    workflows: Sequence[object] = (),
    finds_python: bool = True,
    worker: bool = True,
) -> Core:
    """Opens the store, loads the project and starts the dispatcher. `dismantle` closes them again."""
    folder = origin if isinstance(origin, Path) else origin.folder
    location = store or os.environ.get("MENDFLOW_STORE")
    state = state_folder(folder) if folder is not None and location != MEMORY else None
    address = _temporal_address(temporal, location)
    vault = Vault(state)
    if shared := shared_store.is_shared(location, folder):
        shared_store.require_key(state and state / "key")
    name = filed_under(origin, location, vault, shared_store.UNNAMED if workflows else None)
    opened = await Store.open(location or (str(state / STORE_FILE) if state else MEMORY), or_read_only=not background)
    if getattr(opened.database, "read_only_because", None):  # a write is refused with the whole reason
        log.warning("This store is out of date since `mendflow copy`; set MENDFLOW_STORE to the copy")
    try:
        await key_guard.install(opened, vault, shared=shared, background=background)
        if name and isinstance(origin, Path) and location != MEMORY:
            name = await shared_store.keep_name(origin, name, opened)
        opened.writer.project = name
        core = Core(name, opened, vault, now or opened.database.now, Waiters(opened))
        core.actions = Actions(folder, ActionServices(core))
        core.executor = core.actions.resolve
        finder = PythonFinder(core.actions, folder, workflows)
        core.intake = Intake(name, core.actions.modules.lacks, worker)
        core.catalog = Catalog(origin, name, opened, vault, partial(_mistakes, core), finder)
        core.intake.foreign_bodies = core.catalog.foreign_bodies
        core.dispatcher = _dispatcher(core, address if worker else None, background)
        core.catalog.on_change.append(core.intake.forget)
        core.catalog.on_change.append(partial(_configure, core.actions, core.catalog))
        await core.catalog.open()
        await core.exchange_functions(offer=False)
        if finds_python:
            await core.catalog.find_python()
        if await opened.read(lambda db: restores.is_marked(db, name)):
            from mendflow.engine.maintenance.restoring import holding

            await core.transact(holding.hold)
        await core.dispatcher.start()
    except BaseException:
        await opened.close()
        raise
    return core


def _mistakes(core: Core, step: Any) -> Iterable[str]:
    """The mistakes in a step's action. A missing module is none if another process is to run its steps."""
    module, is_python, _ = step.action.partition(":")
    is_for_another = is_python and (not core.intake.is_worker or step.action in core.intake.offered)
    if is_for_another and not core.actions.modules.has(module):
        return ()
    return core.actions.mistakes(step)


def _configure(actions: Actions, known: Catalog) -> None:
    actions.configure(known.settings)


def filed_under(origin: Path | Project, location: str | None, vault: Vault, default: str | None = None) -> str:
    """The name under which the store keeps the project. It is empty in its own store, so it can be renamed."""
    if not location:
        return ""
    if isinstance(origin, Project):
        return origin.name
    checked = catalog.load(origin, vault)
    return checked.name if location == MEMORY else shared_store.name_to_open(origin, checked.project, default)


def _temporal_address(given: str | None, location: str | None) -> str | None:
    address = (os.environ.get("MENDFLOW_TEMPORAL", "") if given is None else given).strip()
    if not address or location == MEMORY:
        return None
    if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
        raise Refused("MENDFLOW_TEMPORAL must be HOST:PORT, such as localhost:7233")
    if not is_postgres(location or ""):
        raise Refused("With MENDFLOW_TEMPORAL, MENDFLOW_STORE must be a postgresql:// URL that all workers can reach")
    if find_spec("temporalio") is None:
        raise Refused("MENDFLOW_TEMPORAL needs `pip install 'mendflow[temporal]'`")
    return address


def _dispatcher(core: Core, address: str | None, background: bool) -> Dispatcher:
    if address is None:
        return LocalDispatcher(core.store, core.project, Worker(core), everything=background)
    from mendflow.dispatch.temporal.dispatcher import TemporalDispatcher

    permits = os.environ.get("MENDFLOW_SLOTS", "").strip() or _PERMITS
    if not permits.isdecimal() or not int(permits):
        raise Refused(f"MENDFLOW_SLOTS must be a whole number above 0, not {permits!r}")
    return TemporalDispatcher(
        core.store,
        core.project,
        Worker(core),
        everything=background,
        address=address,
        permits=int(permits),
        give_up=core.waiters.close,
    )


async def dismantle(core: Core, grace: float) -> None:
    """Stops the dispatcher, giving running attempts `grace` seconds, and closes the actions and the store."""
    try:
        await core.dispatcher.close(await late_results.wait_out(core, grace))
        for waiting in list(core.late_results):
            waiting.cancel()
        core.cache.clear()
        core.waiters.close()
        await core.actions.close()
    finally:
        await core.store.close()
