"""The kinds of step that compute, choose or hold others, apart from loops."""

from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json
from mendflow.definition.tree import Exit, Fail, Group, If, Parallel, Router, Set, Step, Steps, Try
from mendflow.interpreter import payloads
from mendflow.interpreter.frames import Frame, Names, Result, Unwind
from mendflow.interpreter.walk import Walk
from mendflow.journal import fields
from mendflow.journal.directives import Directive
from mendflow.journal.fields import BRANCH, STARTED
from mendflow.journal.records import Started

# Per target: the frames that it ends, by preference, and those that it never reaches out of.
_EXITS: dict[str, tuple[list[tuple[str, ...]], tuple[str, ...]]] = {
    "route": ([("route", "item", "branch"), ("round",)], ("handler", "cleanup", "remainder")),
    "loop": ([("items",)], ("cleanup", "remainder")),
    "workflow": ([], ()),
}


def enter(walk: Walk, frame: Frame, value: Json = None) -> Started:
    """Records that the step was entered, unless that is recorded already, and restores any halt of it."""
    walk.recall_halt(frame)
    return frame.get(STARTED) or frame.put(STARTED, Started(at=walk.host.now(), value=value))


async def set_value(walk: Walk, frame: Frame, step: Set) -> Result:
    """`set`: computes the step's value."""
    value = walk.render(frame, step.value)
    await payloads.check(walk, value, "value")
    return value


async def fail(walk: Walk, frame: Frame, step: Fail) -> Result:
    """`fail`: raises the error that the step describes."""
    error = walk.render(frame, step.error)
    raise Failed(Failure(error["type"], error["message"], details=error.get("details")))


async def choose(walk: Walk, frame: Frame, step: If) -> Result:
    """`if`: runs one of the two branches."""
    enter(walk, frame)
    return await walk.sequence(walk, frame, step.then if walk.decide(frame, BRANCH, step.condition) else step.otherwise)


async def group(walk: Walk, frame: Frame, step: Group) -> Result:
    """`group`: runs the steps in order."""
    enter(walk, frame)
    return await walk.sequence(walk, frame, step.steps)


async def guard(walk: Walk, frame: Frame, step: Try) -> Result:
    """`try`: runs the steps, and then `catch` if it caught an error of theirs."""
    enter(walk, frame)
    guarded = walk.recall_halt(frame.part("try"))
    result = await walk.sequence(walk, guarded, step.steps)
    if guarded.halt is None or guarded.halt.error is None:
        return result
    names = Names(frame.names, {"error": guarded.halt.error.public()})
    return await visibly(walk, frame.part("catch", names=names), step.catch, "error")


async def visibly(walk: Walk, frame: Frame, steps: Steps, private: str) -> Result:
    """Runs steps that see an extra name, `private`, and makes only their outputs visible to later steps."""
    result = await walk.sequence(walk, frame, steps)
    if frame.names.outer is not None:
        frame.names.outer.update((name, value) for name, value in frame.names.items() if name != private)
    return result


async def router(walk: Walk, frame: Frame, step: Router) -> Result:
    """`router`: runs each matching route in turn, or the fallback if none matches, and lists their outputs."""
    enter(walk, frame)
    outputs = []
    matched = False
    for fallback in (False, True):
        for index, route in enumerate(step.routes):
            if route.fallback != fallback or (route.when and not walk.decide(frame, fields.route(index), route.when)):
                continue
            matched = True
            part = frame.part("route", index)
            result = await walk.sequence(walk, part, route.steps)
            if type(result) is not Unwind:
                outputs.append(result)
            elif result.target is not part:
                return result
        if matched:
            break
    return outputs


async def parallel(walk: Walk, frame: Frame, step: Parallel) -> Result:
    """`parallel`: runs the branches at the same time, and lists their outputs."""

    async def branch(index: int, inner: Step) -> Result:
        part = frame.part("branch", index)
        result = await walk.sequence(walk, part, (inner,))
        return None if type(result) is Unwind and result.target is part else result

    enter(walk, frame)
    results = await walk.tasks.together([branch(*pair) for pair in enumerate(step.steps)])
    return frame.halted() if any(type(result) is Unwind for result in results) else results


async def exit_early(walk: Walk, frame: Frame, step: Exit) -> Result:
    """`exit`: ends the enclosing route, loop or workflow."""
    enter(walk, frame)
    unwind = Unwind(_left_by(frame, step), Directive.EXIT, origin=frame.address)
    return unwind if step.target == "route" else walk.halt(unwind)


def _left_by(frame: Frame, step: Exit) -> Frame:
    wanted, bounds = _EXITS[step.target]
    around = []
    for outer in frame.outward():
        around.append(outer)
        if outer.role in bounds:
            break
    return next((outer for roles in wanted for outer in around if outer.role in roles), around[-1])
