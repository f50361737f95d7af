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


def traced(loaded: Loaded, id: str, case: Case | None = None) -> tree.Workflow:
    """With the calls that `case` makes, or else the workflow's tests, or else a run on made-up data."""
    workflow = loaded.workflow(id)
    if workflow.body is None:
        return workflow
    stage, cases = Stage(loaded), [case] if case else []
    with suppress(Refused):  # `mendflow test` reports mistakes in the tests
        cases = cases or [each for each in read_cases(loaded.project, files_of(loaded.project)) if each.workflow == id]
    with suppress(Refused):  # no input could be made up that it takes
        for each in cases or [stage.made_up(id, Assumptions(loaded.project).input(workflow))]:
            stage.play(each)
    return dataclasses.replace(workflow, steps=_without_repeats(stage.workflow(id).steps))


def _without_repeats(steps: tree.Steps) -> tree.Steps:
    return tuple(
        dataclasses.replace(step, steps=_without_repeats(step.steps)) if isinstance(step, tree.ForEach) else step
        for step in steps
        if not is_much_repeated(step.id)
    )


def explained(project: Origin, id: str, case: Case | None = None) -> Explanation:
    """Like `explain`, also for a workflow in Python."""
    loaded = load(project, id)
    return explain(loaded, id, traced(loaded, id, case))
