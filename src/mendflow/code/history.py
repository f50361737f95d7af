"""The calls that a run has on record, and the ids that new ones get."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import msgspec

from mendflow.base.values import Json
from mendflow.code import arguments
from mendflow.definition.declared import EACH, PLAIN, Declaration, base_of, declaration_of, loops_around, numbered
from mendflow.journal.address import WORKFLOW, Address, address_of, at_depth, indexes, scopes_to
from mendflow.journal.directives import Directive
from mendflow.journal.fields import CARRY, DECISION, DECLARED, ENDED, FOCUS, MENDED, STARTED
from mendflow.journal.records import Carry, Declared, Ended, Focus, Started
from mendflow.journal.scopes import ScopeRecords, StepRecords


class Item(NamedTuple):
    """Where in its `each` loops a call is made."""

    scope: str = ""
    loop: str | None = None  # the id of the innermost


class Recorded(msgspec.Struct, eq=False):
    """One call in the journal."""

    records: StepRecords
    id: str
    item: Item
    digest: str | None
    carry: Carry | None
    is_met: bool = False  # the body has made it again
    is_required: bool = False  # and must, before anything new may start

    @property
    def ended(self) -> Ended | None:
        return self.records.get(ENDED)

    @property
    def place(self) -> int | None:
        """Where its outcome comes among the others. A call that a redrive runs again has its place before it ends."""
        ended = self.ended
        return (self.carry and self.carry.place) or (ended.seq if ended else None)


def has_begun(started: Started) -> bool:
    """Whether the call has made an attempt or started a child."""
    return bool(started.since or started.failures or started.child or started.unknown_since)


class History:
    """Matches the calls that a body makes with those on record: by item, id and arguments, and then in order."""

    def __init__(self, scopes: Iterable[ScopeRecords]) -> None:
        self.scopes = {records.scope: records for records in scopes}
        self.root = self.scopes[""].of(WORKFLOW)
        self.declared: dict[str, Declaration] = dict(stored.value) if (stored := self.root.get(DECLARED)) else {}
        self.focus = focus.scope if (focus := self.root.get(FOCUS)) else None  # the parked item that it finishes
        self.calls: list[Recorded] = []
        self.closed: set[Item] = set()  # items that were ignored or parked
        self.inherited: set[Item] = set()  # those of them that were so before this redrive
        self.unmet = 0  # required calls
        self._unmet_in: dict[str, int] = defaultdict(int)  # by each scope around them
        self._rerun: set[str] = set()  # scopes in which a redrive runs a call again, or goes on with an item
        self._added: set[Item] = set()  # items that a redrive's new outcomes have added to a loop
        self._equal: dict[tuple[Item, str, str | None], deque[Recorded]] = defaultdict(deque)
        self._alike: dict[tuple[Item, str], deque[Recorded]] = defaultdict(deque)
        self._ids: set[str] = set()
        self._counts: dict[tuple[str, str], int] = {}
        self.was_empty = True  # so every call is new, and every id is free
        for records in filter(any, self.scopes.values()):
            self.was_empty = False
            self._read(records)
        self.has_alike = bool(self._alike)

    def _read(self, records: ScopeRecords) -> None:
        for address, decision in records.each(DECISION):
            self._ids.add(address.step)
            if decision.directive in (Directive.IGNORE, Directive.BREAK):
                self.closed.add(Item(records.scope, decision.owner))
                self.inherited.update([Item(records.scope, decision.owner)] * decision.inherited)
        if records.scope and any(type(record) is Focus for record in records):  # an item that a redrive takes up
            self._rerun.update(scopes_to(records.scope)[1:])
        firsts: dict[Address, Started | Carry] = {**dict(records.each(STARTED)), **dict(records.each(CARRY))}
        for address, first in sorted(firsts.items(), key=lambda pair: pair[1].seq):
            if address == WORKFLOW or address.asides:
                continue
            id, step, carry = address.step, records.of(address), first if isinstance(first, Carry) else None
            item, base = Item(records.scope, declaration_of(self.declared, id).get("loop")), base_of(id)
            self.calls.append(call := Recorded(step, id, item, (step.get(STARTED) or first).digest, carry))
            self._ids.update((id, base))
            self._equal[item, base, call.digest].append(call)
            is_optional = False
            if carry is not None:
                is_ahead = not carry.kept and not step.has(STARTED)  # a redrive runs it again, and has not yet
                is_optional = carry.optional and (carry.kept or is_ahead)
                # Another call of the same step must not inherit an outcome, or a key that may have been used.
                if (carry.kept or is_ahead) and not (
                    is_optional and (not carry.recheck if carry.kept else carry.unknown_since)
                ):
                    self._alike[item, base].append(call)
                self._rerun.update(() if carry.kept else scopes_to(item.scope)[1:])
            if base == EACH and not is_optional:  # its function may have been renamed
                self._alike[item, base].append(call)
            elif is_optional and item.loop is not None:  # the loop around it may now be a new one
                self._equal[Item(item.scope), base, call.digest].append(call)
            if not is_optional and item not in self.closed and self.is_in_focus(item):
                call.is_required = True
                self._count(call, 1)

    def is_in_focus(self, item: Item) -> bool:
        """Whether calls may start there. The redrive of a parked item runs only that."""
        focus = self.focus
        return focus is None or (focus.indexes in scopes_to(item.scope) and focus.step in self.loops_around(item.loop))

    def index_in_focus(self, loop: Recorded) -> int | None:
        """The one item that the redrive of a parked item goes to in this loop, if the loop is on its way."""
        if self.focus is None or loop.id not in self.loops_around(self.focus.step):
            return None
        return indexes(self.focus.indexes)[len(indexes(loop.item.scope))]

    def loops_around(self, loop: str | None) -> list[str]:
        """This loop and those that it lies in."""
        return [] if loop is None else [loop, *loops_around(self.declared, loop)]

    # Matching

    def take_equal(self, item: Item, base: str, digest: str | None) -> Recorded | None:
        """The first such call that has not been met."""
        found = self._take(self._equal.get((item, base, digest)))
        return found or (None if item.loop is None else self._take(self._equal.get((Item(item.scope), base, digest))))

    def only_equal(self, item: Item, base: str, digest: str | None) -> Recorded | None:
        """The call that `take_equal` will give, if there is no other such call."""
        calls = self._equal.get((item, base, digest))
        return calls[0] if calls and len(calls) == 1 and not calls[0].is_met else None

    def take_same(self, item: Item, base: str, values: Json) -> Recorded | None:
        """The first call with these very arguments. Its digest is another if a default has changed since."""
        return self._take(self._same.get((item, base, arguments.digest(values))))

    @cached_property
    def _same(self) -> dict[tuple[Item, str, str], deque[Recorded]]:
        found: dict[tuple[Item, str, str], deque[Recorded]] = defaultdict(deque)
        for call in self.calls:
            began, base = call.records.get(STARTED) or call.carry, base_of(call.id)
            if not call.is_met and began is not None and began.value is not None and base != EACH:
                found[call.item, base, arguments.digest(began.value)].append(call)
        return found

    def take_alike(self, item: Item, base: str) -> Recorded | None:
        """The first call of that step whose arguments a redrive may have changed."""
        return self._take(self._alike.get((item, base)))

    def would_be_met(self, made: list[tuple[Item, str, str | None]]) -> bool:
        """Whether calls with these items, ids and digests are all that is still required."""
        if not 0 < self.unmet <= len(made):
            return not self.unmet
        required = Counter((call.item, base_of(call.id), call.digest) for call in self.calls if call.is_required)
        return required <= Counter(made)

    def excuse(self, item: Item, base: str, digest: str | None) -> None:
        """The body gave up such a call at once. A record which says no more than that need not be met."""
        for call in self._equal.get((item, base, digest), ()):
            started, ended = call.records.get(STARTED), call.ended
            if call.is_required:
                if started and ended and ended.status == "cancelled" and not has_begun(started):
                    self._release(call)
                return

    def _take(self, calls: deque[Recorded] | None) -> Recorded | None:
        while calls:
            if not (call := calls.popleft()).is_met:
                call.is_met = True
                self._release(call)
                return call
        return None

    def _release(self, call: Recorded) -> None:
        if call.is_required:
            call.is_required = False
            self._count(call, -1)

    def _count(self, call: Recorded, change: int) -> None:
        self.unmet += change
        for scope in scopes_to(call.item.scope)[1:] if call.item.scope else ():
            self._unmet_in[scope] += change

    def release_all(self) -> None:
        """After a call that a redrive ran again has failed again: the body will not get as far as it did."""
        for call in self.calls:
            self._release(call)

    def release_before(self, stop: int) -> None:
        """After a redrive was stopped at this place: likewise, but what the body has called since is still required."""
        if self._rerun or any(call.carry for call in self.calls):
            for call in self.calls:
                if (started := call.records.get(STARTED)) is None or started.seq < stop:
                    self._release(call)

    def may_start(self, item: Item) -> bool:
        """Only once every call on record is met; in an item that a redrive takes up or adds, those of that item."""
        if self.unmet:
            added = [each.scope for each in self._around(item) if each in self._added]
            if all(self._unmet_in[each] for each in (*self._rerun.intersection(scopes_to(item.scope)), *added)):
                return False
        return self.focus is None or self.is_in_focus(item)

    def admit(self, items: Iterable[Item]) -> None:
        """Notes those of a loop's items that the run before this redrive did not have."""
        self._added.update(set(items) - self._kept_items)

    @cached_property
    def _kept_items(self) -> set[Item]:
        return {each for call in self.calls if call.carry and call.carry.kept for each in self._around(call.item)}

    def _around(self, item: Item) -> Iterable[Item]:
        """This item and those that it lies in."""
        return map(Item, reversed(scopes_to(item.scope)), self.loops_around(item.loop))

    def digests_around(self, item: Item) -> dict[str, Json]:
        """The digests of this item and of those that it lies in, by their scopes. One with no JSON form is left out."""
        found = {}
        for (scope, id), outer in zip(self._around(item), scopes_to(item.scope)[-2::-1], strict=False):
            loop = self.records_of(outer).of(WORKFLOW.inner(str(id), outer))
            listed: Json = (loop.get(MENDED) or loop.need(STARTED)).value
            if digest := listed[indexes(scope)[-1]]:
                found[scope] = digest
        return found

    def is_rerun(self, item: Item) -> bool:
        """Whether a redrive runs a call of this item again."""
        return item.scope in self._rerun

    def first_unmet(self) -> Recorded:
        return min((call for call in self.calls if call.is_required), key=lambda call: call.place or 2**63)

    # New calls

    def records_of(self, scope: str) -> ScopeRecords:
        if scope not in self.scopes:
            self.scopes[scope] = self.root.records.beside(scope)
        return self.scopes[scope]

    def records_of_item(self, item: Item) -> StepRecords:
        """Where an item keeps the times, UUIDs and links that it has drawn."""
        return self.records_of(item.scope).of(WORKFLOW.inner(item.loop or "", item.scope))

    def add(self, item: Item, base: str, declaration: Declaration, digest: str | None) -> Recorded:
        """Gives a new call its id: `charge`, then `charge#2`. In all of a run, an id has one declaration."""
        scope, ids, key = item.scope, self._ids, (item.scope, base)
        while True:
            self._counts[key] = number = self._counts.get(key, 0) + 1
            id = numbered(base, number)
            if id in ids and self._depth(declaration_of(self.declared, id)) != (depth := self._depth(declaration)):
                id = at_depth(id, depth)
            step = StepRecords(address_of((scope, id)), self.records_of(scope) if scope else self.root.records)
            is_free = self.was_empty or not (step.has(STARTED) or step.has(CARRY) or step.has(ENDED))
            if is_free and (id not in ids or declaration_of(self.declared, id) == declaration):
                break
        if self.declared or declaration is not PLAIN:
            self.declare(id, declaration)
        ids.add(id)
        self.calls.append(call := Recorded(step, id, item, digest, None, True))
        return call

    def _depth(self, declaration: Declaration) -> int:
        return len(self.loops_around(declaration.get("loop")))

    def declare(self, id: str, declaration: Declaration) -> None:
        """Stores the declaration, unless the run has it already."""
        if declaration_of(self.declared, id) != declaration:
            self.declared[id] = declaration
            self.root.put(DECLARED, Declared(value=dict(self.declared)))
