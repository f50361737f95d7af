"""What actions and calls share: their parameters, and what a redrive hands down to them."""

from msgspec.structs import replace

from mendflow.base.errors import Failure
from mendflow.base.values import Json, merge_patch
from mendflow.definition.tree import Action, Effect
from mendflow.interpreter import cleanup, keys
from mendflow.interpreter.frames import Frame, Result, Unwind
from mendflow.interpreter.walk import Walk
from mendflow.journal.directives import Directive
from mendflow.journal.fields import CARRY, STARTED
from mendflow.journal.records import Carry, Ended, Started


def carried(frame: Frame) -> Carry | None:
    """What a redrive hands down to the step, for the items that it has now."""
    if (carry := frame.get(CARRY)) is None or not carry.items:
        return carry
    now = {outer.records.scope: outer.names["item"] for outer in frame.outward() if outer.role == "item"}
    return frame.put(CARRY, for_items(carry, now))


def for_items(carry: Carry, now: dict[str, Json]) -> Carry:
    """Another item at that index takes no patch, and the key only for the same request. `now` has them by scope."""
    if all(scope in now and keys.item_digest(now[scope]) == digest for scope, digest in carry.items.items()):
        return replace(carry, items={})
    return replace(carry, items={}, patches=[], edited=True)


def parameters(walk: Walk, frame: Frame, step: Effect, carry: Carry | None, *, shown: bool = False) -> Json:
    """Renders the step's parameters and applies a redrive's patches. `shown` gives the form without secrets."""
    template = step.shown_params if shown and isinstance(step, Action) else None
    params = walk.render(frame, template or step.params)
    for patch in carry.patches if carry is not None else ():
        params = merge_patch(params, patch)
    return params


def begin(walk: Walk, frame: Frame, shown: Json, carry: Carry | None) -> Started:
    """Records that the step was entered, with any idempotency key that it inherits in a redrive."""
    started = Started(at=walk.host.now(), value=shown, vars=walk.changed_vars())
    if carry is not None:
        started.salt, started.unknown_since = keys.inherited_salt(walk.run_id, carry, shown), carry.unknown_since
    return frame.put(STARTED, started)


def recall(walk: Walk, frame: Frame, step: Effect, ended: Ended) -> Result:
    """The recorded output of a finished step. Halts the run if a redrive has changed the step's parameters."""
    carry = frame.get(CARRY)
    if step.undo:
        cleanup.owe_undo(walk, frame, step, ended)
    if carry is None or not carry.recheck:
        return ended.value
    if keys.are_unchanged(walk.run_id, carry, parameters(walk, frame, step, carry, shown=True)):
        return ended.value
    return outdated(walk, frame)


def outdated(walk: Walk, frame: Frame) -> Unwind:
    """Fails the run at a finished step whose parameters a redrive has made untrue."""
    step = frame.step
    message = (
        f"{frame.path} is finished, but steps before it have run again and its parameters are now different. "
        f"Repeat it with --from {step.id}, or keep it with --output"
    )
    error = Failure("InconsistencyError", message, details={"outdated": frame.path}, step=step.id, path=frame.path)
    return walk.halt(Unwind(walk.root, Directive(walk.workflow.on_failure), error, frame.address), frame.last_data())
