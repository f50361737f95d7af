"""Tunes Python's garbage collector, which by default takes an eighth of a busy engine's time.

A full collection walks every list and map in one call, which stops all threads for a second when a bulky value or a
long journal is in memory. Those are freed without it, so it is put off while they are there.
"""

import gc
import sys
import time

_YOUNG_OBJECTS = 50_000  # more than the running runs hold, so that most objects die before a collection
_DEFAULTS = (700, 2000)
_LARGE_HEAP = 1_500_000  # objects, which a full collection walks in about 50 ms
_LONGEST_PUT_OFF = 60  # seconds of processor time, so that garbage cannot pile up without end
_NEVER = 1 << 30
_MIDDLE_MEANWHILE = 2  # young collections to one of the middle generation, which then walks a third as much

_engines = 0
_replaced: int | None = None
_put_off: tuple[float, int, int] | None = None  # since when, and the older generations' thresholds before that


def relax() -> None:
    """Raises the collector's threshold, unless the program has set its own."""
    global _engines, _replaced
    _engines += 1
    if (young := gc.get_threshold()[0]) in _DEFAULTS:
        _replaced = young
        gc.set_threshold(_YOUNG_OBJECTS)
    if gc.get_threshold()[0] == _YOUNG_OBJECTS and _after_collection not in gc.callbacks:
        gc.callbacks.append(_after_collection)


def restore() -> None:
    """Puts the threshold back once the last engine has closed."""
    global _engines, _replaced
    _engines -= 1
    if not _engines and _after_collection in gc.callbacks:
        gc.callbacks.remove(_after_collection)
        _allow_full()
    if not _engines and _replaced is not None and gc.get_threshold()[0] == _YOUNG_OBJECTS:
        gc.set_threshold(_replaced)
        _replaced = None


def _after_collection(phase: str, info: dict[str, int]) -> None:
    """Decides after each collection of the middle generation, since only that makes a full one due."""
    global _put_off
    if phase != "stop" or info["generation"] != 1:
        return
    if sys.getallocatedblocks() < _LARGE_HEAP or (_put_off and time.process_time() - _put_off[0] > _LONGEST_PUT_OFF):
        _allow_full()
    elif _put_off is None:
        young, middle, full = gc.get_threshold()
        _put_off = time.process_time(), middle, full
        gc.set_threshold(young, _MIDDLE_MEANWHILE, _NEVER)


def _allow_full() -> None:
    global _put_off
    if _put_off is not None:
        gc.set_threshold(gc.get_threshold()[0], *_put_off[1:])
        _put_off = None
