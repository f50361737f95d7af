"""Python's garbage collector, at its default, spends an eighth of a busy engine's time on the runs in flight."""

import gc

_YOUNG_OBJECTS = 50_000  # more than those runs hold, so that most objects die before a collection looks at them
_DEFAULTS = (700, 2000)

_engines = 0
_replaced: int | None = None


def relax() -> None:
    """Leaves a threshold alone that the program has chosen itself."""
    global _engines, _replaced
    _engines += 1
    if (young := gc.get_threshold()[0]) in _DEFAULTS:
        _replaced = young
        gc.set_threshold(_YOUNG_OBJECTS)


def restore() -> None:
    global _engines, _replaced
    _engines -= 1
    if not _engines and _replaced is not None and gc.get_threshold()[0] == _YOUNG_OBJECTS:
        gc.set_threshold(_replaced)
        _replaced = None
