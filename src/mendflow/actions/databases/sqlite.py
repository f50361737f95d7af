"""Queries on SQLite files."""

import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

from mendflow.actions.databases.rows import Rows, left_open
from mendflow.actions.failures import failed, unfit
from mendflow.actions.parameters import as_text
from mendflow.actions.threads import in_thread
from mendflow.base.errors import Failed
from mendflow.base.values import Json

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
        bound = {name: as_text(value) if isinstance(value, dict | list) else value for name, value in params.items()}
        before = connection.total_changes
        cursor = connection.execute(query, bound)
        changed = cursor.rowcount if cursor.rowcount >= 0 else connection.total_changes - before
        rows.add([column[0] for column in cursor.description or ()], cursor, changed)
    if len(batch) > 1:
        connection.commit()
    if connection.in_transaction:
        raise left_open()
    return rows.output()


def _failure(error: sqlite3.Error, code: int) -> Failed:
    details = {"code": getattr(error, "sqlite_errorname", None)}
    if code & 0xFF in _PASSING:
        unknown = code & 0xFF == sqlite3.SQLITE_IOERR
        return failed("ConnectionError", f"SQLite: {error}", retryable=True, details=details, outcome_unknown=unknown)
    return failed("DuplicateDataError" if code in _DUPLICATE else "DataError", f"SQLite: {error}", details=details)
