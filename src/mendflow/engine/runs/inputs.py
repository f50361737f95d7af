"""What a new run's input must be, and what is stored of it."""

from mendflow.base.errors import Refused, Unavailable
from mendflow.base.json_forms import is_model
from mendflow.base.values import Json
from mendflow.definition.inputs import input_mistakes
from mendflow.definition.tree import Workflow
from mendflow.engine.core import Core


def accepted(core: Core, workflow: Workflow, input: Json) -> tuple[Json, list[str]]:
    """The input to store, and its mistakes. That of a workflow in Python gets its defaults, which may change later."""
    if workflow.body is not None:
        from mendflow.code.inputs import filled

        try:
            return filled(core.actions.body(workflow.body), input, workflow.source["document"])
        except Unavailable:  # a process that lacks the code has only the schema
            pass
    return input, input_mistakes(workflow, input)


def refuse_if_it_would_change(workflow: Workflow, input: object) -> None:
    """A body rebuilds a model from its JSON, so a validator that changes a value would change it twice."""
    if workflow.body is not None and is_model(type(input)):
        from mendflow.code.arguments import copied

        try:
            copied(input, workflow.id)
        except TypeError as error:
            raise Refused(f"{error}. Give the input as a dict", code="INVALID_INPUT") from None
