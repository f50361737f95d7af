"""Functions by `module:name`, for those that a workflow in Python names as its body, an `undo` or a `verify`."""

import contextlib
from collections.abc import Callable
from weakref import WeakValueDictionary

from mendflow.base.values import Json

_known: WeakValueDictionary[str, Callable[..., object]] = WeakValueDictionary()


class Decorated:
    """A function that `@step` or `@workflow` has taken the place of."""

    fn: Callable[..., object]

    def defaults(self) -> dict[str, Json]:
        """The keys that a step in a file gets if it names this as its `action`."""
        return {}


def reference_of(function: Callable[..., object], id: str | None = None) -> str:
    """The function's name in a store. This process finds it by that even if it cannot be imported.

    `id` tells apart the workflows that one factory has made.
    """
    name = getattr(function, "__qualname__", None) or type(function).__qualname__
    name += f"#{id}" if id and "<" in name else ""
    reference = f"{getattr(function, '__module__', None) or type(function).__module__}:{name}"
    with contextlib.suppress(TypeError):  # a built-in function has no weak reference, but can be imported
        _known[reference] = function
    return reference


def references() -> list[str]:
    """The names of all functions that are steps, bodies, an `undo` or a `verify` in this process."""
    return list(_known)


def known(reference: str) -> Callable[..., object] | None:
    """The function, if it was defined where an import cannot reach it: inside another, or in the main script."""
    module, _, name = reference.partition(":")
    return _known.get(reference) if "<" in name or module == "__main__" else None
