"""Queries on stored versions: of each workflow that a run may need, and each project's newest release."""

from typing import Any

from mendflow.store.database import Db


def add(db: Db, version: str, source: bytes) -> None:
    """Stores a workflow's definition under its version, unless it is there already."""
    db.execute("INSERT INTO definitions VALUES (?, ?) ON CONFLICT DO NOTHING", (version, source))


def source(db: Db, version: str) -> bytes:
    """The stored definition of that version, which must exist."""
    return bytes(db.row("SELECT source FROM definitions WHERE version = ?", (version,))[0])


def save_project(db: Db, project: str, version: str, source: bytes, *, deployed: bool) -> None:
    """Makes this version the newest release. Once a project has been deployed, it stays marked as deployed."""
    db.execute(
        "INSERT INTO projects VALUES (?, ?, ?, ?) ON CONFLICT (project) DO UPDATE"
        " SET version = excluded.version, source = excluded.source" + (", deployed = 1" if deployed else ""),
        (project, version, source, int(deployed)),
    )
    db.execute("INSERT INTO releases VALUES (?, ?) ON CONFLICT DO NOTHING", (project, version))


def was_released(db: Db, project: str, version: str) -> bool:
    """Whether this version is the newest release, or ever was."""
    return bool(db.row("SELECT 1 FROM releases WHERE project = ? AND version = ?", (project, version)))


def give_to_run(db: Db, run: str, version: str) -> None:
    """Changes the version of a run that has taken no step."""
    db.execute("UPDATE runs SET version = ? WHERE id = ?", (version, run))


def released(db: Db) -> list[str]:
    """The named projects that have a release."""
    return sorted(name for (name,) in db.rows("SELECT project FROM projects") if name)


def deployed(db: Db) -> list[str]:
    """The names of the projects that were ever deployed."""
    return sorted(name for (name,) in db.rows("SELECT project FROM projects WHERE deployed = 1") if name)


def project_version(db: Db, project: str) -> str | None:
    """The version of the project's newest release, or None."""
    found = db.row("SELECT version FROM projects WHERE project = ?", (project,))
    return found[0] if found else None


def project_source(db: Db, project: str) -> Any:
    """The stored source of the project's newest release, or None."""
    found = db.row("SELECT source FROM projects WHERE project = ?", (project,))
    return found and found[0]
