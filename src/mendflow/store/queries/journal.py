"""Queries on runs' journals. A row is (scope, key, data)."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mendflow.store.database import Db, marks

Row = tuple[str, str, str, int, str, bytes | bytearray]  # run, scope, key, seq, kind, data
Changes = tuple[list[Row], list[tuple[str, str, str]], Callable[[Db], None] | None]  # rows, deletions, their blobs

LONG = 2000  # records
_UPSERT = (
    "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?)"
    " ON CONFLICT (run, scope, key) DO UPDATE SET seq = excluded.seq, kind = excluded.kind, data = excluded.data"
)
_SELECT = "SELECT scope, key, data FROM journal WHERE run = ?"


def write(db: Db, changes: Iterable[Changes]) -> None:
    """Writes the journal changes of many runs. Several changes of one run take effect in order."""
    waiting: list[Row] = []
    for rows, gone, write_blobs in changes:
        if write_blobs is not None:
            write_blobs(db)
        if gone:
            db.many(_UPSERT, waiting)
            db.many("DELETE FROM journal WHERE run = ? AND scope = ? AND key = ?", gone)
            waiting = []
        waiting += rows
    if waiting:
        db.many(_UPSERT, waiting)


def one(db: Db, run: str, scope: str, key: str) -> list[Any]:
    """The record at that address, as a list of one row or none."""
    return db.rows(f"{_SELECT} AND scope = ? AND key = ?", (run, scope, key))


def of_scope(db: Db, run: str, scope: str) -> list[Any]:
    """The records of one scope, without those of the scopes nested in it."""
    return db.rows(f"{_SELECT} AND scope = ?", (run, scope))


def under(db: Db, run: str, scope: str) -> Iterable[Any]:
    """The records of a scope and of all scopes nested in it."""
    return db.stream(f"{_SELECT} AND scope >= ? AND scope < ?", (run, scope, scope + "\x7f"))


def of_kinds(db: Db, run: str, kinds: Sequence[str], under: str = "") -> Iterable[Any]:
    """The records of those kinds in a scope and in all scopes nested in it, ordered by scope."""
    query = f"{_SELECT} AND scope >= ? AND scope < ? AND kind IN ({marks(kinds)}) ORDER BY scope"
    return db.stream(query, (run, under, under + "\x7f", *kinds))


def outline(db: Db, run: str, *, without: str, with_data: Sequence[str]) -> Iterable[Any]:
    """Rows of (scope, key, kind, data) in order, for all kinds but one. The data is None unless its kind is listed."""
    data = f"CASE WHEN kind IN ({marks(with_data)}) THEN data END"
    query = f"SELECT scope, key, kind, {data} FROM journal WHERE run = ? AND kind != ? ORDER BY scope, key"
    return db.stream(query, (*with_data, run, without))


def remove_some(db: Db, run: str) -> bool:
    """Deletes up to `LONG` of the run's records. Returns False if it had none."""
    some = "SELECT scope, key FROM journal WHERE run = ? LIMIT ?"
    return bool(
        db.rows(f"DELETE FROM journal WHERE run = ? AND (scope, key) IN ({some}) RETURNING 1", (run, run, LONG))
    )


def is_long(db: Db, run: str) -> bool:
    """Whether the run has more than `LONG` records."""
    return bool(db.row("SELECT 1 FROM journal WHERE run = ? LIMIT 1 OFFSET ?", (run, LONG)))


def has_others(db: Db, run: str, keys: Sequence[str]) -> bool:
    """Whether the run has a record with any other key than these."""
    return bool(db.row(f"SELECT 1 FROM journal WHERE run = ? AND key NOT IN ({marks(keys)}) LIMIT 1", (run, *keys)))


def latest(db: Db, run: str, steps: int) -> Iterable[Any]:
    """The records of about the last `steps` steps, and all those of the top-level scope."""
    return since(db, run, seq_before(db, run, steps), [""])


def seq_before(db: Db, run: str, steps: int) -> int:
    """The number of the record after which the last `steps` steps ended, or 0 if the run has no more than those."""
    oldest = db.row(
        "SELECT seq FROM journal WHERE run = ? AND kind = 'ended' ORDER BY seq DESC LIMIT 1 OFFSET ?", (run, steps)
    )
    return oldest[0] if oldest else 0


def since(db: Db, run: str, seq: int, scopes: Sequence[str]) -> Iterable[Any]:
    """The records after the one with that number, and all those of these scopes, ordered by scope."""
    return db.stream(f"{_SELECT} AND (seq > ? OR scope IN ({marks(scopes)})) ORDER BY scope", (run, seq, *scopes))


def count_left_out(db: Db, run: str, seq: int, scopes: Sequence[str]) -> int:
    """About how many steps in loops `since` leaves out. A step may lack its start or its end."""
    counts = "count(*) FILTER (WHERE kind = 'started'), count(*) FILTER (WHERE kind = 'ended')"
    query = f"SELECT {counts} FROM journal WHERE run = ? AND scope > '' AND seq <= ? AND scope NOT IN ({marks(scopes)})"
    return int(max(db.row(query, (run, seq, *scopes))))
