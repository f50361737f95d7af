"""A run that has ended, as redrive and rollback read it."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from mendflow.base.errors import Failure, Refused
from mendflow.base.values import Json
from mendflow.definition.declared import EACH, base_of, loops_around
from mendflow.definition.layout import is_main_step, ways
from mendflow.definition.tree import Action, Step, Workflow
from mendflow.engine.incidents import doubt_lists, lifecycle
from mendflow.engine.incidents.doubt_lists import Place, place_of
from mendflow.engine.redrive.same_items import SameItems
from mendflow.engine.runs import bodies, journals
from mendflow.engine.transaction import TxCore
from mendflow.interpreter import parked_scopes
from mendflow.journal.address import NO_ITEM, WORKFLOW, Address, is_within, scopes_to
from mendflow.journal.entries import Entries
from mendflow.journal.fields import (
    CARRY,
    CURSOR,
    DECLARED,
    DOUBTED,
    ENDED,
    FOCUS,
    OUTCOME,
    PARKED,
    REJECTED,
    STARTED,
    TAKEN,
    UNDO,
    Field,
    attempt,
)
from mendflow.journal.records import Answer, Doubt, Doubted, Outcome, Park, Parked, PendingUndo, Scope
from mendflow.journal.scopes import R, ScopeRecords
from mendflow.store.database import Db
from mendflow.store.packing import Known
from mendflow.store.queries import journal, runs
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow

_MOST_NAMED = 20


@dataclass
class Past:
    """An ended run with its definition, input and journal. With `park`, it is one piece of the run's parked work."""

    row: RunRow
    workflow: Workflow
    input: Json
    request: Json
    entries: Entries  # with `park`, only the scopes on the way to its scope and inside it
    park: Park | None = None
    within: Scope | None = None  # of a whole run: the only scope that a rollback asks for
    known: Known = field(default_factory=dict)  # the large values in the input and the entries
    answers: dict[Place, Answer] = field(default_factory=dict)  # the answers to its doubts and its children's
    # For a preview: by the scope of an item, those of the items that it stands for, which `entries` leaves out.
    alike: dict[str, list[str]] = field(default_factory=dict)
    # For the steps of other runs, which lie at the indexes that they had there: the scopes of their items in this one.
    places: dict[Address, str] = field(default_factory=dict)

    @property
    def outcome(self) -> Outcome:
        """How the run ended. A completed run may have stored no outcome."""
        return self.at(WORKFLOW, OUTCOME) or Outcome(status="completed")

    @property
    def doubts(self) -> list[Doubt]:
        """Its doubts in the order in which they arose, answered or not."""
        return [doubt for _, record in self.doubted() for doubt in record.doubts]

    def doubted(self) -> list[tuple[Address, Doubted]]:
        """The `Doubted` records of the steps that belong to this incident, oldest first."""
        own = (pair for pair in self.entries.each(DOUBTED) if self.answers_for(pair[0]))
        return sorted(own, key=lambda pair: pair[1].seq)

    def unsettled(self, now: float) -> list[Doubt]:
        """The doubts that still stand and have no answer."""
        return [doubt for doubt in self.doubts if doubt.stands(now) and place_of(doubt) not in self.answers]

    def risky(self, now: float) -> list[Doubt]:
        """The unsettled doubts whose action is not safe to repeat."""
        return [doubt for doubt in self.unsettled(now) if not doubt.is_repeatable(now)]

    def paths_of(self, doubts: list[Doubt]) -> list[str]:
        """The names under which the incident lists these doubts."""
        every = self.doubts
        named = dict(zip(map(place_of, every), doubt_lists.paths(every), strict=True))
        return [named[place_of(doubt)] for doubt in doubts]

    def names_of(self, doubts: list[Doubt]) -> str:
        """Their paths, for a message."""
        more = f" and {len(doubts) - _MOST_NAMED:,} more" * (len(doubts) > _MOST_NAMED)
        return ", ".join(self.paths_of(doubts[:_MOST_NAMED])) + more

    def child_of(self, step: Address) -> str | None:
        """The latest run that this step called, if it is a call."""
        records = self.at(step, STARTED), self.at(step, CARRY), self.at(step, UNDO)
        return next((record.child for record in records if record is not None and record.child), None)

    def errors_of(self, step: Address) -> list[Failure]:
        """The errors of the step's failed attempts in this run."""
        started = self.at(step, STARTED)
        attempts = (self.at(step, attempt(number)) for number in range(1, started.failures + 1 if started else 0))
        return [each.error for each in attempts if each is not None]

    def was_unknown(self, step: Address) -> bool:
        """Whether any attempt under its present idempotency key had an unknown outcome."""
        started, carry = self.at(step, STARTED), self.at(step, CARRY)
        before = carry is not None and carry.was_unknown and (started is None or started.salt == carry.salt)
        return before or any(error.outcome_unknown for error in self.errors_of(step))

    def was_refused(self, step: Address) -> bool:
        """Whether the step got a definite 4xx refusal, which the service would replay for the same idempotency key."""
        replies = (error.details for error in self.errors_of(step) if not error.from_code)
        statuses = [reply.get("status") for reply in replies if isinstance(reply, dict)]
        refused = any(status in range(400, 500) and status not in (408, 409, 429) for status in statuses)
        written = ways(self.workflow).find(step.step)  # an undo step may be of a later definition
        is_http = written is None or (isinstance(written, Action) and written.action == "http")
        return refused and is_http and not self.was_unknown(step)

    @property
    def scope(self) -> Scope | None:
        """The parked scope that it stands for, or that it is the redrive of."""
        focus = self.at(WORKFLOW, FOCUS)
        return self.park.scope if self.park else focus.scope if focus else None

    @property
    def extent(self) -> Scope:
        """That scope, or else the whole workflow."""
        return self.scope or Scope()

    def has_parked(self, step: Address) -> bool:
        """Whether the step has parked work that is this incident's own."""
        return step == self.park.address if self.park else self.at(step, PARKED) is not None

    def undos(self, *states: str) -> list[tuple[Address, PendingUndo]]:
        """Those of the incident's own pending undos that are in one of these states."""
        return [(at, owed) for at, owed in self.entries.each(UNDO) if owed.state in states and self.answers_for(at)]

    def at(self, step: Address, field: Field[R]) -> R | None:
        """That field of the step."""
        return self.entries.at(step, field)

    def holds(self, scope: Scope, address: Address) -> bool:
        """Whether the address lies in that parked scope."""
        here = address.in_scope(self.scope_of(address))
        if parked_scopes.holds(self.workflow, scope, here):
            return True
        # A body may not have come to another run's call again, and then has only its declaration.
        declared = address.origin()[0] is not None and self.at(WORKFLOW, DECLARED)
        loops = loops_around(declared.value, address.step) if declared else []
        return scope.step in loops and is_within(here.scope, scope.indexes)

    def scope_of(self, address: Address) -> str:
        """The scope of the item that the address belongs to. For a step of another run, `locate` has found it."""
        is_foreign = address.scope and address.origin()[0] is not None
        return self.places.get(address.split()[0], NO_ITEM) if is_foreign else address.scope

    def answers_for(self, address: Address) -> bool:
        """Whether the step is this incident's own, and not part of other parked work that has an incident too."""
        if self.within is not None:
            if address.origin()[0] is not None and address.step not in ways(self.workflow) and self.within.indexes:
                return is_within(
                    self.scope_of(address), self.within.indexes
                )  # only a redrive of that item had the step
            return self.holds(self.within, address)
        if self.park is None:
            return True
        if address.origin()[0] is not None and (owner := address.asides[0].step):
            # The rollback of this parked work has taken it over from parked work inside.
            return owner == self.park.address.step and is_within(self.scope_of(address), self.park.scope.indexes)
        others = (other for scope in scopes_to(self.scope_of(address)) for other in self._inner_parks.get(scope, ()))
        return self.holds(self.park.scope, address) and not any(self.holds(other, address) for other in others)

    def undoable(self, address: Address) -> Step | None:
        """The step at this address, if it is the incident's own and lies where a rollback reaches."""
        way = ways(self.workflow).get(address.step)
        if not way or not is_main_step(self.workflow, way):
            return None
        return way[-1][0] if self.answers_for(address) and self.holds(self.extent, address) else None

    def owed_earlier(
        self, address: Address, owed: PendingUndo, owner: Address = WORKFLOW
    ) -> tuple[Address, PendingUndo]:
        """One of its pending undos as the record of another run, which does not have the step's own records."""
        home, step = address.origin()
        last = self.at(step, ENDED) or self.at(step, STARTED)
        at = owed.at or (last.at if last else self.row.started_at)
        return owner.earlier(home or self.row.id, step).at(UNDO), replace(owed, at=at)

    @cached_property
    def _inner_parks(self) -> dict[str, list[Scope]]:
        own, found = self.park, defaultdict(list)
        assert own is not None
        for record in self.entries.values():
            for park in record.parks if isinstance(record, Parked) else ():
                if (
                    park.run == own.run
                    and self.holds(own.scope, park.address)
                    and not self.holds(park.scope, own.address)
                ):
                    found[park.scope.indexes].append(park.scope)
        return found


