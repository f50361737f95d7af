"""What a body can call: a function, a built-in action, a child workflow or a wait, each with its declaration."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache, partial
from typing import Any

import msgspec

from mendflow.actions.python import Function
from mendflow.actions.python.named import reference_of
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure
from mendflow.base.json_forms import fields_of
from mendflow.base.values import Json, decode, encode
from mendflow.code import exceptions
from mendflow.code.arguments import Parameters
from mendflow.definition import declared, tree
from mendflow.definition.declared import PLAIN, Declaration

# These keys matter only while the call runs, and then the body has them at hand.
_NOT_STORED = ("name", "retry", "timeout", "isolate", "cost", "max_errors", "on_error")
_MOST_KEPT = 64


class Callee(Function):
    """A Python function as a step."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(reference_of(function), function)
        self.parameters = Parameters(signature_of(function))

    def restated(self, failed: Failed, context: Context) -> Failure:
        """The error also says what was raised, so that the body can catch that."""
        failure = super().restated(failed, context)
        raised = next((each for each in exceptions.chain(failed) if not isinstance(each, Failed)), None)
        return (
            failure if raised is None or not failure.from_code else failure.but(raised=exceptions.description(raised))
        )


callee_of = lru_cache(maxsize=1024)(Callee)


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """Some functions written in C have none, and take arguments only by name."""
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.Signature()


class _Steps(msgspec.Struct):
    """The steps of one target's calls in one workflow."""

    workflow: tree.Workflow
    make: Callable[..., tree.Step]  # from an id; `dataclasses.replace` takes four times as long
    by_id: dict[str, tree.Step]


class Target:
    """One kind of call. `convert` rebuilds its result from JSON, and raises `Unfit`."""

    __slots__ = ("_encoded", "_latest", "_outside_loops", "callee", "convert", "id", "stored")

    def __init__(
        self,
        id: str,
        declaration: Declaration,
        callee: Callee | None = None,
        convert: Callable[[Json], object] | None = None,
    ) -> None:
        self.id, self.callee, self.convert = id, callee, convert
        self._encoded = encode(in_seconds(declaration))
        _refuse_mistakes(self._encoded)
        self.stored: Declaration = {
            key: value for key, value in decode(self._encoded).items() if key not in _NOT_STORED
        }
        self._outside_loops = PLAIN if callee is not None and len(self.stored) == 1 else self.stored
        self._latest: _Steps | None = None

    def has_captured_the_same_as(self, other: "Target") -> bool:
        """False for the methods of two accounts, or two closures of one factory, although their calls are equal."""
        if self.callee is None or other.callee is None or self.callee.function == other.callee.function:
            return True
        return _captured(self.callee.function) == _captured(other.callee.function)

    def declaration_in(self, loop: str | None) -> Declaration:
        """What a run stores of it."""
        return self._outside_loops if loop is None else self.stored | {"loop": loop}

    def step(self, workflow: tree.Workflow, id: str) -> tree.Step:
        """The step for one call, with the workflow's defaults."""
        if (steps := self._latest) is None or steps.workflow is not workflow:
            first = declared.step_of(workflow, self._encoded)
            fields = {each.name: getattr(first, each.name) for each in dataclasses.fields(first)}
            if isinstance(first, tree.Action) and self.callee is not None and not first.isolate:
                fields["function"] = self.callee
            steps = self._latest = _Steps(workflow, partial(type(first), **fields), {})
        if (step := steps.by_id.get(id)) is None:
            step = steps.make(id=id)
            if len(steps.by_id) < _MOST_KEPT:
                steps.by_id[id] = step
        return step


def _captured(function: object) -> list[object]:
    """The texts and numbers in a method's object or in a closure. Anything else may differ and mean the same."""
    owner = getattr(function, "__self__", None)
    values = list((fields_of(owner) or getattr(owner, "__dict__", {})).values())
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # it is not assigned yet
            values.append(cell.cell_contents)
    return [value for value in values if isinstance(value, str | int)]


def in_seconds(value: object) -> Json:
    """Keys as a file would have them: a `timedelta` is its seconds, and an exception's class its name."""
    if isinstance(value, Mapping):
        return {key: in_seconds(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [in_seconds(part) for part in value]
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.__name__ if isinstance(value, type) else value


@lru_cache(maxsize=1024)
def _refuse_mistakes(encoded: bytes) -> None:
    """Holds the keys to the rules of a step in a file."""
    written = decode(encoded)
    if len(written) == 1 and "call" not in written:  # spares most programs the import
        return
    from mendflow.definition import model

    mistakes: list[str] = []
    model.STEP_LIST.clean([declared.as_written(written)], (), lambda at, message: mistakes.append(message))
    if mistakes:
        raise ValueError("; ".join(mistakes))
