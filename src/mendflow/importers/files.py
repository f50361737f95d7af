"""From a file on disk to a checked workflow in the project."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from mendflow.base.errors import Finding, Refused
from mendflow.definition.documents import MOST_BYTES, Document, read_document
from mendflow.definition.placeholders import is_placeholder, unfilled_message
from mendflow.definition.project import SUFFIXES, is_workflow, load_texts
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.definition.spelling import quoted
from mendflow.importers import formats
from mendflow.importers.code import Unconvertible
from mendflow.importers.credentials import Credentials
from mendflow.importers.draft import Draft
from mendflow.importers.report import Report
from mendflow.importers.source import Source
from mendflow.importers.writing import to_yaml


def import_file(file: Path, project: Path, *, workflow: str | None = None, force: bool = False) -> Report:
    """Writes `workflows/<workflow>.yaml`, named after the file by default. Raises `Refused`, having written nothing."""
    id = file.stem if workflow is None else workflow
    if not id.isprintable() or not id.strip() or id.startswith(".") or "/" in id or len(id.encode()) > 240:
        raise Refused(f"{quoted(ascii(id)[1:-1])} cannot be a workflow's id; give another with --as")
    target = f"workflows/{id}.yaml"
    try:
        document = _read(file)
        existing = _workflows(project)
        _refuse_to_overwrite(file, project, target, existing.get(id), force)
        beside = {other.stem for other in file.parent.iterdir() if other.suffix.lower() in SUFFIXES} - {file.stem}
        text, report, settings = _convert(document, file.name, id, {*existing, *beside, id})
        report.todo = _check(text, target, project, existing.values()) + _unset(settings, project)
        report.runnable = not report.todo
        _write(project / target, text, force)
    except OSError as error:
        raise Refused(f"{error.filename or file}: {error.strerror}") from None
    return report


def _read(file: Path) -> Document:
    with file.open("rb") as stream:
        content = stream.read(MOST_BYTES + 1)
    if content.startswith(b"PK\x03\x04"):
        raise Refused(Finding("this is a ZIP archive; unpack it, and import each workflow in it", file.name))
    if content.lstrip().startswith(b"<"):
        raise Refused(Finding(f"this is XML or a web page; {formats.READABLE}", file.name))
    document, mistakes = read_document(content, file.name)
    if document is None or mistakes:
        raise Refused(*mistakes)
    return document


def _workflows(project: Path) -> dict[str, str]:
    paths = (path.relative_to(project) for path in (project / "workflows").rglob("*"))
    return {path.stem: str(path) for path in paths if is_workflow(path.as_posix())}


def _refuse_to_overwrite(file: Path, project: Path, target: str, existing: str | None, force: bool) -> None:
    if existing is None:
        return
    if (project / existing).resolve() == file.resolve():
        raise Refused(f"{existing} is the file to import; move it out of workflows/ first")
    if existing != target or not force:
        remedy = "replace it with --force" if existing == target else "remove it"
        raise Refused(f"{existing} exists already; {remedy}, or give another id with --as", code="ALREADY_EXISTS")


def _convert(document: Document, file: str, id: str, callable: Collection[str]) -> tuple[str, Report, dict[str, str]]:
    format = formats.detect(document.value)
    if isinstance(format, str):
        raise Refused(Finding(f"{format}; {formats.READABLE}", file), code="UNKNOWN_FORMAT")
    credentials = Credentials(id)
    source = Source(credentials.take_out(document), file, document)
    try:
        workflow, draft = format.convert(source, lambda: Draft(id, credentials, callable))
        draft.settle_replies()
        text = to_yaml(workflow, draft, f"Imported from {format.title}.")
    except Unconvertible as reason:
        raise Refused(Finding(f"a value in it cannot be converted: {reason}", file)) from None
    except RecursionError:
        raise Refused(Finding("it would be nested too deeply; split it into several workflows", file)) from None
    secrets = [secret for secret in credentials.secrets.values() if f"secrets.{secret.name}" in text]
    parts = sorted(draft.parts, key=lambda part: part.line)
    return text, Report(id, f"workflows/{id}.yaml", format.id, False, parts, draft.notes(), secrets, []), draft.settings


def _check(text: str, target: str, project: Path, existing: Collection[str]) -> list[Finding]:
    """What is left to do: placeholders, and calls of files that lie beside this one and are not imported yet."""
    others = {file: (project / file).read_bytes() for file in existing if (project / file).is_file()}
    checked = load_texts(
        others | {target: text.encode()}, "", lambda step: [unfilled_message(step.action)] * is_placeholder(step.action)
    )
    errors = [error for error in checked.errors if error.file == target or f"used in {target}" in error.message]
    expected = ("this step is a placeholder", "`call` names")
    if broken := [error for error in errors if not error.message.startswith(expected)]:
        raise Refused(*(f"nothing was written, as the result would not be valid: {each.message}" for each in broken))
    return errors


def _unset(settings: dict[str, str], project: Path) -> list[Finding]:
    """The `vars` that the workflow reads and the project lacks."""
    file = project / SETTINGS_FILE
    document = read_document(file.read_bytes(), file.name)[0] if file.is_file() else None
    given = document.value.get("vars") if document and isinstance(document.value, dict) else None
    unset = [name for name in settings if not isinstance(given, dict) or name not in given]
    return [Finding(f"`vars` needs `{name}`, {settings[name]}", file.name) for name in unset]


def _write(path: Path, text: str, force: bool) -> None:
    """A running server never sees half a file, and a link in its place is not followed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        whole = Path(folder, "workflow")
        whole.write_bytes(text.encode())
        (os.replace if force else os.link)(whole, path)
