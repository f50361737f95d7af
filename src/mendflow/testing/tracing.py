"""The steps of a workflow in Python, as far as tests of it reach them. It has no others to explain or to draw."""

import dataclasses
from contextlib import suppress

from mendflow.base.errors import Refused
from mendflow.definition import tree
from mendflow.explain import explain
from mendflow.explain.loading import Loaded, Origin, load
from mendflow.explain.views import Explanation
from mendflow.testing.assumptions import Assumptions
from mendflow.testing.cases import Case
from mendflow.testing.mocks import is_much_repeated
from mendflow.testing.reading import files_of, read_cases
from mendflow.testing.stage import Stage


def traced(loaded: Loaded, id: str, case: Case | None = None) -> tuple[tree.Workflow, str | None]:
    """With the calls that `case` makes, or else the workflow's tests, or else a run on made-up data.

    Also says what went wrong, if a run on made-up data did not get to its end.
    """
    workflow = loaded.workflow(id)
    if workflow.body is None:
        return workflow, None
    stage, cases, problem = Stage(loaded), [case] if case else [], None
    with suppress(Refused):  # `mendflow test` reports mistakes in the tests
        cases = cases or [each for each in read_cases(loaded.project, files_of(loaded.project)) if each.workflow == id]
    try:
        for each in cases or [stage.made_up(id, Assumptions(loaded.project).input(workflow))]:
            if (error := stage.play(each).run.error) and not cases:
                problem = f"On made-up data the run fails with {error.type}: {error.message}"
    except Refused as refusal:
        problem = f"It could not be run: {refusal}"
    return dataclasses.replace(workflow, steps=_without_repeats(stage.workflow(id).steps)), problem


def _without_repeats(steps: tree.Steps) -> tree.Steps:
    return tuple(
        dataclasses.replace(step, steps=_without_repeats(step.steps)) if isinstance(step, tree.ForEach) else step
        for step in steps
        if not is_much_repeated(step.id)
    )


def explained(project: Origin, id: str, case: Case | None = None) -> Explanation:
    """Like `explain`, also for a workflow in Python."""
    loaded = load(project, id)
    workflow, problem = traced(loaded, id, case)
    explanation = explain(loaded, id, workflow)
    if problem is not None:
        explanation.notes += [problem, "So steps may be missing. Write a test that reaches them, or use --from-run."]
    return explanation
