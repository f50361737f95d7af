"""The part of a run's journal that is in memory while the run is advanced: the scopes that the walk is inside."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from mendflow.journal.address import Address, address_of
from mendflow.journal.fields import DECISION, ENDED, UNDO, Field
from mendflow.journal.records import Decision, Ended, PendingUndo, Record, Started

R = TypeVar("R", bound=Record)

_ITSELF = Field("", Record)


class Unwritten:
    """A run's changes that have not been handed to the store yet."""

    __slots__ = ("changes", "seq")

    def __init__(self, seq: int = 0) -> None:
        self.seq = seq  # the sequence number of the latest new record
        self.changes: dict[tuple[str, str], Record | None] = {}  # by scope and key; None deletes


class ScopeRecords:
    """The records of one scope. What is put here is written by the run's next commit."""

    __slots__ = ("by_key", "scope", "unwritten")

    def __init__(self, scope: str, unwritten: Unwritten, by_key: dict[str, Record] | None = None) -> None:
        self.scope = scope
        self.unwritten = unwritten
        self.by_key = {} if by_key is None else by_key  # for this package alone

    def beside(self, scope: str) -> "ScopeRecords":
        """Another scope of the same run, with nothing read yet."""
        return ScopeRecords(scope, self.unwritten)

    def fill(self, stored: "ScopeRecords") -> None:
        """Adds what was read from the store."""
        self.by_key.update(stored.by_key)

    def of(self, address: Address) -> "StepRecords":
        """The records of the step at this address."""
        return StepRecords(address, self)

    def put_all(self, changes: Mapping[Address, Record]) -> None:
        """Puts records of any scope, each by its own address."""
        for address, record in changes.items():
            records = self if address.scope == self.scope else self.beside(address.scope)
            records.of(address).put(_ITSELF, record)

    def each(self, field: Field[R]) -> Iterator[tuple[Address, R]]:
        """Every step here that has this field, and its record."""
        kind, cut = field.kind, len(field)
        for key, record in self.by_key.items():
            if type(record) is kind and key.endswith(field):
                yield Address(self.scope, key[: len(key) - cut]), record

    def courses(self) -> list["Course"]:
        """How each step went that was entered or has ended here."""
        found, cut = [], -len(ENDED)
        get: Any = self.by_key.get
        for key, record in self.by_key.items():
            if type(record) is Started:
                step = key
            elif type(record) is not Ended or get(step := key[:cut]):
                continue
            if step:
                address, ended, undo = address_of((self.scope, step)), get(step + ENDED), get(step + UNDO)
                found.append(Course(address, self, record.seq, get(step), ended, get(step + DECISION), undo))
        return found

    def __iter__(self) -> Iterator[Record]:
        return iter(self.by_key.values())

    def has_steps_in(self, aside: Address) -> bool:
        """Whether a step of this aside has a record here."""
        prefix = f"{aside.key}/"
        return any(key.startswith(prefix) for key in self.by_key)

    def in_order_of_index(self) -> list[Record]:
        """The records sorted by item index, for the scope that holds a loop's outputs."""
        return [self.by_key[key] for key in sorted(self.by_key, key=int)]


class StepRecords(msgspec.Struct, eq=False):
    """The records of one step, part or aside, by field."""

    address: Address
    records: ScopeRecords

    def get(self, field: Field[R]) -> R | None:
        """The record in that field, or None."""
        return self.records.by_key.get(self.address[1] + field)  # type: ignore[return-value]

    def need(self, field: Field[R]) -> R:
        """A record that must be there."""
        return self.records.by_key[self.address[1] + field]  # type: ignore[return-value]

    def has(self, field: Field[Record]) -> bool:
        """Whether there is a record in that field."""
        return self.address[1] + field in self.records.by_key

    def put(self, field: Field[R], record: R) -> R:
        """Sets a record, to be written by the next commit. Call it again after changing a record in place."""
        records, key = self.records, self.address[1] + field
        unwritten = records.unwritten
        if not record.seq:
            record.seq = unwritten.seq = unwritten.seq + 1
        records.by_key[key] = unwritten.changes[records.scope, key] = record
        return record

    def drop(self, field: Field[Record]) -> None:
        """Deletes a record, if there is one, with the next commit."""
        records, key = self.records, self.address[1] + field
        if records.by_key.pop(key, None) is not None:
            records.unwritten.changes[records.scope, key] = None


class Course(StepRecords, eq=False):
    """A step with the records that say how it went, which are all that most views of it need."""

    seq: int  # of the first of them
    started: Started | None
    ended: Ended | None
    decision: Decision | None
    undo: PendingUndo | None
