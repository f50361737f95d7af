"""Refuses a redrive whose edited definition leaves behind a child run that had finished some of its work."""

from collections.abc import AsyncIterator

from mendflow.definition.layout import is_main_step, ways
from mendflow.definition.tree import Call, Effect, Workflow
from mendflow.engine.redrive import history
from mendflow.engine.redrive.matching import callee
from mendflow.engine.redrive.new_journal import Plan
from mendflow.engine.redrive.occurrences import Occurrences, is_finished, is_in_effect
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.transaction import TxCore


async def refuse(core: TxCore, made: Plan, workflow: Workflow) -> None:
    """A call that keeps its id and now goes to a workflow that does other work is a new step, and is let through."""
    for call, child in made.left_children:
        now = ways(workflow).find(call.step)
        other = core.catalog.current(str(now.workflow.source)) if isinstance(now, Call) else None
        if path := await at_risk(core, child, other):
            anew = f", or run it anew with --from {call.step}" if isinstance(now, Effect) else ""
            raise refusal(
                f"{call.path}/{path} is finished, but the current definition does not go on with that child run, "
                f"so its work might be done twice. Change the call back, use --original{anew}"
            )


async def at_risk(core: TxCore, child: str, other: Workflow | None) -> str | None:
    """The path of a finished step of the child that may be done again when `other`, or anything, takes its place."""
    reached = [] if other is None else core.catalog.with_callees(other)
    is_known = reached and all(each.body is None for each in reached)
    work = {callee(step) for each in reached for step in ways(each).steps()}
    return await anext(
        (path async for path, step in _finished(core, child) if not is_known or callee(step) in work), None
    )


async def _finished(core: TxCore, run: str) -> AsyncIterator[tuple[str, Effect]]:
    """The actions and calls whose effects stand, also those of the children that the run had left unfinished."""
    if (past := await history.of_ended_child(core, run)) is None:
        return
    for address, fields in Occurrences(past).steps.items():
        way = ways(past.workflow).get(address.step)
        if not way or not isinstance(step := way[-1][0], Effect) or not is_main_step(past.workflow, way):
            continue
        if is_in_effect(fields):
            yield address.path, step
        elif not is_finished(fields) and (child := past.child_of(address)):
            async for path, inner in _finished(core, child):
                yield f"{address.path}/{path}", inner
