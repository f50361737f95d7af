"""Indexes for the datastore's `find`: one for each set of fields that a table has been searched by.

An index gives each record a token: a hash of its values in those fields. The hash of an encrypted record is keyed with
the index's secret, so nobody without the store's key can test a guess at the values.
"""

import asyncio
import hashlib
import json
import logging
import os
from functools import cached_property

from mendflow.base.values import Json, decode, new_id
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db, StoreError
from mendflow.store.packing import is_in_clear, unseal
from mendflow.store.queries import tables

log = logging.getLogger("mendflow.engine")

MOST_FOR_A_TABLE = 16  # each one slows every write
_FIRST_BATCH = 64
_RECORDS_AT_ONCE = 256
_BYTES_AT_ONCE = 2**18

_filling: dict[tuple[TxCore, str], asyncio.Task[None]] = {}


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
    """One index of one table, as read in the current transaction."""

    def __init__(self, core: TxCore, table: str, row: tables.IndexRow) -> None:
        self._core, self._table, self._row = core, table, row
        self.id = row.id
        self.fields: list[str] = decode(unseal(core.vault, row.fields))

    @property
    def is_filled(self) -> bool:
        """Whether every record of the table has been indexed."""
        return self._row.filled_to is None

    @cached_property
    def _secret(self) -> bytes:
        assert self._row.secret is not None
        return self._core.vault.decrypt(self._row.secret)

    def candidates(self, db: Db, where: dict[str, Json]) -> list[tuple[str, bytes]]:
        """The records that may have these values in this index's fields. The caller checks each."""
        values = self._values(where)
        tokens = [_hash(values), _hash(values, self._secret)] if self._row.secret else [_hash(values)]
        return tables.with_tokens(db, self._core.project, self._table, tokens)

    def change(self, db: Db, key: str, new: bytes | None) -> None:
        """Updates the index for a written record, or a deleted one if `new` is None. Skips keys not yet filled."""
        if self._row.filled_to is None or key <= self._row.filled_to:
            tables.put_token(db, self.id, key, self._token(db, new))

    def fill(self, db: Db, limit: int) -> int:
        """Indexes up to `limit` more records, and returns the limit for the next call."""
        count = size = 0
        for key, packed in tables.page(db, self._core.project, self._table, self._row.filled_to or "", limit):
            tables.put_token(db, self.id, key, self._token(db, packed))
            self._row.filled_to, count, size = key, count + 1, size + len(packed)
            if size > _BYTES_AT_ONCE:
                break
        else:
            if count < limit:
                self._row.filled_to = None
        tables.save_index(db, self._core.project, self._table, self._row)
        return min(2 * count, _RECORDS_AT_ONCE)

    def _token(self, db: Db, packed: bytes | None) -> bytes | None:
        """The record's token, or None if it is not a map and so has no fields."""
        if packed is None or not isinstance(data := decode(unseal(self._core.vault, packed)), dict):
            return None
        if is_in_clear(packed):
            return _hash(self._values(data))
        if self._row.secret is None:  # made only now, so that a store without encrypted data needs no key
            self._row.secret = self._core.vault.encrypt(os.urandom(32))
            tables.save_index(db, self._core.project, self._table, self._row)
        return _hash(self._values(data), self._secret)

    def _values(self, data: dict[str, Json]) -> bytes:
        return json.dumps([self.id, *(_canonical(data.get(name)) for name in self.fields)]).encode()


def indexes(core: TxCore, db: Db, table: str) -> list[Index]:
    """The indexes of a table, filled or not."""
    return [Index(core, table, row) for row in tables.indexes(db, core.project, table)]


async def provide(core: TxCore, run: str, table: str, fields: list[str]) -> None:
    """Creates an index on these fields if there is room. A large table's index is filled in the background."""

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


async def _fill(core: TxCore, table: str, id: str) -> None:
    """Fills an index in many short transactions, so that runs go on meanwhile."""
    limit = 1

    def go_on(tx: Tx) -> int:
        index = next(each for each in indexes(core, tx.db, table) if each.id == id)
        return 0 if index.is_filled else index.fill(tx.db, limit)

    try:
        while limit := await core.transact(go_on):
            pass
    except StoreError:  # the store is closed or unavailable; the next `find` resumes the filling
        pass
    except Exception:
        log.exception("An index of the table %r cannot be filled, so `find` reads the whole table", table)
