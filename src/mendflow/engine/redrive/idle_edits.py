"""Finds the edits of a redrive that nothing which will run can see, so that its preview can say so."""

import re

from msgspec import UNSET

from mendflow.base.values import encode, merge_patch
from mendflow.definition.layout import expressions_of, is_main_step, loops_on, ways
from mendflow.definition.tree import Effect, Set, Step, Template, Workflow
from mendflow.engine.redrive.planning import Planning
from mendflow.engine.redrive.reach import readers_of
from mendflow.journal.address import WORKFLOW, from_path
from mendflow.journal.entries import Entries
from mendflow.journal.fields import CARRY, STARTED


def add_notes(planning: Planning) -> None:
    """Adds a note to the plan for each such edit."""
    result, edits, failed = planning.result, planning.edits, planning.failed
    if edits.edited_input:
        result.notes += _of_input(planning)
    if edits.patch is not UNSET and failed is not None:
        carry = result.entries.at(planning.journal.renamed(failed), CARRY)
        if carry is None or carry.recheck:
            result.notes.append(f"--with changes nothing: {failed.path} is not run again")
        elif not edits.patch_depth and merge_patch(carry.value, edits.patch) == carry.value:
            result.notes.append(f"--with changes nothing: {failed.path} had these parameters already")
        elif carry.items:
            result.notes.append(f"--with changes nothing if the new list has another item at {failed.path}")


def _of_input(planning: Planning) -> list[str]:
    workflow, plan, old, new = planning.workflow, planning.result, planning.past.input, planning.input
    if old == new:
        return ["--input changes nothing: the input has these values already"]
    if workflow.body is not None or not isinstance(old, dict) or not isinstance(new, dict):
        return []
    running = {from_path(path).step for path in (*plan.run, *plan.repeated)}
    running |= {planning.new[loop.step].id for loop in planning.relisted if loop.step in planning.new}
    running |= {address.step for address, *_ in plan.children}
    changed = [key for key in old | new if key not in old or key not in new or old[key] != new[key]]
    unread = [key for key in changed if not _is_read(workflow, plan.entries, running, key)]
    return [f"--input changes `{key}`, which nothing that will run reads" for key in unread]


def _is_read(workflow: Workflow, entries: Entries, running: set[str], key: str) -> bool:
    inputs = set(workflow.input_names)
    # The input itself or this key of it, and not another key.
    other_key = rf"""\.(?!{re.escape(key)}\b)\w+\b(?!\()|\[\\?['"](?!{re.escape(key)}\\?['"])"""
    mention = re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, inputs))})\b(?!{other_key})")

    def mentions(template: Template | None) -> bool:
        return bool(template and inputs & template.names and mention.search(encode(template.source).decode()))

    steps = ways(workflow).steps()
    derived = readers_of(workflow, {step.id for step in steps if isinstance(step, Set) and mentions(step.value)})
    templates = [each for step in steps if _will_run(workflow, entries, running, step) for each in expressions_of(step)]
    templates += [workflow.output, *(each for handler in workflow.on_error for each in (handler.when, handler.output))]
    gives_output = workflow.output is None and any(step.id in derived for step in workflow.steps[-1:])
    return gives_output or any(each and (mentions(each) or derived & each.names) for each in templates)


def _will_run(workflow: Workflow, entries: Entries, running: set[str], step: Step) -> bool:
    """Whether its own expressions may be evaluated. A `set` counts only through those who read it."""
    way = ways(workflow)[step.id]
    if step.id in running or not is_main_step(workflow, way):
        return True
    return not isinstance(step, Effect | Set) and (
        bool(loops_on(way)) or entries.at(WORKFLOW.inner(step.id, ""), STARTED) is None
    )
