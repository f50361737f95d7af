"""The part of a run's journal that is in memory: a page for each scope that the walk is inside."""

from typing import Any, TypeVar

from mendflow.journal.records import Record

R = TypeVar("R", bound=Record)


class Journal:
    __slots__ = ("pending", "seq")

    def __init__(self, seq: int) -> None:
        self.seq = seq
        self.pending: dict[tuple[str, str], Record | None] = {}  # not yet handed to the store; None deletes


class Page(dict[str, Any]):
    __slots__ = ("journal", "scope")

    def __init__(self, journal: Journal, scope: str) -> None:
        self.journal = journal
        self.scope = scope

    def put(self, key: str, record: R) -> R:
        """Also call it after changing a record. The next commit writes it."""
        journal = self.journal
        if not record.seq:
            record.seq = journal.seq = journal.seq + 1
        self[key] = journal.pending[self.scope, key] = record
        return record

    def drop(self, key: str) -> None:
        if self.pop(key, None) is not None:
            self.journal.pending[self.scope, key] = None
