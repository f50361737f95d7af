"""Queries for a workflow's trend: its runs by period, and the changes of its definition."""

from collections.abc import Mapping
from typing import Any

from mendflow.store.database import Db

_IN_PERIOD = "project = ? AND workflow = ? AND status = ? AND is_dev = 0 AND started_at >= ? AND started_at < ?"
_DRAWS = 16**4


def count(db: Db, project: str, workflow: str, status: str, since: float, until: float) -> int:
    """How many runs with that status started in the period, without development runs. It reads only the index."""
    return int(db.row(f"SELECT count(*) FROM runs WHERE {_IN_PERIOD}", (project, workflow, status, since, until))[0])


def durations(
    db: Db, project: str, workflow: str, status: str, since: float, until: float, share: float
) -> list[float]:
    """The seconds that about that share of those runs took.

    Four of an id's random digits draw the sample, so only the rows of the drawn runs are read.
    """
    below = "g" if share >= 1 else f"{max(1, int(share * _DRAWS)):04x}"
    took = "SELECT ended_at - started_at FROM runs AS drawn WHERE drawn.id = runs.id"
    query = f"SELECT ({took}) FROM runs WHERE {_IN_PERIOD} AND substr(id, 16, 4) < ?"
    rows = db.rows(query, (project, workflow, status, since, until, below))
    return [max(seconds, 0) for (seconds,) in rows if seconds is not None]


def note_versions(db: Db, project: str, versions: Mapping[str, str], now: float) -> None:
    """Records a change for each workflow whose version is not the one that was recorded last."""
    last = "SELECT max(at) FROM definition_changes WHERE project = own.project AND workflow = own.workflow"
    query = f"SELECT workflow, version, at FROM definition_changes AS own WHERE project = ? AND at = ({last})"
    latest = {workflow: (version, at) for workflow, version, at in db.rows(query, (project,))}
    changes = [
        (project, workflow, max(now, before[1] + 0.001), version)  # in order, even if the clock went back
        for workflow, version in versions.items()
        if (before := latest.get(workflow, ("", 0)))[0] != version
    ]
    db.many("INSERT INTO definition_changes VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", changes)


def changes(db: Db, project: str, workflow: str, since: float, until: float) -> list[Any]:
    """The time, the new version and the one before it of each change in the period, oldest first."""
    every = (
        "SELECT at, version, lag(version) OVER (ORDER BY at, version) AS earlier FROM definition_changes"
        " WHERE project = ? AND workflow = ?"
    )
    query = f"SELECT at, version, earlier FROM ({every}) AS changes WHERE at >= ? AND at < ? ORDER BY at"
    return db.rows(query, (project, workflow, since, until))
