"""The types of error that the engine knows, and which of them a step can raise."""

import builtins
from collections.abc import Iterable

from mendflow.definition import tree
from mendflow.definition.builtins import BUILTINS
from mendflow.definition.compile import is_computed

ANCESTORS = ("Exception", "BaseException")
RETRYABLE = frozenset({"ConnectionError", "RateLimitError", "ServiceError"})
_OF_ANY_STEP = frozenset({"ExpressionError", "DataError", "SerializationError", "PayloadTooLargeError"})
_OF_ANY_BUILT_IN = RETRYABLE | {"TimeoutError", "CrashError", "InvalidAccessTokenError", "DuplicateDataError"}
_OF_A_KIND = {"for_each": "LimitExceededError", "repeat": "LimitExceededError", "wait_for": "TimeoutError"}
OWN = frozenset(
    {
        *_OF_ANY_STEP,
        *_OF_ANY_BUILT_IN,
        *_OF_A_KIND.values(),
        "CancelledError",
        "ChildWorkflowError",
        "CommandError",
        "InconsistencyError",
        "NexusOperationError",
        "ReminderError",
        "StepError",
        "TerminatedError",
        "WorkflowError",
    }
)
OF_PYTHON = frozenset(
    name for name, value in vars(builtins).items() if isinstance(value, type) and issubclass(value, BaseException)
)


def ancestors(type: str) -> tuple[str, ...]:
    """What else an error of this type matches, as far as its name tells."""
    if type in OWN or type not in OF_PYTHON:
        return ANCESTORS
    return tuple(base.__name__ for base in getattr(builtins, type).__mro__[:-1])


def failed_with(step: tree.Fail) -> str | None:
    """The type that a `fail` raises; None if it is computed."""
    written = step.error.source
    type = (written.get("type") if isinstance(written, dict) else None) or "WorkflowError"
    return None if is_computed(type) else str(type)


def named_in(workflows: Iterable[tree.Workflow]) -> set[str]:
    """The types that these workflows handle, retry or fail with."""
    found: set[str] = set()
    for workflow in workflows:
        found.update(*(handler.errors or () for handler in workflow.every_handler()))
        for step in workflow.every_step():
            if isinstance(step, tree.Effect):
                found.update(step.retry.errors or (), step.retry.excepted)
            elif isinstance(step, tree.Fail) and (type := failed_with(step)):
                found.add(type)
    return found


def raised_by(step: tree.Step) -> frozenset[str] | None:
    """By the step itself, apart from those that it holds. None if it could be anything."""
    match step:
        case tree.Action() if step.action in BUILTINS and step.action != "nexus":
            return _OF_ANY_STEP.union(_OF_ANY_BUILT_IN, ANCESTORS, ["CommandError"] * (step.action == "shell"))
        case tree.Effect():
            return None
        case tree.WaitFor() if step.remind:
            return _OF_ANY_STEP | {"TimeoutError", "ReminderError"}
        case tree.Fail():
            return None if (type := failed_with(step)) is None else _OF_ANY_STEP | {type}
    return _OF_ANY_STEP | {_OF_A_KIND.get(step.kind, "DataError")}
