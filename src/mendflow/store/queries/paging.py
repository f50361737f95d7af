"""Pagination on one index: each combination of filter values is read in order, and the results are merged."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mendflow.store.database import NO_LIMIT, Db, where

Condition = tuple[str, list[object]]  # SQL and its parameters

# Combinations share the table's pages. With small batches, a page is still in the cache when the next one needs it.
_FIRST_BATCH, _LARGEST_BATCH = 16, 256


class Span(NamedTuple):
    """The part of a list to read. `past` is the last id of the previous page."""

    since: float | None = None
    until: float | None = None
    past: str | None = None


def workflows(db: Db, table: str, project: str) -> list[str]:
    """The workflows that have rows in the table, found with one index look-up each."""
    names: list[str] = []
    query = f"SELECT min(workflow) FROM {table} WHERE project = ? AND workflow > ?"
    while (name := db.row(query, (project, names[-1] if names else ""))[0]) is not None:
        names.append(name)
    return names


def ids(
    db: Db,
    table: str,
    time: str,
    combinations: Iterable[Mapping[str, object]],
    *,
    newest_first: bool,
    past: str | None,
    since: float | None,
    until: float | None,
    limit: int | None,
) -> list[str]:
    """One page of ids, ordered by the column `time` and then by id. `past` is the last id of the previous page."""
    back, order = (">", "DESC") if newest_first else ("<", "ASC")
    bounds, bound_params = _bounds(db, table, time, Span(since, until, past), newest_first)
    found: list[tuple[float, str]] = []
    for combination in combinations:
        equal, params = where(**combination)
        full = len(found) == limit  # only what beats the page's last row matters now
        condition = " AND ".join(filter(None, (equal, f"{time} {back}= ?" * full, bounds)))
        query = f"SELECT {time}, id FROM {table} WHERE {condition} ORDER BY {time} {order}, id {order} LIMIT ?"
        cut = [found[-1][0]] if full else []
        if rows := db.rows(query, (*params, *cut, *bound_params, limit or NO_LIMIT)):
            found = sorted([*found, *map(tuple, rows)], reverse=newest_first)[:limit]
    return [id for _, id in found]


def scan(
    db: Db,
    table: str,
    time: str,
    combinations: Iterable[Mapping[str, object]],
    span: Span,
    *,
    newest_first: bool,
    columns: Sequence[str] = (),
    also: Condition = ("", []),
    sift: Callable[[list[Any]], list[Any]] | None = None,
) -> Iterator[Any]:
    """Rows of `time`, id and `columns` in the order of `ids`, for a reader who does not know how many it will need.

    `sift` replaces each batch of rows before the merge. It should keep a batch's last place, or the merge reads ahead.
    """
    order, first = "DESC" if newest_first else "ASC", _bounds(db, table, time, span, newest_first)
    select = f"SELECT {', '.join((time, 'id', *columns))} FROM {table}"

    def rows_of(combination: Mapping[str, object]) -> Iterator[Any]:
        bounds, size = first, _FIRST_BATCH
        while True:
            condition, params = _all(where(**combination), bounds, also)
            rows = db.rows(f"{select} WHERE {condition} ORDER BY {time} {order}, id {order} LIMIT ?", (*params, size))
            yield from sift(rows) if sift and rows else rows
            if len(rows) < size:
                return
            far_end = where(**({f"{time}__ge": span.since} if newest_first else {f"{time}__lt": span.until}))
            bounds = _all(far_end, _beyond(time, rows[-1][0], rows[-1][1], newest_first))
            size = min(size * 4, _LARGEST_BATCH)

    return iter(heapq.merge(*map(rows_of, combinations), reverse=newest_first))


def count(db: Db, table: str, time: str, combinations: Iterable[Mapping[str, object]], span: Span, most: int) -> int:
    """Counts up to `most` of the rows that `scan` would give. It reads only the index."""
    found, bounds = 0, _bounds(db, table, time, span, True)
    for combination in combinations:
        condition, params = _all(where(**combination), bounds)
        some = f"SELECT 1 FROM {table} WHERE {condition} LIMIT ?"
        found += db.row(f"SELECT count(*) FROM ({some}) AS found", (*params, most - found))[0]
    return found


def _bounds(db: Db, table: str, time: str, span: Span, newest_first: bool) -> Condition:
    within = where(**{f"{time}__ge": span.since, f"{time}__lt": span.until})
    if span.past is None:
        return within
    if last := db.row(f"SELECT {time} FROM {table} WHERE id = ?", (span.past,)):
        return _all(within, _beyond(time, last[0], span.past, newest_first))
    return _all(within, (f"id || '' {'<' if newest_first else '>'} ?", [span.past]))


def _beyond(time: str, at: float, id: str, newest_first: bool) -> Condition:
    onward = "<" if newest_first else ">"
    return f"{time} {onward}= ? AND ({time} {onward} ? OR id {onward} ?)", [at, at, id]


def _all(*conditions: Condition) -> Condition:
    return " AND ".join(sql for sql, _ in conditions if sql), [each for _, params in conditions for each in params]
