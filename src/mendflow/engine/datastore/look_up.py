"""A table's records as people see them, narrowed by key or by a field. What is hidden from them never matches."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from mendflow.api import views
from mendflow.base.errors import Refused
from mendflow.base.values import Json, decode, encode
from mendflow.engine.datastore.tables import is_same
from mendflow.engine.transaction import TxCore
from mendflow.store.database import Db
from mendflow.store.packing import opened
from mendflow.store.queries import tables

_ABSENT = object()


def page(
    core: TxCore, db: Db, table: str, after: str | None, limit: int, key: str | None, field: str | None
) -> list[views.Record]:
    """A page of records, masked, and without the data that confidential runs wrote."""
    name, is_pair, value = (part.strip() for part in (field or "").partition("="))
    if field and not (name and is_pair):
        raise Refused(f"{field!r} is not a field with a value; write both, as in email=ada@example.com")
    if "\0" in (key or ""):
        return []
    meanings, clues = _meanings(value), [encode(name.rpartition(".")[2]).decode()[1:]] if name else []
    if name and len(meanings) == 1:  # a number has several spellings
        clues.append(encode(value).decode())

    def shown(packed: bytes) -> Json:
        data, held = opened(core.vault, packed)
        return core.vault.for_showing(held).mask(decode(data))

    def matching() -> Iterator[views.Record]:
        past = after or ""
        while rows := tables.beginning_with(db, core.project, table, key or "", past, clues, limit):
            for past, packed in rows:
                data = None if packed[:1] == b"#" else shown(packed)
                if not name or any(is_same(_field(data, name), each) for each in meanings):
                    yield views.Record(past, data)

    return list(islice(matching(), limit))


def _meanings(text: str) -> list[Json]:
    """A person who types `42` may mean the text or the number."""
    with suppress(ValueError, RecursionError):
        return [text, decode(text)]
    return [text]


def _field(data: Json, name: str) -> object:
    """The value under that name. Dots lead into nested maps, unless a key has them itself."""
    if not isinstance(data, dict):
        return _ABSENT
    outer, _, inner = name.partition(".")
    return data[name] if name in data else _field(data.get(outer), inner) if inner else _ABSENT
