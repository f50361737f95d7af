"""Reading a project's definitions as text, and writing edits back: checked first, whole or not at all."""

import asyncio
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import msgspec

from mendflow.api import views
from mendflow.base.errors import Finding, Refused
from mendflow.base.values import encode
from mendflow.definition.project import Loading, is_workflow, read_folder
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.definition.step_defaults import needs_python
from mendflow.engine.definitions.finding import KnownFinder
from mendflow.server.projects import Projects
from mendflow.server.served import Served

_BOM = "\ufeff"


def version_of(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()[:16]


@dataclass(slots=True)
class FileChanges:
    """Changes to several files of a project, by their present paths."""

    read: dict[str, bytes] = field(default_factory=dict)  # what the changes were worked out from
    written: dict[str, str] = field(default_factory=dict)
    moved: dict[str, str | None] = field(default_factory=dict)  # None to delete it

    def applied_to(self, contents: dict[str, bytes]) -> dict[str, bytes]:
        """The contents of the files once the changes are made."""
        contents = contents | {file: _like(self.read.get(file), text) for file, text in self.written.items()}
        return {to: content for file, content in contents.items() if (to := self.moved.get(file, file))}


class Definitions:
    """The texts of one project. A deployed one has no files, so its texts are its stored documents as JSON."""

    def __init__(self, projects: Projects, name: str) -> None:
        self._projects = projects
        self.served: Served = projects.named(name)

    def contents(self, wanted: Callable[[str], bool] = lambda _: True) -> dict[str, bytes]:
        if self.served.folder is not None:
            return dict(read_folder(self.served.folder, [], wanted))
        assert self.served.catalog.project is not None
        source = self.served.catalog.project.source
        documents = {source["files"][id]: document for id, document in source["workflows"].items()}
        documents[SETTINGS_FILE] = source["settings"]
        return {file: msgspec.json.format(encode(documents[file])) + b"\n" for file in filter(wanted, documents)}

    def content(self, file: str) -> bytes | None:
        if file.endswith(".py"):  # it may lie anywhere, and is one that the project's workflows were found in
            with suppress(OSError):
                return (self.served.folder / file).read_bytes() if self.served.folder else None
            return None
        return self.contents(lambda each: each == file).get(file)

    def loading(self, changed: dict[str, bytes]) -> Loading:
        return self._loading_of(self.contents() | changed)

    def _loading_of(self, contents: dict[str, bytes]) -> Loading:
        served = self.served
        name = served.folder.name if served.folder else served.name
        return Loading(
            contents,
            name,
            served.catalog.memory,
            finder=KnownFinder(served.catalog.finder, served.catalog.project),
        )

    def file_of(self, workflow: str) -> str | None:
        """The workflow's file, or None. It is found by name, so that a workflow with errors can be opened too."""
        files = self.contents(lambda file: is_workflow(file) and PurePosixPath(file).stem == workflow)
        project = self.served.catalog.project
        known = project.files.get(workflow, "") if project else ""
        return known if known.endswith(".py") and not (files and self.served.folder) else min(files, default=None)

    def existing(self, workflow: str) -> str:
        if (file := self.file_of(workflow)) is None:
            raise Refused(f"There is no workflow {workflow!r} in {self.served.name!r}", code="NOT_FOUND")
        return file

    def refuse_if_taken(self, workflow: str) -> None:
        """Refuses an id that a workflow has."""
        if taken := self.file_of(workflow):
            raise Refused(f"There is a workflow {workflow!r} already, in {taken}", code="ALREADY_EXISTS")

    def refuse_if_unwritable(self, file: str) -> None:
        """Refuses a file that cannot be changed through this server."""
        refuse_if_python(file)
        if self.served.folder is None and any(map(needs_python, self.served.workflows)):
            raise Refused(
                "This project was deployed with its Python; change its files, and deploy it again",
                code="FAILED_PRECONDITION",
            )
        self._projects.refuse_if_fixed()

    def refuse_if_broken(self) -> None:
        """Refuses while the project has errors. An edit would not take effect, as the last good version stays."""
        if self.served.checked.project is None:
            raise Refused(*self.served.masked(self.served.checked.errors), code="INVALID_DEFINITION")

    def holding_up(self, workflow: str | None) -> list[Finding]:
        """The errors that keep what is saved for a workflow, or with None for the settings, from being used."""
        checked = self.served.checked
        return self.served.masked(
            checked.errors if checked.partial is None else checked.blocked.get(workflow or "", [])
        )

    def read(self, file: str) -> views.Text:
        content = self.content(file)
        return views.Text(file, _text(file, content), version_of(content))

    async def check(self, file: str, text: str) -> views.Findings:
        refuse_if_python(file)
        return await self.findings(file, await asyncio.to_thread(self.loading, {file: text.encode()}))

    async def findings(self, file: str, loading: Loading) -> views.Findings:
        """What would stop this text from being saved. Other files' old errors do not, or two could never be mended."""
        served = self.served
        inspect = served.engine.hosting.actions.mistakes  # it may import the project's modules, so it takes this thread
        checked = loading.finish(inspect)
        errors = checked.errors
        if any(each.file != file for each in errors):
            before = (await asyncio.to_thread(self.loading, {})).finish(inspect)
            old = {str(each) for each in before.errors if each.file != file}
            errors = [each for each in errors if str(each) not in old]
        if checked.name != served.name and (not served.folder or checked.name in self._projects.names()):
            reason = "another project has it" if served.folder else "deploy it under that name instead"
            errors.append(Finding(f"the project cannot be renamed to {checked.name!r}: {reason}", SETTINGS_FILE, 1))
        return views.Findings(served.masked(errors), served.masked(checked.warnings))

    async def new_errors(self, changes: FileChanges) -> list[Finding]:
        """What the changes would break, or what would keep them from taking effect."""
        inspect = self.served.engine.hosting.actions.mistakes
        loading = await asyncio.to_thread(lambda: self._loading_of(changes.applied_to(self.contents())))
        checked, old = loading.finish(inspect), {(each.file, each.message) for each in self.served.checked.errors}
        errors = (each for each in checked.errors if checked.partial is None or (each.file, each.message) not in old)
        return self.served.masked([*errors])

    async def write(self, changes: FileChanges, actor: str) -> None:
        """Makes all the changes or none, and takes them into use. The caller has checked them, and holds `editing`."""
        if (folder := self.served.folder) is None:
            await self._projects.deploy(self.served.name, changes.applied_to(self.contents()), actor)
            return
        _write_all(folder, changes)
        await self.served.reload()
        await self._projects.tell_peers()

    async def save(self, file: str, text: str, version: str | None, actor: str) -> views.Saved:
        def unless_stale(now: views.Text) -> str:
            if now.version != version:
                raise _stale(file)
            return text

        return await self.change(file, unless_stale, actor)

    async def change(self, file: str, edit: Callable[[views.Text], str], actor: str) -> views.Saved:
        served = self.served
        self.refuse_if_unwritable(file)
        async with served.editing:
            before = self.content(file)
            text = edit(views.Text(file, _text(file, before), version_of(before)))
            findings = await self.check(file, text)
            if findings.errors:
                raise Refused(*findings.errors, code="INVALID_DEFINITION")
            if (content := _like(before, text)) != before:
                # First, so that no change goes unrecorded, and a store that is down stops the edit.
                details = {"from": version_of(before), "to": version_of(content)}
                await served.engine.hosting.record(actor, "edit", file, details)
                await self._write(file, before, content, actor)
            saved = self.read(file)
            held_up = self.holding_up(PurePosixPath(file).stem if is_workflow(file) else None)
            return views.Saved(file, saved.text, saved.version, findings.warnings, held_up)

    async def _write(self, file: str, before: bytes | None, content: bytes, actor: str) -> None:
        if self.content(file) != before:
            raise _stale(file)
        if self.served.folder is None:
            await self._projects.deploy(self.served.name, self.contents() | {file: content}, actor)
            return
        try:
            _replace(self.served.folder / file, content)
        except OSError as error:
            raise Refused(f"{file} cannot be written: {error.strerror}", code="FAILED_PRECONDITION") from None
        await self.served.reload()
        await self._projects.tell_peers()


def refuse_if_python(file: str) -> None:
    """Whoever could save Python could run anything, and the editor knows only documents."""
    if file.endswith(".py"):
        raise Refused(f"This workflow is in Python; change {file} in your own editor", code="FAILED_PRECONDITION")


def _stale(file: str) -> Refused:
    return Refused(f"{file} has changed since it was read; read it again, and repeat the edit", code="STALE_EDIT")


def _text(file: str, content: bytes | None) -> str:
    try:
        return (content or b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refused(
            Finding("the file is not UTF-8 text; save it as UTF-8", file), code="INVALID_DEFINITION"
        ) from None


def _like(before: bytes | None, text: str) -> bytes:
    """Encodes the text with the line ends and the byte order mark that the file had, which a browser drops."""
    if before and b"\r\n" in before and "\r" not in text:
        text = text.replace("\n", "\r\n")
    return (_BOM * bool(before and before.startswith(_BOM.encode())) + text.removeprefix(_BOM)).encode()


def _write_all(folder: Path, changes: FileChanges) -> None:
    with ExitStack() as undo:
        try:
            for file in (*changes.written, *changes.moved):
                if file in changes.read and (folder / file).read_bytes() != changes.read[file]:
                    raise _stale(file)
                if (to := changes.moved.get(file)) and os.path.lexists(folder / to):
                    raise Refused(f"There is a file {to} already", code="ALREADY_EXISTS")
            for file, text in changes.written.items():
                _replace(folder / file, _like(changes.read[file], text))
                undo.callback(_replace, folder / file, changes.read[file])
            for file, to in changes.moved.items():
                if to is None:
                    (folder / file).unlink()
                    undo.callback(_replace, folder / file, changes.read[file])
                else:
                    undo.callback((folder / file).rename(folder / to).rename, folder / file)
        except OSError as error:
            raise Refused(f"{file} cannot be changed: {error.strerror}", code="FAILED_PRECONDITION") from None
        undo.pop_all()


def _replace(path: Path, content: bytes) -> None:
    path = path.resolve()  # a link stays a link
    path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
