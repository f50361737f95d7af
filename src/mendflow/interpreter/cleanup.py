"""`undo` and `finalize`. A step that can be undone leaves a `PendingUndo` record, so a rollback needs no replay."""

from mendflow.base.errors import Failure
from mendflow.base.values import Json
from mendflow.definition.layout import data_read
from mendflow.definition.tree import Action, Effect, Steps
from mendflow.interpreter import ladder
from mendflow.interpreter.frames import Frame, Names
from mendflow.interpreter.host import Turn
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import Aside
from mendflow.journal.directives import Directive
from mendflow.journal.fields import DECISION, UNDO
from mendflow.journal.records import Decision, Ended, Outcome, PendingUndo

SECONDS_BETWEEN_LOOKS = 2  # long enough for the run to leave memory, and to give up its permit


def is_aside(frame: Frame) -> bool:
    """Whether the frame lies in a handler, an `undo`, a `finalize` or a `verify`."""
    return any(outer.role in ("handler", "cleanup") for outer in frame.outward())


def is_reverted(frame: Frame[Action], params: Json) -> bool:
    """Whether this is a datastore write that a rollback takes back, in a workflow without `auto_commit`."""
    writes = (
        frame.step.action == "datastore" and isinstance(params, dict) and params.get("action") not in ("get", "find")
    )
    return writes and not is_aside(frame) and all(outer.role != "catch" for outer in frame.outward())


def owe(walk: Walk, frame: Frame, *, child: str | None = None, receipt: str | None = None) -> None:
    """Records that a rollback must undo this step, by rolling back its child or reverting its datastore write."""
    frame.put(UNDO, PendingUndo(child=child, receipt=receipt))
    walk.count().owes = True


def owe_undo(walk: Walk, frame: Frame, step: Effect, ended: Ended) -> None:
    """Records the step's pending undo with the values that it reads. A redrive's changed `undo` may add more."""
    owed = frame.get(UNDO) or PendingUndo(seq=ended.seq)
    wanted = data_read(step.undo)
    if owed.value is None or not wanted <= owed.value.keys():
        seen = {name: ended.value if name == step.id else frame.names[name] for name in wanted}
        owed.value = seen | (owed.value or {})
        frame.put(UNDO, owed)
        walk.count().owes = True


async def run_aside(walk: Walk, frame: Frame, steps: Steps) -> Failure | None:
    """Runs the steps of an `undo` or a `finalize`. Gives the error that got out of them, if one did."""
    await walk.sequence(walk, walk.recall_halt(frame), steps)
    return frame.halt.error if frame.halt else None


async def finalize(walk: Walk, frame: Frame, steps: Steps, earlier: Failure | None) -> Failure | None:
    """Runs `finalize` steps and returns their failure. After an `earlier` error, that failure is only recorded."""
    aside = frame.aside(Aside.FINALIZE, Names(frame.names, {"error": earlier and earlier.public()}))
    failure = await run_aside(walk, aside, steps)
    if failure is None or earlier is None:
        return failure
    if not aside.has(DECISION):
        ladder.record(walk, aside, Decision(directive=Directive.FINALIZE, error=failure))
    return None


async def child_ending(walk: Walk, child: str) -> Outcome:
    """Waits for a child's outcome, whatever halts the run meanwhile."""
    outcome = await walk.tasks.wait(None, None, child, lambda: walk.host.child_outcome(child))
    assert isinstance(outcome, Outcome)
    return outcome


async def child_rollback(walk: Walk, child: str, owed: PendingUndo) -> Outcome:
    """Has a child roll back, after any other rollback of it, and waits for the outcome of this request."""

    async def look() -> Outcome | Turn | None:
        found = await walk.host.roll_back_child(owed)
        return None if found == "ours" else found

    while not isinstance(found := await walk.tasks.wait(None, None, child, look), Outcome):
        # The end of another's rollback may wake another run than this one.
        until = walk.host.now() + SECONDS_BETWEEN_LOOKS
        await walk.tasks.wait(None, until, child, lambda: walk.host.child_outcome(child))
    return found
