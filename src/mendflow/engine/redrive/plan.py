"""A redrive as a pure function: from a run's journal, a definition and the edits to the journal of a new run.

The interpreter then walks the new run like any other. What has a record is taken from it; what has none, runs.
"""

from msgspec import UNSET
from msgspec.structs import replace

from mendflow.definition.layout import loops_on
from mendflow.definition.tree import Effect, ForEach, Set, Step, WaitFor
from mendflow.engine.redrive import effects, idle_edits, listing, moved_work, old_links
from mendflow.engine.redrive.matching import same, same_choices
from mendflow.engine.redrive.new_journal import Plan
from mendflow.engine.redrive.occurrences import is_finished
from mendflow.engine.redrive.planning import Planning
from mendflow.engine.redrive.refusals import has_moved, is_replaced, refusal, refuse_if_unsafe
from mendflow.journal.address import WORKFLOW, Address, Aside
from mendflow.journal.entries import Fields
from mendflow.journal.fields import (
    CHILD_PARKS,
    CURSOR,
    DECISION,
    ENDED,
    HALT,
    PARKED,
    PREVIOUS,
    STARTED,
    TAKEN,
    TRY_HALT,
    UNDO,
    retried,
)
from mendflow.journal.records import Attempt, Drawn, Ended, Focus, PendingUndo, Scope, Started

_VISIBLE = (STARTED, ENDED, TAKEN, PREVIOUS, TRY_HALT)  # the records that give later steps their names


