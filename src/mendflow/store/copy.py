"""Copies a SQLite store into a PostgreSQL one, whole or not at all. The tables are whatever the schema has."""

import asyncio
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mendflow.base.errors import Refused
from mendflow.store import Store
from mendflow.store.backends.moved import moving
from mendflow.store.database import Db, marks
from mendflow.store.queries import keys

_BYTES_AT_ONCE = 2**23
_ROWS_AT_ONCE = 2048
# Opening both stores brought them to the same format, and each numbers the changes for its live feed itself.
_NOT_COPIED = ("migrations", "changes")
_OF_USERS = ("runs", "incidents", "records", "secrets")


async def copy(source: Store, target: Store, project: str) -> dict[str, int]:
    """Copies every table and returns its number of rows. Rows of the unnamed project are assigned to `project`."""
    loop = asyncio.get_running_loop()

    def from_snapshot(old: Db) -> dict[str, int]:
        if source.database.is_in_use(old):
            raise Refused("This store is in use; stop Mendflow first", code="FAILED_PRECONDITION")
        work = target.database.transact(lambda new: _copy(old, new, project))
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    with moving(Path(source.database.name), target.database.name):
        return await source.read(from_snapshot, heavy=True)


def _copy(old: Db, new: Db, project: str) -> dict[str, int]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY 1"
    tables = [name for (name,) in old.rows(query) if name not in _NOT_COPIED]
    by_project = [table for table in tables if "project" in _columns(old, table)]
    for (name,) in old.rows(" UNION ".join(f"SELECT project FROM {table}" for table in by_project)):
        _make_room(new, name or project, by_project)
    _match_keys(old, new)
    counts = dict.fromkeys(tables, 0)
    for table in tables:
        columns = _columns(old, table)
        chosen = ", ".join("CASE project WHEN '' THEN ? ELSE project END" if c == "project" else c for c in columns)
        rows = old.stream(f"SELECT {chosen} FROM {table}", (project,) if "project" in columns else ())
        # Definitions and large values are named by their content, so another project may have brought the same.
        shared = "" if "project" in columns else " ON CONFLICT DO NOTHING"
        insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)}){shared}"
        for batch in _batches(rows):
            new.many(insert, batch)
            new.flush()
            counts[table] += len(batch)
    return counts


def _columns(old: Db, table: str) -> list[str]:
    return [name for (name,) in old.rows("SELECT name FROM pragma_table_info(?)", (table,))]


def _make_room(new: Db, project: str, tables: list[str]) -> None:
    """Deletes the definition and timers that an earlier command left in the target. Refuses if it has user data."""
    for table in _OF_USERS:
        if new.row(f"SELECT 1 FROM {table} WHERE project = ? LIMIT 1", (project,)):
            raise Refused(
                f"The target already has {table} of the project {project!r}; nothing was copied", code="ALREADY_EXISTS"
            )
    for table in tables:
        new.execute(f"DELETE FROM {table} WHERE project = ?", (project,))


def _match_keys(old: Db, new: Db) -> None:
    """Checks that both stores use the same encryption key. A target with no user data adopts the source's."""
    brought, present = keys.fingerprints(old), keys.fingerprints(new)
    if not (brought and present) or brought <= present:
        return
    if any(new.row(f"SELECT 1 FROM {table} LIMIT 1") for table in _OF_USERS):
        raise Refused(
            "The target's data is encrypted with another key than this store's, and a store has only one;"
            " nothing was copied. Copy into a database of its own",
            code="FAILED_PRECONDITION",
        )
    keys.forget(new)


def _batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(rows)
    while True:
        batch, size = [], 0
        for row in itertools.islice(remaining, _ROWS_AT_ONCE):
            batch.append(row)
            if (size := size + sum(len(value) for value in row if type(value) is bytes)) > _BYTES_AT_ONCE:
                break
        if not batch:
            return
        yield batch
