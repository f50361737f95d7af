"""Edits that move steps into or out of parked work, a handler or a `finalize`, and so would lose or repeat them."""

from mendflow.definition.layout import is_main_step, ways
from mendflow.definition.tree import Effect, ForEach
from mendflow.engine.redrive.occurrences import is_finished, is_in_effect
from mendflow.engine.redrive.planning import Planning
from mendflow.engine.redrive.reach import moved_scope
from mendflow.engine.redrive.refusals import has_moved, refusal
from mendflow.interpreter.parked_scopes import lies_in
from mendflow.journal.address import Address, Aside
from mendflow.journal.directives import Directive
from mendflow.journal.fields import DECISION, ENDED


def refuse_if_out_of_scope(planning: Planning) -> None:
    """The redrive of parked work runs only its scope, so a step that has left that would never run."""
    if (scope := planning.scope).step is None:
        return
    own, now = planning.past.workflow, ways(planning.workflow)
    moved = moved_scope(own, planning.workflow, scope)
    steps = planning.sorted.steps.items()
    finished = {address.step for address, fields in steps if is_finished(fields) and planning.is_inside(address)}
    for id, way in planning.old.items():
        is_owed = isinstance(way[-1][0], Effect) and is_main_step(own, way) and id not in finished
        if is_owed and id in now and lies_in(scope, way, scope.indexes) and not lies_in(moved, now[id], moved.indexes):
            raise refusal(
                f"{id} is part of this parked work, but now lies outside it, so it would not run. Use --original"
            )


def refuse_if_role_changed(planning: Planning) -> None:
    """A step's records are found by its place, which differs between the main steps and a handler or a `finalize`."""
    own, now = planning.past.workflow, ways(planning.workflow)
    done = [address for address, fields in planning.sorted.steps.items() if is_in_effect(fields)]
    for owner, records in planning.sorted.asides.items():
        done += [
            address
            for address, ended in records.each(ENDED)
            if ended.status == "completed"
            and address.holder.kind in (Aside.FINALIZE, Aside.HANDLER)
            and planning.result.entries.at(planning.journal.renamed(address), ENDED) is not None
            and owner not in planning.redone
        ]
    for id, address in {address.step: address for address in done if not planning.is_anew(address)}.items():
        if id not in planning.old or not isinstance(planning.old.step(id), Effect):
            continue
        is_lost = id not in now and address.holder.kind == Aside.FINALIZE
        if is_lost or (id in now and is_main_step(own, planning.old[id]) != is_main_step(planning.workflow, now[id])):
            raise refusal(
                f"{address.path} is finished, but was renamed, or moved into or out of a handler or a `finalize`, "
                "so it might run twice. Change it back, or use --original"
            )


def loops_to_leave_closed(planning: Planning) -> set[Address]:
    """Other parked work is skipped by its failed step's record. If an edit has lost that, its loop is kept whole."""
    closed = set()
    for address, fields in planning.sorted.steps.items() if planning.past.scope is not None else ():
        decision = fields.at(DECISION)
        is_anothers = decision and decision.directive == Directive.BREAK and not planning.past.has_parked(address)
        if not (is_anothers and planning.is_inside(address)) or _keeps_place(planning, address):
            continue
        around = [each for each in planning.sorted.around(address) if isinstance(planning.old.step(each.step), ForEach)]
        loops = [each for each in around if _keeps_place(planning, each) and is_finished(planning.sorted.steps[each])]
        if not loops:
            raise refusal(
                f"{address.path} was parked under an incident of its own, and the current definition has no such step "
                "there, so its work might run twice. Use --original"
            )
        closed.add(loops[-1])
    return closed


def _keeps_place(planning: Planning, address: Address) -> bool:
    id = address.step
    return id in planning.new and not has_moved(id, planning.past.workflow, planning.workflow)
