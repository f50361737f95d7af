"""Loads a project: reads its files, reports every mistake at once, and compiles what passes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Self, TypeAlias, TypeVar

from mendflow.base.errors import Finding
from mendflow.base.values import Json, encode
from mendflow.definition.audience import Audience
from mendflow.definition.broken import with_callers, with_settings
from mendflow.definition.cache import Cache, Entry, Memory, Passed
from mendflow.definition.checks import warnings
from mendflow.definition.checks.findings import Findings, in_order
from mendflow.definition.checks.references import Survey, check_references
from mendflow.definition.compile import fingerprint
from mendflow.definition.documents import MOST_BYTES, Document, Pointer, read_document
from mendflow.definition.found import Finder, Module, is_module, module_of
from mendflow.definition.origins import written_origins
from mendflow.definition.placeholders import is_placeholder
from mendflow.definition.settings import SETTINGS_FILE, Channel, Hook, Settings, compile_settings
from mendflow.definition.step_defaults import with_step_defaults
from mendflow.definition.tree import Action, Workflow

InspectAction: TypeAlias = Callable[[Action | Channel | Hook], Iterable[str]]
Compiled = TypeVar("Compiled", Settings, Workflow)

SUFFIXES = (".yaml", ".yml", ".json")  # of a workflow's file


@dataclass(slots=True, frozen=True, eq=False)
class Project:
    name: str
    folder: Path | None
    settings: Settings
    workflows: Mapping[str, Workflow]
    files: Mapping[str, str]  # each workflow's file, relative to the folder
    source: Json
    version: str
    origins: frozenset[str]
    error_workflows: tuple[Workflow, ...]  # those that are enabled
    audience: Audience

    @classmethod
    def restore(cls, source: Json, folder: Path | None = None) -> Self:
        """The project that gave this `source`, without its files and without checking it again."""
        settings = compile_settings(source["settings"])
        documents = source["workflows"].items()
        workflows = {id: with_settings(id, document, settings) for id, document in documents}
        return cls._of(source, folder, settings, workflows)

    def replacing(self, changed: Mapping[str, Workflow], files: Mapping[str, str] | None = None) -> Self:
        """The same project with these workflows added or replaced. `files` says where added ones come from."""
        workflows, files = {**self.workflows, **changed}, {**(files or {}), **self.files}
        source = self.source | {
            "workflows": {id: workflow.source["document"] for id, workflow in workflows.items()},
            "files": {id: files.get(id, f"workflows/{id}.yaml") for id in workflows},
        }
        return self._of(source, self.folder, self.settings, workflows)

    @classmethod
    def _of(cls, source: Json, folder: Path | None, settings: Settings, workflows: Mapping[str, Workflow]) -> Self:
        origins = written_origins(source["settings"], settings.hosts).union(*(w.origins for w in workflows.values()))
        origins |= written_origins(settings.vars if settings.environment.used else None)
        version = fingerprint(encode(source))
        listening = tuple(each for each in workflows.values() if each.error_trigger is not None and each.enabled)
        name, files = source["name"], source["files"]
        audience = Audience(name, settings, listening)
        return cls(name, folder, settings, workflows, files, source, version, origins, listening, audience)


@dataclass(slots=True)
class Checked:
    project: Project | None  # None if there is any error but placeholders
    errors: list[Finding]
    warnings: list[Finding] = field(default_factory=list)
    _findings: Mapping[str, Findings] = field(default_factory=dict, repr=False)
    name: str = ""  # known even if there are errors
    partial: Project | None = None  # each workflow as far as it compiles; None if an error is in no workflow's file
    broken: Mapping[str, list[Finding]] = field(default_factory=dict)  # the errors, by workflow
    blocked: Mapping[str, list[Finding]] = field(default_factory=dict)  # those workflows, and the ones that call them
    unimported: list[Finding] = field(default_factory=list)  # the errors of modules, which may hold any workflow
    broken_modules: Mapping[str, list[Finding]] = field(default_factory=dict)  # by file, if no workflow has them
    lacks_python: bool = False  # it may have workflows in Python, and they were not looked for

    def place(self, workflow: str, pointer: Pointer) -> tuple[str, int]:
        """The file and line of a step's, handler's, route's or trigger's `pointer`."""
        findings = self._findings[workflow]
        return findings.file, findings.line(pointer)


def load_project(
    folder: Path,
    inspect_action: InspectAction | None = None,
    cacheable: Callable[[bytes], bool] | None = None,
    memory: Memory | None = None,
    finder: Finder | None = None,
) -> Checked:
    """`cacheable` is given a document as JSON, and says whether it may be kept in clear. Without it none is added."""
    if not os.path.isdir(folder):  # noqa: PTH112 (`Path.is_dir` raises where it has no permission)
        return Checked(None, [Finding(f"there is no project folder at {folder}; `mendflow init` makes one")])
    errors: list[Finding] = []
    files = dict(read_folder(folder, errors))
    state = folder / ".mendflow"
    cache = Cache(state / "definitions.json", cacheable) if os.access(state, os.X_OK) else Cache()
    checked = Loading(files, folder.resolve().name, memory, cache, finder).finish(inspect_action, folder, errors)
    cache.save()
    return checked


def load_texts(
    files: Mapping[str, str | bytes], default_name: str, inspect_action: InspectAction | None = None
) -> Checked:
    """The same check on texts, by their paths in the project. Files that are no definitions are passed over."""
    return Loading(files, default_name).finish(inspect_action)


def is_workflow(file: str) -> bool:
    """Whether this path in a project is a workflow's document."""
    return file.startswith("workflows/") and file.lower().endswith(SUFFIXES) and "/." not in file


