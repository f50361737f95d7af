"""The ladder that a failed step climbs once its retries are spent.

its own `on_error` → `continue_on_error` → each enclosing step's `catch` and `on_error` → the workflow's `on_error`
→ `on_failure`

The handler is found, and its route runs, at the point of failure. Only then does the walk unwind.
"""

from collections.abc import Iterator
from typing import Literal

import msgspec

from mendflow.base.errors import Failed, Failure
from mendflow.definition.tree import Handler, Try, Workflow
from mendflow.interpreter import doubts
from mendflow.interpreter.frames import Frame, Names, Result, Unwind
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import Aside
from mendflow.journal.directives import GOING_ON, HANDLED, Directive
from mendflow.journal.fields import DECISION, PARKED, TRY_HALT, choice
from mendflow.journal.records import Decision, Park, Parked

_ASIDES = ("handler", "cleanup", "message")


class Rung(msgspec.Struct):
    """One place on the ladder at which an error may be handled."""

    # `cause` handles nothing: the error leaves a `catch` there, and gains the caught one as its cause. With `escape` it
    # leaves an aside, whose owner decides.
    kind: Literal["handlers", "continue", "catch", "cause", "escape", "stop", "rollback"]
    frame: Frame
    handlers: tuple[Handler, ...] = ()


def rungs(workflow: Workflow, failed: Frame, *, own_handlers: bool = True) -> Iterator[Rung]:
    """The places that may handle this frame's failure, from the innermost outward."""
    for frame in failed.outward():
        match frame.role:
            case "step":
                if frame.step.on_error and (own_handlers or frame is not failed):
                    yield Rung("handlers", frame, frame.step.on_error)
                if frame.step.continue_on_error and not frame.outside:
                    yield Rung("continue", frame)
            case "try":
                yield Rung("catch", frame)
            case "catch":
                yield Rung("cause", frame)
            case "workflow":
                if workflow.on_error:
                    yield Rung("handlers", frame, workflow.on_error)
                yield Rung(workflow.on_failure, frame)
            case role if role in _ASIDES:
                yield Rung("escape", frame)
                return


def scope_of(failed: Frame, owner: Frame) -> Frame:
    """What `ignore` and `break` skip the rest of."""
    return next(
        frame
        for frame in failed.outward()
        if frame.role in ("item", "branch", "handler", "cleanup", "remainder", "workflow")
        or (frame.role == "route" and owner is failed)
        or (frame is owner and owner is not failed)
    )


def skipped_to(directive: str, failed: Frame, owner: Frame, root: Frame) -> Frame | None:
    """The frame whose remaining steps a directive skips, or None if the step after the failed one runs.

    `owner` is the frame whose rung took the error. Both the interpreter and `explain` ask here.
    """
    match directive:
        case Directive.RESUME:
            return None
        case Directive.IGNORE | Directive.BREAK:
            return scope_of(failed, owner)
        case Directive.CONTINUE | Directive.CATCH:
            return None if owner is failed else owner
        case Directive.ESCAPE:
            return next(frame for frame in failed.outward() if frame.role in _ASIDES)
        case _:
            return root


async def climb(walk: Walk, failed: Frame, error: Failure, *, own_handlers: bool = True) -> Result:
    """Finds and runs the handler for a failure, or replays that. Returns a substitute output, or how far to unwind."""
    decision = failed.get(DECISION)
    if decision is None:
        decision, handler = await _search(walk, failed, error, own_handlers)
        halt = failed.halted()
        if halt and not (halt.origin and halt.origin.lies_in_aside_of(failed.address)):  # but not by its own handler
            decision = Decision(directive=Directive.LATE, error=decision.error, by=halt.target.address)
        record(walk, failed, decision)
        if decision.directive in GOING_ON:
            doubts.settle(walk, failed)
        elif decision.directive == Directive.BREAK and handler is not None:
            _park(walk, failed, decision, handler)
    return _follow(walk, failed, decision)


def record(walk: Walk, failed: Frame, decision: Decision) -> None:
    """Stores the decision about a failure, and counts the error if it was handled."""
    failed.put(DECISION, decision)
    if decision.directive in HANDLED:
        walk.count().errors += 1


