"""Tries a run's records against the present Python, before a redrive, a `verify` or a rollback. It runs no step."""

from typing import TYPE_CHECKING

from mendflow.api import views
from mendflow.api.requests import Redrive
from mendflow.base.errors import Unavailable
from mendflow.base.values import Json
from mendflow.definition.compile import compile_workflow
from mendflow.definition.tree import Workflow
from mendflow.engine.core import Core
from mendflow.engine.redrive.history import Past
from mendflow.engine.redrive.new_journal import Plan
from mendflow.engine.redrive.refusals import refusal
from mendflow.engine.runs import bodies
from mendflow.journal.address import WORKFLOW
from mendflow.journal.entries import Entries
from mendflow.journal.fields import DECLARED, FOCUS
from mendflow.journal.records import Focus

if TYPE_CHECKING:
    from mendflow.code.rehearsal import Rehearsal


def _rehearse(core: Core, workflow: Workflow, input: Json, entries: Entries) -> "Rehearsal | None":
    """None if this process does not have the body."""
    from mendflow.code.rehearsal import rehearse

    try:
        function = core.actions.body(str(workflow.body))
    except Unavailable:
        return None
    return rehearse(workflow, function, input, entries, core.now())


def try_plan(core: Core, workflow: Workflow, input: Json, made: Plan) -> None:
    """Adds the first calls that would run to the plan. Refuses a redrive that would be stuck."""
    made.notes += [f"{address.path} has no output, so the body gets None from it" for address in made.blank]
    if (rehearsal := _rehearse(core, workflow, input, made.entries)) is None:
        return
    if rehearsal.problem is not None:
        raise refusal(f"The redrive would be stuck: {rehearsal.problem}")
    made.add_ahead(rehearsal.first_calls)
    made.notes += [f"{path} is kept, though its arguments are now different" for path in rehearsal.differing]


def refuse_to_pass_over(preview: views.Preview, options: Redrive) -> None:
    """Calls in an `except` or a `finally` may have refunded or unlocked what the redrive would rely on."""
    if preview.passed_over and not (options.pass_over or options.start_from):
        raise refusal(
            f"{', '.join(preview.passed_over)} ran after the error, and may have taken back earlier work. Run that "
            "work again with --from STEP, or go on without it with --pass-over"
        )


def as_declared_now(core: Core, past: Past, current: Workflow) -> Workflow:
    """The run's calls with the `undo` and `verify` that the present code gives them."""
    entries = Entries(past.entries)
    if past.park is not None:
        entries[WORKFLOW.at(FOCUS)] = Focus(seq=1, scope=past.park.scope)
    rehearsal, stored = _rehearse(core, current, past.input, entries), past.at(WORKFLOW, DECLARED)
    if rehearsal is None or rehearsal.declared == (stored.value if stored else {}):
        return past.workflow
    core.catalog.add(declaring := compile_workflow(current.source | {"declared": rehearsal.declared}))
    return bodies.with_calls(declaring, past.entries)
