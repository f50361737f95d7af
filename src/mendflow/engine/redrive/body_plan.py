"""The redrive of a workflow in Python. Its steps are the calls on record, and its body decides again which it makes."""

from copy import copy
from functools import cached_property

from msgspec import UNSET
from msgspec.structs import replace

from mendflow.base.values import Json
from mendflow.definition.tree import Effect, ForEach, Sleep, Step, Workflow
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.new_journal import Plan
from mendflow.engine.redrive.occurrences import is_finished, was_undone
from mendflow.engine.redrive.plan import Planner
from mendflow.engine.redrive.refusals import refusal
from mendflow.journal.address import WORKFLOW, Address, from_path, indexes, scopes_to
from mendflow.journal.directives import Directive
from mendflow.journal.entries import Fields
from mendflow.journal.fields import CARRY, DECISION, ENDED, ESCAPED, STARTED, retried
from mendflow.journal.records import Carry, Choice, Declared, Edits, Focus, Scope


def plan(past: Past, workflow: Workflow, run_id: str, edits: Edits, input: Json) -> Plan:
    """Plans a redrive whose input is `input`. The caller must ensure that no in-doubt action would be repeated."""
    if (past.workflow.body is None) != (workflow.body is None):
        raise refusal(
            f"{workflow.id} has changed between a file and Python, so its steps might run twice. Use --original"
        )
    if workflow.body is None:
        return Planner(past, workflow, run_id, edits, input).make()
    if edits.start_from is not None:
        edits = replace(edits, start_from=_with_id(past, edits.start_from))
    return _BodyPlanner(past, past.workflow, run_id, edits, input).make()


def _with_id(past: Past, path: str) -> str:
    """The path with the id that its call is recorded under, which differs for a step that is called at two depths."""
    return next((at.step + at.scope for at, _ in past.entries.each(STARTED) if at.path == path and not at.asides), path)


