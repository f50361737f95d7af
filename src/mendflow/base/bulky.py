"""Bulky values: those so large that one pass over them would hold up the event loop.

Work on one moves to a thread. That alone frees nothing, since one call into C holds the interpreter lock until it
returns, so `json_parts` splits the calls. Freeing a value is such a call too, so this module does that a bit at a time.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from mendflow.base.thread_turns import in_turn

T = TypeVar("T")

BYTES = 1 << 20  # of JSON

_VALUES = 50_000  # or as many times 32 characters
_FEW = 16
_ATOMS = frozenset({int, float, bool, type(None)})
_FREED_AT_ONCE = 64
_FREED_SINGLY = 1000  # entries; those of a longer list or map are taken to be small
_SECONDS_BETWEEN_LOOKS = 0.02
_TURN = 0.002  # seconds of freeing, and of the rest that follows
_LONGEST_HELD = 3600  # seconds; a value that holds itself would never be left to this module alone

# The bulky values in memory, by identity, each with the time when it was noted. While there is none, as is usual, code
# that only passes values on need not ask `is_bulky`.
held: dict[int, tuple[Any, float]] = {}
_given_away: set[int] = set()  # those of them that nobody else will change

_lock = threading.Lock()
_freeing: threading.Thread | None = None


def is_bulky(value: object) -> bool:
    """Whether JSON data, or a struct, is bulky. It looks at no more than it must."""
    room = _VALUES
    found: list[Any] = [value]
    for each in found:
        if (kind := type(each)) in _ATOMS:
            continue
        if kind is dict or kind is list:
            if (room := room - len(each)) < 0:
                return True
            parts = each.values() if kind is dict else each
            if len(each) < _FEW or not _ATOMS.issuperset(map(type, parts)):
                found += parts
        elif kind is str or kind is bytes or kind is msgspec.Raw:
            room -= len(each) >> 5
        elif isinstance(each, msgspec.Struct):
            found.append(list(msgspec.structs.astuple(each)))
    return room < 0


async def aside(work: Callable[..., T], value: Any, *more: Any) -> T:
    """Calls `work(value, *more)`, in a thread if the value is bulky."""
    if not is_bulky(value):
        return work(value, *more)
    hold(meanwhile := [value])  # the value itself may be the caller's to keep
    return await in_turn(work, *meanwhile, *more)


def hold(*values: object) -> None:
    """Notes bulky values, or their large parts. Once nothing else refers to one, a thread takes it apart."""
    global _freeing
    with _lock:
        held.update((id(value), (value, time.monotonic())) for value in values)
        if _freeing is None or not _freeing.is_alive():
            _freeing = threading.Thread(target=_free_unused, name="mendflow-freeing", daemon=True)
            _freeing.start()


def give_away(value: T) -> T:
    """Notes that a value was just decoded, and that its maker keeps no part of it. One taker then needs no copy."""
    hold(value)
    _given_away.add(id(value))
    return value


def take(value: object) -> bool:
    """Whether the value was given away, and is the caller's own from now on."""
    with _lock:
        is_given = id(value) in _given_away
        _given_away.discard(id(value))
    return is_given


def _free_unused() -> None:
    global _freeing
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        for key in list(held):
            if _references(held[key]) == _UNUSED:
                _given_away.discard(key)
                _with_rests(_take_apart([held.pop(key)[0]]))
            elif time.monotonic() - held[key][1] > _LONGEST_HELD:
                _given_away.discard(key)
                del held[key]
        with _lock:
            if not held:
                _freeing = None
                return


def _references(entry: tuple[Any, float]) -> int:
    return sys.getrefcount(entry[0])


_UNUSED = _references(([], 0))


def _with_rests(work: Iterator[None]) -> None:
    """Freeing is never urgent, so it leaves the interpreter lock to other threads for half of the time."""
    until = time.monotonic() + _TURN
    for _ in work:
        if time.monotonic() > until:
            time.sleep(_TURN)
            until = time.monotonic() + _TURN


def _take_apart(unused: list[Any]) -> Iterator[None]:
    """Empties these values a bit at a time, and likewise each bulky part that nothing else refers to."""
    while unused:
        whole = unused.pop()
        while type(whole) is list and len(whole) > _FREED_SINGLY:
            del whole[-_FREED_AT_ONCE:]
            yield
        while type(whole) is dict and len(whole) > _FREED_SINGLY:
            for _ in range(_FREED_AT_ONCE):
                whole.popitem()
            yield
        while type(whole) in (list, dict) and whole:
            entry = whole.pop() if type(whole) is list else whole.popitem()[1], 0.0
            if _references(entry) == _UNUSED and is_bulky(entry[0]):
                unused.append(entry[0])
            yield
