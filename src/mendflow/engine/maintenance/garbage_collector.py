"""Tunes Python's garbage collector, which by default takes an eighth of a busy engine's time."""

import gc

_YOUNG_OBJECTS = 50_000  # more than the running runs hold, so that most objects die before a collection
_DEFAULTS = (700, 2000)

_engines = 0
_replaced: int | None = None


def relax() -> None:
    """Raises the collector's threshold, unless the program has set its own."""
    global _engines, _replaced
    _engines += 1
    if (young := gc.get_threshold()[0]) in _DEFAULTS:
        _replaced = young
        gc.set_threshold(_YOUNG_OBJECTS)


def restore() -> None:
    """Puts the threshold back once the last engine has closed."""
    global _engines, _replaced
    _engines -= 1
    if not _engines and _replaced is not None and gc.get_threshold()[0] == _YOUNG_OBJECTS:
        gc.set_threshold(_replaced)
        _replaced = None
