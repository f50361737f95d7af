"""The project's definitions: the current ones, the last good ones, and every version that a run started with."""

import asyncio
import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path

from mendflow.definition.cache import Memory
from mendflow.definition.compile import compile_workflow
from mendflow.definition.project import Checked, InspectAction, Project, load_project
from mendflow.definition.settings import Settings
from mendflow.definition.spelling import nearest
from mendflow.definition.tree import Workflow
from mendflow.engine.upkeep.secrets import StoredSecrets
from mendflow.errors import Refused
from mendflow.secrets import Vault
from mendflow.store import Store, definitions
from mendflow.store.database import Db
from mendflow.store.packing import seal, unseal
from mendflow.values import decode, encode

log = logging.getLogger("mendflow.engine")


def load(folder: Path, vault: Vault, inspect: InspectAction | None = None, memory: Memory | None = None) -> Checked:
    return load_project(folder, inspect, lambda document: not vault.sensitive(document), memory)


def as_stored(name: str, home: Path) -> Project:
    """Stands for whichever version was deployed last under that name."""
    return Project.restore({"name": name, "settings": {}, "workflows": {}, "files": {}, "as_stored": True}, home)


class Catalog:
    def __init__(self, origin: Path | Project, key: str, store: Store, vault: Vault, inspect: InspectAction) -> None:
        self.folder = origin if isinstance(origin, Path) else origin.folder
        self.project: Project | None = None  # the last good version
        self.settings = Settings()
        self.on_change: list[Callable[[], None]] = []
        self.keeps_last_good = False  # for new work too, while the files have errors
        self.secrets = StoredSecrets(key, store, vault)
        self.memory = Memory()  # shared with checks of texts that are not saved yet
        self._origin = origin
        self._key = key
        self._store = store
        self._vault = vault
        self._inspect = inspect
        self._checked: Checked | None = None
        self._changing = asyncio.Lock()
        self._versions: dict[str, Workflow] = {}

    @property
    def name(self) -> str:
        return self.project.name if self.project else self._key or (self.folder.name if self.folder else "")

    async def open(self) -> None:
        """Stored runs go on whatever state the files are in, so this imports no Python and refuses nothing."""
        await self.secrets.load()
        if isinstance(self._origin, Project) and self._origin.source.get("as_stored"):
            if not await self._restore():
                raise Refused(f"No project named {self._key!r} was deployed to this store", code="NOT_FOUND")
        elif (project := self._load(None).project) is not None:
            await self.adopt(project)
        elif await self._restore():
            log.warning("The project has errors (see `mendflow check`); stored runs go on with its last good version")

    async def catch_up(self) -> None:
        """With the secrets and the deploys that other processes have stored."""
        await self.secrets.load()
        if isinstance(self._origin, Project) and self.project is not None:
            async with self._changing:
                stored = await self._store.read(lambda db: definitions.project_version(db, self._key))
                if stored != self.project.version:
                    await self._restore()

    async def _restore(self) -> bool:
        if source := await self._store.read(lambda db: definitions.project_source(db, self._key)):
            self._use(Project.restore(decode(unseal(self._vault, source)), self.folder))
        return bool(source)

    async def reload(self) -> Checked:
        """Checks the files, with the Python that they call. If they pass, they become the current version."""
        await self.catch_up()
        checked = self._load(self._inspect)
        if checked.project is not None:
            await self.adopt(checked.project)
        self._checked = checked
        return checked

    async def deploy(self, project: Project) -> None:
        if isinstance(self._origin, Path):
            raise Refused(f"{self.name} is read from a folder; change the files there", code="FAILED_PRECONDITION")
        if project.name != self.name:
            raise Refused(f"This is the project {self.name!r}, and the version is of {project.name!r}")
        await self.catch_up()
        await self.adopt(dataclasses.replace(project, folder=self.folder))

    async def workflow(self, id: str, *, or_last_good: bool = False) -> Workflow:
        """For new work, which a project with errors refuses."""
        checked = self._checked
        if checked is None or (
            not (or_last_good and self.project) and (checked.project is None or id in checked.blocked)
        ):
            checked = await self.reload()
            self.refuse_if_broken()
        if reasons := checked.blocked.get(id):
            raise Refused(*reasons, code="INVALID_DEFINITION")
        return self.known(id)

    def current(self, id: str) -> Workflow | None:
        return self.project.workflows.get(id) if self.project else None

    def is_gone(self, version: str) -> bool:
        """Whether nothing is left of the project that this version of a workflow was a file of."""
        known = self._versions.get(version)
        return not (self.project and self.project.workflows) and not (known and known.source.get("fileless"))

    def is_enabled(self, workflow: Workflow) -> bool:
        return workflow.enabled and not (self._checked and workflow.id in self._checked.blocked)

    def refuse_if_broken(self) -> None:
        if self._checked is not None and self._checked.project is None:
            raise Refused(*self._checked.errors, code="INVALID_DEFINITION")

    def known(self, id: str) -> Workflow:
        workflows = self.project.workflows if self.project else {}
        if id not in workflows:
            stem = Path(id).stem if id.endswith((".yaml", ".yml", ".json")) else id  # people give the file
            near = nearest(stem, workflows)
            hint = f"did you mean {near!r}?" if near else f"it would be the file workflows/{stem}.yaml"
            if not workflows:
                hint += ", and this project has none at all: is it the right folder?"
            raise Refused(f"There is no workflow {id!r}; {hint}", code="NOT_FOUND")
        return workflows[id]

    async def version(self, version: str) -> Workflow:
        if version not in self._versions:
            source = await self._store.read(lambda db: definitions.source(db, version))
            self._versions.setdefault(version, compile_workflow(decode(unseal(self._vault, source))))
        return self._versions[version]

    async def add(self, workflow: Workflow) -> None:
        """Stores a workflow that has no file."""
        await self._store.write(lambda db: self._store_version(db, workflow))
        self._versions[workflow.version] = workflow

    async def adopt(self, project: Project) -> None:
        def save(db: Db) -> None:
            for workflow in project.workflows.values():
                self._store_version(db, workflow)
            source = seal(self._vault, encode(project.source))
            definitions.save_project(db, self._key, project.version, source, deployed=isinstance(self._origin, Project))

        if self.project is not None and self.project.version == project.version:
            return
        async with self._changing:
            stored = await self._store.read(lambda db: definitions.project_version(db, self._key))
            # A store in memory ends with this catalog, which holds every version.
            if stored != project.version and self._store.database.shared:
                await self._store.write(save)
            self._use(project)

    def _load(self, inspect: InspectAction | None) -> Checked:
        if isinstance(self._origin, Path):
            return load(self._origin, self._vault, inspect, self.memory)
        return Checked(self.project or self._origin, [], name=self._origin.name)

    def _use(self, project: Project) -> None:
        self.project, self.settings = project, project.settings
        self._versions.update((workflow.version, workflow) for workflow in project.workflows.values())
        for listener in self.on_change:
            listener()

    def _store_version(self, db: Db, workflow: Workflow) -> None:
        definitions.add(db, workflow.version, seal(self._vault, encode(workflow.source)))
