"""Indexes for the datastore's `find`: one for each set of fields that a table has been searched by.

An index gives each record a token. For a record in clear it is a hash of the fields' values, so equal records share it.
Shared tokens would tell which encrypted records are equal, so those form linked lists instead: the first one's token is
a keyed hash of the values, and each next one's a keyed hash of the values and the key before it.
"""

import asyncio
import hashlib
import json
import logging
import os
import zlib
from collections.abc import Iterator
from functools import cached_property

from mendflow.base.values import Json, decode, new_id
from mendflow.engine.core import Core, Tx
from mendflow.store.database import Db, StoreError
from mendflow.store.packing import is_in_clear, unseal
from mendflow.store.queries import tables

log = logging.getLogger("mendflow.engine")

MOST_FOR_A_TABLE = 16  # each makes writes dearer
_LISTS = 16  # for each value, so that one query takes a step along all of them
_FIRST_BATCH = 64
_RECORDS_AT_ONCE = 256
_BYTES_AT_ONCE = 2**18

_filling: dict[tuple[Core, str], asyncio.Task[None]] = {}


def _canonical(value: Json) -> Json:
    """The same for values that are equal, such as 2 and 2.0."""
    if isinstance(value, dict):
        return {name: _canonical(value[name]) for name in sorted(value)}
    if isinstance(value, list):
        return [_canonical(part) for part in value]
    return int(value) if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()) else value


def _hash(text: bytes, key: bytes = b"") -> bytes:
    return hashlib.blake2b(text, digest_size=16, key=key).digest()


class Index:
    def __init__(self, core: Core, table: str, row: tables.IndexRow) -> None:
        self._core, self._table, self._row = core, table, row
        self.id = row.id
        self.fields: list[str] = decode(unseal(core.vault, row.fields))

    @property
    def is_filled(self) -> bool:
        return self._row.filled_to is None

    @cached_property
    def _secret(self) -> bytes:
        assert self._row.secret is not None
        return self._core.vault.decrypt(self._row.secret)

    def candidates(self, db: Db, where: dict[str, Json]) -> Iterator[tuple[str, bytes]]:
        """At least the records that have these values in this index's fields."""
        values = self._values(where)
        yield from tables.with_tokens(db, self._core.project, self._table, [_hash(values)])
        links = [self._link(values, number) for number in range(_LISTS)] if self._row.secret else []
        while links:
            yield from (found := tables.with_tokens(db, self._core.project, self._table, links))
            links = [self._link(values, key) for key, _ in found]

    def change(self, db: Db, key: str, old: bytes | None, new: bytes | None) -> None:
        if self._row.filled_to is not None and key > self._row.filled_to:
            return
        before, after = self._entry(old), self._entry(new)
        if before == after:
            return
        if before is not None:
            values, in_clear = before
            if not in_clear:
                tables.hand_token_on(db, self.id, key, self._link(values, key))
            tables.remove_token(db, self.id, key)
        self._add(db, key, after)

    def fill(self, db: Db, limit: int) -> int:
        """Takes in the next few records. Gives how many to ask for next time."""
        count = size = 0
        for key, packed in tables.page(db, self._core.project, self._table, self._row.filled_to or "", limit):
            self._add(db, key, self._entry(packed))
            self._row.filled_to, count, size = key, count + 1, size + len(packed)
            if size > _BYTES_AT_ONCE:
                break
        else:
            if count < limit:
                self._row.filled_to = None
        tables.save_index(db, self._core.project, self._table, self._row)
        return min(2 * count, _RECORDS_AT_ONCE)

    def _add(self, db: Db, key: str, entry: tuple[bytes, bool] | None) -> None:
        if entry is None:
            return
        values, in_clear = entry
        if in_clear:
            tables.add_token(db, self.id, key, _hash(values))
            return
        if self._row.secret is None:  # made only now, so that a store without encrypted data needs no key
            self._row.secret = self._core.vault.encrypt(os.urandom(32))
            tables.save_index(db, self._core.project, self._table, self._row)
        first = self._link(values, zlib.crc32(key.encode()) % _LISTS)
        tables.replace_token(db, first, self._link(values, key))
        tables.add_token(db, self.id, key, first)

    def _entry(self, packed: bytes | None) -> tuple[bytes, bool] | None:
        """A record's values, and whether it is in clear. Only a map can be found by its fields."""
        if packed is None or not isinstance(data := decode(unseal(self._core.vault, packed)), dict):
            return None
        return self._values(data), is_in_clear(packed)

    def _values(self, data: dict[str, Json]) -> bytes:
        return json.dumps([self.id, *(_canonical(data.get(name)) for name in self.fields)]).encode()

    def _link(self, values: bytes, after: str | int) -> bytes:
        """The token of the record after that key, or of the first in the list of that number."""
        return _hash(values + json.dumps(after).encode(), self._secret)


def indexes(core: Core, db: Db, table: str) -> list[Index]:
    return [Index(core, table, row) for row in tables.indexes(db, core.project, table)]


async def provide(core: Core, run: str, table: str, fields: list[str]) -> None:
    """Makes the index. All but a small table's is filled in the background, by whichever process next wants it."""

    def begin(tx: Tx) -> Index | None:
        present = indexes(core, tx.db, table)
        index = next((each for each in present if each.fields == fields), None)
        if index is None and len(present) < MOST_FOR_A_TABLE:
            index = Index(core, table, tables.IndexRow(new_id(), tx.seal(fields, run), None, ""))
            index.fill(tx.db, _FIRST_BATCH)
        return index

    index = await core.transact(begin)
    if index is not None and not index.is_filled and (job := (core, index.id)) not in _filling:
        _filling[job] = asyncio.create_task(_fill(core, table, index.id))
        _filling[job].add_done_callback(lambda _: _filling.pop(job))


async def _fill(core: Core, table: str, id: str) -> None:
    """In many short transactions, so that runs go on meanwhile."""
    limit = 1

    def go_on(tx: Tx) -> int:
        index = next(each for each in indexes(core, tx.db, table) if each.id == id)
        return 0 if index.is_filled else index.fill(tx.db, limit)

    try:
        while limit := await core.transact(go_on):
            pass
    except StoreError:  # closed or out of order; the next `find` takes it up again
        pass
    except Exception:
        log.exception("An index of the table %r cannot be filled, so `find` reads the whole table", table)