class _BodyPlanner(Planner):
    """Each call is kept with its outcome, or left as a `Carry` that says how the replay is to meet it."""

    def make(self) -> Plan:
        escapes = [escape for address, escape in self.past.entries.each(ESCAPED) if self._is_lifted(address)]
        self.again = {address for escape in escapes for address in escape.again}
        self.passed_over = {address for escape in escapes for address in escape.passed_over}
        if self.edits.start_from is not None:
            self._order_by_time(self.edits.start_from)
        self.journal.keep(WORKFLOW, self.own.of_kind(Declared, Choice))
        return super().make()

    def _is_lifted(self, address: Address) -> bool:
        """Whether the redrive takes up the body, or the item, that an error ended here."""
        park = self.past.park
        return park is None or address == park.scope.address

    def _order_by_time(self, path: str) -> None:
        """Within one item, `--from` goes by the order of the calls, which may differ from that in other items."""
        by_tree, id = self.is_anew, from_path(path).step
        starts = {at.scope: self._first(at) for at in self.sorted.steps if at.step == id and by_tree(at)}
        scope = min(starts, key=starts.__getitem__)
        self.is_anew = lambda at: self._first(at) >= starts[scope] if at.scope == scope else by_tree(at)

    def _first(self, address: Address) -> int:
        return min(record.seq for record in self.sorted.steps[address].values())

    @cached_property
    def _first_change(self) -> float:
        """The place of the first outcome that the body will get differently."""
        changed = [at for at in self.sorted.steps if at in self.settled or not self._keeps_outcome(at)]
        changed = [at for at in changed if not isinstance(self.old.step(at.step), ForEach)]
        return min((ended.seq for at in changed if (ended := self.past.at(at, ENDED))), default=float("inf"))

    def _keeps_outcome(self, address: Address) -> bool:
        return self.stands(address) and not was_undone(self.sorted.steps[address])

    def _stands(self, address: Address) -> bool:
        fields = self.sorted.steps[address]
        ended, decision = fields.at(ENDED), fields.at(DECISION)
        if ended is None or self.is_anew(address):
            return False
        if address in self.passed_over and isinstance(self.old.step(address.step), Sleep):
            return False  # another sleep, of any length, would take it for its own
        if ended.status == "completed":
            return address not in self.again or isinstance(self.old.step(address.step), Effect)
        is_unhandled = ended.error is not None and decision is None  # as a doubt is, until the body accepts it
        return not (address in self.again or self.past.has_parked(address) or is_unhandled)

    def _carry_over(self, address: Address, fields: Fields, old: Step, new: Step) -> None:
        if not fields.only(STARTED, CARRY, ENDED):
            return None  # what a loop has recorded about one of its items
        if not self.is_inside(address):
            return self._carry_outside(address, fields, old)
        if isinstance(new, Effect) or (self.edits.output is not UNSET and address == self.failed):
            super()._carry_over(address, fields, old, new)
        elif self.stands(address):
            self.journal.keep(address, fields)
        elif not self.is_anew(address) and (
            isinstance(new, ForEach) or (isinstance(new, Sleep) and ENDED not in fields)
        ):
            self.journal.keep(address, fields.only(STARTED))  # a sleep that was cut off keeps its end
        if not fields.only(STARTED, CARRY):
            return None  # it stands for an error of an item's own code
        is_kept = self.result.entries.at(address, STARTED if isinstance(new, ForEach) else ENDED) is not None
        return self._mark_kept(address, fields) if is_kept else self._mark_again(address, fields, new)

    def _carry_outside(self, address: Address, fields: Fields, old: Step) -> None:
        """On its way to the parked item, the body gets the outcomes that it had. Their undo stays with the old run."""
        assert self.scope.step is not None
        around = {step for step, _ in self.old[self.scope.step]}
        loops = [step for step, _ in self.old[address.step][:-1]]
        depth = sum(loop in around for loop in loops)
        if scopes_to(address.scope)[depth] != scopes_to(self.scope.indexes)[depth]:
            return  # another item of a loop on the way
        kept = fields.only(STARTED, ENDED)
        if (decision := fields.at(DECISION)) and decision.directive in (Directive.IGNORE, Directive.BREAK):
            kept[DECISION] = decision
        self.journal.keep(address, kept)
        if isinstance(old, Effect) and STARTED in fields and ENDED in fields:
            self._mark_kept(address, fields)
            self.result.kept += [address.path] * is_finished(fields)

    def _mark_kept(self, address: Address, fields: Fields) -> None:
        entries, earlier, first = self.result.entries, fields.at(CARRY) or Carry(), self._first(address)
        entries.pop(address.at(CARRY), None)
        if started := entries.at(address, STARTED):
            started.seq = first  # equal calls are told apart by their order
        if earlier.place is not None and (ended := entries.at(address, ENDED)):
            ended.seq = earlier.place
        is_effect = isinstance(self.old.step(address.step), Effect)
        is_given = self.edits.output is not UNSET and address == self.failed
        carry = Carry(seq=first, kept=True)
        if self.is_inside(address) and not is_given:
            # The body made it after an outcome that is now different, so it may give other arguments or go another way.
            is_later = earlier.recheck or self.edits.new_input or first > self._first_change
            is_passed = address in self.passed_over or (is_later and self.edits.pass_over)
            carry.recheck = is_later and address not in self.passed_over
            carry.optional = is_passed or (earlier.kept and earlier.optional)
            self.result.passed_over += [address.path] * (is_passed and is_effect and is_finished(fields))
        if carry.optional or carry.recheck or is_given or (is_effect and (earlier.kept or self.edits.edited_input)):
            self.journal.keep(address, {CARRY: carry})

    def _mark_again(self, address: Address, fields: Fields, step: Step) -> None:
        earlier, started, ended = fields.at(CARRY) or Carry(), fields.at(STARTED), fields.at(ENDED)
        carry = copy(self.result.entries.at(address, CARRY) or Carry())
        carry.seq, carry.digest = self._first(address), (started or earlier).digest
        carry.optional = self.is_anew(address) or address in self.passed_over
        carry.optional |= self.edits.pass_over and carry.seq > self._first_change
        carry.optional |= earlier.optional and (earlier.kept or started is None)
        # The body never saw the end of a cancelled call. A timer that kept its place would always win its race again.
        if not self.is_anew(address) and not isinstance(step, Sleep | ForEach):
            carry.place = earlier.place or (ended.seq if ended and ended.status != "cancelled" else None)
        self.journal.keep(address, {CARRY: carry})

    def halt_stands(self, target: Address) -> bool:
        return False

    def _mark_parked_work(self) -> None:
        """Marks each item that was ignored or parked and now goes on, though it may run no recorded call again."""
        for address, decision in self.past.entries.each(DECISION):
            is_closing = decision.directive in (Directive.IGNORE, Directive.BREAK) and not address.asides
            if is_closing and self.is_inside(address) and self.result.entries.at(address, DECISION) is None:
                item = Scope(decision.owner, indexes(address.scope)[-1], address.scope)
                self.journal.put(item.address.at(retried(item.part)), Focus(seq=decision.seq, scope=item))
