"""What a redrive's new input does to the lists of the loops that the run had entered."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from mendflow.base.errors import Failed
from mendflow.base.values import Json
from mendflow.definition.layout import loops_on, ways
from mendflow.definition.tree import ForEach, Group, If, Set, Steps, Template, Try
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.reach import readers_of
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.redrive.same_items import reordered
from mendflow.interpreter import recollection
from mendflow.interpreter.frames import Names
from mendflow.interpreter.walk import functions_of
from mendflow.journal.address import WORKFLOW, Address, is_within, scopes_to
from mendflow.journal.fields import ENDED, STARTED, UNDO, Field, drawn
from mendflow.journal.records import Drawn, PendingUndo, Started
from mendflow.journal.scopes import R, ScopeRecords


def relist(past: Past, input: Json, is_anew: Callable[[Address], bool]) -> dict[Address, dict[int, Json]]:
    """Gives the unfinished items in `past` their new values.

    Returns the loops whose lists changed, each with its old items at the indexes whose order has changed.
    """
    found = ways(past.workflow)
    readers = readers_of(past.workflow, set(past.workflow.input_names))
    before, after = past.entries.by_scope(), past.entries.by_scope()
    changed = {}
    entered = [(address, each) for address, each in past.entries.each(STARTED) if not address.asides]
    for address, started in sorted(entered, key=lambda pair: len(pair[0].scope)):  # outer loops first
        loop = found.step(address.step) if address.step in readers else None
        if not isinstance(loop, ForEach) or is_anew(address):
            continue
        items = _items(past, address, loop, after, input, readers)
        if items != _items(past, address, loop, before, past.input, readers):
            _refuse_unless_unfinished(past, address, started.items, items, is_anew)
            past.entries[address] = after[address.scope].of(address).put(STARTED, replace(started, value=items))
            changed[address] = {index: started.items[index] for index in reordered(started.items, items)}
    return changed


def _items(
    past: Past,
    address: Address,
    loop: ForEach,
    scopes: Mapping[str, ScopeRecords],
    input: Json,
    readers: frozenset[str],
) -> Json:
    """The loop's list under that input, with each `set` that it comes through computed again."""
    workflow, around = past.workflow, [scopes[scope] for scope in scopes_to(address.scope)]
    run = {"id": past.row.id, "workflow": workflow.id, "url": None, "is_dev": bool(past.row.is_dev), "error_count": 0}
    given = dict.fromkeys(workflow.input_names, input)
    outer = Names(None, given | {"request": past.request, "vars": workflow.vars, "run": run})
    names = recollection.names_at(workflow, outer, address, around)

    def recorded(id: str, field: Field[R]) -> R | None:
        return next(
            filter(None, (records.of(WORKFLOW.inner(id, records.scope)).get(field) for records in around)), None
        )

    def render(id: str, template: Template) -> Json:
        return template.render(Names(names, functions_of(recorded(id, drawn("")) or Drawn(at=0, seed=""))))

    def compute(steps: Steps) -> bool:
        """Computes the steps before the loop again. Returns True once the loop is reached."""
        for step in steps:
            if step is loop or any(compute(body) for body in step.bodies()):
                return True
            ended = recorded(step.id, ENDED)
            if step.id not in readers or ended is None or ended.status != "completed":
                continue
            if isinstance(step, Set):
                names[step.id] = render(step.id, step.value)
            elif isinstance(step, If | Group | Try):
                lasts = [body[-1].id for body in step.bodies() if body and body[-1].id in names]
                names[step.id] = names[lasts[-1]] if lasts else None
        return False

    try:
        compute(workflow.steps)
        return render(loop.id, loop.items)
    except Failed as failed:
        raise refusal(f"With this input, the list of {address.path} cannot be computed: {failed}") from None


def _refuse_unless_unfinished(
    past: Past, loop: Address, old: list[Json], new: Json, is_anew: Callable[[Address], bool]
) -> None:
    remedy = f"or run the whole loop anew with --from {loop.path}"
    if not isinstance(new, list) or len(new) != len(old):
        now = f"{len(new):,} items" if isinstance(new, list) else "no list"
        raise refusal(f"{loop.path} has begun with {len(old):,} items, and this input gives {now}. Keep each, {remedy}")
    again = {
        scope
        for address, record in past.entries.items()
        if (isinstance(record, PendingUndo) and record.state == "undone")
        or (isinstance(record, Started) and address.scope and not address.asides and is_anew(address))
        for scope in scopes_to(address.scope)
    }
    again.update(*(past.alike.get(scope, ()) for scope in list(again)))
    for index, (was, now) in enumerate(zip(old, new, strict=True)):
        if was != now and loop.output_of(index) in past.entries and loop.in_item(index).scope not in again:
            raise refusal(f"This input changes item {index} of {loop.path}, which is finished. Keep it, {remedy}")
    owed = (at for at, each in past.entries.each(UNDO) if each.state in ("owed", "elsewhere") and each.at is None)
    begun = {
        scope
        for at in owed
        if loop.step in _loops_around(past, at) and not is_anew(at)
        for scope in scopes_to(at.scope)
    }
    for index in sorted(reordered(old, new)):
        if is_within(past.extent.indexes, loop.in_item(index).scope):  # the other may have an incident of its own
            raise refusal(
                f"This input gives the place of the parked item {index} of {loop.path} to another. Keep the order"
            )
        if loop.in_item(index).scope in begun:  # its steps would count as another item's, and be undone with that
            raise refusal(
                f"This input gives the place of item {index} of {loop.path}, which is half done, to another. "
                f"Keep the order, {remedy}"
            )


def _loops_around(past: Past, step: Address) -> list[str]:
    return [loop.id for loop in loops_on(ways(past.workflow).get(step.step, ()))]
