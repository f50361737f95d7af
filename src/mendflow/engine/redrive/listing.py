"""Completes what a plan lists for its preview, once the new journal is made."""

from typing import cast

from mendflow.definition.tree import Effect
from mendflow.engine.redrive.planning import Planning
from mendflow.engine.redrive.reach import moved_scope, still_to_run
from mendflow.journal.address import WORKFLOW, Aside, from_path
from mendflow.journal.fields import CARRY, ENDED, RELISTED
from mendflow.journal.records import Item


def add_steps_ahead(planning: Planning) -> None:
    """Lists the actions and calls that the old run never reached."""
    result = planning.result
    scope = moved_scope(planning.past.workflow, planning.workflow, planning.scope)
    failed, kept = planning.failed and planning.journal.renamed(planning.failed), set(result.kept)
    result.add_ahead(
        path for path in still_to_run(planning.workflow, result.entries, scope, failed) if path not in kept
    )


def mind_earlier_lists(planning: Planning) -> None:
    """An item that has moved has no record at its new index, so later previews can only name the steps at stake."""
    result, record = planning.result, planning.own.at(RELISTED)
    earlier = cast(list[str], record.value) if record else []
    running = (*result.run, *result.repeated, *(call.path for call, *_ in result.children))
    is_body = planning.workflow.body is not None  # its plan does not list the items that lie ahead
    if earlier and (is_body or any(from_path(path).scope for path in running)):
        result.notes.append(
            f"An earlier --from read a list anew. An item that has moved in it repeats {', '.join(earlier)}"
        )
    carried = (at for at, carry in result.entries.each(CARRY) if carry.has_happened and carry.items)
    if steps := [*dict.fromkeys([*earlier, *(at.step for at in carried)])]:
        planning.journal.keep(WORKFLOW, {RELISTED: Item(seq=1, value=steps)})


def add_asides_called_anew(planning: Planning) -> None:
    """A `finalize` that is entered again repeats its actions. A handler does so if its step fails again."""
    is_whole, handlers = planning.scope.step is None, []
    for owner, records in planning.sorted.asides.items():
        if not (is_whole if owner == WORKFLOW else planning.is_inside(owner)):
            continue
        for step, ended in records.each(ENDED):
            if ended.status != "completed" or not isinstance(planning.new.get(step.step), Effect):
                continue
            if planning.result.entries.at(planning.journal.renamed(step), ENDED) is not None:
                continue
            kind = next(aside.kind for aside in step.asides if aside.owner.key == owner.key)
            if kind == Aside.FINALIZE:
                planning.result.repeated.append(step.path)
            elif kind == Aside.HANDLER:
                handlers.append(step.step)
    if handlers:
        named = ", ".join(dict.fromkeys(handlers))
        planning.result.notes.append(f"A step that fails again calls its handler anew, which repeats {named}")
