"""Finds a few runs that stand for all of a workflow's."""

from mendflow.store.database import Db


def latest_of_each_version(db: Db, project: str, workflow: str, scope: str, key: str) -> list[str]:
    """For each version, the latest production run, and the latest one that has a record at that address."""
    query = "SELECT max(id) FROM runs WHERE project = ? AND workflow = ? AND is_dev = 0 {} GROUP BY version"
    recorded = "AND EXISTS (SELECT 1 FROM journal WHERE run = runs.id AND scope = ? AND key = ?)"
    rows = db.rows(query.format(""), (project, workflow))
    rows += db.rows(query.format(recorded), (project, workflow, scope, key))
    return sorted({id for (id,) in rows}, reverse=True)