async def recall(core: TxCore, run: str, park: Park | None = None) -> Past:
    """Reads a run with its journal and answers. With `park`, only the part that concerns that parked work."""

    def read(db: Db) -> tuple[RunRow, Json, Json, Entries, Known]:
        row, plain = core.run(db, run), core.sharing_unpacker(db)
        unpacker = journals.unpacker_for(core, db, core.catalog.version_in(db, row.version))
        *around, inside = scopes_to(park.scope.indexes if park else "")
        entries = journals.entries(unpacker, journal.under(db, run, inside))
        for scope in around:
            # The outcome lists every park of the run, and one parked item must not cost as much as all of them.
            rows = (row for row in journal.of_scope(db, run, scope) if (row[0], row[1]) != WORKFLOW.at(OUTCOME))
            entries |= journals.entries(unpacker, rows)
        for scope in _earlier_scopes(core, db, row, park) if park else ():
            rows = (row for row in journal.under(db, run, scope) if Address(row[0], row[1]).origin()[0] is not None)
            entries |= journals.entries(unpacker, rows)
        return row, plain.unpack(row.input), plain.unpack(row.request), entries, unpacker.known | plain.known

    short = await core.store.read(lambda db: None if park is None and journal.is_long(db, run) else read(db))
    row, input, request, entries, known = short or await core.store.read(read, heavy=True)
    if park is not None:
        entries |= _rejected_around(park.address, entries)
    workflow = await core.catalog.version(row.version)
    if workflow.body is not None and park is not None and _has_other_loops(entries, park):
        whole = await core.store.read(
            lambda db: journals.entries(core.unpacker(db), journal.under(db, run, "")), heavy=True
        )
        entries = Entries(whole | entries)
    past = Past(row, bodies.with_calls(workflow, entries), input, request, entries, park, known=known)
    if park is not None:
        await locate(core, past, entries)
    return await with_answers(core, past)


