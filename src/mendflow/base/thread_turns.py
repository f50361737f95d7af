"""Lets one thread at a time work on bulky values.

Threads that are busy at once pass the interpreter lock to each other, and the event loop hardly ever gets it. They gain
nothing by that, as only one of them can run Python.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_TURN = 0.02  # seconds, like the next two
_HANDING_OVER = 0.0001  # in which the next thread wakes
_LONGEST_WAIT = 1  # the turn may be held by a user's slow validator, or by a thread that a fork has left behind


class _Own(threading.local):
    until = math.inf  # when this thread's turn ends, if it has the turn


_turn, _own = threading.Lock(), _Own()


async def in_turn(work: Callable[..., T], *arguments: Any) -> T:
    """Like `asyncio.to_thread`. Work that has waited too long for a turn goes on without one."""

    def call() -> T:
        _take()
        try:
            return work(*arguments)
        finally:
            _leave()

    return await asyncio.to_thread(call)


def give_way() -> None:
    """Lets the next thread work if this one's turn is over, so that a short job need not wait for a long one."""
    if time.monotonic() > _own.until:
        _leave()
        time.sleep(_HANDING_OVER)
        _take()


def _take() -> None:
    if _turn.acquire(timeout=_LONGEST_WAIT):
        _own.until = time.monotonic() + _TURN


def _leave() -> None:
    if _own.until != math.inf:
        _own.until = math.inf
        _turn.release()
