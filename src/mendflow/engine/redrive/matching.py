"""Matches the steps of the definition that a run had with those of the current one."""

from collections.abc import Callable
from functools import lru_cache

from mendflow.definition.layout import Way, ways, work_of
from mendflow.definition.tree import (
    Action,
    Call,
    Effect,
    Exit,
    ForEach,
    Router,
    Step,
    Template,
    WaitFor,
    Workflow,
    descend,
)
from mendflow.journal.entries import Fields
from mendflow.journal.fields import route
from mendflow.journal.records import Choice


def same(old: Template | None, new: Template | None) -> bool:
    """Whether two templates have the same source text, or are both missing."""
    return (old and old.source) == (new and new.source)


def callee(step: Step) -> str | None:
    """The action or the workflow that the step calls, as it is written."""
    return step.action if isinstance(step, Action) else str(step.workflow.source) if isinstance(step, Call) else None


def _does_the_same(old: Step, new: Step) -> bool:
    """Whether a record of one can stand for the other at all. Parameters, values and lists may differ."""
    if isinstance(old, Action) and isinstance(new, Action):
        return old.action == new.action
    if isinstance(old, Call) and isinstance(new, Call):
        return same(old.workflow, new.workflow) and old.wait == new.wait
    if isinstance(old, WaitFor) and isinstance(new, WaitFor):
        return same(old.message, new.message)
    if isinstance(old, Exit) and isinstance(new, Exit):
        return old.target == new.target and same(old.when, new.when)
    return old.kind == new.kind


def reads_the_same(old: Step, new: Step) -> bool:
    """Whether two steps have the same `when` and the same expressions for their own work."""
    mine, theirs = (old.when, *work_of(old)), (new.when, *work_of(new))
    return len(mine) == len(theirs) and all(map(same, mine, theirs))


@lru_cache(maxsize=64)
def counterparts(old: Workflow, new: Workflow) -> dict[str, Step]:
    """The new step for each old id. Actions and calls match by id; others also by content, as generated ids shift."""
    before, after = ways(old), ways(new)
    found: dict[str, Step] = {}
    free = {id: way[-1][0] for id, way in after.items()}

    def pair(candidates: Callable[[Step], list[Step | None]]) -> None:
        for id, way in before.items():
            step = way[-1][0]
            for other in candidates(step) if id not in found else ():
                if other is not None and other.id in free and _does_the_same(step, other):
                    found[id] = free.pop(other.id)
                    break

    def movable(step: Step) -> list[Step]:
        return [] if isinstance(step, Effect) else [other for other in free.values() if other.kind == step.kind]

    pair(lambda step: [free.get(step.id)] if old is new or not step.numbered else [])
    pair(
        lambda step: [
            _holder(step, before[inner.id], after[inner.id])
            for inner in descend(*step.bodies())
            if inner.id in found and not inner.numbered
        ]
    )
    pair(lambda step: [free[step.id]] if step.id in free and reads_the_same(step, free[step.id]) else [])
    pair(lambda step: [other for other in movable(step) if reads_the_same(step, other)])
    pair(lambda step: [] if _has_lost_its_steps(step) else [free.get(step.id)])
    return found


def _has_lost_its_steps(step: Step) -> bool:
    """For a step that nothing has matched: a loop with another list and none of its named steps is another loop."""
    return isinstance(step, ForEach) and not all(inner.numbered for inner in descend(*step.bodies()))


def _holder(step: Step, old: Way, new: Way) -> Step | None:
    """The container that now holds an inner step in the way that `step` used to."""
    then, now = ([outer for outer, _ in reversed(way[:-1]) if outer.kind == step.kind] for way in (old, new))
    rank = then.index(step)
    alike = [outer for outer in now if reads_the_same(step, outer)]  # the nesting may have been turned round
    if isinstance(step, ForEach) and len(alike) == 1 and sum(reads_the_same(step, outer) for outer in then) == 1:
        return alike[0]
    return now[rank] if rank < len(now) else None


def same_choices(fields: Fields, old: Step, new: Step, *, with_errors: bool) -> Fields:
    """The conditions that were judged, and still read the same."""
    judged = Fields(
        (name, choice)
        for name, choice in fields.items()
        if isinstance(choice, Choice) and (with_errors or choice.error is None)
    )
    if not isinstance(old, Router) or not isinstance(new, Router):
        return judged if all(map(same, work_of(old), work_of(new))) else Fields()
    return Fields(
        (route(index), judged[route(earlier)])
        for index, now in enumerate(new.routes)
        for earlier, before in sorted(enumerate(old.routes), key=lambda pair: pair[0] == index)
        if route(earlier) in judged and same(before.when, now.when)
    )
