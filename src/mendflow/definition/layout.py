"""Facts about a compiled tree: where each step lies, and which names it reads."""

from collections.abc import Iterator
from functools import lru_cache

from mendflow.definition.expressions.expression import LINK
from mendflow.definition.tree import (
    Action,
    Call,
    Effect,
    Fail,
    ForEach,
    If,
    Repeat,
    Router,
    Set,
    Sleep,
    Step,
    Steps,
    Template,
    Try,
    WaitFor,
    Workflow,
    descend,
)

ASIDE = -1

# From the workflow down to a step: each step with the number of the body that leads on (or ASIDE), then (step, None).
Way = tuple[tuple[Step, int | None], ...]

# The names under which a call from Python gives its arguments and its result to its step. No expression can have them.
ARGUMENTS, RESULT = "$arguments", "$result"

_NOT_DATA = frozenset({"run", "now", "uuid", "secrets", "vars", LINK, ARGUMENTS, RESULT})


class StepIndex(dict[str, Way]):
    """The one way to find a workflow's step from the id that a record names. It holds the way to each, by id."""

    __slots__ = ()

    def step(self, id: str) -> Step:
        return self[id][-1][0]

    def find(self, id: str | None) -> Step | None:
        """None if the workflow has no such step."""
        way = self.get(id or "")
        return way[-1][0] if way else None

    def steps(self) -> list[Step]:
        """In the order written, with those of handlers, `verify`, `undo` and `finalize`."""
        return [way[-1][0] for way in self.values()]


def ways(workflow: Workflow) -> StepIndex:
    """The index of the workflow's steps, which is made once."""
    if isinstance(workflow.ways, StepIndex):
        return workflow.ways
    found = StepIndex()

    def visit(steps: Steps, above: Way) -> None:
        for step in steps:
            if step.id not in found or not above or above[-1][1] != ASIDE:  # in Python, a step may also be an undo
                found[step.id] = (*above, (step, None))
            for number, body in enumerate(step.bodies()):
                visit(body, (*above, (step, number)))
            for aside in step.asides():
                visit(aside, (*above, (step, ASIDE)))

    for steps in (workflow.steps, *workflow.asides()):
        visit(steps, ())
    workflow.ways = found
    return found


def same_effect(old: Workflow, new: Workflow, id: str) -> Effect | None:
    """The action or call with this id in the new definition, if it still does what it did in the old one."""
    was, now = ways(old).find(id), ways(new).find(id)
    if isinstance(was, Action) and isinstance(now, Action):
        return now if was.action == now.action or (old.body and new.body) else None
    if isinstance(was, Call) and isinstance(now, Call):
        return now if was.workflow.source == now.workflow.source and was.wait == now.wait else None
    return None


def is_main_step(workflow: Workflow, way: Way) -> bool:
    """Whether the way leads to a step that lies in no handler, `verify`, `undo` or `finalize`."""
    return way[0][0] in workflow.steps and all(body != ASIDE for _, body in way)


def loops_on(way: Way) -> list[Step]:
    """The loops around the step that the way leads to, from the outermost."""
    return [step for step, body in way if body == 0 and isinstance(step, ForEach | Repeat)]


@lru_cache(maxsize=1024)
def has_loops(workflow: Workflow) -> bool:
    return any(isinstance(step, ForEach | Repeat) for step in ways(workflow).steps())


def work_of(step: Step) -> tuple[Template | None, ...]:
    """The expressions that say what the step itself does."""
    match step:
        case Call():
            return (step.workflow, step.params)
        case Effect():
            return (step.params,)
        case Set():
            return (step.value,)
        case If():
            return (step.condition,)
        case Try():
            return (step.catch_when,)
        case Router():
            return tuple(route.when for route in step.routes)
        case ForEach():
            return (step.items,)
        case Repeat():
            return (step.until,)
        case Sleep():
            return (step.seconds,)
        case WaitFor():
            return (step.message, step.timeout)
        case Fail():
            return (step.error,)
    return ()


def expressions_of(step: Step) -> Iterator[Template | None]:
    """All of the step's own expressions, without those of the steps inside it."""
    yield step.when
    yield from work_of(step)
    if isinstance(step, Effect):
        yield step.retry.when
    for handler in step.on_error:
        yield handler.when
        yield handler.output


@lru_cache(maxsize=4096)
def data_read(steps: Steps) -> frozenset[str]:
    """The names of run data that these steps read."""
    templates = (template for step in descend(steps, asides=True) for template in expressions_of(step))
    return frozenset(name for template in templates if template for name in template.names) - _NOT_DATA
