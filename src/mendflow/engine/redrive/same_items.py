"""Finds an item of one run's loop in another run, whose list may have been read anew or edited.

An item that a redrive goes on with keeps its index, even if `--input` mends it. Any other is known by its content, and
equal ones by their order if both lists have as many. A round of a `repeat` has no content to be known by.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import cast

import msgspec
from msgspec import UNSET

from mendflow.definition.declared import loops_around
from mendflow.definition.layout import loops_on, ways
from mendflow.definition.tree import Workflow
from mendflow.engine.redrive.matching import counterparts
from mendflow.engine.runs import journals
from mendflow.engine.transaction import TxCore
from mendflow.journal import codec
from mendflow.journal.address import NO_ITEM, WORKFLOW, Address, indexes, scopes_to
from mendflow.journal.entries import Entries
from mendflow.journal.fields import DECLARED, EDITED, ENDED, MENDED, STARTED, UNDO
from mendflow.store.database import Db
from mendflow.store.queries import journal, runs


def reordered(old: Sequence[object], new: Sequence[object]) -> set[int]:
    """The indexes at which an edit of a list has moved a value away or in, and so has not just mended one."""
    changed = {at: (_key(was), _key(now)) for at, (was, now) in enumerate(zip(old, new, strict=False)) if was != now}
    moved = {was for was, _ in changed.values()} & {now for _, now in changed.values()}
    return {at for at, pair in changed.items() if not moved.isdisjoint(pair)}


def _key(value: object) -> bytes:
    return b"" if value is UNSET else msgspec.json.encode(value, order="sorted")


@dataclass(eq=False)
class _Loop:
    """A loop as one run has it."""

    run: str
    address: Address
    began: float
    items: Sequence[object]  # empty, or with UNSET, where their content is not known
    before: "_Loop | None"  # in the run that this one redrives, unless the loop began anew

    def item(self, index: int) -> object:
        return self.items[index] if index < len(self.items) else UNSET

    @cached_property
    def equals(self) -> dict[bytes, list[int]]:
        found = defaultdict(list)
        for index, item in enumerate(self.items):
            found[_key(item)].append(index)
        return found

    @cached_property
    def reordered(self) -> set[int]:
        return reordered(self.before.items, self.items) if self.before else set()

    def find_in(self, other: "_Loop", index: int) -> int | None:
        """The index that the other list has for this item's content."""
        if (item := self.item(index)) is UNSET:
            return None
        mine, theirs = self.equals[_key(item)], other.equals.get(_key(item), [])
        return theirs[mine.index(index)] if len(mine) == len(theirs) else None


