"""Rewrites statements as fewer. Each costs the driver, the network and the server more than its rows do."""

import functools
import itertools
import re
from collections.abc import Iterator
from operator import length_hint
from typing import Any

Statement = tuple[str, list[Any]]

_ROWS_AT_ONCE = (64, 16, 4)  # few sizes, so that few statements are prepared
_BYTES_AT_ONCE = 2**26
_MOST_AS_ONE = 12
_PLAIN_INSERT = re.compile(r"(INSERT INTO [^?]* VALUES )(\(\?(?:, \?)*\))(?:, \2)*([^?]*)")
_CHANGE = re.compile(r"(?:INSERT INTO|UPDATE|DELETE FROM) (\w+) ")


def with_inserts_merged(queue: list[Statement]) -> Iterator[Statement]:
    """The statements, with neighbouring INSERTs of one kind made into one."""
    for sql, group in itertools.groupby(queue, lambda statement: statement[0]):
        rows, done = list(group), 0
        for count in _ROWS_AT_ONCE if len(rows) > 1 and _for_rows(sql, 1) else ():
            while len(some := rows[done : done + count]) == count:
                if (values := _values(some)) is None:
                    break
                yield str(_for_rows(sql, count)), values
                done += count
        yield from rows[done:]


def as_one(queue: list[Statement]) -> Statement | None:
    """One statement that does what a query and the few changes after it do. None if there is no such statement.

    Its parts cannot see each other's rows, so none may read what another changes, and no two may change one table.
    """
    if len(queue) > _MOST_AS_ONE or (sql := _joined(*(sql for sql, _ in queue))) is None:
        return None
    return None if (values := _values([*queue[1:], queue[0]])) is None else (sql, values)


def _values(statements: list[Statement]) -> list[Any] | None:
    """All their parameters, or None if those are too large for one statement."""
    values = [*itertools.chain.from_iterable(some for _, some in statements)]
    return None if sum(map(length_hint, values)) > _BYTES_AT_ONCE else values


@functools.lru_cache(1024)
def _for_rows(sql: str, count: int) -> str | None:
    """Rewrites a plain INSERT to take `count` rows. Returns None for any other statement."""
    found = _PLAIN_INSERT.fullmatch(sql)
    return f"{found[1]}{', '.join([found[2]] * count)}{found[3]}" if found and "RETURNING" not in sql else None


@functools.lru_cache(1024)
def _joined(query: str, *changes: str) -> str | None:
    by_table: dict[str, str] = {}
    for sql, group in itertools.groupby(changes):
        merged = sql if (count := len(list(group))) == 1 else _for_rows(sql, count)
        if merged is None or (found := _CHANGE.match(sql)) is None or found[1] in by_table:
            return None
        by_table[found[1]] = merged
    parts = ", ".join(f"changed_{table} AS ({sql})" for table, sql in by_table.items())
    return f"WITH {parts} {query}" if parts and query.startswith("SELECT ") else None
