"""What is known while one redrive is planned, and which outcomes of the old run stay as they are."""

from collections.abc import Iterator
from functools import cache
from typing import cast

from mendflow.base.values import Json
from mendflow.definition.layout import ARGUMENTS, ways
from mendflow.definition.tree import ForEach, Workflow
from mendflow.engine.redrive import answers, lists
from mendflow.engine.redrive.edited import Edited, EditedBody, divided
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.matching import counterparts
from mendflow.engine.redrive.new_journal import NewJournal, Plan
from mendflow.engine.redrive.occurrences import Occurrences, failed_step, was_undone
from mendflow.engine.redrive.reach import readers_of, starting_at
from mendflow.journal.address import WORKFLOW, Address, indexes, scopes_to
from mendflow.journal.directives import HANDLED, Directive
from mendflow.journal.entries import Fields
from mendflow.journal.fields import DECISION, DOUBTED, ENDED, HALT, MENDED, STARTED
from mendflow.journal.records import Edits, Ended

# A halt for one of these reasons stays in a redrive, as long as its cause does.
_LASTING = (Directive.CATCH, Directive.CONTINUE, Directive.COMMIT, Directive.EXIT, Directive.LIMIT)


class Planning:
    """The old run, sorted by step and matched with the current definition, and the plan so far."""

    def __init__(self, past: Past, workflow: Workflow, run_id: str, edits: Edits, input: Json) -> None:
        self.past, self.workflow, self.run_id, self.input = past, workflow, run_id, input
        self.old = ways(past.workflow)
        self.new = counterparts(past.workflow, workflow)
        self.failed = failed_step(past)
        self.scope = past.extent
        self.edits, self.for_child = divided(edits, past.at(self.failed, ENDED) if self.failed else None)
        self.is_anew = starting_at(past, self.edits.start_from, self.failed)
        answers.take_up_rejected(past)
        _, self.settled = answers.apply(past)
        answers.leave_others_parked(past)
        is_relisted = edits.edited_input and input != past.input and workflow.body is None
        self.relisted = lists.relist(past, input, self.is_anew) if is_relisted else {}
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

    def is_inside(self, address: Address) -> bool:
        """Whether it lies in the parked work that is redriven. Without any, every address does."""
        return self.past.holds(self.scope, address)

    def items_read_anew(self, address: Address) -> dict[str, Json]:
        """The step's items, by their scopes, whose indexes others may take: by `--from`, or by a new order."""
        found = {}
        for loop, index, items in self._loops_around(address) if self.edits.start_from or self.relisted else ():
            if self.is_anew(loop) and index < len(items):
                found[loop.in_item(index).scope] = items[index]
            elif index in (moved := self.relisted.get(loop, {})):
                found[loop.in_item(index).scope] = moved[index]
        return found

    def has_left_its_list(self, address: Address) -> bool:
        """Whether an earlier `--from` has read a list that ends before this step's item, and that list stays."""
        return any(index >= len(items) and not self.is_anew(loop) for loop, index, items in self._loops_around(address))

    def _loops_around(self, address: Address) -> Iterator[tuple[Address, int, list[Json]]]:
        """Each entered `for_each` that the address lies in an item of, with that index and its list.

        A body lists digests, and keeps what an item has drawn under the loop's own id.
        """
        numbers, scopes = indexes(address.scope), scopes_to(address.scope)
        for loop in [*self.sorted.around(address), address.in_scope(scopes[-2])] if numbers else ():
            listed, depth = self.past.at(loop, MENDED) or self.past.at(loop, STARTED), len(indexes(loop.scope))
            if listed and depth < len(numbers) and isinstance(self.old.find(loop.step), ForEach):
                yield loop, numbers[depth], cast(list[Json], listed.value)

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
            return not self.past.has_parked(address)
        return decision.by is None or self.halt_stands(decision.by)

    def _was_cut(self, ended: Ended) -> bool:
        """Whether the step was stopped by a halt that the redrive lifts."""
        return ended.by is not None and self.past.at(ended.by, HALT) is not None and not self.halt_stands(ended.by)

    def halt_stands(self, target: Address) -> bool:
        """Whether the halt of this frame stays, so that nothing new starts inside it."""
        halt = self.past.at(target, HALT)
        if halt is None or halt.origin is None or (target == WORKFLOW and self.past.park is not None):
            return False
        cause = self.sorted.owner(halt.origin) or halt.origin
        if (ended := self.past.at(cause, ENDED)) and ended.error is None and ended.by == target:
            # This very halt ended it, as an `exit` does that lies in the steps of a rejected message.
            return halt.directive in _LASTING and cause.step in self.new and not self.is_anew(cause)
        return halt.directive in _LASTING and self.stands(cause)

    def redo(self, address: Address) -> None:
        """Notes that the step runs again, and with it its handlers and each `finalize` around it."""
        self.redone.add(address)
        self.reentered.update(self.sorted.around(address))
