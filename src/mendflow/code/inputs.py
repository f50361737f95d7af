"""Holds a run's input to the annotation of its body's parameter."""

import inspect
from functools import lru_cache

from mendflow.actions.python import Function
from mendflow.base.errors import Failed
from mendflow.base.json_forms import Unfit
from mendflow.base.values import Json
from mendflow.code.arguments import copied


def filled(body: Function, input: Json) -> tuple[Json, list[str]]:
    """The input with its defaults filled in, and its mistakes. `{}` is what a start without input gives."""
    if (parameter := _parameter(body)) is None:
        return input, []
    try:
        if input == {} and parameter.default is not parameter.empty:
            return copied(parameter.default, parameter.name), []
        value = body.signature.bind({parameter.name: input})[parameter.name]
    except (Failed, TypeError) as error:
        reason = error.failure.message if isinstance(error, Failed) else str(error)
        return input, [f"input: {reason.partition(' does not fit: ')[2] or reason}"]
    try:
        return input if value is input else body.signature.stored({parameter.name: value})[parameter.name], []
    except Unfit:  # such as a model whose validator would change it once more
        return input, []


@lru_cache(maxsize=1024)
def _parameter(body: Function) -> inspect.Parameter | None:
    return next(iter(inspect.signature(body.function).parameters.values()), None)
