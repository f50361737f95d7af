"""A redrive as a pure function: from a run's journal, a definition and the edits to the journal of a new run.

The interpreter then walks the new run like any other. What has a record is taken from it; what has none, runs.
"""

from functools import cache

from msgspec import UNSET
from msgspec.structs import replace

from mendflow.base.values import Json
from mendflow.definition.layout import ARGUMENTS, loops_on, ways
from mendflow.definition.tree import Call, Effect, Set, Step, WaitFor, Workflow
from mendflow.engine.redrive import answers, idle_edits, lists, old_links
from mendflow.engine.redrive.edited import Edited, EditedBody, divided
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.matching import counterparts, same, same_choices
from mendflow.engine.redrive.new_journal import NewJournal, Plan
from mendflow.engine.redrive.occurrences import Occurrences, failed_step, is_finished, was_undone
from mendflow.engine.redrive.reach import readers_of, starting_at, still_to_run
from mendflow.engine.redrive.refusals import is_replaced, refusal, refuse_if_unsafe
from mendflow.interpreter.keys import with_run_id
from mendflow.journal.address import WORKFLOW, Address, Aside
from mendflow.journal.directives import HANDLED, Directive
from mendflow.journal.entries import Fields
from mendflow.journal.fields import (
    ANSWER,
    CARRY,
    CHILD_PARKS,
    CURSOR,
    DECISION,
    DOUBTED,
    ENDED,
    FOCUS,
    HALT,
    PARKED,
    PREVIOUS,
    STARTED,
    TAKEN,
    TRY_HALT,
    UNDO,
    retried,
)
from mendflow.journal.records import (
    Attempt,
    Carry,
    Cursor,
    Drawn,
    Edits,
    Ended,
    Focus,
    PendingUndo,
    Scope,
    Started,
)

_VISIBLE = (STARTED, ENDED, TAKEN, PREVIOUS, TRY_HALT)  # the records that give later steps their names
# A halt for one of these reasons stays in a redrive, as long as its cause does.
_LASTING = (Directive.CATCH, Directive.CONTINUE, Directive.COMMIT, Directive.EXIT, Directive.LIMIT)


