"""Queries on PostgreSQL."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from decimal import Decimal
from functools import lru_cache
from itertools import cycle
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.types.json import set_json_loads

from mendflow.actions.databases.rows import Rows, blob, left_open
from mendflow.actions.failures import failed, unfit
from mendflow.actions.origins import Origin, blocked, public_address
from mendflow.actions.parameters import as_text
from mendflow.actions.services import Services
from mendflow.base.context import Context
from mendflow.base.errors import Failed
from mendflow.base.files import is_file
from mendflow.base.values import Json, LongNumber, decode

Connection = psycopg.AsyncConnection[Any]

_IDLE_SECONDS = 5
# Connection trouble, a deadlock or serialization failure, resources, a lock that is not free, a shutdown or cancel.
_PASSING = ("08", "40", "53", "55P03", "57", "58")
_TOKEN = re.compile(
    r"""
      (?<!\w)[eE]'(?:[^'\\]|\\.|'')*+' | '[^']*+' | "[^"]*+" | --[^\n]*+ | /\*.*?\*/
    | (?<![\w$])(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)
    | :: | (?<!\w):(?P<name>[^\W\d]\w*)
    """,
    re.VERBOSE | re.DOTALL,
)


class Postgres:
    def __init__(self, services: Services, is_named: Callable[[Origin, Context], bool]) -> None:
        self._services, self._is_named = services, is_named
        self._idle: defaultdict[str, dict[Connection, asyncio.TimerHandle]] = defaultdict(dict)

    async def execute(self, url: str, query: str, batch: list[dict[str, Json]], context: Context) -> Json:
        try:
            settings = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        except psycopg.Error:  # its message may quote the password
            raise unfit("the url is not a valid PostgreSQL URL; percent-encode special characters in it") from None
        numbered, names = _numbered(query)
        if missing := [name for params in batch for name in names if name not in params]:
            raise unfit(f"the query has :{missing[0]}, but params does not")
        bound = [[_bound(name, params[name]) for name in names] for params in batch]
        settings |= await self._allowed_addresses(url, settings, context)
        return await self._execute(url, await self._connection(url, settings), numbered, bound)

    async def close(self) -> None:
        for url, idle in self._idle.items():
            for connection in list(idle):
                self._drop(url, connection)

    async def _allowed_addresses(self, url: str, settings: dict[str, str], context: Context) -> dict[str, str]:
        if url in self._services.vault.current():
            return {}
        hosts = (settings.get("hostaddr") or settings.get("host", "")).split(",")
        addresses = []
        for host, port in zip(hosts, cycle(settings.get("port", "").split(","))):
            local = not host or host.startswith(("/", "@"))  # a Unix socket
            name = "localhost" if local else f"[{host}]" if ":" in host else host.lower()
            origin = Origin(url.partition(":")[0], name, int(port) if port.isdecimal() else 5432)
            named = self._is_named(origin, context)
            if local and not named:
                raise blocked(origin)
            addresses.append(None if named else await public_address(origin))
        if not any(addresses):
            return {}
        given = settings.get("hostaddr", "," * len(hosts)).split(",")
        return {"hostaddr": ",".join(address or own for address, own in zip(addresses, given, strict=False))}

    async def _connection(self, url: str, settings: dict[str, Any]) -> Connection:
        while self._idle[url]:
            connection, timer = self._idle[url].popitem()
            timer.cancel()
            try:
                # Also shows that it is alive, before a query could be left in doubt on it.
                await connection.execute("DISCARD ALL")
            except BaseException as error:
                await connection.close()
                if not isinstance(error, psycopg.Error):
                    raise
            else:
                return connection
        defaults: dict[str, Any] = {"connect_timeout": "30", "application_name": "mendflow", "client_encoding": "utf8"}
        try:
            return await psycopg.AsyncConnection.connect(autocommit=True, prepare_threshold=None, **defaults | settings)
        except psycopg.Error as error:
            raise failed("ConnectionError", f"PostgreSQL: {' '.join(str(error).split())}", retryable=True) from None

    async def _execute(self, url: str, connection: Connection, query: str, bound: list[list[Any]]) -> Json:
        rows = Rows(self._services.payload_limit)
        try:
            cursor = psycopg.AsyncRawCursor(connection)
            set_json_loads(decode, cursor)  # the default rounds long numbers
            async with connection.transaction() if len(bound) > 1 else nullcontext():
                for values in bound:
                    await cursor.execute(query, values or None)
                    while cursor.nextset():
                        pass
                    await _collect(cursor, rows)
            if connection.info.transaction_status != TransactionStatus.IDLE:
                raise left_open()
        except psycopg.Error as error:
            raise _failure(error, lost=connection.broken) from None
        finally:
            if connection.closed or connection.info.transaction_status != TransactionStatus.IDLE:
                await connection.close()
            else:
                timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._drop, url, connection)
                self._idle[url][connection] = timer
        return rows.output()

    def _drop(self, url: str, connection: Connection) -> None:
        self._idle[url].pop(connection).cancel()
        connection.pgconn.finish()


async def _collect(cursor: psycopg.AsyncRawCursor[Any], rows: Rows) -> None:
    if not cursor.description:
        rows.add((), (), cursor.rowcount)
        return
    columns = [column.name for column in cursor.description]
    try:
        while some := await cursor.fetchmany(1000):
            rows.add(columns, some)
    except (psycopg.DataError, ValueError) as error:  # such as the date `infinity`; the statement itself has run
        raise failed("SerializationError", f"the result has no JSON form: {error}", outcome_unknown=True) from None


@lru_cache(maxsize=256)
def _numbered(query: str) -> tuple[str, tuple[str, ...]]:
    """Turns each `:name` outside strings and comments into PostgreSQL's own `$1`."""
    names: dict[str, int] = {}

    def number(token: re.Match[str]) -> str:
        return f"${names.setdefault(token['name'], len(names) + 1)}" if token["name"] else token[0]

    return _TOKEN.sub(number, query), tuple(names)


def _bound(name: str, value: Json) -> Json:
    """A file is bytes, and a list of plain values or of files is an array. Any other map or list is JSON."""
    if is_file(value):
        return blob(name, value)
    if isinstance(value, list) and (parts := [part for part in value if part is not None]):
        if all(map(is_file, parts)):
            return [part and blob(name, part) for part in value]
        if LongNumber in (kinds := set(map(type, parts))) and kinds <= {LongNumber, float, int}:
            return [None if part is None else Decimal(repr(part)) for part in value]  # an array has one type
    if type(value) is LongNumber:
        return Decimal(value.text)
    nested = isinstance(value, list) and any(isinstance(part, dict | list) for part in value)
    return as_text(value) if nested or isinstance(value, dict) else value


def _failure(error: psycopg.Error, *, lost: bool) -> Failed:
    code, diagnosis = error.sqlstate or "", error.diag
    message = f"PostgreSQL: {diagnosis.message_primary or error}"
    details = {"code": code or None, "detail": diagnosis.message_detail, "constraint": diagnosis.constraint_name}
    if lost or code.startswith(_PASSING):
        return failed("ConnectionError", message, retryable=True, details=details, outcome_unknown=lost)
    return failed("DuplicateDataError" if code == "23505" else "DataError", message, details=details)
