"""Which slots of a schedule have succeeded. Slots in a row share one span, so this can outlast their runs."""

from mendflow.store.database import Db

_OF = "project = ? AND schedule = ?"


def _latest(db: Db, project: str, schedule: str, at: float) -> tuple[float, float] | None:
    query = f"SELECT first_at, next_at FROM slot_successes WHERE {_OF} AND first_at <= ? ORDER BY first_at DESC LIMIT 1"
    span: tuple[float, float] | None = db.row(query, (project, schedule, at))
    return span


def schedules_of(db: Db, project: str, workflow: str) -> set[str]:
    """The ids of the workflow's schedules, past or present, of which a slot has succeeded."""
    query = "SELECT DISTINCT schedule FROM slot_successes WHERE project = ? AND schedule > ? AND schedule < ?"
    return {id for (id,) in db.rows(query, (project, f"{workflow} ", f"{workflow}!"))}


def has(db: Db, project: str, schedule: str, at: float) -> bool:
    """Whether the slot has succeeded. `at` must be one of that schedule's own times."""
    span = _latest(db, project, schedule, at)
    return span is not None and at < span[1]


def add(db: Db, project: str, schedule: str, at: float, following: float) -> None:
    """Notes a slot's success. `following` is the time of the slot after it."""
    span = _latest(db, project, schedule, at)
    if span is None or span[1] < at:
        db.execute("INSERT INTO slot_successes VALUES (?, ?, ?, ?)", (project, schedule, at, following))
    elif span[1] == at:
        query = f"UPDATE slot_successes SET next_at = ? WHERE {_OF} AND first_at = ?"
        db.execute(query, (following, project, schedule, span[0]))
