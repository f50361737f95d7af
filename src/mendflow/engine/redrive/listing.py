"""Completes what a plan lists for its preview, once the new journal is made."""

from msgspec import UNSET

from mendflow.definition.tree import Effect
from mendflow.engine.redrive import idle_edits
from mendflow.engine.redrive.planning import Planning
from mendflow.engine.redrive.reach import still_to_run
from mendflow.journal.address import WORKFLOW, Aside
from mendflow.journal.fields import CARRY, ENDED, FOCUS


def add_steps_ahead(planning: Planning) -> None:
    """Lists the actions and calls that the old run never reached."""
    result = planning.result
    scope = focus.scope if (focus := result.entries.at(WORKFLOW, FOCUS)) else None
    listed = {*result.kept, *result.run, *result.repeated, *(address.path for address, *_ in result.children)}
    ahead = still_to_run(
        planning.workflow, result.entries, scope, planning.failed and planning.journal.renamed(planning.failed)
    )
    result.run += [path for path in ahead if path not in listed]


def add_asides_called_anew(planning: Planning) -> None:
    """A `finalize` that is entered again repeats its actions. A handler does so if its step fails again."""
    is_whole, handlers = planning.scope is None or planning.scope.step is None, []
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


def add_idle_edits(planning: Planning) -> None:
    """Notes the edits that nothing which will run can see."""
    result, edits, failed = planning.result, planning.edits, planning.failed
    if edits.edited_input:
        relisted = {planning.new[id].id for id in planning.relisted if id in planning.new}
        result.notes += idle_edits.of_input(planning.workflow, result, relisted, planning.past.input, planning.input)
    if edits.patch is not UNSET and failed is not None:
        result.notes += idle_edits.of_patch(edits, failed, result.entries.at(planning.journal.renamed(failed), CARRY))
