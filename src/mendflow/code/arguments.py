"""A call's arguments: copied through JSON, and summed up in a digest by which a replay knows the call."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgspec

from mendflow.actions.python.results import Result
from mendflow.base.json_forms import Unfit, fields_of, is_model, json_form
from mendflow.base.values import Json, decode, encode, encode_exactly, encode_sorted

_SCALARS = frozenset({str, int, bool, type(None)})
_ANY = Result(Any)
_MISSING = object()
_DIGEST_BYTES = 12


class Parameters:
    """Binds the arguments of a function's calls by name."""

    def __init__(self, signature: inspect.Signature) -> None:
        every = signature.parameters.values()
        self._positional = [each.name for each in every if each.kind is each.POSITIONAL_OR_KEYWORD]
        self.defaults = {each.name: each.default for each in every if each.default is not each.empty}

    def bind(self, args: tuple[object, ...], named: dict[str, object]) -> dict[str, object]:
        """Raises `TypeError`. A wrong name fails the step, which checks its parameters."""
        if not args:
            return named
        if len(args) == 1 and not named and self._positional:
            return {self._positional[0]: args[0]}
        bound = dict(zip(self._positional, args, strict=False)) | named
        if len(bound) < len(args) + len(named):
            names = ", ".join(self._positional) or "none (`*args` has no name)"
            raise TypeError(f"A step's arguments are stored by name, and these do not fit its parameters: {names}")
        return bound


def copied(value: object, step: str, form: Callable[[Any], Json] = _ANY.faithful) -> Json:
    """The value as the step gets it. Changing the original afterwards changes nothing."""
    try:
        return decode(encode_exactly(form(value)))
    except Unfit as unfit:
        raise TypeError(f"The arguments of {step} are stored as JSON, and these cannot be: {unfit}") from None


def digest(value: object, defaults: Mapping[str, object] | None = None) -> str:
    """The same for values that differ only in the order of maps and sets, or in values that are at their default."""
    form = _canonical(value) if not defaults or not isinstance(value, dict) else _fields(value, defaults)
    return blake2b(encode(form), digest_size=_DIGEST_BYTES).hexdigest()


def digest_of_scalars(arguments: dict[str, object]) -> str | None:
    """The digest of arguments that are all texts, whole numbers and the like, and so need no copy. Otherwise None."""
    for value in arguments.values():
        if type(value) not in _SCALARS:
            return None
    try:
        return blake2b(encode_sorted(arguments), digest_size=_DIGEST_BYTES).hexdigest()
    except ValueError:  # `copied` says which one is at fault
        return None


def _canonical(value: object) -> Json:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, (dict, Mapping)):
        parts = {key if type(key) is str else str(json_form(key)): _canonical(part) for key, part in value.items()}
        return dict(sorted(parts.items()))
    if isinstance(value, (list, tuple)):
        return [_canonical(part) for part in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_canonical, value), key=encode)
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    kind: type = type(value)
    fields = fields_of(value)
    return json_form(value) if fields is None else _fields(fields, _defaults(kind))


def _fields(fields: Mapping[str, object], defaults: Mapping[str, object]) -> Json:
    def is_default(name: str, value: object) -> bool:
        return type(default := defaults.get(name, _MISSING)) is type(value) and bool(default == value)

    return _canonical({name: value for name, value in fields.items() if not is_default(name, value)})


@lru_cache(maxsize=1024)
def _defaults(kind: type) -> dict[str, object]:
    """Of a model, dataclass or struct. A factory counts only if it makes an empty container, as others may vary."""
    if is_model(kind):
        fields = [(name, each.default, each.default_factory) for name, each in kind.model_fields.items()]  # type: ignore[attr-defined]
    else:
        found = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else msgspec.structs.fields(kind)
        fields = [(each.name, each.default, each.default_factory) for each in found]
    return {name: make() if make in (list, dict, set, tuple) else default for name, default, make in fields}
