"""The project's definitions: the current ones, the last good ones, and every version that a run started with."""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from mendflow.base.errors import Finding, Refused, Unavailable
from mendflow.base.values import Json, decode, encode
from mendflow.definition import broken
from mendflow.definition.cache import Memory
from mendflow.definition.compile import compile_workflow, is_computed, workflow_source
from mendflow.definition.found import Finder
from mendflow.definition.layout import ways
from mendflow.definition.project import Checked, InspectAction, Project, load_project
from mendflow.definition.settings import SETTINGS_FILE, Settings
from mendflow.definition.spelling import nearest
from mendflow.definition.tree import Call, Workflow
from mendflow.engine.definitions.stored_secrets import StoredSecrets
from mendflow.engine.maintenance import shared_store
from mendflow.secrets import Vault
from mendflow.store import Store
from mendflow.store.database import Db
from mendflow.store.packing import seal, unseal
from mendflow.store.queries import definitions, given_workflows, trends

log = logging.getLogger("mendflow.engine")

_SETTINGS_LOST = Finding(
    "the file was deleted or emptied; put it back, or restart the server to go on with no settings", SETTINGS_FILE, 1
)


def load(
    folder: Path,
    vault: Vault,
    inspect: InspectAction | None = None,
    memory: Memory | None = None,
    finder: Finder | None = None,
) -> Checked:
    """Loads and checks the project in a folder."""
    return load_project(folder, inspect, lambda document: not vault.sensitive(document), memory, finder)


def as_stored(name: str, home: Path) -> Project:
    """A placeholder for whichever version was deployed last under that name."""
    return Project.restore({"name": name, "settings": {}, "workflows": {}, "files": {}, "as_stored": True}, home)


