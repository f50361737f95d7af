"""An error that someone asks to have injected, written `STEP` or `STEP=TYPE`."""

from mendflow.base.errors import Failure, Refused
from mendflow.definition import tree
from mendflow.definition.layout import ways
from mendflow.definition.project import Project
from mendflow.definition.spelling import quoted, suggest
from mendflow.explain.own_errors import OwnErrors
from mendflow.explain.samples import sample


def injected(project: Project | None, workflow: tree.Workflow | None, written: str) -> Failure:
    """The error, with its `step`. TYPE is an error type or a kind of fault. With no workflow, any step will do."""
    id, _, type = (part.strip() for part in written.partition("="))
    if workflow is not None and workflow.body is None:  # only a run shows the steps of a body
        actions = [step.id for step in ways(workflow).steps() if isinstance(step, tree.Action)]
        if id not in actions:
            raise Refused(f"{quoted(id)} is no action of `{workflow.id}`, so it cannot fail{suggest(id, actions)}")
    if len(type.split()) > 1:
        raise Refused(f"{quoted(type)} is not an error type; write one such as `{id}=ConnectionError`")
    message = "This error was injected on purpose; the action was not called"
    return sample(type or "permanent", message, OwnErrors(project)).but(step=id)
