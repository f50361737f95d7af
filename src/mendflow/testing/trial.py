"""One test run of a workflow, with nothing expected of it."""

from collections.abc import Mapping

from msgspec import UNSET

from mendflow.api import views
from mendflow.base.values import Json
from mendflow.explain.loading import Origin, load
from mendflow.testing.assumptions import Assumptions
from mendflow.testing.cases import Reply
from mendflow.testing.faults import injected
from mendflow.testing.mocks import Fault
from mendflow.testing.reading import case_of
from mendflow.testing.stage import Stage


def try_out(
    project: Origin,
    workflow_id: str,
    input: Json = UNSET,
    *,
    mocks: Mapping[str, Json] | None = None,
    fail: str | None = None,
) -> views.Run:
    """`mocks` are as in a test file, and `fail` is `STEP` or `STEP=TYPE`. Data that is not given is made up."""
    loaded = load(project, workflow_id)
    workflow = loaded.workflow(workflow_id)
    assumptions = Assumptions(loaded.project)
    input = assumptions.input(workflow) if input is UNSET else input
    case = case_of(loaded.project, {"workflow": workflow_id, "input": input, "mocks": mocks})
    case.messages = assumptions.messages(workflow)
    errors = [injected(workflow, fail)] if fail else []
    faults = [Fault(f"{workflow_id}.{error.step}", Reply(error=error)) for error in errors]
    return Stage(loaded).play(case, *faults, assumed=assumptions.outputs).run
