"""What a store that outlives the project's folder needs: a name and a key that do not come from that folder."""

import os
from pathlib import Path

from mendflow.definition.documents import read_document
from mendflow.definition.project import Project
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.errors import Refused
from mendflow.store import MEMORY, is_postgres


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
        f" Add `name: {folder.name}` there, or the name of the folder that it has run from so far",
        code="FAILED_PRECONDITION",
    )


def _name_despite_errors(folder: Path) -> str | None:
    try:
        document, errors = read_document((folder / SETTINGS_FILE).read_bytes(), SETTINGS_FILE)
    except OSError:
        return None
    if document is None:
        raise Refused(*errors, code="INVALID_DEFINITION")
    name = document.value.get("name") if isinstance(document.value, dict) else None
    return name if isinstance(name, str) else None