def _earlier_scopes(core: TxCore, db: Db, row: RunRow, park: Park) -> set[str]:
    """The other indexes that the parked item had before `--from`, where the pending undos from then still lie."""
    items, before = SameItems(core, db), runs.lineage(db, row) if park.scope.indexes else ()
    scopes = (items.earlier(park.scope.address, row.id, run) for run in before)
    return {scope for scope in scopes if scope and scope != park.scope.indexes}


async def locate(core: TxCore, past: Past, entries: Entries) -> None:
    """Finds the past's items for those of these records that are about another run's steps."""
    steps = {at.split()[0] for at in entries if at.scope and at.origin()[0] is not None} - past.places.keys()

    def read(db: Db) -> dict[Address, str]:
        items, found = SameItems(core, db), {}
        for step in steps:
            (home, there), owed = step.origin(), entries.at(step, UNDO)
            is_placed = owed is not None and owed.within is not None  # it names the other run's item itself
            found[step] = step.scope if is_placed else items.later(there, str(home), past.row.id)
        return found

    past.places |= await core.store.read(read) if steps else {}


async def by_scope(core: TxCore, run: str) -> tuple[Workflow, dict[str, ScopeRecords]]:
    """A run's definition and records, for the undo of one of its steps by another run."""
    past = await recall(core, run)
    return past.workflow, past.entries.by_scope()


async def with_answers(core: TxCore, past: Past) -> Past:
    """Reads the answers to its doubts."""
    if doubts := past.doubts:
        past.answers = await core.store.read(lambda db: doubt_lists.answers_to(core, db, doubts))
    return past


def _has_other_loops(entries: Entries, park: Park) -> bool:
    """Whether a body goes through the items of another `each` on its way to the parked one."""
    around = scopes_to(park.scope.indexes)[:-1]
    return sum(at.scope in around and base_of(at.step) == EACH for at, _ in entries.each(STARTED)) > len(around)


async def definition_of(core: TxCore, row: RunRow) -> Past:
    """The run with just enough to know its steps. For a workflow in Python, that is its journal."""
    workflow = await core.catalog.version(row.version)
    return Past(row, workflow, None, None, Entries()) if workflow.body is None else await recall(core, row.id)


async def add_finished_items(core: TxCore, past: Past) -> None:
    """Reads the outputs of the loops around parked work, or of a preview's, which were left out."""
    scopes = [loop.outputs_scope for loop, _ in past.entries.each(CURSOR)]

    def read(db: Db) -> Entries:
        rows = (row for scope in scopes for row in journal.of_scope(db, past.row.id, scope))
        return journals.entries(core.sharing_unpacker(db), rows)

    if past.park is not None or past.alike:
        past.entries |= await core.store.read(read, heavy=True)


def _rejected_around(parked: Address, entries: Entries) -> Entries:
    """The messages that parked work goes on with: those it was parked under, even if a later step rejected them."""
    return Entries(
        (aside.owner.at(TAKEN), message) for aside, message in entries.each(REJECTED) if parked.lies_in(aside)
    )


async def of_incident(core: TxCore, id: str, verb: str) -> tuple[IncidentRow, Past]:
    """Reads a free incident and its run. If it has no run to act on, refuses in words that use `verb`."""
    row, run, park = await free_incident(core, id, verb)
    return row, await recall(core, run, park)


async def free_incident(core: TxCore, id: str, verb: str) -> tuple[IncidentRow, str, Park | None]:
    """Like `of_incident`, but gives only what `recall` takes."""
    row, park = await core.store.read(
        lambda db: (row := lifecycle.free(core, db, id), lifecycle.park_of(core, db, row))
    )
    if row.kind not in ("failed", "incomplete") or row.run is None:
        remedy = "dismiss it once it is dealt with" if row.kind == "failed" else "it resolves once its cause is mended"
        raise Refused(f"This {row.kind} incident has nothing to {verb}: {remedy}", code="FAILED_PRECONDITION")
    return row, row.run, park


async def of_ended_child(core: TxCore, run: str) -> Past | None:
    """Reads an ended child run. Returns None if it is open, was not awaited, or is no longer stored."""
    row = await core.store.read(lambda db: runs.get(db, run))
    return await recall(core, run) if row is not None and row.awaited and row.ended_at is not None else None
