"""Turns a function's result into JSON, and refuses one that a parameter of its type would not get as it was."""

from collections import deque
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from functools import cached_property, lru_cache
from types import NoneType
from typing import Any, get_args

from mendflow.actions.failures import failed
from mendflow.actions.python import annotations
from mendflow.actions.python.conversion import Converter
from mendflow.base.json_forms import SEQUENCES, Unfit, fields_of, is_json, json_form, left_out, to_json, under
from mendflow.base.values import DEEPEST, Json

_ORDERED = (list, tuple, deque)

_converter = lru_cache(maxsize=1024)(Converter)


class Result:
    """What one function returns."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation

    @cached_property
    def choice(self) -> Converter | None:
        """Only the annotation shows that a value could be taken for another member of a union."""
        unclear = any(map(_is_unclear, annotations.within(self._annotation, fields=False)))
        return Converter(self._annotation) if unclear else None

    def stored(self, value: object) -> Json:
        """The result's JSON form. The function has run, so a failure here leaves the step's outcome unknown."""
        try:
            form = to_json(value, self._check_part)
            if self.choice is not None:
                self._check_choice(self.choice, value, form)
        except RecursionError:
            reason = f"it is nested more than {DEEPEST} levels deep"
        except Exception as error:  # a model's own serializers and properties may raise anything
            reason = str(error) if isinstance(error, Unfit) else f"{type(error).__name__}: {error}"
        else:
            return form
        raise failed("SerializationError", f"The output cannot be stored as JSON: {reason}", outcome_unknown=True)

    def faithful(self, value: object) -> Json:
        """The JSON form of an argument with this annotation. Raises `Unfit` if it would not arrive as it is."""
        form = to_json(value, self._check_part)
        is_exact = type(value) is self._annotation or fields_of(value) is None
        if (converter := self.choice if is_exact else self._converter) is not None:
            self._check_choice(converter, value, form)
        return form

    def rebuilt(self, form: Json) -> object:
        """The result as its annotation has it, from its JSON form. Raises `Unfit`."""
        return form if type(form) is self._annotation or self._converter is None else self._converter(form)

    @cached_property
    def _converter(self) -> Converter | None:
        return None if self._annotation in (Any, None, NoneType) else Converter(self._annotation)

    @cached_property
    def _declared(self) -> frozenset[type]:
        """The classes that the annotation names. None count if a part of it may hold anything."""
        parts = () if _is_open(self._annotation) else annotations.within(self._annotation, fields=False)
        return frozenset(map(annotations.class_of, parts))

    def _check_part(self, part: Any, form: Json) -> None:
        kind = type(part)
        if kind not in self._declared and (base := next(filter(self._declared.__contains__, kind.__mro__), None)):
            _check_as(base, part)
        _check(part, form)

    def _check_choice(self, converter: Converter, value: object, form: Json) -> None:
        try:
            arrived = converter(form)
        except Unfit:  # the annotation is wrong, which Python allows
            return
        _compare(value, arrived, _is_open(converter.kind))


def _is_unclear(kind: Any) -> bool:
    if issubclass(annotations.class_of(kind), Mapping):  # every key is text in JSON
        return any(map(annotations.is_union, annotations.item_types(kind)[:1]))
    members = [each for each in get_args(kind) if each is not NoneType] if annotations.is_union(kind) else []
    return len(members) > 1 and not all(map(annotations.is_plain, members))


def _check(record: Any, form: Json) -> None:
    if fields_of(record) is None:
        return
    kind: type = type(record)
    try:
        arrived = _converter(kind)(form)
    except Unfit as unfit:
        raise Unfit(f"{kind.__name__} would not take it back: {unfit.reason}", *unfit.path) from None
    _compare(record, arrived, False)


def _check_as(base: type, value: Any) -> None:
    """Refuses a value of a subclass that has more than the declared class can hold."""
    reason = f"this {type(value).__name__} would arrive as {base.__name__}"
    if base is date:
        raise Unfit(reason)
    kept = annotations.field_types(base)
    is_library = base.__module__.partition(".")[0] in ("pydantic", "msgspec")  # it stands for any model or struct
    if kept is not None and not is_library and getattr(base, "model_config", {}).get("extra") != "allow":
        for name in fields_of(value) or ():
            if name not in kept:
                raise Unfit(f"it would be lost, as {reason}", name)


def _is_open(kind: Any) -> bool:
    """Whether a part of the type says nothing of what it holds, as `Any` or a bare `list` does."""
    for part in annotations.within(kind, fields=False):
        is_collection = issubclass(annotations.class_of(part), (Mapping, *SEQUENCES))
        if part is Any or (is_collection and not (annotations.item_types(part) or annotations.field_types(part))):
            return True
    return False


@lru_cache(maxsize=1024)
def _open_fields(cls: type) -> dict[str, bool]:
    return {name: _is_open(kind) for name, kind in (annotations.field_types(cls) or {}).items()}


def _compare(sent: Any, arrived: Any, untyped: bool) -> None:
    """Where no type is declared, a value can only arrive as its JSON form. No message shows a value."""
    if sent is arrived:
        return
    if type(arrived) is type(sent) and (fields := fields_of(sent)) is not None:
        found, open_fields = fields_of(arrived) or {}, _open_fields(sent.__class__)
        for name, part in fields.items():
            if name not in found:
                raise Unfit("it would be lost", name)
            under(name, _compare, part, found[name], open_fields.get(name, True))
        if (unset := left_out(sent)) and (gained := unset - left_out(arrived)):
            raise Unfit("it is unset, and would arrive as set", min(gained))
    elif isinstance(sent, Mapping) and isinstance(arrived, Mapping):
        for key, part in sent.items():
            name = key if key in arrived or not untyped else str(json_form(key))
            if name not in arrived:
                raise Unfit("it would be lost, or arrive under another key", key)
            under(key, _compare, part, arrived[name], untyped)
    elif isinstance(sent, _ORDERED) and isinstance(arrived, _ORDERED) and len(sent) == len(arrived):
        for index, (part, other) in enumerate(zip(sent, arrived, strict=True)):
            under(index, _compare, part, other, untyped)
    elif not (_is_same(sent, arrived) or (untyped and not is_json(sent) and is_json(arrived))):
        if type(sent) is type(arrived):
            raise Unfit("it would arrive with another value")
        raise Unfit(f"this {type(sent).__name__} would arrive as {type(arrived).__name__}")


def _is_same(sent: Any, arrived: Any) -> bool:
    if isinstance(sent, date | time) and isinstance(arrived, date | time):
        # JSON keeps a time's offset but not its zone, and `==` tells those apart in the hour that clocks repeat.
        return sent.isoformat() == arrived.isoformat()
    if isinstance(sent, Decimal) and isinstance(arrived, Decimal):
        return str(sent) == str(arrived) or sent == arrived
    return bool(sent == arrived)
