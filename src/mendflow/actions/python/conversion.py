"""Builds a value of an annotated type from its JSON form. Text never becomes a number, nor a number text.

pydantic does this, or msgspec for plain types and structs. Neither knows a file, a secret, a long number or a subclass
of `str`, so a value that holds one is taken apart here, and the library gets the remaining parts.
"""

import dataclasses
import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from types import NoneType
from typing import Annotated, Any, Literal, NotRequired, get_args, get_origin
from uuid import UUID

import msgspec

from mendflow.actions import given_secrets
from mendflow.actions.python import annotations
from mendflow.actions.python.annotations import class_of, field_types, is_typed_dict, item_types
from mendflow.base.files import file_bytes, is_file
from mendflow.base.json_forms import BYTES, SECRET, SEQUENCES, Unfit, is_model, is_secret, json_form, under
from mendflow.base.values import Json, LongNumber

_MOST_PROBLEMS = 5
_STANDARD_MODULES = ("builtins", "collections")

# What the constructor of each of these, and so of a subclass, takes to make a copy.
_COPIED: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    **dict.fromkeys((str, int, float, Decimal), lambda value: (value,)),
    UUID: lambda value: (value.hex,),
    datetime: lambda value: (*value.timetuple()[:6], value.microsecond, value.tzinfo),
    date: lambda value: value.timetuple()[:3],
    time: lambda value: (value.hour, value.minute, value.second, value.microsecond, value.tzinfo),
    timedelta: lambda value: (value.days, value.seconds, value.microseconds),
}
# After a validator that sees the raw input, strict pydantic wants these as Python objects, which JSON never has.
_WANTS_AN_OBJECT = {
    f"{name}_type"
    for name in ("date", "datetime", "time", "time_delta", "tuple", "set", "frozen_set", "dataclass_exact")
} | {"is_instance_of"}


