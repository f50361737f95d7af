"""`undo` and `finalize`. A step that can be undone leaves an `Owed` record, so a rollback needs no replay."""

from msgspec.structs import replace

from mendflow.definition.layout import data_read
from mendflow.definition.tree import Effect, Steps, descend
from mendflow.errors import Failed, Failure
from mendflow.interpreter import doubts, ladder
from mendflow.interpreter.frames import Frame, Names
from mendflow.interpreter.records import Decision, Ended, Outcome, Owed, Spot
from mendflow.interpreter.walk import Walk
from mendflow.values import Json

_MOST_LISTED = 20


def is_aside(frame: Frame) -> bool:
    return any(outer.role in ("handler", "cleanup") for outer in frame.outward())


def is_reverted(frame: Frame, params: Json) -> bool:
    """Whether this is a datastore write that a rollback takes back, in a workflow without `auto_commit`."""
    writes = (
        frame.step.action == "datastore" and isinstance(params, dict) and params.get("action") not in ("get", "find")
    )
    return writes and not is_aside(frame) and all(outer.role != "catch" for outer in frame.outward())


def owe(walk: Walk, frame: Frame, *, child: str | None = None, receipt: str | None = None) -> None:
    frame.page.put(f"{frame.key}:owed", Owed(child=child, receipt=receipt))
    walk.count().owes = True


def owe_undo(walk: Walk, frame: Frame, ended: Ended) -> None:
    """Keeps what the step saw. In a redrive the `undo` may have changed, and read more."""
    key = f"{frame.key}:owed"
    owed: Owed = frame.page.get(key) or Owed(seq=ended.seq)
    wanted = data_read(frame.step.undo)
    if owed.value is None or not wanted <= owed.value.keys():
        seen = {name: ended.value if name == frame.step.id else frame.names[name] for name in wanted}
        owed.value = seen | (owed.value or {})
        frame.page.put(key, owed)
        walk.count().owes = True


async def _run(walk: Walk, frame: Frame, steps: Steps) -> Failure | None:
    await walk.sequence(walk, walk.recall_halt(frame), steps)
    return frame.halt.error if frame.halt else None


async def finalize(walk: Walk, frame: Frame, steps: Steps, earlier: Failure | None) -> Failure | None:
    """Gives its failure if that is the first. It never hides an earlier one."""
    aside = frame.aside("cleanup", "finalize", Names(frame.names, {"error": earlier and earlier.public()}))
    failure = await _run(walk, aside, steps)
    if failure is None or earlier is None:
        return failure
    if f"{aside.key}:decision" not in aside.page:
        ladder.record(walk, aside, Decision(directive="finalize", error=failure))
    return None


async def child_ending(walk: Walk, child: str) -> Outcome:
    outcome = await walk.strands.wait(None, None, child, lambda: walk.host.child_outcome(child))
    assert isinstance(outcome, Outcome)
    return outcome


async def roll_back(walk: Walk, request: str | None, reason: Failure | None) -> Failure | None:
    """Undoes what is due for that request, or else all that is owed, latest first. A failure stops no other undo."""
    workflow = walk.workflow
    steps = {step.id: step for step in descend(workflow.steps) if isinstance(step, Effect)}
    failures: list[tuple[Spot, Failure]] = []
    for spot, owed in reversed(await walk.host.find(Owed)):
        if request is not None and owed.request != request:
            continue
        if owed.state in ("due" if request else "owed", "asked"):
            page = await walk.page(spot.scope) if spot.scope else walk.root.page
            frame = replace(
                walk.root, role="step", step=steps[spot.step], key=spot.key.removesuffix(":owed"), page=page
            )
            owed.error = await _undo(walk, frame, owed, reason)
            owed.state = "failed" if owed.error else "undone"
            page.put(spot.key, owed)
        if owed.state == "failed" and owed.error is not None:
            failures.append((spot, owed.error))
    return _inconsistent(failures, reason) if failures else None


async def _undo(walk: Walk, frame: Frame, owed: Owed, reason: Failure | None) -> Failure | None:
    try:
        if owed.child is not None:
            if owed.state != "asked":
                await walk.host.ask_child(owed.child, "rollback")
                owed.state = "asked"
                frame.page.put(f"{frame.key}:owed", owed)
            outcome = await child_ending(walk, owed.child)
            if unsure := [doubt for doubt in outcome.doubts if "!undo" in doubt.spot.key]:
                doubts.note(walk, frame, unsure)
            return outcome.undo_error
        if owed.receipt is not None:
            await walk.host.revert(owed.receipt)
            return None
    except Failed as failed:
        return failed.failure
    names = Names(walk.root.names, owed.value or {})
    names["error"] = names["error"] or (reason and reason.public())  # in a `catch`, the step saw an error of its own
    return await _run(walk, frame.aside("cleanup", "undo", names), frame.step.undo)


def _inconsistent(failures: list[tuple[Spot, Failure]], reason: Failure | None) -> Failure:
    spot, first = failures[0]
    more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
    listed = [{"path": where.path, "error": error.public()} for where, error in failures[:_MOST_LISTED]]
    return Failure(
        "InconsistencyError",
        f"The undo of {spot.path} failed{more}: {first.type}: {first.message}",
        details={"failed_undos": listed, "count": len(failures)},
        step=spot.step,
        path=spot.path,
        cause=reason,
    )
