"""Queries on SQLite files."""

import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

from mendflow.actions.databases.rows import Rows, blob, left_open
from mendflow.actions.failures import failed, unfit
from mendflow.actions.parameters import as_text
from mendflow.actions.threads import in_thread
from mendflow.base.errors import Failed
from mendflow.base.files import is_file
from mendflow.base.values import Json, LongNumber

_PATIENCE = 30  # seconds to wait for another program's lock
_DUPLICATE = (sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_ROWID)
_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


async def execute(path: Path | str, query: str, batch: list[dict[str, Json]], limit: int) -> Json:
    given_up = threading.Event()
    try:
        return await in_thread(_patiently, path, query, batch, limit, given_up)
    finally:
        given_up.set()


def _patiently(
    path: Path | str, query: str, batch: list[dict[str, Json]], limit: int, given_up: threading.Event
) -> Json:
    """Waits for a lock in short spells, so that a step that timed out does not write when the lock comes free."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
                connection.set_progress_handler(given_up.is_set, 10_000)
                return _execute(connection, query, batch, Rows(limit))
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code & 0xFF != sqlite3.SQLITE_BUSY or given_up.wait(0.02) or time.monotonic() > deadline:
                raise _failure(error, code) from None
        except (OverflowError, ValueError) as error:
            raise unfit(f"SQLite cannot take this: {error}") from None


def _execute(connection: sqlite3.Connection, query: str, batch: list[dict[str, Json]], rows: Rows) -> Json:
    connection.execute("PRAGMA foreign_keys = ON")
    if len(batch) > 1:
        connection.execute("BEGIN IMMEDIATE")
    for params in batch:
        before = connection.total_changes
        cursor = connection.execute(query, _Bound(params))
        changed = cursor.rowcount if cursor.rowcount >= 0 else connection.total_changes - before
        rows.add([column[0] for column in cursor.description or ()], cursor, changed)
    if len(batch) > 1:
        connection.commit()
    if connection.in_transaction:
        raise left_open()
    return rows.output()


class _Bound(dict[str, Json]):
    """Converts a value when SQLite asks for it, so that one which the query does not use is never refused."""

    def __getitem__(self, name: str) -> Json:
        value = super().__getitem__(name)
        if type(value) is LongNumber:
            if value.is_integer() and abs(int(value)) < 2**63:
                return int(value)
            # Text would not do: a numeric column rounds it too, and it compares as greater than any number.
            raise unfit(
                f"`params.{name}` has more digits than a number in SQLite holds. End its expression in `| string` to"
                " keep them in a TEXT column, or in `| float` to round it"
            )
        if is_file(value):
            return blob(name, value)
        return as_text(value) if isinstance(value, dict | list) else value


def _failure(error: sqlite3.Error, code: int) -> Failed:
    details = {"code": getattr(error, "sqlite_errorname", None)}
    if code & 0xFF in _PASSING:
        unknown = code & 0xFF == sqlite3.SQLITE_IOERR
        return failed("ConnectionError", f"SQLite: {error}", retryable=True, details=details, outcome_unknown=unknown)
    return failed("DuplicateDataError" if code in _DUPLICATE else "DataError", f"SQLite: {error}", details=details)
