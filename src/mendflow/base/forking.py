"""What a forked child must not keep: Mendflow's sockets and pipes, and signal handlers that only the parent obeys."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar
from weakref import WeakSet

from mendflow.base.context import current

_DEFAULT_HANDLERS: dict[int, Callable[..., object] | signal.Handlers] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class File(Protocol):
    """An object with a file descriptor. Once it is closed, `fileno` gives -1 or raises."""

    def fileno(self) -> int:
        """The file descriptor."""


F = TypeVar("F", bound=File)

_private: WeakSet[File] = WeakSet()
_masks: dict[int, set[int | signal.Signals]] = {}  # of each thread that is forking


def keep_from_children(file: F) -> F:
    """Makes forked children close this file, and returns the file."""
    _private.add(file)
    return file


def _before() -> None:
    """A signal that reached the child before its handlers were reset would be lost, and a `Pool` would hang."""
    _masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, _DEFAULT_HANDLERS)


def _unblock() -> None:
    if (mask := _masks.pop(threading.get_ident(), None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _in_child() -> None:
    try:
        for number, default in _DEFAULT_HANDLERS.items():
            is_ours = getattr(signal.getsignal(number), "__module__", "").startswith("mendflow.")
            if is_ours or (current.get(None) is not None and callable(signal.getsignal(number))):
                signal.signal(number, default)
                signal.set_wakeup_fd(-1)
        _close_private_files()
    finally:
        _unblock()


def _close_private_files() -> None:
    """Each number stays taken, as the object that owns it may yet close it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for file in list(_private):
        with suppress(Exception):  # it was closed, and each kind of file says so in its own way
            os.dup2(nothing, file.fileno(), inheritable=False)
    _private.clear()
    os.close(nothing)


os.register_at_fork(before=_before, after_in_parent=_unblock, after_in_child=_in_child)
