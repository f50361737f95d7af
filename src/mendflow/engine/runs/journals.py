"""Journal records on their way to and from the store."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from mendflow.base.values import decoder
from mendflow.engine.core import Core, Tx
from mendflow.journal.records import Address, AnyRecord, Entries, Outcome, Record
from mendflow.store.database import Db
from mendflow.store.packing import Packer, Unpacker
from mendflow.store.queries import journal

_decode_record = decoder(AnyRecord).decode


@cache
def kind_of(kind: type[Record]) -> str:
    return str(kind.__struct_config__.tag)


def packed(packer: Packer, run: str, changes: Mapping[Any, Record | None]) -> journal.Changes:
    """None deletes a record."""
    rows, gone = [], []
    for (scope, key), record in changes.items():
        if record is None:
            gone.append((run, scope, key))
        else:
            rows.append((run, scope, key, record.seq, kind_of(type(record)), packer.pack_record(record)))
    return rows, gone, packer.take_blobs()


def write(tx: Tx, run: str, changes: Mapping[Address, Record | None]) -> None:
    journal.write(tx.db, [packed(Packer(tx.core.vault, run, tx.known), run, changes)])


def each(unpacker: Unpacker, rows: Iterable[Any]) -> Iterator[tuple[Address, Record]]:
    return ((Address(scope, key), unpacker.unpack_record(data, _decode_record)) for scope, key, data in rows)


def entries(unpacker: Unpacker, rows: Iterable[Any]) -> Entries:
    return dict(each(unpacker, rows))


def page(unpacker: Unpacker, db: Db, run: str, scope: str) -> dict[str, Record]:
    return {key: unpacker.unpack_record(data, _decode_record) for _, key, data in journal.page(db, run, scope)}


def record(core: Core, db: Db, run: str, address: Address) -> Any:
    return entries(core.unpacker(db), journal.one(db, run, *address)).get(address)


def outcome(core: Core, db: Db, run: str) -> Outcome:
    found: Outcome = record(core, db, run, Address("", ":outcome"))
    return found
