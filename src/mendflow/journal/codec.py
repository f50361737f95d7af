"""Records as the store's rows have them: a scope, a key, the record's tag, and its JSON."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter

from mendflow.base.values import decoder
from mendflow.journal.address import Address
from mendflow.journal.entries import Entries
from mendflow.journal.records import AnyRecord, Record
from mendflow.journal.scopes import ScopeRecords, Unwritten

Row = tuple[str, str, bytes]  # scope, key and packed record
Decode = Callable[[bytes], Record]
Unpack = Callable[[bytes, Decode], Record]  # decrypts a packed record, decodes it, and fills in its large value

_decode: Decode = decoder(AnyRecord).decode


@cache
def tag_of(kind: type[Record]) -> str:
    """What the store calls this kind of record."""
    return str(kind.__struct_config__.tag)


def tags_of(*kinds: type[Record]) -> list[str]:
    """The stored tags of these kinds of record."""
    return [tag_of(kind) for kind in kinds]


def record(unpack: Unpack, data: bytes) -> Record:
    """One packed record."""
    return _decode(data) if data[:1] == b"{" else unpack(data, _decode)


def entries(unpack: Unpack, rows: Iterable[Row]) -> Entries:
    """The records in these rows."""
    return Entries((Address(scope, key), unpack(data, _decode)) for scope, key, data in rows)


def scope_records(unpack: Unpack, scope: str, rows: Iterable[Row]) -> ScopeRecords:
    """The records in these rows, which are all of that scope."""
    return ScopeRecords(scope, Unwritten(), {key: unpack(data, _decode) for _, key, data in rows})


def scopes(unpack: Unpack, rows: Iterable[Row]) -> Iterator[ScopeRecords]:
    """One scope at a time, of rows that are sorted by scope."""
    return (scope_records(unpack, scope, its_rows) for scope, its_rows in groupby(rows, itemgetter(0)))
