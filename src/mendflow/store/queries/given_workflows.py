"""The workflows that applications have given to their engines.

Each has a list of versions: its own latest, and then those of the error workflows that were given with it.
"""

from mendflow.store.database import Db


def every(db: Db, project: str) -> dict[str, list[str]]:
    """The versions, by the workflow's id."""
    rows = db.rows("SELECT workflow, version FROM given_workflows WHERE project = ?", (project,))
    return {workflow: versions.split() for workflow, versions in rows}


def put(db: Db, project: str, workflow: str, versions: list[str]) -> None:
    """Notes a workflow's latest versions."""
    db.execute(
        "INSERT INTO given_workflows VALUES (?, ?, ?)"
        " ON CONFLICT (project, workflow) DO UPDATE SET version = excluded.version",
        (project, workflow, " ".join(versions)),
    )


def remove(db: Db, project: str, workflow: str) -> None:
    """Notes that no application has the workflow any more."""
    db.execute("DELETE FROM given_workflows WHERE project = ? AND workflow = ?", (project, workflow))
