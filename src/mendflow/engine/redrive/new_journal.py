"""What planning a redrive gives: the journal that the new run begins with, and what its preview lists."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field

from msgspec.structs import replace

from mendflow.definition.tree import Workflow
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.matching import counterparts
from mendflow.engine.redrive.reach import moved_scope
from mendflow.journal.address import WORKFLOW, Address
from mendflow.journal.directives import HANDLED
from mendflow.journal.entries import Entries
from mendflow.journal.fields import FOCUS, TALLY
from mendflow.journal.records import (
    Cursor,
    Decision,
    Doubt,
    Doubted,
    Edits,
    Ended,
    Focus,
    Halt,
    Parked,
    PendingUndo,
    Record,
    Tally,
)


@dataclass(slots=True)
class Plan:
    """The new run's journal, and the paths of the steps that it keeps, runs for the first time and repeats."""

    entries: Entries = field(default_factory=Entries)
    kept: list[str] = field(default_factory=list)
    run: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    anew: set[Address] = field(default_factory=set)  # the steps on record that `--from` runs again
    # The child runs to continue: each with its call and its edits.
    children: list[tuple[Address, str, Edits]] = field(default_factory=list)
    # The children of unfinished calls that the definition has lost or moved, each after its call.
    left_children: list[tuple[Address, str]] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # calls that a body made after its error had reached it
    blank: list[Address] = field(default_factory=list)  # actions that happened, as a person says, with no output given
    # The steps that run anew and whose first effects lie in a loop, or in a child that may have one.
    by_item: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on edits that change nothing
    # The links that `--from` ends for good: by their addresses, and by the waits that ended them.
    old_links: list[str] = field(default_factory=list)
    old_waits: list[Address] = field(default_factory=list)

    def add_ahead(self, paths: Iterable[str]) -> None:
        """Lists these steps as running for the first time, unless they are known to run already."""
        listed = {*self.run, *self.repeated, *(address.path for address, *_ in self.children)}
        self.run += [path for path in paths if path not in listed]


class NewJournal:
    """Copies records of an ended run into the journal of its redrive."""

    def __init__(self, past: Past, workflow: Workflow, run_id: str) -> None:
        self.past, self.workflow, self.run_id = past, workflow, run_id
        self.new_ids = {id: step.id for id, step in counterparts(past.workflow, workflow).items() if id != step.id}
        self.entries = Entries()

    def keep(self, address: Address, fields: Mapping[str, Record]) -> None:
        """Puts these records of one step."""
        for name, record in fields.items():
            self.put(address.at(name), record)

    def put(self, address: Address, record: Record) -> None:
        """Puts a copy of a record, under the ids that its steps have now."""
        if isinstance(record, Parked) and self.past.park is not None:
            return  # it has an incident of its own
        record = copy(record)
        if isinstance(record, Decision):
            record.inherited = True
            record.owner = record.owner and self.new_ids.get(record.owner, record.owner)
        if isinstance(record, Decision | Ended):
            record.by = record.by and self.renamed(record.by)
        elif isinstance(record, Cursor):  # the items' outputs and notes are not copied, so the loop walks them again
            record = Cursor(seq=record.seq, reach=max(record.next, record.reach))
        elif isinstance(record, Doubted):
            record.doubts = [self._taken_over(doubt) for doubt in record.doubts]
        elif isinstance(record, Halt):
            record.inherited = True
            record.origin = record.origin and self.renamed(record.origin)
        self.entries[self.renamed(address)] = record

    def _taken_over(self, doubt: Doubt) -> Doubt:
        is_own = doubt.run == self.past.row.id
        return replace(doubt, run=self.run_id, address=self.renamed(doubt.address)) if is_own else doubt

    def renamed(self, address: Address) -> Address:
        """The address in the current definition."""
        return address.renamed(self.new_ids) if self.new_ids else address

    def sum_up(self) -> None:
        """Adds the records that are about the whole run."""
        records = list(self.entries.values())
        kinds = {type(record) for record in records}
        errors = sum(isinstance(record, Decision) and record.directive in HANDLED for record in records)
        tally = Tally(seq=1, errors=errors, doubts=Doubted in kinds, parks=Parked in kinds, owes=PendingUndo in kinds)
        self.keep(WORKFLOW, {TALLY: tally})
        if self.past.scope is not None:
            scope = moved_scope(self.past.workflow, self.workflow, self.past.scope)
            self.keep(WORKFLOW, {FOCUS: Focus(seq=1, scope=scope)})
