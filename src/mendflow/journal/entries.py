"""Many records of one run at once, as they are read to be shown, redriven or rolled back."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import TypeVar

from mendflow.journal.address import Address, address_of
from mendflow.journal.fields import Field
from mendflow.journal.records import Record
from mendflow.journal.scopes import ScopeRecords, Unwritten

R = TypeVar("R", bound=Record)

Changes = dict[Address, Record | None]  # by the record's own address; None deletes


class Entries(dict[Address, Record]):
    """Records by their own addresses."""

    __slots__ = ()

    @classmethod
    def of(cls, records: ScopeRecords) -> "Entries":
        """One scope's."""
        addresses = map(address_of, zip(repeat(records.scope), records.by_key))
        return cls(zip(addresses, records.by_key.values(), strict=True))

    def at(self, step: Address, field: Field[R]) -> R | None:
        """That field of the step."""
        return self.get((step[0], step[1] + field))  # type: ignore[call-overload, no-any-return]

    def each(self, field: Field[R]) -> Iterator[tuple[Address, R]]:
        """Every step that has this field, and its record."""
        kind, cut = field.kind, len(field)
        for address, record in self.items():
            if type(record) is kind and (key := address[1]).endswith(field):
                yield address_of((address[0], key[: len(key) - cut])), record

    def change(self, changes: Changes) -> None:
        """Applies the changes in memory. None deletes a record."""
        for address, record in changes.items():
            if record is None:
                self.pop(address, None)
            else:
                self[address] = record

    def by_scope(self) -> dict[str, ScopeRecords]:
        """Copies, in which a change reaches neither these entries nor the store."""
        scopes: dict[str, ScopeRecords] = {}
        for (scope, key), record in self.items():
            if scope not in scopes:
                scopes[scope] = ScopeRecords(scope, Unwritten())
            scopes[scope].by_key[key] = record
        return scopes


class Fields(dict[str, Record]):
    """One step's records, by field. Those of its parts are among them."""

    __slots__ = ()

    def at(self, field: Field[R]) -> R | None:
        """The record in that field, or None."""
        return self.get(field)  # type: ignore[return-value]

    def need(self, field: Field[R]) -> R:
        """A record that must be there."""
        return self[field]  # type: ignore[return-value]

    def only(self, *fields: Field[Record]) -> "Fields":
        """Those of these fields that it has."""
        return Fields((field, self[field]) for field in fields if field in self)

    def of_kind(self, *kinds: type[Record]) -> "Fields":
        """Those of its records that are of these kinds."""
        return Fields((field, record) for field, record in self.items() if isinstance(record, kinds))

    def each(self, field: Field[R], step: Address) -> Iterable[tuple[str, Address, R]]:
        """Each record in this field, of the step or of one of its parts, as (its key here, its owner's address,
        record)."""
        found = ((name, record) for name, record in self.items() if name.endswith(field))
        return [(name, step.at(name.removesuffix(field)), each) for name, each in found if type(each) is field.kind]
