"""Runs a statement on an application's own connection to PostgreSQL, inside whatever transaction that has open."""

import asyncio
import inspect
import itertools
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from mendflow.base.errors import Refused

T = TypeVar("T")

Params = Sequence[str | None]


class LentConnection:
    """A connection of psycopg, SQLAlchemy or Django. None of them is imported unless the application uses it."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        libraries = {kind.__module__.partition(".")[0] for kind in type(connection).__mro__}
        self._is_async = inspect.iscoroutinefunction(getattr(type(connection), "execute", None))
        self._is_django = "django" in libraries and hasattr(connection, "in_atomic_block")
        if self._is_django:
            self._value = self._of_django
        elif "sqlalchemy" in libraries and hasattr(connection, "scalar"):
            self._value = self._of_sqlalchemy
        elif "psycopg" in libraries and hasattr(connection, "commit"):
            self._value = self._of_async_psycopg if self._is_async else self._of_psycopg
        else:
            raise Refused(
                "`connection` must be psycopg's connection, SQLAlchemy's connection or session, or Django's"
                f" connection, and this is a {type(connection).__name__}"
            )

    async def value(self, sql: str, params: Params = ()) -> Any:
        """The first column of the statement's first row, or None."""
        if self._is_async:
            return await self._value(sql, params)
        return await self._blocking(partial(self._value, sql, params))

    async def _blocking(self, call: Callable[[], Any]) -> Any:
        if not self._is_django:
            return await asyncio.to_thread(call)
        from asgiref.sync import sync_to_async  # Django has a connection for each thread, and this finds the thread

        return await sync_to_async(call)()

    def _of_django(self, sql: str, params: Params) -> Any:
        with self._connection.cursor() as cursor:
            cursor.execute(sql.replace("?", "%s"), params)
            return _first(cursor.fetchone())

    def _of_sqlalchemy(self, sql: str, params: Params) -> Any:
        from sqlalchemy import text

        numbers = itertools.count()
        named = re.sub(r"\?", lambda _: f":p{next(numbers)}", sql)
        return self._connection.scalar(text(named), {f"p{number}": value for number, value in enumerate(params)})

    def _of_psycopg(self, sql: str, params: Params) -> Any:
        from psycopg import Cursor, rows

        with Cursor(self._connection, row_factory=rows.tuple_row) as cursor:
            return _first(cursor.execute(sql.replace("?", "%s").encode(), params).fetchone())

    async def _of_async_psycopg(self, sql: str, params: Params) -> Any:
        from psycopg import AsyncCursor, rows

        async with AsyncCursor(self._connection, row_factory=rows.tuple_row) as cursor:
            await cursor.execute(sql.replace("?", "%s").encode(), params)
            return _first(await cursor.fetchone())


class LentByThread(LentConnection):
    """Its statements run in the thread that lent it, which waits in `serve` meanwhile."""

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        if self._is_async:
            raise Refused("An async connection needs an engine that was opened with `async with`")
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    async def _blocking(self, call: Callable[[], Any]) -> Any:
        self._calls.put((call, done := Future[Any]()))
        return await asyncio.wrap_future(done)

    def serve(self, work: Future[T]) -> T:
        """Runs the statements that `work` asks for, and gives its result."""
        work.add_done_callback(lambda _: self._calls.put(None))
        try:
            for call, done in iter(self._calls.get, None):
                try:
                    done.set_result(call())
                except Exception as error:
                    done.set_exception(error)
            return work.result()
        finally:
            work.cancel()  # if this thread was interrupted


def _first(row: Sequence[Any] | None) -> Any:
    return None if row is None else row[0]
