"""One test run of a workflow, with nothing expected of it."""

from msgspec import UNSET, field
from msgspec.structs import asdict

from mendflow.api import views
from mendflow.base.values import Json
from mendflow.explain.loading import Origin, load
from mendflow.testing.assumptions import Assumptions
from mendflow.testing.cases import Reply
from mendflow.testing.faults import injected
from mendflow.testing.mocks import Fault
from mendflow.testing.reading import case_of
from mendflow.testing.stage import Stage
from mendflow.testing.steering import Steering


class Trial(views.Run):
    """A simulated run, and what became of the error that it was to have."""

    steered: list[str] = field(default_factory=list)  # the conditions that were overruled to reach the step
    not_reached: str | None = None  # the step that was to fail, if the run did not come to it


def try_out(project: Origin, workflow_id: str, input: Json = UNSET, *, fail: str | None = None) -> Trial:
    """Runs a workflow once with made-up outputs. `fail` is `STEP` or `STEP=TYPE`.

    A run that passes that step by is steered to it.
    """
    loaded = load(project, workflow_id)
    workflow = loaded.workflow(workflow_id)
    assumptions = Assumptions(loaded.project)
    input = assumptions.input(workflow) if input is UNSET else input
    case = case_of(loaded.project, {"workflow": workflow_id, "input": input})
    case.messages = assumptions.messages(workflow)
    stage = Stage(loaded)
    if not fail:
        return Trial(**asdict(stage.play(case, assumed=assumptions.outputs).run))
    error = injected(loaded.project, workflow, fail)
    fault = Fault(f"{workflow_id}.{error.step}", Reply(error=error))

    def play() -> tuple[views.Run, bool]:
        played = stage.play(case, fault, assumed=assumptions.outputs)
        return played.run, any(fault.at in call.names for call in played.calls)

    run, is_reached = play()
    if not is_reached and workflow.body is None:
        steering = Steering(stage.workflow(workflow_id), str(error.step))
        steered, is_reached = play()
        while not is_reached and steering.avoid_exits(steered):
            steered, is_reached = play()
        if is_reached:
            return Trial(**asdict(steered), steered=steering.overruled)
    return Trial(**asdict(run), not_reached=None if is_reached else error.step)
