"""A run that has ended, as redrive and rollback read it."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from mendflow.definition.layout import Way, ways
from mendflow.definition.tree import ForEach, Workflow
from mendflow.engine import ledger
from mendflow.engine.core import Core
from mendflow.interpreter.records import Doubt, Entries, Outcome, Park, Parked, Scope, Spot
from mendflow.store import journal
from mendflow.store.database import Db
from mendflow.store.packing import Known
from mendflow.store.runs import RunRow
from mendflow.values import Json


@dataclass
class Past:
    row: RunRow
    workflow: Workflow
    input: Json
    request: Json
    entries: Entries  # with `park`, only the pages on the way to its scope and inside it
    park: Park | None = None
    known: Known = field(default_factory=dict)  # the large values in all that

    @property
    def outcome(self) -> Outcome:
        found = self.entries.get(Spot("", ":outcome"))
        return found if isinstance(found, Outcome) else Outcome(status="completed")

    @property
    def doubts(self) -> list[Doubt]:
        return self.park.doubts if self.park else self.outcome.doubts

    def at(self, spot: Spot, slot: str = "") -> Json:
        return self.entries.get(Spot(spot.scope, f"{spot.key}:{slot}" if slot else spot.key))

    def holds(self, scope: Scope, spot: Spot) -> bool:
        """A handler's steps lie where the step that failed does."""
        ids = (part.partition("!")[0].partition(":")[0] for part in spot.key.split("/"))
        found = ways(self.workflow)
        return scope.step is None or any(id in found and lies_in(scope, found[id], spot.scope) for id in ids)

    def answers_for(self, spot: Spot) -> bool:
        """Whether the step is this incident's own, and not part of other parked work that has an incident too."""
        if self.park is None:
            return True
        inside = indexes(spot.scope)
        others = (
            other for depth in range(len(inside) + 1) for other in self._inner_parks.get(scope_text(inside[:depth]), ())
        )
        return self.holds(self.park.scope, spot) and not any(self.holds(other, spot) for other in others)

    @cached_property
    def _inner_parks(self) -> dict[str, list[Scope]]:
        own, found = self.park, defaultdict(list)
        assert own is not None
        for record in self.entries.values():
            for park in record.parks if isinstance(record, Parked) else ():
                if park.run == own.run and self.holds(own.scope, park.spot) and not self.holds(park.scope, own.spot):
                    found[park.scope.indexes].append(park.scope)
        return found


def indexes(scope: str) -> list[int]:
    return [int(index) for index in re.findall(r"\d+", scope)]


def scope_text(numbers: list[int]) -> str:
    return "".join(f"[{number}]" for number in numbers)


def lies_in(scope: Scope, way: Way, at: str) -> bool:
    return at.startswith(scope.indexes) and any(
        step.id == scope.step and (scope.part is None or body == (0 if isinstance(step, ForEach) else scope.part))
        for step, body in way
    )


async def recall(core: Core, run: str, park: Park | None = None) -> Past:
    def read(db: Db) -> tuple[RunRow, Json, Json, Entries, Known]:
        row, unpacker = core.run(db, run), core.sharing_unpacker(db)
        inside = indexes(park.scope.indexes) if park else []
        entries = ledger.entries(unpacker, journal.under(db, run, scope_text(inside)))
        for depth in range(len(inside)):
            # The outcome lists every park of the run, and one parked item must not cost as much as all of them.
            rows = (row for row in journal.page(db, run, scope_text(inside[:depth])) if row[1] != ":outcome")
            entries |= ledger.entries(unpacker, rows)
        return row, unpacker.unpack(row.input), unpacker.unpack(row.request), entries, unpacker.known

    short = await core.store.read(lambda db: None if park is None and journal.is_long(db, run) else read(db))
    row, input, request, entries, known = short or await core.store.read(read, heavy=True)
    if park is not None:
        entries |= _rejected_around(park.spot, entries)
    return Past(row, await core.catalog.version(row.version), input, request, entries, park, known)


def _rejected_around(parked: Spot, entries: Entries) -> Entries:
    """Work that was parked under a message goes on with that message, even if a later step rejected it."""
    return {
        Spot(spot.scope, f"{spot.key.rpartition('!')[0]}:taken"): message
        for spot, message in entries.items()
        if spot.key.endswith(":rejected")
        and parked.key.startswith(f"{spot.key.removesuffix(':rejected')}/")
        and parked.scope.startswith(spot.scope)
    }


def has_undo(past: Past, spot: Spot) -> bool:
    return bool(getattr(ways(past.workflow)[spot.step][-1][0], "undo", ()))
