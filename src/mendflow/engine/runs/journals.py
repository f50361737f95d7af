"""Journal records on their way to and from the store."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from mendflow.definition.tree import Workflow
from mendflow.engine.transaction import Tx, TxCore
from mendflow.journal import codec
from mendflow.journal.address import WORKFLOW, Address
from mendflow.journal.entries import Entries
from mendflow.journal.fields import OUTCOME, Field
from mendflow.journal.records import Ended, Outcome, Record, Started
from mendflow.journal.scopes import R, ScopeRecords
from mendflow.store.database import Db
from mendflow.store.long_texts import PiecemealUnpacker
from mendflow.store.packing import Packer
from mendflow.store.queries import journal
from mendflow.store.unpacking import Unpacker

Place = TypeVar("Place", bound=tuple[str, str])  # a scope and a key


def packed(packer: Packer, run: str, changes: Mapping[Place, Record | None]) -> journal.Changes:
    """The rows to write for these changes. None deletes a record."""
    rows: list[journal.Row] = []
    gone = []
    data = map(bytearray, packer.pack_records(list(filter(None, changes.values()))))  # `sqlite3` binds these faster
    for (scope, key), record in changes.items():
        if record is None:
            gone.append((run, scope, key))
        else:
            rows.append((run, scope, key, record.seq, codec.tag_of(type(record)), next(data)))
    return rows, gone, packer.take_blobs()


def write(tx: Tx, run: str, changes: Mapping[Address, Record | None]) -> None:
    """Changes the journal of a run that nobody is advancing."""
    journal.write(tx.db, [packed(Packer(tx.core.vault, run, tx.known), run, changes)])


def entries(unpacker: Unpacker, rows: Iterable[codec.Row]) -> Entries:
    """Decodes journal rows into records by address."""
    return codec.entries(unpacker.unpack_record, rows)


def unpacker_for(core: TxCore, db: Db, workflow: Workflow) -> Unpacker:
    """An unpacker for a whole journal, which shares large values. For a body's calls it leaves long texts in pieces."""
    if workflow.body is None:
        return core.sharing_unpacker(db)
    return PiecemealUnpacker(core.vault, db, core.large, (Started, Ended))


def of_kinds(unpacker: Unpacker, db: Db, run: str, *kinds: type[Record]) -> Entries:
    """All of the run's records of these kinds."""
    return entries(unpacker, journal.of_kinds(db, run, codec.tags_of(*kinds)))


def of_scope(unpacker: Unpacker, db: Db, run: str, scope: str) -> ScopeRecords:
    """All of the run's records in one scope."""
    return codec.scope_records(unpacker.unpack_record, scope, journal.of_scope(db, run, scope))


def record(core: TxCore, db: Db, run: str, step: Address, field: Field[R]) -> R | None:
    """One record, if the run has it."""
    return entries(core.unpacker(db), journal.one(db, run, *step.at(field))).at(step, field)


def outcome(core: TxCore, db: Db, run: str) -> Outcome:
    """The stored outcome of an ended run. Only a run that a parent awaited, or that did not complete, has one."""
    found = record(core, db, run, WORKFLOW, OUTCOME)
    assert found is not None
    return found