class Planner:
    """Plans one redrive. `make` gives the plan."""

    def __init__(self, past: Past, workflow: Workflow, run_id: str, edits: Edits, input: Json) -> None:
        self.past, self.workflow, self.run_id, self.input = past, workflow, run_id, input
        self.old = ways(past.workflow)
        self.new = counterparts(past.workflow, workflow)
        self.failed = failed_step(past)
        self.scope = past.scope
        self.edits, self.for_child = divided(edits, past.at(self.failed, ENDED) if self.failed else None)
        self.is_anew = starting_at(past, self.edits.start_from, self.failed, self.scope)
        _, self.settled = answers.apply(past)
        is_relisted = edits.edited_input and input != past.input and workflow.body is None
        self.relisted = lists.relist(past, input, self.is_anew) if is_relisted else set()
        self.sorted = Occurrences(past)
        self.own = self.sorted.steps.pop(WORKFLOW, Fields())
        undone = {address.step for address, fields in self.sorted.steps.items() if was_undone(fields)}
        self.changing = readers_of(past.workflow, undone | ({"input"} if edits.new_input else set()))
        if workflow.body is not None and self.changing:
            self.changing = frozenset({ARGUMENTS})
        self.stands = cache(self._stands)
        self.redone: set[Address] = set()  # steps whose handlers and `finalize` run again
        self.reentered: set[Address] = set()  # the steps around those, whose `finalize` runs again
        self.edited = (Edited if workflow.body is None else EditedBody)(past, workflow, self.edits, self.settled)
        self.journal = NewJournal(past, workflow, run_id)
        self.result = Plan(self.journal.entries)

    def make(self) -> Plan:
        refuse_if_unsafe(self.past, self.sorted.steps, self.workflow, self.is_anew)
        self._refuse_idle_edits()
        for address, fields in self.sorted.steps.items():
            if address.step in self.new:
                self.journal.keep(address, fields.of_kind(Drawn, Focus))
                self._carry_over(address, fields, self.old.step(address.step), self.new[address.step])
            elif is_replaced(address, self.past, self.workflow) and (
                is_finished(fields) or self.past.child_of(address)
            ):
                self.result.repeated.append(address.path)
        for owner, records in self.sorted.asides.items():
            if owner.step in self.new and owner not in self.redone and self._is_inside(owner):
                for address, record in records.items():
                    if owner not in self.reentered or not address.lies_in(owner.aside(Aside.FINALIZE)):
                        self.journal.put(address, record)
        self._carry_settled_finalize()
        self.journal.keep(WORKFLOW, self.own.of_kind(Drawn))
        if self.edits.start_from is not None:
            anew = {at: fields for at, fields in self.sorted.steps.items() if self._is_inside(at) and self.is_anew(at)}
            old_links.renew(self.result, self.past.workflow, anew)
        self._mark_parked_work()
        if self._halt_stands(WORKFLOW):
            self.journal.keep(WORKFLOW, self.own.only(HALT))
        self.journal.sum_up()
        self._list_steps_ahead()
        self._list_asides_called_anew()
        if self.edits.edited_input:
            relisted = {self.new[id].id for id in self.relisted if id in self.new}
            self.result.notes += idle_edits.of_input(self.workflow, self.result, relisted, self.past.input, self.input)
        if self.edits.patch is not UNSET and self.failed is not None:
            carry = self.result.entries.at(self.journal.renamed(self.failed), CARRY)
            self.result.notes += idle_edits.of_patch(self.edits, self.failed, carry)
        return self.result

    def _refuse_idle_edits(self) -> None:
        step = self.new.get(self.failed.step) if self.failed else None
        if self.edits.patch is not UNSET and not isinstance(step, Effect):
            raise refusal("--with changes the failed action's parameters, and the run did not fail in one; try --input")
        if self.edits.output is not UNSET and step is None:
            raise refusal("--output stands in for the failed step, and the definition has no such step")

    # What stays as it is

    def _is_inside(self, address: Address) -> bool:
        return self.scope is None or self.past.holds(self.scope, address)

    def _stands(self, address: Address) -> bool:
        """Whether the way that this step ended stays as it is."""
        fields = self.sorted.steps.get(address) or Fields()
        ended, decision = fields.at(ENDED), fields.at(DECISION)
        if ended is None or address.step not in self.new or self.is_anew(address):
            return False
        if ended.error is None:
            return ended.by is None or self.new[address.step].kind == "exit" or not self._was_cut(ended)
        if decision is None or decision.directive not in HANDLED:
            return False
        if decision.directive == Directive.LATE and (DOUBTED in fields or address in self.settled):
            return False
        if decision.directive == Directive.BREAK:
            return address != self.past.park.address if self.past.park else PARKED not in fields
        return decision.by is None or self._halt_stands(decision.by)

    def _was_cut(self, ended: Ended) -> bool:
        """Whether the step was stopped by a halt that the redrive lifts."""
        return ended.by is not None and self.past.at(ended.by, HALT) is not None and not self._halt_stands(ended.by)

    def _halt_stands(self, target: Address) -> bool:
        halt = self.past.at(target, HALT)
        if halt is None or halt.origin is None or (target == WORKFLOW and self.past.park is not None):
            return False
        cause = self.sorted.owner(halt.origin) or halt.origin
        return halt.directive in _LASTING and self.stands(cause)

    # Step by step

    def _carry_over(self, address: Address, fields: Fields, old: Step, new: Step) -> None:
        ended = fields.at(ENDED)
        if not self._is_inside(address):
            self._carry_outside(address, fields, old)
        elif self.edits.output is not UNSET and address == self.failed:
            self._redo(address)
            last = ended or fields.need(STARTED)
            self.journal.keep(address, fields.of_kind(Started, PendingUndo, Attempt) if isinstance(new, Effect) else {})
            self.journal.keep(address, {ENDED: Ended(seq=last.seq, at=last.at, value=self.edits.output)})
        elif ended is not None and ended.status == "skipped":
            if same(old.when, new.when) and not self.is_anew(address):
                self.journal.keep(address, {ENDED: ended})
        elif isinstance(new, Effect):
            self._carry_effect(address, fields, new)
        elif self.is_anew(address):
            self._redo(address)
        elif new.bodies():
            self._carry_container(address, fields, old, new)
        elif isinstance(new, Set) and (
            entered := fields.at(STARTED) if ended is None else ended.error is None and ended
        ):
            self.journal.keep(address, {STARTED: Started(seq=entered.seq, at=entered.at)})  # so it is computed again
        elif self.stands(address):
            self.journal.keep(address, fields)
        else:
            self._redo(address)
            if STARTED in fields and (ended is None or ended.error is None):
                self.journal.keep(address, fields.only(STARTED))  # a sleep that was cut short keeps its end

    def _carry_outside(self, address: Address, fields: Fields, old: Step) -> None:
        """For a step outside the parked scope, keeps only the records that the scope's steps can read."""
        assert self.scope is not None and self.scope.step is not None
        around = {step for step, _ in self.old[self.scope.step]}
        if around.issuperset(loops_on(self.old[address.step])):
            kept = fields.only(*(field for field in _VISIBLE if not (field == ENDED and old in around)))
            if (decision := fields.at(DECISION)) and (ended := kept.at(ENDED)):
                kept[ENDED] = replace(ended, value=decision.value)
            self.journal.keep(address, kept)
            if isinstance(old, Effect) and is_finished(fields):
                self.result.kept.append(address.path)

    def _carry_effect(self, address: Address, fields: Fields, step: Effect) -> None:
        started, earlier, finished = fields.at(STARTED), fields.at(CARRY) or Carry(), is_finished(fields)
        # `run.id` differs in a redrive, and that is no change of parameters.
        runs = [*earlier.runs, self.past.row.id]
        params = earlier.value if started is None or earlier.recheck else started.value
        undone = was_undone(fields) and self.past.answers_for(address)
        has_parked_work = finished and CHILD_PARKS in fields and self.past.park is None
        if self.stands(address) and not undone and not has_parked_work:
            self._keep_effect(address, fields)
            if (
                finished
                and started is not None
                and (earlier.recheck or not self.changing.isdisjoint(step.params.names))
            ):
                params = with_run_id(params, runs, self.run_id)
                self.journal.keep(
                    address, {CARRY: replace(earlier, seq=started.seq, value=params, runs=runs, recheck=True)}
                )
            return

        self._redo(address)
        carry = Carry(seq=min(record.seq for record in fields.values()), patches=[*earlier.patches], runs=runs)
        carry.value = with_run_id(params, runs, self.run_id)
        if not finished and not self.past.was_refused(address):
            self._keep_key(address, fields, step, carry)
        if DOUBTED in fields:
            self.journal.keep(address, fields.only(DOUBTED))
        if isinstance(step, Call):
            self._continue_child(address, fields, step, carry)
        if address == self.failed and self.edits.patch is not UNSET:
            if carry.edits is not None and self.edits.patch_depth:
                carry.edits.patch, carry.edits.patch_depth = self.edits.patch, self.edits.patch_depth - 1
            else:
                carry.patches.append(self.edits.patch)
                carry.edited = True
                if carry.edits is not None:
                    carry.edits.edited_input = True
        if carry.edited and carry.unknown_since is not None:
            self.result.notes.append(
                f"{address.path} may have taken effect. With other parameters it gets a new idempotency key, "
                "so the service cannot tell that it is a repeat"
            )
        if carry.child is None:
            ran = finished or DOUBTED in fields or carry.unknown_since or (started and started.child is not None)
            (self.result.repeated if ran else self.result.run).append(address.path)
        self.journal.keep(address, {CARRY: carry})

    def _keep_key(self, address: Address, fields: Fields, step: Effect, carry: Carry) -> None:
        """The step goes on under the idempotency key that it had, and with what is unknown about it."""
        started, earlier = fields.at(STARTED), fields.at(CARRY) or Carry()
        carry.salt = earlier.salt if started is None else started.salt or self.past.row.id
        carry.unknown_since, carry.was_unknown = (started or earlier).unknown_since, self.past.was_unknown(address)
        is_unknown = carry.unknown_since is not None or DOUBTED in fields
        carry.edited = (started is None and earlier.edited) or self.edited.reaches(address, step, is_unknown=is_unknown)

    def _keep_effect(self, address: Address, fields: Fields) -> None:
        kept = Fields(fields)
        if not self.past.answers_for(address):
            kept.pop(DOUBTED, None)
            if UNDO in kept or is_finished(fields):  # a later definition may give it an undo
                kept[UNDO] = replace(kept.at(UNDO) or PendingUndo(seq=kept.need(ENDED).seq), state="elsewhere")
        if is_finished(fields):
            kept.pop(PARKED, None)
            if kept.pop(DECISION, None):  # it had failed, and an answer has finished it
                self._redo(address)
            if (answer := fields.at(ANSWER)) and answer.blank and (address in self.settled or DECISION in fields):
                self.result.blank.append(self.journal.renamed(address))
            self.result.kept.append(address.path)
        self.journal.keep(address, kept)

    def _continue_child(self, address: Address, fields: Fields, step: Call, carry: Carry) -> None:
        child = self.past.child_of(address)
        owed = fields.at(UNDO)
        own_undo_ran = owed is not None and owed.child is None and was_undone(fields)
        if child is None or not step.wait or own_undo_ran or self.is_anew(address):
            return
        edits = Edits(original=self.edits.original, pass_over=self.edits.pass_over)
        edits.edited_input = not self.edited.by_request.isdisjoint(step.params.names)
        edits.new_input = not self.changing.isdisjoint(step.params.names)
        if address == self.failed:
            edits.output, edits.start_from = self.for_child.output, self.for_child.start_from
        carry.child, carry.edits = child, edits
        self.result.children.append((address, child, edits))
        if owed is not None and owed.state == "owed":  # in case this run fails before it gets there
            self.journal.keep(address, {UNDO: owed})

    def _carry_container(self, address: Address, fields: Fields, old: Step, new: Step) -> None:
        ended = fields.at(ENDED)
        handled = ended is not None and ended.error is not None and self.stands(address)
        kept = fields.only(STARTED, TAKEN, PREVIOUS, *((ENDED, DECISION) if handled else ()))
        kept |= same_choices(fields, old, new, with_errors=handled)
        for name, halted, halt in fields.each(HALT, address):
            if self._halt_stands(halted):
                kept[name] = halt
        if cursor := fields.at(CURSOR):
            kept[CURSOR] = Cursor(seq=cursor.seq, reach=max(cursor.next, cursor.reach))
        if (STARTED in fields or ended is not None) and not self.stands(address):
            self._redo(address)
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

    def _redo(self, address: Address) -> None:
        self.redone.add(address)
        self.reentered.update(self.sorted.around(address))

    # What the preview lists

    def _list_asides_called_anew(self) -> None:
        """A `finalize` that is entered again repeats its actions. A handler does so if its step fails again."""
        is_whole, handlers = self.scope is None or self.scope.step is None, []
        for owner, records in self.sorted.asides.items():
            if not (is_whole if owner == WORKFLOW else self._is_inside(owner)):
                continue
            for step, ended in records.each(ENDED):
                if ended.status != "completed" or not isinstance(self.new.get(step.step), Effect):
                    continue
                if self.result.entries.at(self.journal.renamed(step), ENDED) is not None:
                    continue
                kind = next(aside.kind for aside in step.asides if aside.owner.key == owner.key)
                if kind == Aside.FINALIZE:
                    self.result.repeated.append(step.path)
                elif kind == Aside.HANDLER:
                    handlers.append(step.step)
        if handlers:
            named = ", ".join(dict.fromkeys(handlers))
            self.result.notes.append(f"A step that fails again calls its handler anew, which repeats {named}")

    def _list_steps_ahead(self) -> None:
        result = self.result
        scope = focus.scope if (focus := result.entries.at(WORKFLOW, FOCUS)) else None
        listed = {*result.kept, *result.run, *result.repeated, *(address.path for address, *_ in result.children)}
        ahead = still_to_run(self.workflow, result.entries, scope, self.failed and self.journal.renamed(self.failed))
        result.run += [path for path in ahead if path not in listed]