class Converter:
    """Called with a JSON value, it gives a value of its type or raises `Unfit`."""

    def __init__(self, kind: Any) -> None:
        self.kind = annotations.unwrapped(kind)
        self._class = class_of(self.kind)
        self._inner: dict[object, Converter] = {}

    def __call__(self, value: Json) -> Any:
        if self.kind is Any or type(value) is self.kind:
            return value
        if self._is_ours:
            return self._by_parts(value)
        try:
            data = msgspec.json.encode(value)
        except TypeError:  # it holds a long number, which the libraries would round or refuse
            return self._by_parts(value)
        return self._by_library(value, data)

    @cached_property
    def adapter(self) -> Any:
        """pydantic's view of the type; None if it is too plain to need one, or is left to msgspec, like a struct."""
        if annotations.is_plain(self.kind):
            return None
        import pydantic

        try:
            adapter = pydantic.TypeAdapter(self.kind)
        except pydantic.PydanticUserError:
            return None
        return adapter if adapter.pydantic_complete or is_model(self._class) else None

    @cached_property
    def _is_ours(self) -> bool:
        if annotations.is_plain(self.kind):
            return False
        parts = list(annotations.within(self.kind, fields=True))
        if any(map(_is_unknown_to_libraries, parts)):
            return True
        if issubclass(self._class, msgspec.Struct):
            return any(is_model(class_of(part)) for part in parts)
        return len(parts) > 1 and self.adapter is None

    @cached_property
    def _fields(self) -> dict[str, Any] | None:
        return field_types(self.kind)

    def _of(self, cache_key: object, kind: Any) -> "Converter":
        return self._inner.get(cache_key) or self._inner.setdefault(cache_key, Converter(kind))

    def _by_library(self, value: Json, data: bytes | None = None) -> Any:
        if self.adapter is None:
            return _by_msgspec(value, self.kind)
        from pydantic import ValidationError

        try:
            return self.adapter.validate_json(data or msgspec.json.encode(value), strict=True, by_name=True)
        except ValidationError as error:
            if all(each["type"] in _WANTS_AN_OBJECT and not _is_number(each["input"]) for each in error.errors()):
                return _by_pydantic(self.adapter, value)
            raise _problems(error) from None
        except Exception as error:
            raise _raised(error) from None

    def _by_parts(self, value: Json) -> Any:
        cls = self._class
        if get_origin(self.kind) is Annotated:
            return self._annotated(value)
        if annotations.is_union(self.kind):
            return self._union(value)
        if issubclass(cls, BYTES):
            return _made(cls, _made(file_bytes, value))
        if is_secret(cls):
            secret = self._secret(value)
            given_secrets.note(secret.get_secret_value())
            return secret
        if issubclass(cls, Enum) and (members := [each for each in cls if json_form(each) == value]):
            return members[0]
        if get_origin(self.kind) is Literal:
            for member in get_args(self.kind):
                if type(form := json_form(member)) is type(value) and form == value:
                    return member
        if self._fields is not None:
            return self._record(self._fields, value)
        if base := _base_of(cls):
            return _made(cls, *_COPIED[base](self._of(base, base)(value)))
        if issubclass(cls, Mapping):
            return self._map(_expect(value, dict))
        if issubclass(cls, Iterable) and not issubclass(cls, str | Enum):
            return self._sequence(_expect(value, list))
        if type(value) is LongNumber:
            return self(
                value.text if cls is Decimal else int(value) if cls is int and value.is_integer() else float(value)
            )
        return self._by_library(msgspec.json.decode(msgspec.json.encode(value, enc_hook=float)))

    @cached_property
    def _marks_adapter(self) -> Any:
        """For the constraints and validators of an `Annotated`, whose type pydantic may not know."""
        import pydantic

        return self.adapter or pydantic.TypeAdapter(self.kind, config={"arbitrary_types_allowed": True})

    def _annotated(self, value: Json) -> Any:
        kind, *marks = get_args(self.kind)
        made = self._of(0, kind)._for_validator(value, _reads_raw_input(marks))
        return made if all(type(mark) is msgspec.Meta for mark in marks) else _by_pydantic(self._marks_adapter, made)

    def _for_validator(self, value: Json, reads_raw_input: bool) -> Any:
        """A validator of the user's that sees the input first gets it as it came, unless it holds files or the like."""
        if not reads_raw_input:
            return self(value)
        try:
            return self(value) if self._is_ours or type(value) is LongNumber else value
        except Unfit:
            return value

    def _union(self, value: Json) -> Any:
        members = [self._of(place, kind) for place, kind in enumerate(get_args(self.kind))]
        problems = []
        for member in sorted(members, key=lambda member: member._likeness(value), reverse=True):
            try:
                return member(value)
            except Unfit as unfit:
                problems.append(unfit)
        raise problems[0]

    def _likeness(self, value: Json) -> float:
        """How surely a union's value is meant as this member."""
        cls = self._class
        if issubclass(cls, BYTES) or is_secret(cls):
            return float("inf") if is_file(value) or (isinstance(value, dict) and SECRET in value) else 0
        if self._fields is not None and isinstance(value, dict):
            return 0.5 + len(self._fields.keys() & value.keys())
        return 1 if cls is (Decimal if type(value) is LongNumber else type(value)) else -1 if cls is NoneType else 0

    def _secret(self, value: Json) -> Any:
        holds_bytes = any(base.__name__ == "SecretBytes" for base in self._class.__mro__)
        match value:
            case {"$secret": str(text), "encoding": "base64"} if holds_bytes:
                return self._class(_made(file_bytes, {"base64": text}))
            case {"$secret": str(text)} if len(value) == 1:
                value = text
        return self._by_library(value)

    def _map(self, value: dict[str, Json]) -> Any:
        key_type, item_type = (*item_types(self.kind), Any, Any)[:2]
        keys, items = self._of(0, key_type), self._of(1, item_type)
        made = {under(key, keys._key, key): under(key, items, part) for key, part in value.items()}
        if inspect.isabstract(self._class):
            return made
        return _made(self._class, None, made) if issubclass(self._class, defaultdict) else _made(self._class, made)

    def _key(self, text: str) -> Any:
        """JSON has every key as text, also a number."""
        try:
            return self(text)
        except Unfit:
            return self(_made(msgspec.json.decode, text))

    def _sequence(self, value: list[Json]) -> Any:
        kinds = item_types(self.kind) or (Any, ...)
        fixed = issubclass(self._class, tuple) and kinds[-1] is not Ellipsis
        if fixed and len(kinds) != len(value):
            raise Unfit(f"it needs {len(kinds)} items, not {len(value)}")
        places = range(len(value)) if fixed else [0] * len(value)
        made = [under(index, self._of(place, kinds[place]), value[index]) for index, place in enumerate(places)]
        if inspect.isabstract(self._class):
            return _made(frozenset, made) if hasattr(self._class, "isdisjoint") else made
        return _made(self._class, made)

    def _record(self, fields: dict[str, Any], value: Json) -> Any:
        cls = self._class
        if isinstance(value, dict) and (unset := annotations.left_at_none(cls)):
            value = {key: part for key, part in value.items() if part is not None or key not in unset}
        if is_model(cls):
            return self._model(fields, value)
        if issubclass(cls, msgspec.Struct) and isinstance(value, list):
            kinds = [Any] * (cls.__struct_config__.tag is not None) + [*fields.values()]
            made = [under(at, self._of(at, kinds[at]), part) for at, part in enumerate(value[: len(kinds)])]
            return _by_msgspec(made, self.kind)
        if issubclass(cls, tuple) and isinstance(value, list):
            if len(value) > len(fields):
                raise Unfit(f"it takes {len(fields)} items, not {len(value)}")
            value = dict(zip(fields, value, strict=False))
        keys = getattr(cls, "__struct_encode_fields__", fields)
        parts = {
            key: under(key, self._of(name, fields[name]), value[key])
            for name, key in zip(fields, keys, strict=True)
            if key in _expect(value, dict)
        }
        if issubclass(cls, msgspec.Struct):
            return _by_msgspec(value | parts, self.kind)
        if is_typed_dict(cls):
            # With postponed annotations, Python takes a `NotRequired` key for a required one.
            needed = (name for name in cls.__required_keys__ if get_origin(fields[name]) is not NotRequired)
            if missing := sorted(set(needed) - parts.keys()):
                raise Unfit("Field required", missing[0])
            return parts
        late = (
            [field.name for field in dataclasses.fields(cls) if not field.init] if dataclasses.is_dataclass(cls) else []
        )
        made = _made(cls, **{name: part for name, part in parts.items() if name not in late})
        for name in parts.keys() & late:
            object.__setattr__(made, name, parts[name])
        return made

    def _model(self, fields: dict[str, Any], value: Json) -> Any:
        cls = self._class

        def field(name: str, part: Json) -> Any:
            return self._of(name, fields[name])._for_validator(part, _has_raw_validator(cls, name))

        if cls.__pydantic_root_model__:
            return _by_pydantic(self.adapter, field("root", value))
        if not isinstance(value, dict):
            return _by_pydantic(self.adapter, value)
        given = dict(value)
        for name, computed in cls.model_computed_fields.items():
            given.pop(computed.alias if computed.alias in given else name, None)
        for name, info in cls.model_fields.items():
            spellings = [*_aliases(info.validation_alias), name, info.serialization_alias]
            if (key := next((key for key in spellings if key in given), None)) is not None:
                given[key if key in spellings[:-1] else name] = under(key, field, name, given.pop(key))
        return _by_pydantic(self.adapter, given)


