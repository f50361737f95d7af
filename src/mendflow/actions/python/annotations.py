"""What a type's annotations say about its parts."""

import dataclasses
import sys
import typing
from collections.abc import Iterator
from functools import lru_cache
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec

from mendflow.base.json_forms import is_model

PLAIN = (str, int, float, bool, dict, list, NoneType, Any)


def resolved(annotation: Any, scope: dict[str, Any]) -> Any:
    """The type that an annotation names, or `Any` if it cannot be found."""
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing.get_type_hints(holder, scope, {}, include_extras=True)["it"]
    except (NameError, AttributeError, SyntaxError, TypeError):  # such as a name imported only for type checkers
        return Any


def unwrapped(kind: Any) -> Any:
    """The type behind an alias, a `NewType`, `Final` and the like."""
    if isinstance(kind, TypeVar) or kind is object:
        return Any
    if hasattr(kind, "__supertype__"):
        return unwrapped(kind.__supertype__)
    if type(kind).__name__ == "TypeAliasType":
        return unwrapped(kind.__value__)
    if get_origin(kind) in (typing.Required, typing.NotRequired, typing.Final):
        return unwrapped(get_args(kind)[0])
    return kind


def is_union(kind: Any) -> bool:
    """Whether it is `A | B`, however that is spelt."""
    return get_origin(kind) in (typing.Union, UnionType)


def is_plain(kind: Any) -> bool:
    """Whether it is made of JSON's own types, in a way that msgspec can check."""
    origin, parts = get_origin(kind), get_args(kind)
    if is_union(kind):
        return all(map(is_plain, parts)) and sum((get_origin(part) or part) in (list, dict) for part in parts) < 2
    return all(map(is_plain, parts)) if origin in (list, dict) else kind in PLAIN


def class_of(kind: Any) -> Any:
    """The class of the type's values, such as `list` for `list[int]`; `object` if there is no single one."""
    kind = unwrapped(kind)
    if get_origin(kind) is Annotated:
        return class_of(get_args(kind)[0])
    found = get_origin(kind) or kind
    return found if isinstance(found, type) and found not in (UnionType, Any) else object


def is_typed_dict(cls: type) -> bool:
    """Whether it is a `TypedDict`, from `typing` or from `typing_extensions`."""
    return hasattr(cls, "__required_keys__")


def item_types(kind: Any) -> tuple[Any, ...]:
    """What is in the brackets of a collection's type, or of the one that it inherits from."""
    if get_origin(kind) in (Annotated, typing.Literal):
        return get_args(kind)[:1] if get_origin(kind) is Annotated else ()
    return get_args(kind) or next(filter(None, map(get_args, getattr(kind, "__orig_bases__", ()))), ())


def field_types(kind: Any) -> dict[str, Any] | None:
    """The fields of a model, dataclass, struct, `TypedDict` or named tuple; None for any other type."""
    if get_origin(kind) is Annotated or (fields := _declared(class_of(kind))) is None:
        return None
    given = dict(zip(getattr(get_origin(kind), "__parameters__", ()), get_args(kind), strict=False))
    return {name: _filled(field, given) for name, field in fields.items()} if given else fields


@lru_cache(maxsize=1024)
def _declared(cls: Any) -> dict[str, Any] | None:
    if is_model(cls):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif issubclass(cls, msgspec.Struct):
        names = list(cls.__struct_fields__)
    elif is_typed_dict(cls):
        names = list(cls.__annotations__)
    elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
        names = list(cls._fields)
    else:
        return None
    types = dict.fromkeys(names, Any)
    for base in reversed(cls.__mro__):
        scope = {**getattr(sys.modules.get(base.__module__), "__dict__", {}), base.__name__: base}
        written = getattr(base, "__annotations__", {})
        types |= {name: resolved(written[name], scope) for name in names if name in written}
    return types


@lru_cache(maxsize=1024)
def left_at_none(cls: Any) -> frozenset[str]:
    """The fields written like `note: str = None`, which may hold None although their type does not."""
    if is_model(cls):
        defaults = {name: field.default for name, field in cls.model_fields.items()}
    elif dataclasses.is_dataclass(cls):
        defaults = {field.name: field.default for field in dataclasses.fields(cls)}
    else:
        return frozenset()
    types = _declared(cls) or {}
    return frozenset(name for name, default in defaults.items() if default is None and not _takes_none(types[name]))


def _takes_none(kind: Any) -> bool:
    return unwrapped(kind) in (Any, None, NoneType) or (is_union(kind) and NoneType in get_args(kind))


def _filled(kind: Any, given: dict[Any, Any]) -> Any:
    if isinstance(kind, TypeVar):
        return given.get(kind, Any)
    variables = getattr(kind, "__parameters__", ()) if get_origin(kind) else ()
    return kind[tuple(given.get(each, Any) for each in variables)] if variables else kind


def within(kind: Any, *, fields: bool) -> Iterator[Any]:
    """The type and those that it is made of. Without `fields`, it stops at a model, dataclass or struct."""
    left, seen = [kind], list[Any]()
    while left:
        if (part := unwrapped(left.pop())) not in seen and part is not Ellipsis:
            seen.append(part)
            yield part
            inner = field_types(part)
            if inner is None:
                left += item_types(part)
            elif fields or issubclass(class_of(part), dict | tuple):
                left += inner.values()