class SameItems:
    """Compares the loops of runs within one read of the store."""

    def __init__(self, core: TxCore, db: Db) -> None:
        self.core, self.db = core, db
        self._is_stored = cache(lambda run: runs.get(db, run) is not None)
        self._row = cache(partial(core.run, db))
        self._record = cache(lambda run, field: journals.record(core, db, run, WORKFLOW, field))
        self._loop = cache(self._read_loop)

    def later(self, step: Address, earlier: str, run: str) -> str:
        """The scope in `run` of a step of an earlier run. It ends in `NO_ITEM` where `run` lacks the item."""
        return self._follow(step, earlier, run, is_back=False)

    def earlier(self, step: Address, run: str, earlier: str) -> str | None:
        """The scope in an earlier run of a step of `run`, if that had the item."""
        scope = self._follow(step, run, earlier, is_back=True)
        return None if scope.endswith(NO_ITEM) else scope

    def _follow(self, step: Address, source: str, target: str, *, is_back: bool) -> str:
        if source == target or not step.scope:
            return step.scope
        if not (self._is_stored(source) and self._is_stored(target)):
            return NO_ITEM
        scope, loops = "", max((self._loops_to(source, id) for id in step.ids), key=len)
        for id, around, index in zip(loops, scopes_to(step.scope), indexes(step.scope), strict=False):
            mine, theirs = self._loop(source, around, id), self._loop(target, scope, self._id_in(target, source, id))
            found = mine and theirs and (self._back if is_back else self._forth)(mine, index, theirs)
            if found is None:
                break
            scope += f"[{found}]"
        return scope + NO_ITEM * (len(indexes(scope)) < len(indexes(step.scope)))

    def _forth(self, old: _Loop, index: int, new: _Loop) -> int | None:
        if self._versions(old, index)[-1] is self._versions(new, index)[-1]:
            return index
        version: _Loop | None = new
        while version is not None:  # it may have been mended since it was listed
            found = old.find_in(version, index)
            if found is not None and version in self._versions(new, found):
                return found
            version = version.before
        return None

    def _back(self, new: _Loop, index: int, old: _Loop) -> int | None:
        likely = (index, *(version.find_in(old, index) for version in self._versions(new, index)))
        return next((at for at in likely if at is not None and self._forth(old, at, new) == index), None)

    def _versions(self, loop: _Loop, index: int) -> list[_Loop]:
        """The loop in this run and in those before it, for as long as they have gone on with the item at this index."""
        found = [loop]
        while (before := loop.before) is not None and self._goes_on(before, loop, index):
            found.append(loop := before)
        return found

    def _goes_on(self, before: _Loop, loop: _Loop, index: int) -> bool:
        if (item := loop.item(index)) is not UNSET and item == before.item(index):
            return True
        if index in loop.reordered:
            return False
        options = self._record(loop.run, EDITED)  # a child that goes on with its caller's redrive records none
        if options is not None and options.value.get("from") is None:
            return True
        return not self._work_in(loop, index).isdisjoint(self._work_in(before, index))

    def _work_in(self, loop: _Loop, index: int) -> set[tuple[Address, float]]:
        """The item's steps with the times of their ends, which a redrive that keeps them copies.

        An item with new content is the old one only if it keeps a failure of that, or something to undo.
        """
        entries = self._entries(journal.under(self.db, loop.run, loop.address.in_item(index).scope))
        is_round = loop.item(index) is UNSET
        return {(at, end.at) for at, end in entries.each(ENDED) if is_round or end.error or entries.at(at, UNDO)}

    def _read_loop(self, run: str, scope: str, id: str | None) -> _Loop | None:
        if id is None:
            return None
        address = WORKFLOW.inner(id, scope)
        entries = self._entries(journal.one(self.db, run, *address))
        if not entries:  # it may lie in the steps of a `wait_for`, once for each message
            entries = self._entries(
                row for row in journal.of_scope(self.db, run, scope) if Address(*row[:2]).step == id
            )
        if not (starts := [each for _, each in entries.each(STARTED)]):
            return None
        began, previous, before = min(each.at for each in starts), self._row(run).redrive_of, None
        if previous is not None and self._is_stored(previous):
            before = self._loop(previous, scope, self._id_in(previous, run, id))
        items = (starts[0].items or []) if len(starts) == 1 else []
        if self._workflow(run).body is not None:  # it lists digests, which an item with no JSON form lacks
            mended = journals.record(self.core, self.db, run, address, MENDED)
            items = [digest or UNSET for digest in (cast(list[str], mended.value) if mended else items)]
        return _Loop(run, address, began, items, before if before and before.began == began else None)

    def _entries(self, rows: Iterable[codec.Row]) -> Entries:
        return journals.entries(self.core.sharing_unpacker(self.db), rows)

    def _workflow(self, run: str) -> Workflow:
        return self.core.catalog.version_in(self.db, self._row(run).version)

    def _loops_to(self, run: str, id: str) -> list[str]:
        """The loops around the step, from the outermost, and then the step, which may be one too."""
        if (workflow := self._workflow(run)).body is None:
            return [*(loop.id for loop in loops_on(ways(workflow).get(id, ()))), id]
        declared = self._record(run, DECLARED)
        return [*reversed(loops_around(declared.value if declared else {}, id)), id]

    def _id_in(self, target: str, source: str, id: str) -> str | None:
        old, new = self._workflow(source), self._workflow(target)
        if old.body is not None or new.body is not None:
            return id
        return step.id if (step := counterparts(old, new).get(id)) else None
