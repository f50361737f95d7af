"""Makes a command's options from the fields of its request, which name and describe them for every interface."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click
import msgspec

from mendflow.api.requests import Assumption, Body
from mendflow.cli.arguments import JSON, NAME, given

Function = TypeVar("Function", bound=Callable[..., Any])

ASSUMPTION = click.Choice(get_args(Assumption))

_NOT_OPTIONS = ("answers", "revision")  # a dialog needs these, and a person at the command line has `mendflow settle`
_METAVARS = {"step": "PATH", "start_from": "STEP", "preview": "ID"}


def options_of(request: type[Body]) -> Callable[[Function], Function]:
    """Gives a command an option for each field of the request. It gets them as keywords with the fields' names."""

    def decorate(function: Function) -> Function:
        for field in reversed(msgspec.structs.fields(request)):
            if field.name not in _NOT_OPTIONS:
                kind, *_, meta = get_args(field.type)
                flag = f"--{field.encode_name.replace('_', '-')}"
                function = click.option(flag, field.name, help=meta.description, **_form(field, kind))(function)
        return function

    return decorate


def _form(field: msgspec.structs.FieldInfo, kind: object) -> dict[str, Any]:
    if field.default is False:
        return {"is_flag": True}
    if field.default is msgspec.UNSET:
        return {"type": JSON, "callback": lambda _context, _option, box: given(box)}
    return {"type": ASSUMPTION} if kind == Assumption | None else {"type": NAME, "metavar": _METAVARS.get(field.name)}
