"""A read on SQLite begins on the event loop. One that then meets a bulky value begins again in a thread."""

import threading
from collections.abc import Callable
from typing import TypeVar

from mendflow.store.database import Db

T = TypeVar("T")

_thread = threading.local()


class TooHeavy(BaseException):
    """The read must begin again in a thread. It is no `Exception`, so that no query takes it for a failure."""


def on_event_loop(read: Callable[[Callable[[Db], T]], T], query: Callable[[Db], T]) -> T:
    """Calls `read(query)`, which may give up with `TooHeavy`."""
    _thread.may_leave = True
    try:
        return read(query)
    finally:
        _thread.may_leave = False


def leave_event_loop() -> None:
    """Gives up the present read if it is on the event loop. In a thread or a transaction, it does nothing."""
    if getattr(_thread, "may_leave", False):
        raise TooHeavy
