"""Queries on what notification rules remember. A `name` stands for one rule as applied to one workflow."""

from mendflow.store.database import Db


def extend_streak(db: Db, project: str, name: str) -> int:
    """Counts a failure, and gives the number of failures in a row."""
    found = db.row(
        "INSERT INTO rule_streaks VALUES (?, ?, 1) ON CONFLICT (project, name)"
        " DO UPDATE SET failures = rule_streaks.failures + 1 RETURNING failures",
        (project, name),
    )
    return int(found[0])


def end_streak(db: Db, project: str, name: str) -> None:
    """Forgets the failures so far."""
    db.execute("DELETE FROM rule_streaks WHERE project = ? AND name = ?", (project, name))


def begin_cooldown(db: Db, project: str, name: str, now: float, cooldown: float) -> bool:
    """Records that the rule notifies now. Gives False, and changes nothing, if it last did so too recently."""
    found = db.row(
        "INSERT INTO rule_cooldowns VALUES (?, ?, ?) ON CONFLICT (project, name) DO UPDATE"
        " SET notified_at = excluded.notified_at WHERE excluded.notified_at - rule_cooldowns.notified_at >= ?"
        " RETURNING 1",
        (project, name, now, float(cooldown)),
    )
    return found is not None


def tally(db: Db, project: str, name: str, period: int, oldest: int, *, failed: bool) -> None:
    """Counts a run into a period of a sliding window, which begins at the period `oldest`."""
    db.execute("DELETE FROM tallies WHERE project = ? AND name = ? AND period < ?", (project, name, oldest))
    db.execute(
        "INSERT INTO tallies VALUES (?, ?, ?, 1, ?) ON CONFLICT (project, name, period)"
        " DO UPDATE SET runs = tallies.runs + 1, failures = tallies.failures + excluded.failures",
        (project, name, period, int(failed)),
    )


def tallied(db: Db, project: str, name: str) -> tuple[int, int]:
    """The numbers of runs and of failures in a sliding window."""
    query = "SELECT sum(runs), sum(failures) FROM tallies WHERE project = ? AND name = ?"
    runs, failures = db.row(query, (project, name))
    return int(runs), int(failures)