def _base_of(cls: type) -> type | None:
    """The scalar type that the class is a subclass of, unless the libraries know the class itself."""
    if cls in _COPIED or cls is bool or issubclass(cls, Enum) or hasattr(cls, "__get_pydantic_core_schema__"):
        return None
    return next((base for base in cls.__mro__ if base in _COPIED), None)


def _is_unknown_to_libraries(kind: Any) -> bool:
    cls = class_of(kind)
    if get_origin(kind) is Literal:
        return any(isinstance(member, Enum | bytes) for member in get_args(kind))
    if annotations.left_at_none(cls):
        return True
    if is_model(cls):
        renamed = (info.serialization_alias not in (None, info.validation_alias) for info in cls.model_fields.values())
        return bool(cls.model_computed_fields or any(renamed) or cls.model_config.get("arbitrary_types_allowed"))
    if dataclasses.is_dataclass(cls):
        return not all(field.init for field in dataclasses.fields(cls))
    if hasattr(cls, "__get_pydantic_core_schema__"):
        return is_secret(cls)
    if issubclass(cls, Enum):
        return not all(type(member.value) in (str, int) for member in cls)
    if issubclass(cls, (dict, *SEQUENCES)):
        return cls.__module__ not in _STANDARD_MODULES and field_types(kind) is None
    return issubclass(cls, BYTES) or _base_of(cls) is not None


def _aliases(alias: Any) -> list[str]:
    return [each for each in getattr(alias, "choices", [alias]) if isinstance(each, str)]


def _reads_raw_input(marks: Collection[Any]) -> bool:
    """Whether one of these parts of an `Annotated` may take what the bare type would not."""
    harmless = ("AfterValidator", "PlainSerializer", "WrapSerializer", "Discriminator", "Tag")
    return any(hasattr(mark, "__get_pydantic_core_schema__") and type(mark).__name__ not in harmless for mark in marks)


def _has_raw_validator(model: Any, name: str) -> bool:
    decorators = model.__pydantic_decorators__
    own = (each for each in decorators.field_validators.values() if {name, "*"} & set(each.info.fields))
    return _reads_raw_input(model.model_fields[name].metadata) or any(
        each.info.mode != "after" for each in (*own, *decorators.model_validators.values())
    )


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float)


def _expect(value: Json, kind: type) -> Any:
    if not isinstance(value, kind):
        raise Unfit(f"it needs {'a map' if kind is dict else 'a list'}")
    return value


def _made(make: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return make(*arguments, **keywords)
    except Exception as error:
        raise _raised(error) from None


def _raised(error: Exception) -> Unfit:
    return Unfit(str(error) if isinstance(error, ValueError | TypeError) else f"{type(error).__name__}: {error}")


def _by_msgspec(value: object, kind: Any) -> Any:
    return _made(msgspec.convert, value, kind, str_keys=True)


def _by_pydantic(adapter: Any, value: object) -> Any:
    """For a value whose parts are checked already."""
    from pydantic import ValidationError

    try:
        return adapter.validate_python(value, strict=False, by_name=True)
    except ValidationError as error:
        raise _problems(error) from None
    except Exception as error:
        raise _raised(error) from None


def _problems(error: Any) -> Unfit:
    first, *rest = [Unfit(each["msg"], *each["loc"]) for each in error.errors()[:_MOST_PROBLEMS]]
    return Unfit("; ".join([first.reason, *map(str, rest)]), *first.path)
