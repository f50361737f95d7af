"""The JSON form of a Python value: bytes become a file, and a secret gets a mark that keeps it hidden."""

import dataclasses
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from itertools import islice
from typing import Any
from uuid import UUID

import msgspec

from mendflow.base.files import to_file
from mendflow.base.values import SCALARS, Json, LongNumber

SECRET = "$secret"
BYTES = (bytes, bytearray, memoryview)
SEQUENCES = (list, tuple, set, frozenset, deque)

_MOST_AT_ONCE = 10_000  # values for one call into C, during which no other thread runs
_SMALL = 1000  # values, or as many times 32 characters
_TEXT = frozenset({str})
_WRITTEN_AS_TEXT = (datetime, date, time, timedelta, Decimal, UUID)

OnModel = Callable[[Any, Json], None]


class Unfit(ValueError):
    """A value, or the part of it at `path`, cannot be converted."""

    def __init__(self, reason: str, *path: object) -> None:
        super().__init__(reason)
        self.reason, self.path = reason, path

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.reason}" if self.path else self.reason


def under(key: object, work: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `work` on one part of a value. If that raises `Unfit`, the part's key is added to the error's path."""
    try:
        return work(*arguments)
    except Unfit as unfit:
        unfit.path = (key, *unfit.path)
        raise


def is_small_json(value: object) -> bool:
    """Whether the value is its own JSON form and far from bulky, as most are. It answers both in one short pass."""
    room, found = _SMALL, [value]
    part: Any
    for part in found:
        if (kind := type(part)) is str:
            room -= len(part) >> 5
        elif kind in SCALARS:
            continue
        elif kind is dict and (room := room - len(part)) >= 0 and _TEXT.issuperset(map(type, part)):
            found += part.values()
        elif kind is list and (room := room - len(part)) >= 0:
            found += part
        else:
            return False
    return room >= 0


def is_json(value: Any) -> bool:
    """Whether the value is its own JSON form."""
    if (kind := type(value)) is not dict and kind is not list:
        return kind in SCALARS
    if len(value) > _MOST_AT_ONCE:
        parts = iter(value.items() if kind is dict else value)
        return all(is_json(kind(islice(parts, _MOST_AT_ONCE))) for _ in range(0, len(value), _MOST_AT_ONCE))
    if kind is dict:
        if not _TEXT.issuperset(map(type, value)):
            return False
        value = value.values()
    return SCALARS.issuperset(map(type, value)) or all(map(is_json, value))


def is_model(kind: type) -> bool:
    """Whether it is a pydantic model. This asks without importing pydantic, which is slow."""
    return hasattr(kind, "__pydantic_computed_fields__") and hasattr(kind, "model_dump")


def is_secret(kind: type) -> bool:
    """Whether it is one of pydantic's secret types."""
    return hasattr(kind, "get_secret_value")


def left_out(value: Any) -> set[str]:
    """The unset fields of a partial model, which its JSON form lacks so that they arrive unset."""
    kind: type = type(value)
    names = _partial_fields(kind)
    return {name for name in names - value.model_fields_set if vars(value).get(name) is None} if names else set()


@lru_cache(maxsize=1024)
def _partial_fields(kind: Any) -> frozenset[str]:
    """A model is partial, like the body of a PATCH, if every field defaults to None. Others have no such fields."""
    fields = kind.model_fields if is_model(kind) and not kind.__pydantic_root_model__ else {}
    return frozenset(fields if all(field.default is None for field in fields.values()) else ())


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a model, dataclass or struct; None for any other value."""
    kind = type(value)
    if is_model(kind):
        return {name: vars(value)[name] for name in kind.model_fields if name in vars(value)} | (
            value.model_extra or {}
        )
    if dataclasses.is_dataclass(kind):
        return {
            field.name: getattr(value, field.name) for field in dataclasses.fields(kind) if hasattr(value, field.name)
        }
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else None


def to_json(value: Any, on_model: OnModel | None = None) -> Json:
    """Like `json_form`, but makes no copy of what is JSON already."""
    return value if is_json(value) else json_form(value, on_model)


def json_form(value: Any, on_model: OnModel | None = None) -> Json:
    """Converts a value to JSON data, or raises `Unfit`.

    `on_model` is called with each outermost model, dataclass, struct or `datetime`, and with its JSON form.
    """
    if type(value) in SCALARS:
        return value
    if isinstance(value, Enum):
        return json_form(value.value)
    if isinstance(value, Mapping):
        return _map(value, on_model)
    if isinstance(value, SEQUENCES):
        return [under(index, json_form, part, on_model) for index, part in enumerate(value)]
    if isinstance(value, BYTES):
        return to_file(value)
    if isinstance(value, _WRITTEN_AS_TEXT):
        text = _text(value)
        if on_model is not None and isinstance(value, datetime):
            on_model(value, text)
        return text
    if isinstance(value, str):
        return str.__str__(value)  # the subclass's own `__str__` may say something else
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if is_secret(type(value)):
        return _secret(value.get_secret_value())
    form = _record(value)
    if on_model is not None:
        on_model(value, form)
    return form


def _map(value: Mapping[Any, Any], on_model: OnModel | None) -> dict[str, Json]:
    form: dict[str, Json] = {}
    for key, part in value.items():
        if type(name := json_form(key)) not in (str, int, float):
            raise Unfit(f"a key of type {type(key).__name__} has no JSON form")
        if (name := str(name)) in form:
            raise Unfit("two keys are the same as text", name)
        form[name] = under(name, json_form, part, on_model)
    return form


def _text(value: Any) -> Json:
    if isinstance(value, datetime | time) and (offset := value.utcoffset()) and offset % timedelta(minutes=1):
        raise Unfit("its offset from UTC is not a whole number of minutes")
    if isinstance(value, Decimal) and not value.is_finite():
        raise Unfit("NaN and infinity have no JSON form")
    if type(value) in _WRITTEN_AS_TEXT:
        return msgspec.to_builtins(value)
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        return msgspec.to_builtins(timedelta(value.days, value.seconds, value.microseconds))
    return str(Decimal(value) if isinstance(value, Decimal) else UUID(int=value.int))


def _secret(content: object) -> Json:
    if isinstance(content, str):
        return {SECRET: content}
    if isinstance(content, bytes):
        return {SECRET: b64encode(content).decode(), "encoding": "base64"}
    raise Unfit("a secret must be text or bytes")


def _record(value: Any) -> Json:
    kind = type(value)
    if is_model(kind):
        return _model(value)
    if dataclasses.is_dataclass(kind):
        return json_form(fields_of(value))
    if hasattr(value, "model_dump"):
        return json_form(value.model_dump(mode="json"))
    if isinstance(value, msgspec.Struct) or hasattr(kind, "__attrs_attrs__"):
        return json_form(msgspec.to_builtins(value, builtin_types=(*BYTES, LongNumber), enc_hook=json_form))
    if value is msgspec.UNSET or kind is msgspec.Raw:
        return value
    raise Unfit(f"a value of type {kind.__name__} has no JSON form")


def _model(model: Any) -> Json:
    """Lets pydantic dump a model, except where it would damage bytes, a secret, a long number or a partial model."""
    kind = type(model)
    declared = kind.model_fields | kind.model_computed_fields
    parts = (fields_of(model) or {}) | {name: getattr(model, name) for name in kind.model_computed_fields}
    ours = {
        name: under(name, json_form, part)
        for name, part in parts.items()
        if type(part) not in (str, int)
        and not getattr(declared.get(name), "exclude", False)
        and _is_delicate(part, not _has_serializer(kind, name))
    }
    if kind.__pydantic_root_model__ and ours:
        return ours["root"]
    excluded = left_out(model).union(ours)
    try:
        form = model.model_dump(mode="json", fallback=json_form, **({"exclude": excluded} if excluded else {}))
    except ValueError as error:
        for name, part in parts.items():  # to name the field
            under(name, json_form, part)
        raise Unfit(str(error)) from None
    if kind.model_config.get("serialize_by_alias"):
        aliases = {name: getattr(field, "serialization_alias", field.alias) for name, field in declared.items()}
        ours = {aliases.get(name) or name: part for name, part in ours.items()}
    return form | ours if ours and isinstance(form, dict) else form


def _has_serializer(kind: Any, name: str) -> bool:
    marks = getattr(kind.model_fields.get(name), "metadata", ())
    return any(type(mark).__name__ in ("PlainSerializer", "WrapSerializer", "EncodedBytes") for mark in marks) or any(
        {name, "*"} & set(serializer.info.fields)
        for serializer in kind.__pydantic_decorators__.field_serializers.values()
    )


def _is_delicate(value: Any, has_no_serializer: bool) -> bool:
    if type(value) in SCALARS:
        return type(value) is LongNumber
    if isinstance(value, BYTES):
        return has_no_serializer
    if is_secret(type(value)) or (has_no_serializer and left_out(value)):
        return True
    if isinstance(value, SEQUENCES):
        parts: Iterable[Any] = value
    else:
        parts = (value if isinstance(value, Mapping) else fields_of(value) or {}).values()
    return any(_is_delicate(part, has_no_serializer) for part in parts)
