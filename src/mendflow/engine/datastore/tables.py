"""The `datastore` action's tables. A write and its receipt are one transaction, so an attempt can be repeated."""

from collections.abc import Iterable

from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json, decode, encode, new_id
from mendflow.engine.datastore import indexes
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.packing import unseal
from mendflow.store.queries import receipts, tables


async def execute(
    core: TxCore, context: Context, operation: str, table: str, key: str | None, data: Json, where: Json
) -> Json:
    """Carries out one `datastore` operation. A repeated write returns its first result and changes nothing."""
    if operation == "find":
        return await find(core, context.run_id, table, where or {})
    if operation == "get":
        return _record(core, str(key), await core.store.read(lambda db: tables.get(db, core.project, table, str(key))))
    receipt = context.idempotency_key

    def write(tx: Tx) -> Json:
        if done := receipts.get(tx.db, receipt):
            return tx.unpack(done)["result"]
        name = key or new_id()
        place = _Place(tx, table, name)
        before = place.record
        after = _changed(operation, table, name, before, data)
        place.put(context.run_id, after)
        change = {"table": table, "key": name, "before": before, "after": after, "result": after or before}
        receipts.add(tx.db, receipt, context.run_id, tx.pack(context.run_id, change))
        return change["result"]

    return await core.transact(write, sharing=(f"record {table} {key or receipt}",))


async def revert(core: TxCore, run: str, receipt: str) -> None:
    """Undoes the write with that receipt, once. Fails with `DataError` if the record has changed since."""

    def take_back(tx: Tx) -> None:
        if receipts.get(tx.db, f"{receipt} reverted") or not (done := receipts.get(tx.db, receipt)):
            return
        change = tx.unpack(done)
        table, key = change["table"], change["key"]
        place = _Place(tx, table, key)
        if place.record != change["after"]:
            message = f"The record {key!r} of table {table!r} has changed since it was written, and was left as it is"
            raise Failed(Failure("DataError", message, details={"table": table, "key": key}))
        place.put(run, change["before"])
        receipts.add(tx.db, f"{receipt} reverted", run, b"null")

    await core.transact(take_back)


async def find(core: TxCore, run: str, table: str, where: dict[str, Json]) -> list[Json]:
    """The records whose fields equal `where`, in key order. Creates an index for those fields if none exists."""
    fields = sorted(where)

    def search(db: Db) -> tuple[list[Json], bool]:
        present = indexes.indexes(core, db, table) if where else []
        usable = [index for index in present if index.is_filled and set(index.fields).issubset(where)]
        no_room = sum(index.is_filled for index in present) == indexes.MOST_FOR_A_TABLE
        if best := max(usable, key=lambda index: len(index.fields), default=None):
            return _matching(core, sorted(best.candidates(db, where)), where), best.fields == fields or no_room
        clues = [_clue(*pair) for pair in where.items() if pair[1] is not None]
        return _matching(core, tables.scan(db, core.project, table, clues), where), not where or no_room

    found, well_served = await core.store.read(search, heavy=True)
    if not well_served:
        await indexes.provide(core, run, table, fields)
    return found


def _matching(core: TxCore, candidates: Iterable[tuple[str, bytes]], where: dict[str, Json]) -> list[Json]:
    found = []
    for key, packed in candidates:
        data = decode(unseal(core.vault, packed))
        if not where or (
            isinstance(data, dict) and all(is_same(data.get(name), value) for name, value in where.items())
        ):
            found.append({"key": key, "data": data})
    return found


def _clue(name: str, wanted: Json) -> str:
    """Text that every matching record's JSON contains. A value with several spellings (2, 2.0) is left out of it."""
    if type(wanted) is float and wanted.is_integer():
        wanted = int(wanted)
    has_one_form = type(wanted) in (str, bool) or (type(wanted) is int and 0 < abs(wanted) < 10**15)
    return f"{encode(name).decode()}:{encode(wanted).decode() if has_one_form else ''}"


def is_same(stored: Json, wanted: Json) -> bool:
    """Whether two values are equal as JSON, where `true` is not 1."""
    if stored != wanted:
        return False
    if isinstance(wanted, dict):
        return all(is_same(stored[key], part) for key, part in wanted.items())
    if isinstance(wanted, list):
        return all(map(is_same, stored, wanted))
    return isinstance(stored, bool) == isinstance(wanted, bool)


def _changed(operation: str, table: str, key: str, before: Json, data: Json) -> Json:
    if operation == "insert" and before is not None:
        message = f"The table {table!r} already has a record with the key {key!r}"
        raise Failed(Failure("DuplicateDataError", message, details={"table": table, "key": key}))
    if operation == "delete" or (operation == "update" and before is None):
        return None
    merges = operation == "update" and isinstance(data, dict) and isinstance(before["data"], dict)
    return {"key": key, "data": before["data"] | data if merges else data}


def _record(core: TxCore, key: str, packed: bytes | None) -> Json:
    return None if packed is None else {"key": key, "data": decode(unseal(core.vault, packed))}


class _Place:
    """One key of a table, about to be written."""

    def __init__(self, tx: Tx, table: str, key: str) -> None:
        self._tx, self._table, self._key = tx, table, key
        packed, self._indexes = tables.get_with_indexes(tx.db, tx.core.project, table, key)
        self.record = _record(tx.core, key, packed)

    def put(self, run: str, record: Json) -> None:
        tx = self._tx
        packed = record and tx.seal(record["data"], run)
        for row in self._indexes:
            indexes.Index(tx.core, self._table, row).change(tx.db, self._key, packed)
        tables.put(tx.db, tx.core.project, self._table, self._key, packed)
