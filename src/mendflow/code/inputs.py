"""Holds a run's input to the annotation of its body's parameter."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from mendflow.actions.python import Function, annotations
from mendflow.base.errors import Failed
from mendflow.base.json_forms import Unfit, fields_of
from mendflow.base.values import Json
from mendflow.code.arguments import copied
from mendflow.definition.spelling import nearest, quoted, suggest

_MOST_STRAYS = 20
_SURELY_MEANT = 0.8  # how like a field's name a key must be to count as a misspelling of it


def filled(body: Function, input: Json, document: Json) -> tuple[Json, list[str]]:
    """The input with its defaults filled in, and its mistakes. `{}` is what a start without input gives."""
    if (parameter := input_parameter(body)) is None:
        return input, []
    try:
        if input == {} and parameter.default is not parameter.empty:
            return copied(parameter.default, parameter.name), []
        value = body.signature.bind({parameter.name: input})[parameter.name]
    except (Failed, TypeError) as error:
        reason = error.failure.message if isinstance(error, Failed) else str(error)
        return input, [f"input: {reason.partition(' does not fit: ')[2] or reason}"]
    if value is not input and (
        strays := list(islice(_strays(body, input, value, takes_foreign_input(document)), _MOST_STRAYS))
    ):
        return input, strays
    try:
        return input if value is input else body.signature.stored({parameter.name: value})[parameter.name], []
    except Unfit:  # such as a model whose validator would change it once more
        return input, []


def takes_foreign_input(document: Json) -> bool:
    """Whether a trigger gives the workflow its input, whose sender may add fields to it at any time."""
    return bool(document.get("triggers"))


def close_records(body: Function, schema: Json) -> None:
    """Has the schema of the body's parameters refuse what a dataclass or `TypedDict` in its input has no field for."""
    names = {kind.__name__ for kind in _records(body)}
    for each in (*schema["properties"].values(), *schema.get("$defs", {}).values()):
        if each.get("title") in names and "properties" in each:
            each["additionalProperties"] = False


@lru_cache(maxsize=1024)
def _records(body: Function) -> dict[type, list[str]]:
    """The classes in the input that drop unknown keys, with their fields. Models and structs have a setting for it."""
    if (parameter := input_parameter(body)) is None:
        return {}
    kinds = map(annotations.class_of, annotations.within(body.signature.type_of(parameter.name), fields=True))
    return {
        kind: list(getattr(kind, "__dataclass_fields__", None) or annotations.field_types(kind) or ())
        for kind in kinds
        if (dataclasses.is_dataclass(kind) or annotations.is_typed_dict(kind))
        and not hasattr(kind, "__pydantic_fields__")
        and not hasattr(kind, "__pydantic_config__")
    }


def _record_of(body: Function, built: object, given: Mapping[str, Json]) -> type | None:
    """The value of a `TypedDict` is a plain dict, so its class is known by the keys that it has kept."""
    records = _records(body)
    if type(built) is not dict:
        return type(built) if type(built) in records else None
    typed = filter(annotations.is_typed_dict, records if len(built) < len(given) else ())
    return next((kind for kind in typed if built.keys() == given.keys() & records[kind]), None)


def _strays(body: Function, given: Json, built: Any, only_misspelt: bool, at: str = "input") -> Iterator[str]:
    """A mistake for each key that a dataclass or `TypedDict` in the input has dropped."""
    if isinstance(given, list) and isinstance(built, list | tuple):
        for index, (part, made) in enumerate(zip(given, built, strict=False)):
            if isinstance(part, dict | list):
                yield from _strays(body, part, made, only_misspelt, f"{at}[{index}]")
    elif isinstance(given, dict):
        parts = built if isinstance(built, Mapping) else fields_of(built) or {}
        kind = _record_of(body, built, given)
        for key, part in given.items():
            if key in parts and isinstance(part, dict | list):
                yield from _strays(body, part, parts[key], only_misspelt, f"{at}.{key}")
            elif kind is not None and key not in (fields := _records(body)[kind]):
                missing = [name for name in fields if name not in given]
                if not only_misspelt or nearest(key, missing, _SURELY_MEANT):
                    hint = suggest(key, missing or fields, "its other fields are" if missing else "its fields are")
                    yield f"{at}: {kind.__name__} has no field {quoted(key)}{hint}"


@lru_cache(maxsize=1024)
def input_parameter(body: Function) -> inspect.Parameter | None:
    """The body's one parameter, or None if it takes no input."""
    return next(iter(inspect.signature(body.function).parameters.values()), None)