def read_folder(
    folder: Path, errors: list[Finding], wanted: Callable[[str], bool] = lambda _: True
) -> Iterator[tuple[str, bytes]]:
    def unreadable(error: OSError) -> None:
        errors.append(Finding(f"it cannot be read: {error.strerror}", os.path.relpath(error.filename, folder)))

    files = [name for name in (SETTINGS_FILE, "mendflow.yml") if os.path.lexists(folder / name)]
    seen = set()
    if os.path.lexists(folder / "workflows"):
        for parent, folders, names in os.walk(folder / "workflows", onerror=unreadable, followlinks=True):
            is_new = (real := os.path.realpath(parent)) not in seen  # a link may lead back up
            seen.add(real)
            folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
            prefix = Path(parent).relative_to(folder).as_posix()
            paths = (f"{prefix}/{name}" for name in names if is_new)
            files += [file for file in paths if is_workflow(file) or is_module(file)]
    for file in filter(wanted, files):
        try:
            with (folder / file).open("rb") as stream:
                yield file, stream.read(min(os.fstat(stream.fileno()).st_size, MOST_BYTES + 1))
        except OSError as error:
            unreadable(error)


class Loading:
    """A check in two parts: all that the texts alone show, and then `finish`, which may import the project's Python."""

    def __init__(
        self,
        files: Mapping[str, str | bytes],
        default_name: str,
        memory: Memory | None = None,
        cache: Cache | None = None,
        finder: Finder | None = None,
    ) -> None:
        self.finder = finder
        self.memory = memory or Memory()
        self.cache = cache or Cache()
        self.passed: dict[str, Passed] = {}
        self.errors: list[Finding] = []
        self.read: list[Findings] = []
        if "mendflow.yml" in files:
            self.errors.append(Finding(f"settings are read from {SETTINGS_FILE}; rename this file", "mendflow.yml", 1))
        settings_findings, settings = self.file(SETTINGS_FILE, files, compile_settings)
        settings = settings or Settings()
        for mistake in settings.environment.mistakes:
            settings_findings.error(("vars",), mistake)
        for name in settings.environment.unused:
            message = f"the environment variable {name} names no entry of `vars`, so it has no effect"
            settings_findings.warnings.append(Finding(message, SETTINGS_FILE, 1))
        findings, workflows = self.workflows(files, settings)
        self.memory.passed = self.passed
        steps = {id: list(each.every_step()) for id, each in workflows.items()}
        self.survey = Survey(settings.name or default_name, settings, settings_findings, workflows, findings, steps)
        self.modules = [module_of(file) for file in sorted(filter(is_module, files))]
        for index, name in enumerate(settings.modules):
            self.modules.append(Module(name, SETTINGS_FILE, settings_findings.line(("modules", index))))
        self.has_python = bool(self.modules or (finder and finder.given))
        self.unimported: dict[str, Finding] | None = None  # None until the modules have been looked at
        self.in_python: list[tuple[str, Findings]] = []
        if not self.has_python:
            self.relate()

    def relate(self) -> None:
        """The checks that need all the workflows."""
        check_references(self.survey)
        for warn in warnings.OF_THE_PROJECT:
            warn(self.survey)

    def finish(
        self, inspect: InspectAction | None = None, folder: Path | None = None, unread: Iterable[Finding] = ()
    ) -> Checked:
        if inspect:
            _inspect_hooks(self.survey, inspect)  # first, as the lifespan's module may prepare for the others
        if self.has_python and self.unimported is None:
            self.unimported = self.add_python()
        survey, unimported = self.survey, list((self.unimported or {}).values())
        placeholders = _inspect_actions(survey, inspect) if inspect else set()
        workflows = dict(survey.workflows)
        if self.finder:
            for id, steps in survey.steps.items():
                workflows[id] = with_step_defaults(workflows[id], steps, self.finder.keys_of)
        in_files = [*unread, *self.errors, *in_order(each.errors for each in self.read)]
        functions = [findings for _, findings in self.in_python]
        errors = [*in_files, *unimported, *in_order(each.errors for each in functions)]
        warned = in_order(each.warnings for each in (*self.read, *functions))
        checked = Checked(None, errors, warned, survey.findings, survey.name, unimported=unimported)
        checked.lacks_python = self.has_python and self.finder is None
        if all(is_workflow(error.file or "") for error in in_files):
            settings = survey.settings_findings.document
            source = {
                "name": survey.name,
                "settings": settings.value if settings else {},
                "workflows": {id: workflow.source["document"] for id, workflow in workflows.items()},
                "files": {id: each.file for id, each in survey.findings.items()},
            }
            checked.partial = Project._of(source, folder, survey.settings, workflows)
            checked.project = checked.partial if placeholders.issuperset(map(str, errors)) else None
            broken: dict[str, list[Finding]] = {}
            for error in in_files:
                broken.setdefault(PurePosixPath(str(error.file)).stem, []).append(error)
            for id, findings in self.in_python:
                if findings.errors:
                    broken.setdefault(id, []).extend(findings.errors)
            if unimported:
                lost = {*self.memory.in_python, *survey.presumed} - survey.findings.keys()
                broken |= dict.fromkeys(sorted(lost), unimported)
                checked.broken_modules = self.broken_modules(lost)
            checked.broken = broken
            checked.blocked = with_callers(broken, survey.workflows, checked.partial.files) if broken else {}
        return checked

    def broken_modules(self, lost: set[str]) -> dict[str, list[Finding]]:
        """The errors of the modules that hold none of the `lost` workflows, by the file that each error is in."""
        known = {module_of(self.memory.in_python.get(id, f"workflows/{id}.py")).name for id in lost}
        errors: dict[str, list[Finding]] = {}
        for module, error in (self.unimported or {}).items():
            if module not in known:
                errors.setdefault(str(error.file), []).append(error)
        return errors

    def add_python(self) -> dict[str, Finding]:
        """Adds the workflows that the finder finds. Gives the errors of the modules that it could not import."""
        survey, found = self.survey, self.finder.find(self.modules) if self.finder else None
        findings, workflows, steps = dict(survey.findings), dict(survey.workflows), dict(survey.steps)
        self.in_python = found.workflows if found else []
        for id, own in self.in_python:
            assert own.document is not None
            compile = partial(with_settings, id, settings=survey.settings)
            workflow = _check_file(own.document, own, compile, in_python=True)
            if (first := findings.setdefault(id, own)) is not own:
                place = f"{first.file}:{first.line(())}"
                own.error((), f"the workflow id `{id}` is already used by {place}; rename one, or give it an `id`")
            else:
                workflows[id], steps[id] = workflow, []
        is_whole = found is not None and not found.unimported
        self.survey = replace(survey, workflows=workflows, findings=findings, steps=steps, is_whole=is_whole)
        self.relate()
        files = {id: own.file for id, own in self.in_python}
        # A workflow that its module no longer holds is removed, whatever is wrong with the other modules.
        imported = {each.name for each in self.modules} - found.unimported.keys() if found else set()
        unseen = {id: file for id, file in self.memory.in_python.items() if module_of(file).name not in imported}
        self.memory.in_python = files if is_whole else unseen | files
        return found.unimported if found else {}

    def workflows(
        self, files: Mapping[str, str | bytes], settings: Settings
    ) -> tuple[dict[str, Findings], dict[str, Workflow]]:
        findings: dict[str, Findings] = {}
        workflows = {}
        for file in sorted(filter(is_workflow, files)):
            if (shown := file.encode(errors="replace").decode()) != file:
                self.errors.append(Finding("the file's name is not UTF-8 text; rename it", shown))
                continue
            id = PurePosixPath(file).stem
            found, workflow = self.file(file, files, partial(with_settings, id, settings=settings))
            if findings.setdefault(id, found) is not found:
                found.error((), f"the workflow id `{id}` is already used by {findings[id].file}; rename one file")
            elif workflow:
                workflows[id] = workflow
        return findings, workflows

    def file(
        self, file: str, files: Mapping[str, str | bytes], compile: Callable[[Json], Compiled]
    ) -> tuple[Findings, Compiled | None]:
        """Everything that can be known of a file without the others."""
        findings = Findings(file)
        self.read.append(findings)
        content, under = files.get(file), files.get(SETTINGS_FILE)
        if content is None:
            return findings, None
        data = content if isinstance(content, bytes) else content.encode(errors="surrogatepass")
        key = fingerprint(file.encode() + b"\0" + data)
        known = self.memory.passed.get(key)
        if entry := known.entry if known else self.cache.get(key):
            findings.document = entry.document
            findings.warnings = [Finding(message, file, line) for line, message in entry.warnings]
            compiled = known.compiled if known and known.under == under else compile(entry.document.value)
        else:
            document, findings.errors = read_document(content, file)
            if document is None:
                return findings, None
            compiled = _check_file(document, findings, compile)
            entry = Entry(document, [(warning.line, warning.message) for warning in findings.warnings])
        if not findings.errors:
            self.cache.keep(key, entry)
            self.passed[key] = Passed(entry, compiled, under)
        return findings, compiled


