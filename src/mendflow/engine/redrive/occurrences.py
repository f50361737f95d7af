"""Groups a journal's records by the step that each is about."""

from collections import defaultdict

from mendflow.definition.layout import ASIDE, loops_on, ways
from mendflow.definition.tree import Effect, WaitFor
from mendflow.engine.redrive.history import Past
from mendflow.journal.address import WORKFLOW, Address, Aside, indexes, scope_of
from mendflow.journal.directives import HANDLED
from mendflow.journal.entries import Entries, Fields
from mendflow.journal.fields import DECISION, ENDED, HALT, TAKEN, UNDO


def failures(past: Past) -> list[Address]:
    """Where the run failed: each `finalize` on the way in, then the step."""
    found = [origin] if (origin := past.park.address if past.park else past.outcome.origin) else []
    while found and found[-1].kind == Aside.FINALIZE and (halt := past.at(found[-1], HALT)) and halt.origin:
        found.append(halt.origin)
    return found


def failed_step(past: Past) -> Address | None:
    """The address of the step that the run failed at, or None."""
    return next(reversed(failures(past)), None)


def is_finished(fields: Fields) -> bool:
    """Whether the step completed."""
    return (ended := fields.at(ENDED)) is not None and ended.status == "completed"


def was_undone(fields: Fields) -> bool:
    """Whether the step completed and was then undone."""
    return (owed := fields.at(UNDO)) is not None and owed.state == "undone" and is_finished(fields)


def is_in_effect(fields: Fields) -> bool:
    """Whether the step completed and was not undone."""
    return is_finished(fields) and not was_undone(fields)


def _broken_off_handlers(past: Past) -> set[Address]:
    """The handlers that were cut short by a failed action or by termination, and that the redrive continues."""
    found = set()
    for route in {aside for address in past.entries for aside in address.holders if aside.kind == Aside.HANDLER}:
        failed = route.owner
        if past.at(failed, ENDED) is None:
            continue  # the record lies in a loop of the route
        halt, decision = past.at(route, HALT), past.at(failed, DECISION)
        if decision is not None and decision.directive in HANDLED and not past.has_parked(failed):
            continue
        origin = ways(past.workflow).find(halt.origin.step) if halt and halt.error and halt.origin else None
        if decision is None or isinstance(origin, Effect):
            found.add(route)
    return found


class Occurrences:
    """A journal grouped by step. An aside's records go with the step that it ran for, to be kept or dropped with it.

    Three kinds of aside are continued instead, and their steps count like any other: the `finalize` that the run failed
    in, a handler that was cut short, and the steps for a message that was not rejected.
    """

    def __init__(self, past: Past) -> None:
        self._ways = ways(past.workflow)
        accepted = {step.aside(Aside.MESSAGE, message.id) for step, message in past.entries.each(TAKEN)}
        self._going_on = {*failures(past)[:-1], *_broken_off_handlers(past), *accepted}
        self.steps: dict[Address, Fields] = defaultdict(Fields)
        self.asides: dict[Address, Entries] = defaultdict(Entries)
        for address, record in sorted(past.entries.items(), key=lambda pair: pair[1].seq):
            if address.is_output:
                continue  # a loop's outputs are gathered again
            step, field = address.split()
            if owner := self.owner(address):
                self.asides[owner][address] = record
            elif step.kind is None:  # not about the failure of an aside that goes on
                self.steps[step][field] = record

    def promote(self, owner: Address, step: Address) -> Fields:
        """Makes a step in one of the owner's asides count like any other, and gives its records."""
        for address, record in self.asides[owner].items():
            if (split := address.split())[0] == step:
                self.steps[step][split[1]] = record
        return self.steps[step]

    def owner(self, address: Address) -> Address | None:
        """The step whose aside this lies in."""
        is_for_aside = False  # the handler for the failure of an aside that goes on has no step to go with
        for aside in address.asides:
            loops = loops_on(self._ways.get(aside.step, ()))
            aside = aside.in_scope(scope_of(indexes(address.scope)[: len(loops)]))
            if aside not in self._going_on and not is_for_aside:
                return aside.owner
            is_for_aside = not address.is_step_of(aside)
        return None

    def around(self, address: Address) -> list[Address]:
        """The occurrences of the steps that hold this one."""
        way, at, holders = self._ways[address.step], indexes(address.scope), address.holders
        found, asides = [], int(address.lies_in(WORKFLOW.aside(Aside.FINALIZE)))  # no step on the way holds that one
        for depth, (step, body) in enumerate(way[:-1]):
            scope = scope_of(at[: len(loops_on(way[:depth]))])
            found.append(holders[min(asides, len(holders) - 1)].inner(step.id, scope))
            asides += body == ASIDE or isinstance(step, WaitFor)
        return found
