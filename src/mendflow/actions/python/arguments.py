"""Checks a function's arguments against its signature. Text never becomes a number, nor a number text."""

import inspect
import re
import typing
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any

import msgspec

from mendflow.actions.failures import unfit
from mendflow.actions.parameters import ParameterNames
from mendflow.actions.python.annotations import PLAIN, resolved
from mendflow.actions.python.conversion import Converter
from mendflow.actions.python.results import Result
from mendflow.base.errors import Failed
from mendflow.base.files import File
from mendflow.base.json_forms import Unfit, under
from mendflow.base.values import Json

_UNKNOWN = inspect.Signature([Parameter("any", Parameter.VAR_KEYWORD)])


class Signature:
    def __init__(self, action: str, function: Callable[..., object]) -> None:
        layers = list(_layers(function))
        every = [each for layer in reversed(layers) for each in layer.parameters.values()]
        named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        rest = _rest(layers[-1])
        known = frozenset(each.name for each in named if each.kind is not each.POSITIONAL_ONLY)
        # A decorator may supply any parameter of the function that it wraps, so only its own are surely needed.
        outermost = layers[0].parameters.values()
        required = frozenset(each.name for each in outermost if each in named and each.default is each.empty)
        self.names = ParameterNames(action, known, required, takes_any=rest is not None)
        self._all_names = known if known >= required else None
        self._defaults = {each.name: each.default for each in named if type(each.default) in PLAIN}
        inner = inspect.unwrap(function)
        self._inner_name = getattr(inner, "__qualname__", None) if len(layers) > 1 else None
        scope = getattr(inner, "__globals__", None) or vars(inspect.getmodule(function) or typing)
        self._types = {each.name: _annotation(each.annotation, scope) for each in named}
        self._rest = Any if rest is None else _annotation(rest.annotation, scope)
        self._typed = any(kind is not Any for kind in (*self._types.values(), self._rest))
        self._converters: dict[str | None, Converter] = {}
        self._returns = _annotation(layers[0].return_annotation, scope)
        self._forms: dict[str, Result] = {}
        self.result = Result(self._returns)

    def bind(self, params: Json) -> dict[str, Any]:
        is_complete = type(params) is dict and params.keys() == self._all_names
        arguments: dict[str, Any] = params if is_complete else self.names.check(params)
        if self._typed:
            for name, value in arguments.items():
                kind = self._types.get(name, self._rest)
                if kind is not Any and type(value) is not kind:
                    arguments[name] = self._convert(name, kind, value)
        return arguments

    def stored(self, arguments: dict[str, object]) -> dict[str, Json]:
        """The JSON form of arguments from Python. Raises `Unfit` for one that `bind` would not give back as it is."""
        return {
            name: value if type(value) in (str, int, bool) else under(name, self._form(name).faithful, value)
            for name, value in arguments.items()
        }

    def type_of(self, name: str) -> Any:
        """The annotation of that parameter."""
        return self._types.get(name, self._rest)

    def _form(self, name: str) -> Result:
        return self._forms.get(name) or self._forms.setdefault(name, Result(self._types.get(name, self._rest)))

    def left_out(self, error: BaseException) -> Failed | None:
        """The step's mistake, if the error says that a decorator did not supply a parameter after all."""
        if type(error) is not TypeError or self._inner_name is None:
            return None
        found = re.fullmatch(rf"{re.escape(self._inner_name)}\(\) missing \d+ required .*?: (.*)", str(error))
        return unfit(f"{self.names.action} needs the parameter {found[1]}") if found else None

    def schema(self) -> dict[str, Json]:
        definitions: dict[str, Json] = {}
        properties = {name: _schema(kind, definitions) for name, kind in self._types.items()}
        for name, default in self._defaults.items():
            properties[name]["default"] = default
        return {
            "type": "object",
            "properties": properties,
            "required": sorted(self.names.required),
            "additionalProperties": self.names.takes_any and (_schema(self._rest, definitions) or True),
        } | ({"$defs": definitions} if definitions else {})

    def result_schema(self) -> dict[str, Json]:
        """The JSON Schema of what it returns; empty if it does not say."""
        definitions: dict[str, Json] = {}
        return _schema(self._returns, definitions) | ({"$defs": definitions} if definitions else {})

    def _convert(self, name: str, kind: Any, value: Json) -> object:
        if value is None and self._defaults.get(name, False) is None:
            return None
        cache_key = name if name in self._types else None
        convert = self._converters.get(cache_key) or self._converters.setdefault(cache_key, Converter(kind))
        try:
            return convert(value)
        except Unfit as error:
            if isinstance(value, float) and value.is_integer():  # `{{ 6 / 2 }}` is a whole number too
                return self._convert(name, kind, int(value))
            raise unfit(f"the parameter {name!r} of {self.names.action} does not fit: {error}") from None


def _layers(function: Any) -> Iterator[inspect.Signature]:
    """The signatures that keyword arguments pass through: each decorator's, and at last the function's own."""
    try:
        innermost = inspect.signature(function)
    except ValueError:  # some functions written in C have none
        innermost = _UNKNOWN
    try:
        outermost = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # a decorator written in C, such as `functools.cache`
        outermost = innermost
    yield outermost
    if outermost == innermost or _rest(outermost) is None:
        return
    if inspect.isfunction(function) and hasattr(function, "__wrapped__"):
        yield from _layers(function.__wrapped__)
    else:
        yield innermost


def _rest(signature: inspect.Signature) -> Parameter | None:
    return next((each for each in signature.parameters.values() if each.kind is each.VAR_KEYWORD), None)


def _annotation(written: Any, scope: dict[str, Any]) -> Any:
    return Any if written in (Parameter.empty, object) else resolved(written, scope)


def _schema(kind: Any, definitions: dict[str, Json]) -> dict[str, Json]:
    if kind is bytes:
        return _schema(File, definitions)
    adapter = Converter(kind).adapter
    try:
        schema: dict[str, Json] = adapter.json_schema() if adapter else msgspec.json.schema(kind)
    except (TypeError, RuntimeError):  # a type with no JSON form
        return {}
    definitions.update(schema.pop("$defs", {}))
    return schema