class Catalog:
    """Looks up workflows by id or version, and reloads the project's files.

    It does not decide when to store them: a version is stored with its first run, and a release by `releases`.
    """

    def __init__(
        self, origin: Path | Project, key: str, store: Store, vault: Vault, inspect: InspectAction, finder: Finder
    ) -> None:
        self.folder = origin if isinstance(origin, Path) else origin.folder
        self.project: Project | None = None  # what this process works with
        self.newest: Project | None = None  # the store's newest release, if that is another
        self.is_behind = False  # whether that is also the later one; files may be deployed without making a release
        self.checked = Checked(None, [])  # the result of the latest check of the files
        # What a new process found wrong with them. This one may not see it, as some modules are never imported again.
        self.errors_at_start: list[Finding] = []
        self.settings = Settings()
        self.on_change: list[Callable[[], None]] = []
        self.on_check: list[Callable[[], Awaitable[None]]] = []  # called after each `reload`
        self.keeps_last_good = False  # whether a workflow with errors falls back to its last good version
        self.reads_folder = isinstance(origin, Path)
        self.stored: set[str] = set()  # the versions of workflows that are known to be in the store
        self.secrets = StoredSecrets(key, store, vault)
        self.memory = Memory()  # shared with checks of texts that are not saved yet
        self.finder = finder
        self._origin = origin
        self._key = key
        self._store = store
        self._vault = vault
        self._inspect = inspect
        self._is_inspected = False  # whether a check has looked at the Python too
        self._good: dict[str, Workflow] = {}  # each workflow's last version that passed such a check
        self._kept: set[str] = set()  # the workflows for which that version is in use
        self._inspecting = asyncio.Lock()
        self.changing = asyncio.Lock()
        self._first_release: str | None = None  # the newest when this process first looked, or "" if there was none
        self._versions: dict[str, Workflow] = {}
        self._given: dict[str, Workflow] = {}  # the workflows that applications have given to their engines
        self._with_given: dict[str, Project] = {}  # releases with those added, by the release's version

    @property
    def name(self) -> str:
        """The project's name, also when its files cannot be loaded."""
        return self.project.name if self.project else self._key or (self.folder.name if self.folder else "")

    @property
    def workflows(self) -> Mapping[str, Workflow]:
        """The workflows of this process's version, by id. There are none if it could not be loaded."""
        return self.project.workflows if self.project else {}

    @property
    def releases(self) -> list[Project]:
        """This process's version, then the newest release: work in the store may have come from either."""
        return [project for project in (self.project, self.newest) if project is not None]

    async def open(self) -> None:
        """Loads the project without importing its Python. Errors in the files are tolerated, so stored runs go on."""
        await self.secrets.load()
        await self.follow_applications()
        if isinstance(self._origin, Project) and self._origin.source.get("as_stored"):
            if (project := await self._released()) is None:
                raise Refused(f"No project named {self._key!r} was deployed to this store", code="NOT_FOUND")
            return self._use(project)
        self.checked = checked = self._load(None)
        if checked.partial is not None:
            released = await self._last_released() if checked.broken or checked.lacks_python else {}
            project = self._usable(checked, released)
            if checked.lacks_python:  # until they are looked for, they are as they were last stored
                stored = {
                    id: broken.with_settings(id, each.source["document"], project.settings)
                    for id, each in released.items()
                    if each.body and id not in project.workflows
                }
                project = project.replacing(stored, self.memory.in_python)
            self._use(project)
        elif (project := await self._released()) is not None:
            self._use(project)
            log.warning("The project has errors (see `mendflow check`); stored runs go on with its last good version")
        return await self._follow() if self.reads_folder else None

    async def find_python(self) -> None:
        """Imports the project's workflows in Python, if it has any. Whoever runs or changes anything needs them."""
        if self.checked.lacks_python:
            await self.inspect()

    async def catch_up(self) -> None:
        """Loads the secrets, releases and workflows that other processes have stored."""
        await self.secrets.load()
        await self.follow_applications()
        await self._follow()

    async def follow_applications(self) -> None:
        """Loads the workflows that applications have given to their engines. Their settings hold in every process."""
        if self._store.database.shared:
            await self._store.read(self.follow_applications_in)

    def follow_applications_in(self, db: Db) -> None:
        """Like `follow_applications`, for code that is already reading the store."""
        stored = given_workflows.every(db, self._key)
        with suppress(Unavailable):  # they are encrypted with another key, and read-only commands must still work
            if (given := {id: self.version_in(db, versions[0]) for id, versions in stored.items()}) != self._given:
                self._given, self._with_given = given, {}

    async def _follow(self) -> None:
        if not (self._key and self._store.database.shared):
            return
        async with self.changing:
            stored = await self._store.read(lambda db: definitions.project_version(db, self._key))
            if self._first_release is None:
                self._first_release = stored or ""
            if stored is None or (self.project and self.project.version == stored):
                self.newest = None
            elif not self.reads_folder:
                self._use(await self._released())
            elif self.newest is None or self.newest.version != stored:
                with suppress(Unavailable):  # it is encrypted with another key, and read-only commands must still work
                    self.newest = await self._released()
            if self.newest and (own := self.project):
                self.is_behind = stored != self._first_release or await self._store.read(
                    lambda db: definitions.was_released(db, self._key, own.version)
                )

    async def _released(self) -> Project | None:
        source = await self._store.read(lambda db: definitions.project_source(db, self._key))
        if not source:
            return None
        project = Project.restore(decode(unseal(self._vault, source)), self.folder)
        self._remember(project)
        if not self._is_inspected:
            self.memory.in_python = {id: project.files[id] for id, each in project.workflows.items() if each.body}
        return project

    async def _last_released(self) -> dict[str, Workflow]:
        with suppress(Unavailable):
            if project := await self._released():
                return {id: each for id, each in project.workflows.items() if not broken.is_stand_in(each)}
        return {}

    async def reload(self) -> Checked:
        """Checks the files, with the Python that they call. Each workflow that passes becomes the current version."""
        await self.catch_up()
        checked = self._load(self._inspect)
        if self.errors_at_start and not checked.errors:
            checked = Checked(None, self.errors_at_start, name=checked.name)
        if checked.partial is not None:
            if checked.broken and not self._is_inspected:
                self._good = await self._last_released() | self._edited_since_opening(checked.partial)
            self._use(project := self._usable(checked, self._good))
            self._good = {id: each for id, each in self._good.items() if id in project.workflows}
            self._good |= {id: each for id, each in checked.partial.workflows.items() if id not in checked.blocked}
            self._is_inspected = True
        self.checked = checked
        for listener in self.on_check:
            await listener()
        return checked

    def _edited_since_opening(self, now: Project) -> dict[str, Workflow]:
        """The earlier versions of workflows edited since opening. They are unchecked, but newer than the stored
        ones."""
        opened = self.checked.partial.workflows if self.checked.partial else {}
        versions = {each.version for each in now.workflows.values()}
        return {
            id: each for id, each in opened.items() if each.version not in versions and id not in self.checked.blocked
        }

    def _usable(self, checked: Checked, good: dict[str, Workflow]) -> Project:
        """The project with each broken workflow replaced, by its last good version or else by a stand-in."""
        project = checked.partial
        assert project is not None
        wanted = list(checked.blocked) if self.keeps_last_good else []
        changed = broken.last_good_versions(wanted, good, project.workflows, project.settings)
        self._kept = set(changed)
        if not checked.broken:
            return project
        assigned = {project.settings.error_workflow, *(each.error_workflow for each in project.workflows.values())}
        for id in sorted(checked.broken.keys() - self._kept):
            versions = [each for each in (project.workflows.get(id), good.get(id)) if each is not None]
            changed[id] = broken.stand_in(id, versions, project.settings, is_assigned=id in assigned)
        return project.replacing(changed, self.memory.in_python)

    def deploy(self, project: Project) -> None:
        """Switches to a deployed version. Refuses if the project is read from a folder or has another name."""
        if self.reads_folder:
            raise Refused(f"{self.name} is read from a folder; change the files there", code="FAILED_PRECONDITION")
        if project.name != self.name:
            raise Refused(f"This is the project {self.name!r}, and the version is of {project.name!r}")
        self._use(dataclasses.replace(project, folder=self.folder))

    async def inspect(self) -> None:
        """Checks the files with their Python, unless that has been done."""
        if self._is_inspected and not self._inspecting.locked():
            return
        async with self._inspecting:
            if not self._is_inspected and self.reads_folder and self.checked.partial is not None:
                await self.reload()

    async def workflow(self, id: str, *, or_last_good: bool = False) -> Workflow:
        """The workflow for a new run. Refuses if it has errors, or calls a workflow that has."""
        if not (or_last_good and self.project) and (not self._is_inspected or self._refusal(id, or_last_good=False)):
            await self.reload()
        if reasons := self._refusal(id, or_last_good=or_last_good):
            raise Refused(*reasons, code="INVALID_DEFINITION")
        if broken.is_stand_in(workflow := self.known(id)):
            raise Refused(f"The workflow {id!r} has errors; `mendflow check` lists them", code="INVALID_DEFINITION")
        return workflow

    async def for_redrive(self, id: str, if_gone: str) -> Workflow:
        """Like `workflow`, for a redrive. `if_gone` is the advice to give if the workflow's file no longer exists."""
        try:
            return await self.workflow(id)
        except Refused as refusal:
            if refusal.code != "NOT_FOUND":
                raise
            raise Refused(f"The workflow {id!r} was renamed or deleted. {if_gone}", code="NOT_FOUND") from None

    def _refusal(self, id: str, *, or_last_good: bool) -> list[Finding]:
        if self.checked.partial is None:
            return [] if or_last_good and self.project else self.checked.errors
        if self.in_releases(id) is None:
            return self.checked.unimported  # it may be in one of those modules
        return [] if or_last_good and id in self._kept else self.checked.blocked.get(id, [])

    async def mended(self, id: str) -> Workflow:
        """The workflow for work that is already accepted. Raises `Unavailable` while it has errors, so the work
        waits."""
        await self.inspect()  # a workflow may be in the Python, or get keys from it
        if self.current(id) is None and self.checked.unimported:
            raise Unavailable(f"the workflow {id} cannot be found: {self.checked.unimported[0]}")
        if (workflow := self.current(id)) is None or not broken.is_stand_in(workflow):
            return workflow or self.known(id)
        if not self.keeps_last_good:  # nobody else is watching the files
            await self.reload()
        if broken.is_stand_in(workflow := self.current(id) or self.known(id)):
            errors = "".join(f": {error}" for error in self.checked.broken.get(id, [])[:1])
            raise Unavailable(f"the workflow {id} has errors{errors}")
        return workflow

    def holder(self, id: str) -> Project | None:
        """The release that has this workflow; this process's own if both have it, or neither.

        The applications' workflows are added to it, so that every process starts the same error workflows.
        """
        is_newer = self.newest and id in self.newest.workflows and id not in self.workflows
        if (release := self.newest if is_newer else self.project) is None or not self._given:
            return release
        if (whole := self._with_given.get(release.version)) is None:
            added = {id: each for id, each in self._given.items() if id not in release.workflows}
            whole = self._with_given[release.version] = release.replacing(added)
        return whole

    def current(self, id: str) -> Workflow | None:
        """The workflow's current version, which is a stand-in if it has errors, or None if there is no such
        workflow."""
        return self.in_releases(id) or self._given.get(id)

    def in_releases(self, id: str) -> Workflow | None:
        """Like `current`, but None for a workflow that only an application has."""
        if self.project is not None and (own := self.project.workflows.get(id)) is not None:
            return own
        return self.newest.workflows.get(id) if self.newest else None

    def with_callees(self, workflow: Workflow) -> list[Workflow]:
        """The workflow, and the current versions of all that it may call."""
        reached = [workflow]
        for each in reached:
            for name in (step.workflow.source for step in ways(each).steps() if isinstance(step, Call)):
                called = self.workflows.values() if is_computed(name) else [self.workflows.get(name)]
                reached += [other for other in called if other is not None and other not in reached]
        return reached

    def given(self, id: str) -> Workflow | None:
        """The workflow as an application last gave it to its engine, if one has."""
        return self._given.get(id)

    def foreign(self) -> dict[str, Workflow]:
        """The workflows that an application has and this process does not, by id."""
        return {id: each for id, each in self._given.items() if id not in self.workflows}

    def foreign_bodies(self) -> set[str]:
        """The functions of those workflows."""
        return {str(each.body) for each in self.foreign().values()}

    def kept_elsewhere(self) -> list[Workflow]:
        """The workflows whose schedules an application keeps."""
        return [each for each in self.foreign().values() if each.enabled]

    def keeps(self, id: str) -> bool:
        """Whether the workflow's last good version is in use, and not what its file holds."""
        return id in self._kept

    def is_newest(self, db: Db) -> bool:
        """Whether this process works with the store's newest release."""
        return self.project is not None and definitions.project_version(db, self._key) == self.project.version

    def is_gone(self, version: str) -> bool:
        """Whether the project that this workflow version came from no longer has any workflows."""
        if self.checked.unimported or self.checked.lacks_python:
            return False
        known = self._versions.get(version)
        return not self.workflows and not (known and (known.is_fileless or known.id in self._given))

    def is_enabled(self, workflow: Workflow) -> bool:
        """Whether the workflow's triggers may start it: it is enabled and has a usable version."""
        is_blocked = workflow.id in self.checked.blocked and workflow.id not in self._kept
        return workflow.enabled and not is_blocked and not broken.is_stand_in(workflow)

    def refuse_if_broken(self) -> None:
        """Raises `Refused` if errors keep the whole project from loading."""
        if self.checked.partial is None and self.checked.errors:
            raise Refused(*self.checked.errors, code="INVALID_DEFINITION")

    def known(self, id: str) -> Workflow:
        """The workflow with that id. Raises `Refused`, with a suggestion, if there is none."""
        workflows = self.workflows
        if id not in workflows:
            stem = Path(id).stem if id.endswith((".yaml", ".yml", ".json")) else id  # people give the file
            near = nearest(stem, workflows)
            hint = f"did you mean {near!r}?" if near else f"it would be the file workflows/{stem}.yaml"
            if not near and (self.finder.given or self.memory.in_python or not workflows):
                hint += ", or a function under workflows/, in `modules` or in `Engine(workflows=...)`"
            if not workflows:
                hint += ", and this project has none at all: is it the right folder?"
            raise Refused(f"There is no workflow {id!r}; {hint}", code="NOT_FOUND")
        return workflows[id]

    async def version(self, version: str) -> Workflow:
        """The workflow as it was in that version, compiled from the store on first use."""
        if version not in self._versions:
            self._compiled(version, await self._store.read(lambda db: definitions.source(db, version)))
        return self._versions[version]

    def version_in(self, db: Db, version: str) -> Workflow:
        """Like `version`, for code that is already reading the store."""
        return self._versions.get(version) or self._compiled(version, definitions.source(db, version))

    def _compiled(self, version: str, source: bytes) -> Workflow:
        return self._versions.setdefault(version, compile_workflow(decode(unseal(self._vault, source))))

    def add(self, workflow: Workflow) -> None:
        """Registers a version that no release has."""
        self._versions[workflow.version] = workflow

    def add_fileless(self, name: str, step: Json) -> Workflow:
        """Makes and registers a workflow of one step, for work that needs a run and has no file."""
        self.add(workflow := compile_workflow(workflow_source(name, {"steps": [step]}) | {"fileless": True}))
        return workflow

    def store(self, db: Db, version: str) -> None:
        """Stores a workflow's version, in the transaction that stores a run of it."""
        if not self._store.database.shared:  # a store in memory ends with this catalog, which holds every version
            return
        definitions.add(db, version, seal(self._vault, encode(self._versions[version].source)))
        # A project's own store may never have a server to make releases, so a run records the last good one.
        if not self._key and self._is_inspected and not self.checked.errors and not self.is_newest(db):
            self.save(db, deployed=False)

    def save(self, db: Db, *, deployed: bool) -> None:
        """Stores the project as the newest release, which is also its last good version."""
        assert self.project is not None
        source = seal(self._vault, encode(self.project.source))
        definitions.save_project(db, self._key, self.project.version, source, deployed=deployed)
        versions = {id: each.version for id, each in self.project.workflows.items() if not broken.is_stand_in(each)}
        trends.note_versions(db, self._key, versions, self._store.database.now())

    def _load(self, inspect: InspectAction | None) -> Checked:
        if isinstance(self._origin, Path):
            checked = load(self._origin, self._vault, inspect, self.memory, self.finder if inspect else None)
            checked.lacks_python |= inspect is None and bool(self.finder.given)
            is_filed = self._key and self._store.database.shared
            unnamed = shared_store.UNNAMED if self.finder.given else None
            if is_filed and checked.partial and (checked.partial.settings.name or unnamed) != self._key:
                return Checked(None, [shared_store.name_changed(self._key), *checked.errors], name=self._key)
            if self._has_lost_settings(checked):
                return Checked(None, [_SETTINGS_LOST, *checked.errors], name=self.name)
            return checked
        project = self.project or self._origin
        return Checked(project, [], name=self._origin.name, partial=project)

    def _has_lost_settings(self, checked: Checked) -> bool:
        """Whether the settings have vanished. A server that went on would lose its name, limits and channels."""
        had_some = self.keeps_last_good and self.project is not None and bool(self.project.source["settings"])
        return had_some and checked.partial is not None and not checked.partial.source["settings"]

    def _use(self, project: Project | None) -> None:
        if project is None or (self.project is not None and self.project.version == project.version):
            return
        self.project, self.settings = project, project.settings
        self._remember(project)
        for listener in self.on_change:
            listener()

    def _remember(self, project: Project) -> None:
        self._versions.update((workflow.version, workflow) for workflow in project.workflows.values())
