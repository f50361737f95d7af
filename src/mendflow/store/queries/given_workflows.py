"""The workflows that applications have given to their engines, each with its latest version."""

from mendflow.store.database import Db


def every(db: Db, project: str) -> dict[str, str]:
    """The versions, by the workflow's id."""
    return dict(db.rows("SELECT workflow, version FROM given_workflows WHERE project = ?", (project,)))


def put(db: Db, project: str, workflow: str, version: str) -> None:
    """Notes a workflow's latest version."""
    db.execute(
        "INSERT INTO given_workflows VALUES (?, ?, ?)"
        " ON CONFLICT (project, workflow) DO UPDATE SET version = excluded.version",
        (project, workflow, version),
    )