class Planner(Planning):
    """Plans one redrive. `make` gives the plan."""

    def make(self) -> Plan:
        """Decides what the new run keeps, or refuses a redrive that is not safe."""
        refuse_if_unsafe(self.past, self.sorted.steps, self.workflow, self.is_anew)
        self._refuse_idle_edits()
        self._carry_steps()
        self._carry_asides()
        if self.workflow.body is None and self.workflow.version != self.past.workflow.version:
            self._mind_edits()
        self._carry_settled_finalize()
        effects.carry_undos(self)
        self.journal.keep(WORKFLOW, self.own.of_kind(Drawn))
        if self.edits.start_from is not None:
            anew = {at: fields for at, fields in self.sorted.steps.items() if self.is_inside(at) and self.is_anew(at)}
            self.result.anew = set(anew)
            owed = ((at, each) for at, fields in anew.items() if (each := fields.at(UNDO)) and each.state != "undone")
            self.result.by_item = [*dict.fromkeys(at.step for at, each in owed if at.scope or each.child)]
            old_links.renew(self.result, self.past.workflow, anew)
        self._draw_anew()
        self._mark_parked_work()
        if self.halt_stands(WORKFLOW):
            self.journal.keep(WORKFLOW, self.own.only(HALT))
        self.journal.sum_up()
        if self.workflow.body is None:  # only a rehearsal can tell what a body calls next
            listing.add_steps_ahead(self)
        listing.add_asides_called_anew(self)
        listing.mind_earlier_lists(self)
        idle_edits.add_notes(self)
        return self.result

    def _draw_anew(self) -> None:
        """Another item may come to an index, and must not get the `uuid()` of the one before."""
        for address in self.result.anew | self.redone if self.result.anew or self.relisted else ():
            if (drawn := self.sorted.steps[address].of_kind(Drawn)) and self.items_read_anew(address):
                for field in drawn:
                    self.journal.entries.pop(self.journal.renamed(address).at(field), None)

    def _refuse_idle_edits(self) -> None:
        step = self.new.get(self.failed.step) if self.failed else None
        if self.edits.patch is not UNSET and not isinstance(step, Effect):
            raise refusal("--with changes the failed action's parameters, and the run did not fail in one; try --input")
        if self.edits.output is not UNSET and step is None:
            raise refusal("--output stands in for the failed step, and the definition has no such step")
        if self.edits.output is not UNSET and self.failed and self.items_read_anew(self.failed):
            raise refusal("--output stands for one item, but the list is read anew and may have another in its place")

    def _carry_steps(self) -> None:
        for address, fields in self.sorted.steps.items():
            if address.step in self.new:
                self.journal.keep(address, fields.of_kind(Drawn, Focus))
                self._carry_over(address, fields, self.old.step(address.step), self.new[address.step])
            elif is_replaced(address, self.past, self.workflow) and (
                is_finished(fields) or self.past.child_of(address)
            ):
                self.result.repeated.append(address.path)

    def _mind_edits(self) -> None:
        """Keeps the edits of a file from losing or repeating work."""
        moved_work.refuse_if_out_of_scope(self)
        moved_work.refuse_if_role_changed(self)
        for loop in moved_work.loops_to_leave_closed(self):
            self.journal.keep(loop, self.sorted.steps[loop].only(ENDED))
        for address, fields in self.sorted.steps.items():
            self._note_if_left(address, fields)

    def _note_if_left(self, address: Address, fields: Fields) -> None:
        child = None if is_finished(fields) else self.past.child_of(address)
        if child is None or not self.is_inside(address) or self.is_anew(address):
            return
        if address.step not in self.new or has_moved(address.step, self.past.workflow, self.workflow):
            self.result.left_children.append((address, child))

    def _carry_asides(self) -> None:
        for owner, records in self.sorted.asides.items():
            if owner.step in self.new and owner not in self.redone and self.is_inside(owner):
                for address, record in records.items():
                    if owner not in self.reentered or not address.lies_in(owner.aside(Aside.FINALIZE)):
                        self.journal.put(address, record)

    def _carry_over(self, address: Address, fields: Fields, old: Step, new: Step) -> None:
        ended = fields.at(ENDED)
        if not self.is_inside(address):
            self._carry_outside(address, fields, old)
        elif self.edits.output is not UNSET and address == self.failed:
            self.redo(address)
            last = ended or fields.need(STARTED)
            self.journal.keep(address, fields.of_kind(Started, PendingUndo, Attempt) if isinstance(new, Effect) else {})
            self.journal.keep(address, {ENDED: Ended(seq=last.seq, at=last.at, value=self.edits.output)})
        elif ended is not None and ended.status == "skipped":
            if same(old.when, new.when) and not self.is_anew(address):
                self.journal.keep(address, {ENDED: ended})
        elif isinstance(new, Effect):
            effects.carry_over(self, address, fields, new)
        elif self.is_anew(address):
            self.redo(address)
            if isinstance(new, ForEach):  # so that it reads what its items inherit
                self.journal.keep(address, fields.only(CURSOR))
        elif new.bodies():
            self._carry_container(address, fields, old, new)
        elif isinstance(new, Set) and (
            entered := fields.at(STARTED) if ended is None else ended.error is None and ended
        ):
            self.journal.keep(address, {STARTED: Started(seq=entered.seq, at=entered.at)})  # so it is computed again
        elif self.stands(address):
            self.journal.keep(address, fields)
        else:
            self.redo(address)
            if STARTED in fields and (ended is None or ended.error is None):
                self.journal.keep(address, fields.only(STARTED))  # a sleep that was cut short keeps its end

    def _carry_outside(self, address: Address, fields: Fields, old: Step) -> None:
        """For a step outside the parked scope, keeps only the records that the scope's steps can read."""
        assert self.scope.step is not None
        around = {step for step, _ in self.old[self.scope.step]}
        if around.issuperset(loops_on(self.old[address.step])):
            kept = fields.only(*(field for field in _VISIBLE if not (field == ENDED and old in around)))
            if (decision := fields.at(DECISION)) and (ended := kept.at(ENDED)):
                kept[ENDED] = replace(ended, value=decision.value)
            self.journal.keep(address, kept)
            if isinstance(old, Effect) and is_finished(fields):
                self.result.kept.append(address.path)

    def _carry_container(self, address: Address, fields: Fields, old: Step, new: Step) -> None:
        ended = fields.at(ENDED)
        handled = ended is not None and ended.error is not None and self.stands(address)
        kept = fields.only(STARTED, TAKEN, PREVIOUS, CURSOR, *((ENDED, DECISION) if handled else ()))
        kept |= same_choices(fields, old, new, with_errors=handled)
        for name, halted, halt in fields.each(HALT, address):
            if self.halt_stands(halted):
                kept[name] = halt
        if (STARTED in fields or ended is not None) and not self.stands(address):
            self.redo(address)
            if isinstance(new, WaitFor) and TAKEN not in fields:
                kept.pop(STARTED, None)  # it waits anew, for its whole timeout
        self.journal.keep(address, kept)

    def _carry_settled_finalize(self) -> None:
        """A `finalize` that runs again keeps the actions that were in doubt and have happened, as it would any step."""
        for step in sorted(self.settled):
            owner = self.sorted.owner(step)
            if owner is None or not step.lies_in(owner.aside(Aside.FINALIZE)):
                continue
            if self.journal.renamed(step.at(STARTED)) in self.result.entries:
                continue  # all of it was kept
            loops = (each for each in self.sorted.around(step) if each.lies_in(owner.aside(Aside.FINALIZE)))
            for address in (*(each for each in loops if self.past.at(each, CURSOR)), step):
                if address.step in self.new and address not in self.sorted.steps:
                    fields = self.sorted.promote(owner, address)
                    self._carry_over(address, fields, self.old.step(address.step), self.new[address.step])

    def _mark_parked_work(self) -> None:
        """Marks parked work to be tried again, even inside a `try` or a loop that stays abandoned."""
        for address, fields in self.sorted.steps.items() if self.past.park is None else ():
            scopes = [park.scope for park in parked.parks] if (parked := fields.at(PARKED)) else []
            if CHILD_PARKS in fields and is_finished(fields):
                scopes.append(Scope(address.step, None, address.scope))
            for scope in (scope for scope in scopes if scope.step in self.new):
                self.journal.put(scope.address.at(retried(scope.part)), Focus(seq=1, scope=scope))
