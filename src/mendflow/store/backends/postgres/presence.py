"""An owner's sign of life: an advisory lock, on a connection that the server ends once it is silent for a lease."""

import contextlib
import logging
import select
import socket
import threading
import time
from collections.abc import Callable

import psycopg

from mendflow.store.backends.postgres.connection import Connection
from mendflow.store.database import StoreError

log = logging.getLogger("mendflow.store")

CHANNEL = "mendflow"
OWNER_KEY = "hashtextextended(?, 0)"
_RECONNECT_SECONDS = 0.2
_REPRIEVE_SECONDS = 5


class Presence:
    """Holds an owner's lock and sends heartbeats from its own thread, so a blocked event loop does not lose the
    lease."""

    def __init__(
        self,
        owner: str,
        connect: Callable[[], Connection],
        every: float,
        beat: Callable[[Connection], None],
        hear: Callable[[str], None],
    ) -> None:
        self._owner, self._connect, self._every, self._beat, self._hear = owner, connect, every, beat, hear
        self._unsure_until = 0.0
        self._connection = self._lock()
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._keep, name="mendflow-presence", daemon=True)
        self._thread.start()

    @property
    def unsure(self) -> bool:
        """Whether this owner was disconnected just now. Others may have been too, and need time to retake their
        locks."""
        return time.monotonic() < self._unsure_until

    @property
    def is_lost(self) -> bool:
        """Whether this owner is without its lock, and is trying to get it back."""
        return self._unsure_until == float("inf")

    def close(self) -> None:
        """Stops the heartbeats and releases the lock."""
        self._stop.send(b".")
        self._thread.join()
        with contextlib.suppress(StoreError):  # closing frees it too, but only a moment later
            self._connection.rows("SELECT pg_advisory_unlock_all() IS NULL")
        for each in (self._connection, self._stop, self._stopped):
            each.close()

    def _lock(self) -> Connection:
        connection = self._connect()
        # notifications that arrive during a heartbeat
        connection.session.add_notify_handler(lambda notice: self._hear(notice.payload))
        # One at a time: leaving a pipeline would stop the timeout by which the server ends a silent session.
        connection.rows(f"SELECT pg_advisory_lock({OWNER_KEY}) IS NULL", (self._owner,))
        connection.rows(f"LISTEN {CHANNEL}")
        return connection

    def _keep(self) -> None:
        while True:
            try:
                return self._attend()
            except (StoreError, psycopg.Error):
                log.warning("The connection to PostgreSQL was lost. Until it is back, others may take over these runs.")
            self._unsure_until = float("inf")
            self._connection.close()
            while self._connection.closed:
                if self._stopped_within(_RECONNECT_SECONDS):
                    return None
                with contextlib.suppress(StoreError, psycopg.Error):
                    self._connection = self._lock()
            self._unsure_until = time.monotonic() + _REPRIEVE_SECONDS

    def _attend(self) -> None:
        raw, due = self._connection.session.pgconn, time.monotonic() + self._every
        while not self._stopped_within(max(due - time.monotonic(), 0), raw.socket):
            raw.consume_input()
            if time.monotonic() >= due:
                self._beat(self._connection)
                due = time.monotonic() + self._every
            while notice := raw.notifies():
                self._hear(notice.extra.decode(errors="replace"))

    def _stopped_within(self, seconds: float, *unless_readable: int) -> bool:
        poll = select.poll()
        for descriptor in (self._stopped.fileno(), *unless_readable):
            poll.register(descriptor, select.POLLIN)
        return self._stopped.fileno() in dict(poll.poll(seconds * 1000))
