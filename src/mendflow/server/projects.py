"""The projects that are served, each with its own engine."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from mendflow.base.errors import Refused
from mendflow.definition.project import Project, load_texts
from mendflow.engine import Engine, assembly
from mendflow.engine.hosting import Hosting
from mendflow.engine.observability.meter import Meter
from mendflow.server import file_changes
from mendflow.server.logs import log
from mendflow.server.served import Served, never
from mendflow.store.database import StoreError

_ACTOR = "server"
_DEPLOYS_SECONDS = 2


class Projects:
    """The server's projects. The first is the home: its store holds the server's tokens and the deployed projects."""

    def __init__(self) -> None:
        self.url: str | None = None  # of the server, unless this process is only a worker
        self.works_for: Collection[Path] | None = None  # the folders whose runs this process takes, if not all
        # A worker sets these. The first says whether another has taken over, after asking for one if Python was edited.
        self.is_replaced: Callable[[], Awaitable[bool]] = never
        self.tell_peers: Callable[[], Awaitable[object]] = never  # that files or deployed projects have changed
        self._following: asyncio.Task[None] | None = None
        self._all: list[Served] = []
        self._unusable: set[str] = set()
        self._closed = False
        self._retired = contextlib.ExitStack()
        self._deploying = asyncio.Lock()

    def __iter__(self) -> Iterator[Served]:
        return iter(self._all)

    @property
    def home(self) -> Served:
        return self._all[0]

    @property
    def state(self) -> Path:
        return self._home_folder / assembly.STATE

    @property
    def _store(self) -> str:
        return os.environ.get("MENDFLOW_STORE") or str(self.state / assembly.STORE_FILE)

    def refuse_if_fixed(self) -> None:
        """Raises if definitions cannot be changed through this server."""

    def names(self) -> list[str]:
        return [each.name for each in self._all]

    async def open(self, folders: Sequence[Path], grace: float) -> None:
        self._home_folder, self._grace = folders[0].resolve(), grace
        for folder in dict.fromkeys(folder.resolve() for folder in folders):
            engine = Engine(folder, worker=self._works_for(folder), grace=grace, actor=_ACTOR)
            served = await self._add(engine, folder)
            if (first := self.named(served.name)) is not served:
                raise Refused(
                    f"{first.folder} and {folder} are both named {served.name!r}; set `name` in one's mendflow.yaml"
                )
            await self._refuse_to_strand_deployed(served)
        await self._add_deployed()
        for each in self._all:
            if each.folder is not None and (self._works_for(each.folder) or not self.works_for):  # or its workers do
                await each.engine.operations.keep_time()

    def _works_for(self, folder: Path) -> bool:
        return self.works_for is None or folder in self.works_for

    async def _refuse_to_strand_deployed(self, served: Served) -> None:
        """Only the home's store is searched for deployed projects, so those in another would stop unnoticed."""
        hosting = served.engine.hosting
        is_apart = hosting.store_name != self.home.engine.hosting.store_name
        if is_apart and (names := await hosting.deployed_projects()):
            raise Refused(
                f"The store of {served.folder} holds the deployed {', '.join(names)}, which would not be served;"
                " give that folder first, or a server of its own",
                code="FAILED_PRECONDITION",
            )

    def follow_changes(self) -> None:
        """From now on, takes up changes to the files, and projects that other processes deploy."""
        self._following = asyncio.create_task(self._keep_current())

    async def _stop_following(self) -> None:
        if self._following is not None:
            self._following.cancel()
            await asyncio.gather(self._following, return_exceptions=True)

    async def catch_up(self) -> None:
        """Takes up changed files and newly deployed projects at once."""
        await self._add_deployed()
        for each in self._all:
            await each.catch_up()

    def fingerprint(self) -> list[file_changes.Fingerprint]:
        """A value that differs after any change to the projects' files."""
        return [each.look() for each in self._all if each.folder]

    def is_outdated(self) -> bool:
        """Whether a module that this process has imported was edited, or another `lifespan` was named."""
        return any(each.has_new_lifespan or each.engine.hosting.actions.modules.outdated() for each in self._all)

    def deployed_modules(self) -> set[str]:
        """The modules that the deployed projects call."""
        return {module for each in self._all if each.folder is None for module in each.modules}

    def meters(self) -> list[Meter]:
        """What this process has counted."""
        return [] if self._closed else [each.engine.hosting.meter for each in self._all]

    @contextlib.contextmanager
    def taking_no_runs(self) -> Iterator[None]:
        """Inside the block, due runs stay in their queues."""
        with contextlib.ExitStack() as stack:
            for each in self._all:
                stack.enter_context(each.engine.hosting.taking_no_runs())
            yield

    async def retire(self) -> None:
        """Starts no more steps, schedules or notifications. Attempts in flight go on, and callers can still wait."""
        self._retired.enter_context(self.taking_no_runs())
        await self.release_runs()
        await self._stop_following()
        await asyncio.gather(*(each.engine.background_services.retire(self._grace) for each in self._all))

    async def release_runs(self) -> bool:
        """Has the runs in this process start no further step. Says whether it may still hold any."""
        try:
            return any([await each.engine.hosting.release_runs() for each in self._all])
        except StoreError:
            return True

    async def _keep_current(self) -> None:
        async with asyncio.TaskGroup() as group:
            for each in self._all:
                group.create_task(each.keep_current())
            while True:
                await asyncio.sleep(_DEPLOYS_SECONDS)
                with contextlib.suppress(StoreError):  # the writer has logged it
                    await self._add_deployed()

    async def _add_deployed(self) -> None:
        async with self._deploying:
            for name in await self.home.engine.hosting.deployed_projects():
                if name not in self.names() and name not in self._unusable:
                    try:
                        await (await self._add(self._deployed(name), None)).engine.operations.keep_time()
                    except StoreError:
                        raise
                    except Exception as error:  # as with another key; the other projects go on
                        self._unusable.add(name)
                        log.error("It is not served until the next start: %s", error, extra={"project": name})

    async def deploy(self, name: str, files: Mapping[str, str | bytes], actor: str) -> Served:
        """Stores a version of a project. Its Python is not looked for: that is installed on workers, perhaps later."""
        self.refuse_if_fixed()
        checked = load_texts(files, name)
        if checked.project is None:
            raise Refused(*checked.errors, code="INVALID_DEFINITION")
        if checked.name != name:
            raise Refused(f"These files name the project {checked.name!r}, not {name!r}")
        if not checked.project.workflows:
            raise Refused("There is no workflow among these files; their paths start with workflows/")
        async with self._deploying:
            if name not in self.names():
                served = await self._add(self._deployed(checked.project, actor), None)  # opening it deploys it
                served.engine.actor = _ACTOR
                await served.engine.operations.keep_time()
            elif (served := self.named(name)).folder is not None:
                raise Refused(
                    f"The server reads {name!r} from a folder; change the files there, or deploy under another `name`",
                    code="FAILED_PRECONDITION",
                )
            else:
                await served.engine.acting_as(actor).deploy(checked.project)
        served.checked = checked
        await self.tell_peers()
        return served

    def _deployed(self, project: str | Project, actor: str = _ACTOR) -> Engine:
        home = self._home_folder
        return Engine.deployed(
            project, store=self._store, home=home, worker=self._works_for(home), grace=self._grace, actor=actor
        )

    async def _add(self, engine: Engine, folder: Path | None) -> Served:
        served = Served(await engine.__aenter__(), folder, lambda: self.is_replaced() if folder else never())
        if self.works_for == (folder,):
            engine.hosting.actions.modules.stay_shown()
        engine.hosting.serve_at(self.url)
        self._all.append(served)
        for each in self._all:
            await each.engine.operations.link(other.engine for other in self._all)
        await served.reload()
        return served

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await self._stop_following()
            await asyncio.gather(*(each.engine.__aexit__() for each in self._all))

    def find(self, name: str) -> Served | None:
        """The project of that name, or None."""
        for each in self._all:
            if each.name == name:
                return each
        return None

    def named(self, name: str) -> Served:
        """The project of that name. Raises `Refused` if there is none."""
        if (served := self.find(name)) is None:
            raise Refused(f"There is no project {name!r} on this server", code="NOT_FOUND")
        return served

    def chosen(self, name: str | None) -> list[Served]:
        return list(self._all) if name is None else [self.named(name)]

    async def of_run(self, id: str) -> Served:
        return await self._holder(id, Hosting.has_run)

    async def of_incident(self, id: str) -> Served:
        return await self._holder(id, Hosting.has_incident)

    async def of_bulk_redrive(self, id: str) -> Served:
        return await self._holder(id, Hosting.has_bulk_redrive)

    async def _holder(self, id: str, has: Callable[[Hosting, str], Awaitable[bool]]) -> Served:
        """The project that has this id. If no other has it, that is the home, which then refuses an unknown one."""
        for each in self._all[1:]:
            if await has(each.engine.hosting, id):
                return each
        return self.home

    # With these two, all projects together can stand in for one vault where output is masked.

    def mask_text(self, text: str) -> str:
        for each in self._all:
            text = each.vault.mask_text(text)
        return text

    def values(self) -> frozenset[str]:
        return frozenset(value for each in self._all for value in each.vault.values())
