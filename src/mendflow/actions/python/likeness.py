"""Describes what a function does, apart from its name and its place, so that it can be recognised after a rename."""

import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType

from mendflow.actions.python.named import Decorated

_CONSTANTS = (str, bytes, int, float, bool, type(None))


def described(function: Callable[..., object]) -> str | None:
    """A text that is the same in any process. It is None for a closure, which does what it has captured."""
    function = inspect.unwrap(function)
    if type(function) is not FunctionType or function.__closure__:
        return None
    # One script is no sign that another has gone.
    script = _home_of(function) if function.__module__ == "__main__" else None
    return ascii((script, _Description(function).of_function(function)))


def _home_of(function: Callable[..., object]) -> str:
    """The name of the function's module. Every script is `__main__`, so that of a script has its file's too."""
    module = function.__module__
    return f"{module}:{inspect.getfile(function).rpartition('/')[2]}" if module == "__main__" else module


class _Description:
    """The same name means different things in two modules, so it follows each name that the code uses."""

    def __init__(self, function: FunctionType) -> None:
        self._name, self._globals, self._home = function.__name__, function.__globals__, _home_of(function)
        self._seen = {self._name}

    def of_function(self, function: FunctionType) -> object:
        names = [name for name in _names(function.__code__) if name in self._globals and name not in self._seen]
        self._seen.update(names)
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        used = [*defaults, *map(self._globals.get, dict.fromkeys(names))]
        return self._of_code(function.__code__), list(map(self._of_value, used))

    def _of_code(self, part: object) -> object:
        if isinstance(part, CodeType):
            names = [each for each in part.co_names if each != self._name]
            return part.co_code, names, list(map(self._of_code, part.co_consts))
        return sorted(map(ascii, part)) if isinstance(part, frozenset) else part

    def _of_value(self, value: object) -> object:
        kind = type(value)  # `isinstance` would wake a lazy object, such as Django's settings
        if kind in _CONSTANTS:
            return value
        if issubclass(kind, Decorated):
            return self._of_value(vars(value).get("action") or vars(value)["fn"])
        if issubclass(kind, ModuleType):
            return vars(value).get("__name__")
        if issubclass(kind, type | FunctionType) and isinstance(value, type | FunctionType):
            if "<" in value.__qualname__:
                return self._home
            if value.__module__ != self._globals.get("__name__"):
                return value.__module__, value.__qualname__
            if isinstance(value, type):
                return value.__qualname__
            if type(inner := inspect.unwrap(value)) is FunctionType and inner.__globals__ is self._globals:
                return self.of_function(inner)
        return self._home  # nothing says what it holds, so it is the same only in the same module


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for part in code.co_consts:
        if isinstance(part, CodeType):
            yield from _names(part)
