"""What a store that outlives the project's folder needs: a name and a key that do not come from that folder."""

import os
import re
from contextlib import suppress
from pathlib import Path

from mendflow.base.errors import Finding, Refused
from mendflow.definition.documents import read_document
from mendflow.definition.project import Project
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.store import MEMORY, Store, is_postgres
from mendflow.store.queries import clocks

UNNAMED = "default"  # what an application's own workflows are filed under, if no file names the project
_NAME_FILE = ".mendflow/name"  # the name under which this folder last opened a shared store
_NAME_LINE = re.compile(rb"""^(?:\xef\xbb\xbf)?["']?name["']? *:.*""", re.MULTILINE)


def is_shared(location: str | None, folder: Path | None) -> bool:
    """Whether the store is in PostgreSQL, or is a file outside the project's folder."""
    if not location or location == MEMORY:
        return False
    if is_postgres(location) or folder is None:
        return True
    file = location.removeprefix("sqlite:///")
    return "://" not in file and not Path(file).resolve().is_relative_to(folder.resolve())


def require_key(key_file: Path | None) -> None:
    """Refuses to go on without MENDFLOW_KEY, as a key made in the folder would be lost with the folder."""
    if os.environ.get("MENDFLOW_KEY", "").strip():
        return
    how = (
        f"Set it to what {key_file} holds, which has been the key so far"
        if key_file is not None and key_file.exists()
        else "If the store has one already, set that; otherwise make one with `openssl rand -hex 32`"
    )
    raise Refused(
        f"A shared store needs MENDFLOW_KEY. {how}. Give every process the same key, and keep a copy of it.",
        code="FAILED_PRECONDITION",
    )


def required_name(folder: Path, project: Project | None) -> str:
    """The `name` in the project's settings. The folder's own name will not do: the next release may have another."""
    if name := project.settings.name if project else _name_despite_errors(folder):
        return name
    raise Refused(
        f"A shared store files runs under the project's name, and {folder / SETTINGS_FILE} gives none."
        f" Add `name: {folder.name}` there, or the name of the folder that it has run from so far."
        " A server or worker that has only deployed projects needs a name of its own too",
        code="FAILED_PRECONDITION",
    )


def name_to_open(folder: Path, project: Project | None, default: str | None) -> str:
    """Like `required_name`, but falls back to the name that the folder last used, so its runs stay reachable."""
    try:
        return required_name(folder, project)
    except Refused:
        if name := _last_name(folder) or default:
            return name
        raise


async def keep_name(folder: Path, name: str, store: Store) -> str:
    """The name that the folder has had, if the store has data under it. Otherwise `name`, which is remembered."""
    last = _last_name(folder)
    if last == name:
        return name
    has_data = await store.read(lambda db: bool(last and clocks.latest(db, last)))
    if last and has_data:
        return last
    with suppress(OSError):  # a folder that cannot be written is not edited either
        (folder / _NAME_FILE).write_text(name, "utf-8")
    return name


def name_changed(name: str) -> Finding:
    """The error of settings that no longer give the name under which the store has the project."""
    message = (
        f"the store has this project's runs, incidents and secrets under the name `{name}`, and another name would"
        f" leave them behind; write `name: {name}`. To begin a new, empty project from this folder, stop its"
        f" processes and delete {_NAME_FILE}"
    )
    return Finding(message, SETTINGS_FILE, 1)


def _last_name(folder: Path) -> str | None:
    with suppress(OSError):
        return (folder / _NAME_FILE).read_text("utf-8", "replace").strip()
    return None


def _name_despite_errors(folder: Path) -> str | None:
    try:
        text = (folder / SETTINGS_FILE).read_bytes()
    except OSError:
        return None
    document, errors = read_document(text, SETTINGS_FILE)
    if document is None and len(lines := _NAME_LINE.findall(text)) == 1:  # the mistake is most often on another line
        document, _ = read_document(lines[0], SETTINGS_FILE)
    name = document.value.get("name") if document and isinstance(document.value, dict) else None
    if errors and not isinstance(name, str):
        raise Refused(*errors, code="INVALID_DEFINITION")
    return name if isinstance(name, str) else None
