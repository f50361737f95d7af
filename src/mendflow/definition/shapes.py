"""Shapes describe a file format once, for both `check` and the JSON Schema.

`clean` reports every mistake and returns what is left without them, so that the later checks can run in the same go.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from mendflow.base.values import Json, LongNumber
from mendflow.definition.documents import Pointer
from mendflow.definition.spelling import kind_of, listed, nearest, quoted, suggest

Report: TypeAlias = Callable[[Pointer, str], None]

INVALID: Any = object()
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class Shape:
    """Any JSON value."""

    types: tuple[type, ...] = (*_JSON_TYPES, type(None))
    wanted = "any value"
    stand_in: Json = INVALID  # takes the place of a wrong value that cannot simply be left out

    def clean(self, value: Json, at: Pointer, report: Report) -> Json:
        if _json_type(value) in self.types:
            return self.clean_typed(value, at, report)
        if isinstance(value, str) and "{{" in value:
            report(at, f"{label(at)} cannot be an expression; write {self.wanted}")
        else:
            report(at, f"{label(at)} must be {self.wanted}, but is {_found(value)}")
        return self.stand_in

    def clean_typed(self, value: Json, at: Pointer, report: Report) -> Json:
        return value

    def schema(self) -> dict[str, Json]:
        return {}


@dataclass
class Scalar(Shape):
    wanted: str = field()
    types: tuple[type, ...] = field()
    verify: Callable[[Json], object] | None = None  # returns False, or raises ValueError with its own message
    constraints: Mapping[str, Json] = field(default_factory=dict)
    stand_in: Json = INVALID

    def clean_typed(self, value: Json, at: Pointer, report: Report) -> Json:
        try:
            if self.verify is None or self.verify(value) is not False:
                return value
            message = f"{label(at)} must be {self.wanted}, but is {quoted(str(value))}"
        except ValueError as error:
            message = f"{label(at)}: {error}"
        if isinstance(value, str) and "{{" in value:
            message = f"{label(at)} cannot be an expression; write {self.wanted}"
        report(at, message)
        return self.stand_in

    def schema(self) -> dict[str, Json]:
        return {"type": [_JSON_TYPES[type] for type in self.types], **self.constraints}


class Choice(Shape):
    types = (str,)

    def __init__(self, *words: str) -> None:
        self.words, self.wanted = words, f"one of {listed(words)}" if len(words) > 1 else quoted(words[0])

    def clean_typed(self, value: Json, at: Pointer, report: Report) -> Json:
        if value in self.words:
            return value
        report(at, f"{label(at)} cannot be {quoted(value)}{suggest(value, self.words)}")
        return nearest(value, self.words) or INVALID

    def schema(self) -> dict[str, Json]:
        return {"enum": list(self.words)}


@dataclass
class ListOf(Shape):
    item: Shape
    wanted: str = "a list"
    filled: bool = False
    types = (list,)

    def __post_init__(self) -> None:
        self.stand_in = INVALID if self.filled else []

    def clean_typed(self, value: Json, at: Pointer, report: Report) -> Json:
        if self.filled and not value:
            report(at, f"{label(at)} is an empty list, which matches nothing; name at least one, or leave the key out")
        items = (self.item.clean(item, (*at, index), report) for index, item in enumerate(value))
        # The stand-in keeps the later items at their indexes.
        items = (self.item.stand_in if item is INVALID else item for item in items)
        return [item for item in items if item is not INVALID]

    def schema(self) -> dict[str, Json]:
        return {"type": "array", "items": self.item.schema(), **({"minItems": 1} if self.filled else {})}


@dataclass
class MapOf(Shape):
    item: Shape
    key: Shape = field(default_factory=Shape)
    types = (dict,)
    wanted = "a map"

    def clean_typed(self, value: Json, at: Pointer, report: Report) -> Json:
        keys = [key for key in value if self.key.clean(key, (*at, key), report) is not INVALID]
        items = ((key, self.item.clean(value[key], (*at, key), report)) for key in keys)
        return {key: item for key, item in items if item is not INVALID}

    def schema(self) -> dict[str, Json]:
        return {"type": "object", "additionalProperties": self.item.schema()}


class Either(Shape):
    """One of several shapes, told apart by the value's JSON type."""

    def __init__(self, *shapes: Shape, stand_in: Json = INVALID) -> None:
        self.shapes, self.stand_in = shapes, stand_in
        self.types = tuple(type for shape in shapes for type in shape.types)
        self.wanted = ", or ".join(shape.wanted for shape in shapes)

    def clean_typed(self, value: Json, at: Pointer, report: Report) -> Json:
        return next(shape for shape in self.shapes if _json_type(value) in shape.types).clean(value, at, report)

    def schema(self) -> dict[str, Json]:
        return {"anyOf": [shape.schema() for shape in self.shapes]}


