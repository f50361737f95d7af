"""Makes it safe for a forked child to open a SQLite store that its parent has open.

SQLite keeps a record of the locks that the process holds on each file. A child inherits the record but not the locks,
so its own connections would write unprotected until the inherited ones are closed. Closing those is safe only if none
was in use at the fork, so a fork waits for such a moment.
"""

import os
import sqlite3
import threading
import time
from pathlib import Path
from typing import Protocol
from weakref import WeakSet

_PATIENCE = 0.05  # for a quiet moment; then those who wait go first, as one long read may be the cause
_LOOK_AGAIN = 0.001


class Connection(Protocol):
    """What this module needs of a SQLite connection."""

    raw: sqlite3.Connection
    path: Path | None


connections: WeakSet[Connection] = WeakSet()
_gate = threading.Lock()
_users: set[object] = set()
_inherited: list[tuple[Connection, int | None]] = []  # each with the inode of its write-ahead log


def enter(user: object) -> None:
    """Keeps the process from forking until `leave`, which any thread may call."""
    with _gate:
        _users.add(user)


leave = _users.discard


def close_inherited(path: Path) -> None:
    """Closes the connections to that file that came from the parent. Call it before opening a new one."""
    for each in [each for each in _inherited if each[0].path == path.resolve()]:
        connection, log = each
        if _log_of(connection) not in (log, None):  # the last connection to close deletes whatever log is there
            raise OSError("this process was forked while it was open, and others have closed and opened it since")
        connection.raw.close()
        _inherited.remove(each)


def _log_of(connection: Connection) -> int | None:
    try:
        return Path(f"{connection.path}-wal").stat().st_ino
    except OSError:
        return None


def _before() -> None:
    while True:
        _gate.acquire()
        deadline = time.monotonic() + _PATIENCE
        while _users and time.monotonic() < deadline:
            time.sleep(_LOOK_AGAIN)
        if not _users:
            return
        _gate.release()
        time.sleep(_PATIENCE)


def _in_child() -> None:
    """Nothing is closed yet: another thread may have been inside SQLite, for a database of the application's."""
    _gate.release()
    _inherited.extend((each, _log_of(each)) for each in connections if each.path is not None)
    connections.clear()


os.register_at_fork(before=_before, after_in_parent=_gate.release, after_in_child=_in_child)
