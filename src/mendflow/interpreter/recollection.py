"""What a step could see, rebuilt from the journal alone, for an `undo` or a `verify` that was written afterwards."""

import contextlib
from collections.abc import Sequence
from itertools import takewhile

from mendflow.base.errors import Failed
from mendflow.base.values import Json
from mendflow.definition.layout import ARGUMENTS, RESULT, loops_on, ways
from mendflow.definition.tree import ForEach, Set, Workflow
from mendflow.interpreter.frames import Frame, Names, T, lone_frame
from mendflow.interpreter.loops import item_names
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import WORKFLOW, Address, Aside, indexes, scopes_to
from mendflow.journal.fields import CARRY, DECISION, ENDED, PREVIOUS, STARTED, TAKEN, UNDO
from mendflow.journal.scopes import ScopeRecords, StepRecords

Scopes = Sequence[ScopeRecords]  # from the workflow's inward


async def frame_at(walk: Walk, address: Address, step: T, definition: Workflow) -> Frame[T]:
    """A frame for the step at this address, with the names that it saw. The step may be of a later `definition`."""
    scopes = [walk.root.records, *[await walk.records_of(scope) for scope in scopes_to(address.scope)[1:]]]
    return frame_in(walk, walk.workflow, scopes, address, step, definition)


def frame_in(walk: Walk, own: Workflow, scopes: Scopes, address: Address, step: T, definition: Workflow) -> Frame[T]:
    """Like `frame_at`, from the definition and the records of any run."""
    if definition.body is not None:
        return lone_frame(address, step, scopes[-1], Names(walk.root.names, of_call(scopes[-1].of(address))))
    names = names_at(own, walk.root.names, address, scopes)
    names["vars"] = definition.vars
    frame = lone_frame(address, step, scopes[-1], names)
    for added in takewhile(lambda earlier: earlier.id != step.id, ways(definition).steps()):
        if isinstance(added, Set) and added.id not in ways(own):
            with contextlib.suppress(Failed):  # it may lie on another route
                names[added.id] = walk.render(frame, added.value, added.id)
    return frame


def of_call(call: StepRecords) -> dict[str, Json]:
    """What the `undo` and the `verify` of a body's call take their parameters from."""
    began, ended = call.get(STARTED) or call.get(CARRY), call.get(ENDED)
    return {ARGUMENTS: began and began.value, RESULT: ended and ended.value}


def names_at(workflow: Workflow, outer: Names, address: Address, scopes: Scopes) -> Names:
    """The outputs and loop names around an address. Later steps' outputs are among them, and go unread."""
    holders = [WORKFLOW, *address.asides]
    loops = dict.fromkeys(loop for id in address.ids for loop in loops_on(ways(workflow).get(id, ())))
    names = Names(outer, {})
    for records in scopes:
        names.update(_outputs(records, address))
    for loop, index, around, inside in zip(loops, indexes(address.scope), scopes, scopes[1:], strict=False):
        places = (around.of(holder.inner(loop.id, around.scope)) for holder in reversed(holders))
        entered = next(place for place in places if place.has(STARTED))
        if isinstance(loop, ForEach):
            names.update(item_names(outer, loop, entered.need(STARTED).items, index))
        else:
            names.update(index=index, previous=inside.of(entered.address).need(PREVIOUS).value)
    for aside in address.asides:
        names.update(_given_to(aside, scopes))
    return names


def _outputs(records: ScopeRecords, address: Address) -> dict[str, Json]:
    """A handler that ran for two steps has each of its ids twice, and the one on the way to the address counts."""
    on_the_way = {aside.key for aside in (WORKFLOW, *address.asides)}
    found = []
    for step, ended in records.each(ENDED):
        decision = records.of(step).get(DECISION) if ended.error else None
        found.append((step.holder.key in on_the_way, ended.seq, step.step, (decision or ended).value))
    return {id: output for *_, id, output in sorted(found, key=lambda each: each[:2])}


def _given_to(aside: Address, scopes: Scopes) -> dict[str, Json]:
    """What the steps of this aside see because of the step that they run for."""
    for owner in (records.of(aside.owner) for records in reversed(scopes)):
        if aside.kind == Aside.MESSAGE and (taken := owner.get(TAKEN)):
            return {"message": taken.value}
        if aside.kind == Aside.UNDO and (owed := owner.get(UNDO)):
            return dict(owed.value or {})
        if (ended := owner.get(ENDED)) and ended.error:
            return {"error": ended.error.public()}
    return {}
