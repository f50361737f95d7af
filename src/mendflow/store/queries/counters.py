"""Queries on a project's named numbers and flags. A name is a kind, then what it is of: `streak orders`."""

from mendflow.store.database import Db

_UPSERT = "INSERT INTO counters VALUES (?, ?, ?) ON CONFLICT (project, name) DO UPDATE SET value ="


def get(db: Db, project: str, name: str) -> float | None:
    found = db.row("SELECT value FROM counters WHERE project = ? AND name = ?", (project, name))
    return found[0] if found else None


def put(db: Db, project: str, name: str, value: float) -> None:
    db.execute(f"{_UPSERT} excluded.value", (project, name, float(value)))


def add(db: Db, project: str, name: str, amount: float) -> None:
    db.execute(f"{_UPSERT} counters.value + excluded.value", (project, name, float(amount)))


def drop(db: Db, project: str, name: str) -> None:
    db.execute("DELETE FROM counters WHERE project = ? AND name = ?", (project, name))


def of_kind(db: Db, project: str, kind: str) -> dict[str, float]:
    query = "SELECT name, value FROM counters WHERE project = ? AND name > ? AND name < ?"
    return {name.partition(" ")[2]: value for name, value in db.rows(query, (project, f"{kind} ", f"{kind}!"))}


def drop_below(db: Db, project: str, kind: str, value: float) -> None:
    query = "DELETE FROM counters WHERE project = ? AND name > ? AND name < ? AND value < ?"
    db.execute(query, (project, f"{kind} ", f"{kind}!", value))


def tally(db: Db, project: str, name: str, period: int, oldest: int, *, failed: bool) -> None:
    """Counts a run into a period of a sliding window, which begins at the period `oldest`."""
    db.execute("DELETE FROM tallies WHERE project = ? AND name = ? AND period < ?", (project, name, oldest))
    db.execute(
        "INSERT INTO tallies VALUES (?, ?, ?, 1, ?) ON CONFLICT (project, name, period)"
        " DO UPDATE SET runs = tallies.runs + 1, failures = tallies.failures + excluded.failures",
        (project, name, period, int(failed)),
    )


def tallied(db: Db, project: str, name: str) -> tuple[int, int]:
    query = "SELECT sum(runs), sum(failures) FROM tallies WHERE project = ? AND name = ?"
    runs, failures = db.row(query, (project, name))
    return int(runs), int(failures)
