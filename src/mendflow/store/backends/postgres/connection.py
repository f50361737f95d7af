"""One connection, with a pipeline. Statements are queued, and only one whose rows are needed costs a round trip."""

import contextlib
import functools
import itertools
import logging
import math
import re
import select
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict, timeout_from_conninfo
from psycopg.errors import LockNotAvailable
from psycopg.pq.abc import PGconn
from psycopg.types.numeric import Int8BinaryDumper, NumericBinaryLoader

from mendflow.base.errors import Refused
from mendflow.base.forking import keep_from_children
from mendflow.base.steady_clock import elapsed
from mendflow.store.backends.postgres import merging
from mendflow.store.database import StoreError

log = logging.getLogger("mendflow.store")

_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_MOST_PREPARED = 500
_FULL_SECONDS = 60
_AS_THEY_ARE = frozenset({int, float, bytes, bytearray, type(None)})
_OUTAGES = ("08", "25", "28", "3D", "53", "55", "57", "58", "XX")  # classes of SQLSTATE that no one statement causes
CONFLICTS = (psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected)


class ServerUrl:
    """A parsed `postgresql://` URL, which keeps its password out of every message."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            given = None
        # What follows a bare @ or / in a password would be taken for the host or the database, and quoted as such.
        if given is None or any("@" in str(given.get(part, "")) for part in ("host", "port", "dbname")):
            raise Refused(
                "The store's URL must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
                " with any @, / or % in the password written as %40, %2F or %25"
            )
        self.options: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}
        host, port, database = (given.get(part, "") for part in ("host", "port", "dbname"))
        self.name = f"postgresql://{host}{port and f':{port}'}/{database}"
        self._full_until = -math.inf

    @property
    def seems_full(self) -> bool:
        """Whether a pooler has lately had no session to give. Asking it again would mean another long wait."""
        return elapsed() < self._full_until

    def connect(self, name: str) -> psycopg.Connection[Any]:
        """Opens a new session, with no settings applied yet."""
        options: dict[str, Any] = self.options | {"application_name": name}
        try:
            session = psycopg.connect(**options, autocommit=True, prepare_threshold=2, cursor_factory=psycopg.RawCursor)
            if _answers_within(seconds := timeout_from_conninfo(options), session.pgconn):
                self._full_until = -math.inf
                return session
        except psycopg.Error as error:
            raise self.outage(error) from None
        session.close()
        self._full_until = elapsed() + _FULL_SECONDS
        silence = self.outage(
            f"{self.name} accepted a connection, but gave it no session within {seconds}s."
            " If that is a pooler, its pool needs 8 sessions for each process and project"
        )
        log.warning("%s", silence)  # the work may go on over another connection, and then nobody else would say why
        raise silence

    def outage(self, error: object) -> StoreError:
        """Wraps a driver's error in a `StoreError`, with passwords masked."""
        text = " ".join(str(error).split())
        for secret in filter(None, map(self.options.get, ("password", "sslpassword"))):
            text = text.replace(secret, "***")
        return StoreError(f"The PostgreSQL store cannot be used: {text}")


def _answers_within(seconds: float, raw: PGconn) -> bool:
    """A pooler that is full lets a client in, and then keeps its first statement waiting for minutes."""
    raw.send_query(b"")
    (poll := select.poll()).register(raw.socket, select.POLLIN)
    while True:
        while raw.is_busy():
            if not poll.poll(seconds * 1000):
                return False
            raw.consume_input()
        if raw.get_result() is None:
            return True


class _Text(Loader):
    """PostgreSQL's text cannot hold NUL, so `_wire` escapes it, in a way that keeps the order."""

    format = pq.Format.BINARY

    def load(self, data: Any) -> str:
        text = str(data, "utf-8")
        return re.sub("\1(.)", lambda found: chr(ord(found[1]) - 1), text) if "\1" in text else text


class _Sum(NumericBinaryLoader):
    def load(self, data: Any) -> Any:
        number = super().load(data)
        return int(number) if number == int(number) else float(number)


def _wire(value: Any) -> Any:
    if isinstance(value, str):
        if not value.isascii():
            value.encode()  # so that a lone surrogate fails its own statement, and not the whole pipeline
        return value.replace("\1", "\1\2").replace("\0", "\1\1")
    return int(value) if type(value) is bool else value


@functools.lru_cache(1024)
def _numbered(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"'[^']*'|\?", lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql).encode()


