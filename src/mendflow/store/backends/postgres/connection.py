"""One connection in pipeline mode. Statements are queued, and only one whose rows are needed costs a round trip."""

import functools
import itertools
import re
import select
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Loader, Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import NumericBinaryLoader

from mendflow.base.errors import Refused
from mendflow.store.database import StoreError

_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_LONGEST_SILENCE_MS = 300_000
_MOST_PREPARED = 500
_ROWS_AT_ONCE = (64, 16, 4)  # few sizes, so that few statements are prepared
_BYTES_AT_ONCE = 2**26
_OUTAGES = ("08", "25", "28", "3D", "53", "55", "57", "58", "XX")  # classes of SQLSTATE that no one statement causes
_BYTEA = 17
_TYPES = {int: 20, bool: 20, float: 701, bytes: _BYTEA}  # the server works out the others
_PLAIN_INSERT = re.compile(r"(INSERT INTO [^?]* VALUES )(\(\?(?:, \?)*\))(?:, \2)*([^?]*)")
_Statement = tuple[str, list[bytes | None], list[int]]  # the SQL, its parameters and their types


class Address:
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

    def outage(self, error: object) -> StoreError:
        """Wraps a driver's error in a `StoreError`, with passwords masked."""
        text = " ".join(str(error).split())
        for secret in filter(None, map(self.options.get, ("password", "sslpassword"))):
            text = text.replace(secret, "***")
        return StoreError(f"The PostgreSQL store cannot be used: {text}")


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


def _wire(value: Any) -> bytes | None:
    if isinstance(value, str):
        return value.replace("\1", "\1\2").replace("\0", "\1\1").encode()
    if value is None or isinstance(value, bytes):
        return value
    return repr(+value).encode()


@functools.lru_cache(1024)
def _numbered(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"'[^']*'|\?", lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql).encode()


@functools.lru_cache(1024)
def _for_rows(sql: str, count: int) -> str | None:
    """Rewrites a plain INSERT to take `count` rows. Returns None for any other statement."""
    found = _PLAIN_INSERT.fullmatch(sql)
    return f"{found[1]}{', '.join([found[2]] * count)}{found[3]}" if found and "RETURNING" not in sql else None


class Connection:
    """A `Db` on PostgreSQL. Its methods block, so it is used in threads."""

    def __init__(self, address: Address, name: str, settings: Mapping[str, str]) -> None:
        self.merges = True  # whether neighbouring INSERTs are merged into one statement
        self._address = address
        self._queue: list[_Statement] = []
        self._prepared: dict[object, bytes] = {}
        self._names = (b"s%d" % number for number in itertools.count())
        options: dict[str, Any] = address.options | {"application_name": name}
        try:
            self._session = psycopg.connect(**options, autocommit=True)
        except psycopg.Error as error:
            raise address.outage(error) from None
        self._session.adapters.register_loader("text", _Text)
        self._session.adapters.register_loader("numeric", _Sum)
        self._loader = Transformer(self._session)
        self.raw = self._session.pgconn
        self.raw.enter_pipeline_mode()
        self.many("SELECT set_config(?, ?, false)", settings.items())
        self.flush()

    @property
    def closed(self) -> bool:
        """Whether the connection was closed or lost."""
        return self._session.closed

    def execute(self, sql: str, params: Sequence[Any] = ()) -> None:
        """Queues a statement. It is sent by the next `rows`, `row` or `flush`."""
        self._queue.append((sql, [_wire(value) for value in params], [_TYPES.get(type(value), 0) for value in params]))

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Queues the statement once for each row of parameters."""
        for row in rows:
            self.execute(sql, row)

    def rows(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        """Sends the queued statements and this query, and returns the query's rows."""
        self.execute(sql, params)
        result = self._exchange()
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)

    stream = rows

    def row(self, sql: str, params: Sequence[Any] = ()) -> Any:
        """Like `rows`, but returns the first row or None."""
        return next(iter(self.rows(sql, params)), None)

    def flush(self) -> None:
        """Sends the queued statements, and raises the first error among them."""
        if self._queue:
            self._exchange()

    def is_outage(self, error: Exception) -> bool:
        """Whether the database failed, rather than one statement."""
        return isinstance(error, StoreError)

    def roll_back(self) -> None:
        """Drops the queued statements and rolls back the open transaction, if any."""
        self._queue.clear()
        if not self.closed and self.raw.transaction_status != pq.TransactionStatus.IDLE:
            self.rows("ROLLBACK")

    def close(self) -> None:
        """Disconnects without sending the queued statements."""
        self._session.close()

    def _merged(self, queue: list[_Statement]) -> Iterator[_Statement]:
        for sql, group in itertools.groupby(queue, lambda statement: statement[0]):
            rows, done = list(group), 0
            for count in _ROWS_AT_ONCE if self.merges and len(rows) > 1 and _for_rows(sql, 1) else ():
                while len(some := rows[done : done + count]) == count:
                    values = [value for row in some for value in row[1]]
                    if sum(map(len, filter(None, values))) > _BYTES_AT_ONCE:
                        break
                    yield str(_for_rows(sql, count)), values, [kind for row in some for kind in row[2]]
                    done += count
            yield from rows[done:]

    def _exchange(self) -> Any:
        """Sends what is queued. Gives the last statement's result, or raises the first error."""
        queue, self._queue = self._queue, []
        try:
            preparing = self._send(self._merged(queue))
            results = list(self._receive())
        except psycopg.OperationalError as error:
            self.close()
            raise self._address.outage(error) from None
        for index, key in preparing.items():
            if index >= len(results) or results[index].status != pq.ExecStatus.COMMAND_OK:
                del self._prepared[key]
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                refusal = psycopg.errors.error_from_result(result)
                if refusal.sqlstate is None or refusal.sqlstate.startswith(_OUTAGES):
                    self.close()
                    raise self._address.outage(refusal)
                raise refusal
        return results[-1]

    def _send(self, statements: Iterable[_Statement]) -> dict[int, object]:
        """Sends the statements, preparing new ones. Returns each new one's cache key, by its position in the
        results."""
        raw, preparing = self.raw, dict[int, object]()
        for index, (sql, values, kinds) in enumerate(statements):
            formats = [int(kind == _BYTEA) for kind in kinds]
            types = () if _for_rows(sql, 1) else tuple(kinds)  # the server infers an INSERT's types from its columns
            name = self._prepared.get(key := (sql, types))
            if name is None and values and len(self._prepared) < _MOST_PREPARED:
                preparing[index + len(preparing)] = key
                self._prepared[key] = name = next(self._names)
                raw.send_prepare(name, _numbered(sql), types or None)
            if name is None:
                raw.send_query_params(_numbered(sql), values, types or None, formats, pq.Format.BINARY)
            else:
                raw.send_query_prepared(name, values, formats, pq.Format.BINARY)
        raw.pipeline_sync()
        return preparing

    def _receive(self) -> Iterator[Any]:
        raw = self.raw
        while raw.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        while True:
            while raw.is_busy():
                self._wait(select.POLLIN)
            if (result := raw.get_result()) is None:
                if raw.status == pq.ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection was lost")
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                return
            else:
                yield result

    def _wait(self, events: int) -> None:
        poll = select.poll()
        poll.register(self.raw.socket, events)
        if not poll.poll(_LONGEST_SILENCE_MS):
            raise psycopg.OperationalError("the server does not answer")
        self.raw.consume_input()