@dataclass
class Key:
    shape: Shape
    description: str
    required: bool = False
    may_be_empty: bool = True  # `key:` with nothing after it counts as left out


@dataclass
class Record(Shape):
    """A map with known keys."""

    what: str
    keys: Mapping[str, Key]
    one_of: tuple[str, ...] = ()  # exactly one of these keys is given
    rule: Callable[[Json, Pointer, Report], None] | None = None  # for what involves several keys
    elsewhere: Mapping[str, str] = field(default_factory=dict)  # advice on keys that people put here by mistake
    blank: bool = False  # null counts as a map with no keys
    stand_in: Json = INVALID

    def __post_init__(self) -> None:
        self.types = (dict, type(None)) if self.blank else (dict,)
        self.wanted = f"a map with keys such as {listed(list(self.keys)[:3])}"

    def clean_typed(self, value: Json, at: Pointer, report: Report) -> Json:
        value, cleaned, given = value or {}, {}, []
        for name, item in value.items():
            if name not in self.keys:
                if meant := self.unknown(name, value, at, report):
                    given.append(meant)
                    cleaned[meant] = self.keys[meant].shape.clean(item, (*at, name), lambda *_: None)
                continue
            key = self.keys[name]
            if item is not None or type(None) in key.shape.types or key.required or not key.may_be_empty:
                given.append(name)
                cleaned[name] = key.shape.clean(item, (*at, name), report)
        required = [name for name, key in self.keys.items() if key.required]
        for name in required:
            if name not in given:
                report(at, f"{self.what} needs `{name}`: {self.keys[name].shape.wanted}")
                cleaned[name] = self.keys[name].shape.stand_in
        if self.one_of:
            chosen = [name for name in given if name in self.one_of]
            if len(chosen) != 1:
                has = f", but has {listed(chosen)}" if chosen else ""
                report(at, f"{self.what} needs exactly one of {listed(self.one_of)}{has}")
            if len(chosen) != 1 or cleaned[chosen[0]] is INVALID:
                return self.stand_in
        cleaned = {name: item for name, item in cleaned.items() if item is not INVALID}
        if self.rule and len(cleaned) == len(given):
            self.rule(cleaned, at, report)
        return cleaned if all(name in cleaned for name in required) else self.stand_in

    def unknown(self, name: str, value: Json, at: Pointer, report: Report) -> str | None:
        """Reports the key, and returns the one that it is surely a slip for."""
        advice = f"; {self.elsewhere[name]}" if name in self.elsewhere else suggest(name, self.keys, "its keys are")
        report((*at, name), f"{self.what} has no key {quoted(name)}{advice}")
        meant = None if name in self.elsewhere else nearest(name, self.keys, 0.75)
        return None if meant in value else meant

    def schema(self) -> dict[str, Json]:
        schema: dict[str, Json] = {
            "type": ["object", "null"] if self.blank else "object",
            "properties": {
                name: key.shape.schema() | {"description": key.description} for name, key in self.keys.items()
            },
            "additionalProperties": False,
        }
        if required := [name for name, key in self.keys.items() if key.required]:
            schema["required"] = required
        if self.one_of:
            schema["oneOf"] = [{"required": [name]} for name in self.one_of]
        return schema


def _json_type(value: Json) -> type:
    return float if type(value) is LongNumber else type(value)


def _found(value: Json) -> str:
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    if _json_type(value) in (int, float):
        return f"the number {quoted(str(value))}"
    return "empty" if value is None else kind_of(value)


def label(at: Pointer) -> str:
    if not at:
        return "the file"
    return quoted(at[-1]) if isinstance(at[-1], str) else f"item {at[-1] + 1} of {label(at[:-1])}"