def _check_file(
    document: Document, findings: Findings, compile: Callable[[Json], Compiled], *, in_python: bool = False
) -> Compiled:
    from mendflow.definition import model
    from mendflow.definition.checks.names import check_names, check_settings_names
    from mendflow.definition.checks.rules import check_rules

    findings.document = document
    shape = model.PYTHON_WORKFLOW if in_python else model.SETTINGS if findings.file == SETTINGS_FILE else model.WORKFLOW
    if isinstance(document.value, dict):
        document.value.pop("$schema", None)  # tells editors where the JSON Schema is
    document.value = shape.clean(document.value, (), findings.error)
    compiled = compile(document.value)
    if isinstance(compiled, Settings):
        check_settings_names(compiled, findings)
    else:
        check_names(compiled, findings)
        check_rules(compiled, findings)
        for warn in warnings.OF_A_WORKFLOW:
            warn(compiled, findings)
    return compiled


def _inspect_hooks(survey: Survey, inspect: InspectAction) -> None:
    for key in ("lifespan", "around_step"):
        for message in inspect(Hook(name)) if (name := getattr(survey.settings, key)) else ():
            survey.settings_findings.error((key,), message)


def _inspect_actions(survey: Survey, inspect: InspectAction) -> set[str]:
    """Reports what is wrong with each action. Gives the errors that are placeholders, as text."""
    for index, notification in enumerate(survey.settings.notifications):
        for kind, params in notification.channels.items():
            for message in inspect(Channel(kind, params)):
                survey.settings_findings.error(("notifications", index, kind), message)
    unfilled = set()
    for id, steps in survey.steps.items():
        for step in (step for step in steps if isinstance(step, Action)):
            for message in inspect(step):
                survey.findings[id].error(step.pointer, message)
                if is_placeholder(step.action):
                    unfilled.add(str(survey.findings[id].errors[-1]))
    return unfilled
