"""One connection to SQLite. It inserts a batch's new rows with few statements, which takes half the time."""

import sqlite3
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, compress, repeat
from operator import is_not
from pathlib import Path
from typing import Any

from mendflow.store.backends import sqlite_forks
from mendflow.store.database import StoreError
from mendflow.store.locking import Deferrable

BUSY_SECONDS = 30
FAULTS = (sqlite3.OperationalError, OSError)

_OLDEST = (3, 36)  # 3.35 brought RETURNING, and 3.36 the copies in memory that tests start from
_ROWS_AT_ONCE = (32, 8)  # few sizes, so that few statements are prepared
_NONES = repeat(None)


class Connection:
    """A `Db`. A `Deferrable` statement is queued until another kind comes, or `flush`."""

    def __init__(self, path: Path | None) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise StoreError(
                f"Mendflow needs SQLite {_OLDEST[0]}.{_OLDEST[1]} or newer, and this Python has SQLite"
                f" {sqlite3.sqlite_version}: use a Python with a newer one, such as uv's or conda-forge's"
            )
        self.raw = sqlite3.connect(
            path or ":memory:",
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        self.path = path and path.resolve()
        # `raw.execute` makes a cursor each time. Only for statements that run to their end: a cursor that holds one,
        # as it does after `executemany`, keeps the files open when the connection is closed.
        self.run = self.raw.cursor().execute
        self._queued: dict[tuple[str, bytes], list[Sequence[Any]]] = {}  # by statement, and which parameters it has
        sqlite_forks.connections.add(self)

    def execute(self, sql: str, params: Sequence[Any] = ()) -> None:
        if type(sql) is Deferrable:
            given = bytes(map(is_not, params, _NONES))
            return self._queued.setdefault((sql, given), []).append(tuple(compress(params, given)))
        if self._queued:
            self.flush()
        self.raw.execute(sql, params)
        return None

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if self._queued:
            self.flush()
        self.raw.executemany(sql, rows)

    def rows(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        if self._queued:
            self.flush()
        return self.run(sql, params).fetchall()

    def stream(self, sql: str, params: Sequence[Any] = ()) -> Iterable[Any]:
        self.flush()
        return self.raw.execute(sql, params)

    def row(self, sql: str, params: Sequence[Any] = ()) -> Any:
        rows = self.rows(sql, params)
        return rows[0] if rows else None

    def flush(self) -> None:
        if not self._queued:
            return
        queued, self._queued = self._queued, {}
        for (sql, given), rows in sorted(queued.items()):  # so each INSERT comes before any UPDATE
            for count in _ROWS_AT_ONCE if sql.startswith("INSERT") else ():
                while len(rows) >= count:
                    self.run(_spelled(sql, given, count), [*chain.from_iterable(rows[:count])])
                    del rows[:count]
            for row in rows:
                self.run(_spelled(sql, given, 1), row)

    def roll_back(self) -> None:
        """Ends the transaction without its changes, those that are still queued too."""
        self._queued.clear()
        if self.raw.in_transaction:
            self.raw.rollback()

    def is_outage(self, error: Exception) -> bool:
        return isinstance(error, FAULTS) and getattr(error, "sqlite_errorname", None) != "SQLITE_ERROR"


@lru_cache(maxsize=256)
def _spelled(sql: str, given: bytes, count: int) -> str:
    """The statement for `count` rows, with NULL for each parameter that is not given, as binding None is slow."""
    sql = sql.replace("?", "{}").format(*("?" if is_given else "NULL" for is_given in given))
    if count == 1:
        return sql
    # The caller undoes a statement that fails. `OR FAIL` spares SQLite copying each page so that it could do that too.
    into, _, values = sql.removeprefix("INSERT").partition("VALUES")
    return f"INSERT OR FAIL{into}VALUES{','.join([values] * count)}"