class Connection:
    """A `Db` on PostgreSQL. Its methods block, so it is used in threads."""

    def __init__(self, server: ServerUrl, name: str, settings: Mapping[str, str]) -> None:
        self.merges = True  # whether neighbouring INSERTs are merged into one statement
        self._server = server
        self._queue: list[merging.Statement] = []
        self._has_written = False  # since the last `roll_back`
        self._read_ahead: dict[str, list[Any]] = {}
        self.session = keep_from_children(server.connect(name))
        self.session.prepared_max = _MOST_PREPARED
        self.session.adapters.register_dumper(int, Int8BinaryDumper)  # one type, so that a statement is prepared once
        self.session.adapters.register_loader("text", _Text)
        self.session.adapters.register_loader("numeric", _Sum)
        self._pipeline: psycopg.Pipeline | None = None
        self._leaving = contextlib.ExitStack()
        calls = ", ".join(["set_config(?, ?, false)"] * len(settings))
        self.rows(f"SELECT {calls}", [part for setting in settings.items() for part in setting])

    @property
    def closed(self) -> bool:
        """Whether the connection was closed or lost."""
        return self.session.closed

    def execute(self, sql: str, params: Sequence[Any] = ()) -> None:
        """Queues a statement. It is sent by the next `rows`, `row` or `flush`."""
        self._queue.append((sql, [value if type(value) in _AS_THEY_ARE else _wire(value) for value in params]))

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Queues the statement once for each row of parameters."""
        for row in rows:
            self.execute(sql, row)

    def rows(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        """Sends the queued statements and this query, and returns the query's rows."""
        if sql in self._read_ahead:
            return self._read_ahead[sql]
        self.execute(sql, params)
        cursor = self._exchange()
        return cursor.fetchall() if cursor.rownumber is not None else []

    stream = rows

    def read_ahead(self, sql: str) -> None:
        """Asks now, with what is queued, for rows that cannot change before the transaction ends."""
        self._read_ahead[sql] = self.rows(sql)

    def was_dropped(self) -> bool:
        """Whether an idle connection is closed. The server sends it nothing unasked but the news of its end."""
        if not self.closed:
            (poll := select.poll()).register(self.session.fileno(), select.POLLIN)
            if poll.poll(0):
                self.close()
        return self.closed

    def row(self, sql: str, params: Sequence[Any] = ()) -> Any:
        """Like `rows`, but returns the first row or None."""
        return next(iter(self.rows(sql, params)), None)

    def flush(self) -> None:
        """Sends the queued statements, and raises the first error among them."""
        if self._queue:
            self._exchange()

    def commit_alone(self) -> None:
        """Sends the queued statements as a transaction of their own. None may read what another of them changes."""
        if self.merges and (statement := merging.as_one(self._queue)):
            self._queue = [statement]
        else:
            self._queue = [("BEGIN", []), *self._queue, ("COMMIT", [])]
        self._exchange()

    def is_outage(self, error: Exception) -> bool:
        """Whether the database failed, rather than one statement."""
        return isinstance(error, (StoreError, LockNotAvailable, *CONFLICTS))

    def roll_back(self) -> None:
        """Drops the queued statements and rolls back the open transaction, if any."""
        self._queue.clear()
        self._read_ahead.clear()
        if not (self.closed or self._is_idle):  # after a ROLLBACK, psycopg prepares every statement again
            self.rows("ROLLBACK" if self._has_written else "COMMIT")
        self._has_written = False

    def close(self) -> None:
        """Disconnects without sending the queued statements."""
        self.session.close()
        with contextlib.suppress(psycopg.Error):
            self._leave_pipeline()

    def _exchange(self) -> psycopg.Cursor[Any]:
        """Sends what is queued in one round trip. Gives the last statement's cursor, or raises the first error.

        A lone statement goes without the pipeline, which would send it in two packets.
        """
        queue, self._queue = self._queue, []
        is_whole = self._is_idle and (len(queue) == 1 or queue[-1][0] == "COMMIT")
        errors: list[psycopg.Error] = []
        try:
            if len(queue) > 1 and self._pipeline is None:
                self._pipeline = self._leaving.enter_context(self.session.pipeline())
            for sql, values in merging.with_inserts_merged(queue) if self.merges else queue:
                is_query = sql.startswith("SELECT ")
                self._has_written |= not (is_query or sql.startswith(("BEGIN", "COMMIT")))
                prepare = None if values or is_query else False
                cursor = self.session.execute(_numbered(sql), values, prepare=prepare, binary=True)
        except psycopg.Error as error:  # an earlier statement's error, whose reply has already arrived
            errors.append(error)
        try:
            if is_whole:  # never within a transaction, as leaving sends a message that stops the server's timeouts
                self._leave_pipeline()
            elif self._pipeline is not None:
                self._pipeline.sync()
        except psycopg.Error as error:
            errors.append(error)
        if not errors:
            return cursor
        first = errors[0]
        is_lost = first.sqlstate is None and isinstance(first, psycopg.OperationalError)
        is_outage = (first.sqlstate or "").startswith(_OUTAGES) and not isinstance(first, LockNotAvailable)
        if self.closed or is_lost or is_outage:
            self.close()
            raise self._server.outage(first)
        raise first

    def _leave_pipeline(self) -> None:
        if self._pipeline is not None:
            self._pipeline = None
            self._leaving.close()

    @property
    def _is_idle(self) -> bool:
        return self.session.pgconn.transaction_status == pq.TransactionStatus.IDLE