async def _search(walk: Walk, failed: Frame, error: Failure, own_handlers: bool) -> tuple[Decision, Handler | None]:
    for number, rung in enumerate(rungs(walk.workflow, failed, own_handlers=own_handlers), 1):
        if failed.halted() and not _route_began(failed, number):
            continue
        owner = rung.frame.step.id or None
        if rung.kind == "cause":
            error = error.after(caught_by(rung.frame.enter(rung.frame.step)))
            continue
        if rung.kind not in ("handlers", "catch"):
            return Decision(directive=Directive(rung.kind), error=error, owner=owner), None
        route = failed.aside(Aside.HANDLER, Names(failed.names, {"error": error.public()}), number)
        try:
            if rung.kind == "handlers":
                if handler := _first_match(walk, route, rung.handlers, error):
                    output = await _run_route(walk, route, handler)
                    return Decision(directive=Directive(handler.then), error=error, owner=owner, value=output), handler
            elif _catches(walk, route, rung.frame):
                return Decision(directive=Directive.CATCH, error=error, owner=owner), None
        except Failed as second:
            error = second.failure.after(error).but(step=error.step, path=error.path)
    return Decision(directive=Directive.LATE, error=error), None


def _route_began(failed: Frame, rung: int) -> bool:
    """Whether this handler has begun. A replay enters it even after a halt, as it may hold a cut-off attempt."""
    return failed.records.has_steps_in(failed.address.aside(Aside.HANDLER, rung))


def caught_by(guard: Frame) -> Failure:
    """The error for which this `try` step runs its `catch`."""
    error = guard.need(TRY_HALT).error
    assert error is not None
    return error


def _first_match(walk: Walk, route: Frame, handlers: tuple[Handler, ...], error: Failure) -> Handler | None:
    for index, handler in enumerate(handlers):
        if (handler.errors is None or error.matches(handler.errors)) and (
            handler.when is None or walk.decide(route, choice(f"when{index}"), handler.when)
        ):
            return handler
    return None


def _catches(walk: Walk, route: Frame, guarded: Frame) -> bool:
    assert isinstance(guarded.step, Try)
    condition = guarded.step.catch_when
    return condition is None or walk.decide(route, choice("when"), condition)


async def _run_route(walk: Walk, route: Frame, handler: Handler) -> Result:
    output = await walk.sequence(walk, walk.recall_halt(route), handler.steps)
    if route.halt is not None and route.halt.error is not None:
        raise Failed(route.halt.error)
    if handler.then != "resume":
        return None
    if handler.output is not None:
        output = walk.render(route, handler.output)
        walk.encoded(output, "handler's output")
    return None if isinstance(output, Unwind) else output


def _owner(failed: Frame, decision: Decision, role: str = "step") -> Frame | None:
    if decision.owner is None:
        return failed.root()
    return next((frame for frame in failed.outward() if frame.role == role and frame.step.id == decision.owner), None)


def _follow(walk: Walk, failed: Frame, decision: Decision) -> Result:
    """Carries out a decision. If a redrive's definition lacks its owner, the error stays handled where it arose."""

    directive = decision.directive
    if directive == Directive.LATE:
        return failed.halted()
    if directive == Directive.RESUME:
        return decision.value
    owner = _owner(failed, decision, "try" if directive == Directive.CATCH else "step") or failed
    target = skipped_to(directive, failed, owner, walk.root) or failed
    unwind = Unwind(target, directive, decision.error, failed.address, decision.inherited)
    match directive:
        case Directive.IGNORE | Directive.BREAK:
            return unwind
        case Directive.CONTINUE | Directive.CATCH:
            return unwind if target is failed else walk.halt(unwind)
        case Directive.ESCAPE:
            return walk.halt(unwind)
        case _:
            return walk.halt(unwind, failed.last_data())


def _park(walk: Walk, failed: Frame, decision: Decision, handler: Handler) -> None:
    scope = scope_of(failed, _owner(failed, decision) or failed).scope
    unsure = doubts.of(walk, failed)
    now = walk.host.now()
    park = Park(walk.run_id, walk.workflow.id, failed.address, scope, now, decision.error, unsure, handler.redrive)
    failed.put(PARKED, Parked(parks=[park], value=failed.last_data()))
    walk.count().parks = True
