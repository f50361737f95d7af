"""Queries on how each workflow has fared lately: its failures in a row, and its last success."""

from mendflow.store.database import Db


def extend_streak(db: Db, project: str, workflow: str) -> int:
    """Counts a failure, and gives the number of failures in a row."""
    found = db.row(
        "INSERT INTO failure_streaks VALUES (?, ?, 1) ON CONFLICT (project, workflow)"
        " DO UPDATE SET failures = failure_streaks.failures + 1 RETURNING failures",
        (project, workflow),
    )
    return int(found[0])


def end_streak(db: Db, project: str, workflow: str) -> None:
    """Forgets the failures so far."""
    db.execute("DELETE FROM failure_streaks WHERE project = ? AND workflow = ?", (project, workflow))


def last_successes(db: Db, project: str) -> dict[str, float]:
    """When each watched workflow last succeeded, or was first watched if it has not succeeded since."""
    return dict(db.rows("SELECT workflow, at FROM last_successes WHERE project = ?", (project,)))


def note_success(db: Db, project: str, workflow: str, at: float) -> None:
    """Sets the time from which the workflow's next success is awaited."""
    db.execute(
        "INSERT INTO last_successes VALUES (?, ?, ?) ON CONFLICT (project, workflow) DO UPDATE SET at = excluded.at",
        (project, workflow, at),
    )


def forget_success(db: Db, project: str, workflow: str) -> None:
    """Removes the time of a workflow that is no longer watched."""
    db.execute("DELETE FROM last_successes WHERE project = ? AND workflow = ?", (project, workflow))
