"""Queries on circuit breakers. A host has a row only while its latest call has failed."""

import msgspec

from mendflow.store.database import Db


class BreakerRow(msgspec.Struct):
    project: str
    host: str
    failures: int = 0  # in a row
    opened_at: float | None = None
    probe_at: float = 0  # when the next probe may go out
    probing_since: float | None = None
    workflow: str = ""  # whose call failed last


def get(db: Db, project: str, host: str) -> BreakerRow | None:
    found = db.row("SELECT * FROM breakers WHERE project = ? AND host = ?", (project, host))
    return BreakerRow(*found) if found else None


def every(db: Db, project: str) -> dict[str, BreakerRow]:
    return {row[1]: BreakerRow(*row) for row in db.rows("SELECT * FROM breakers WHERE project = ?", (project,))}


def save(db: Db, breaker: BreakerRow) -> None:
    forget(db, breaker.project, breaker.host)
    db.execute("INSERT INTO breakers VALUES (?, ?, ?, ?, ?, ?, ?)", msgspec.structs.astuple(breaker))


def forget(db: Db, project: str, host: str) -> None:
    db.execute("DELETE FROM breakers WHERE project = ? AND host = ?", (project, host))
