"""The database: its schema, the batching writer, and one file of queries per subject."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mendflow.base.errors import Refused
from mendflow.store.backends.moved import notice_of_move
from mendflow.store.backends.sqlite import Sqlite
from mendflow.store.database import Database, Db
from mendflow.store.migrate import migrate
from mendflow.store.writer import Writer

T = TypeVar("T")

MEMORY = ":memory:"

# A migrated, empty database to copy. Creating the tables would take half the time of a test or of a drill's fault.
_empty: bytes | None = None


def is_postgres(location: str) -> bool:
    """Whether the store's location is a PostgreSQL URL."""
    return location.startswith(("postgresql://", "postgres://"))


async def _connect(location: str, or_read_only: bool) -> Database:
    if is_postgres(location):
        try:
            from mendflow.store.backends.postgres import Postgres
        except ImportError as error:
            raise Refused(f"A PostgreSQL store needs `pip install 'mendflow[postgres]'` ({error})") from None
        return await Postgres.open(location)
    if "://" in location and not location.startswith("sqlite:///"):
        scheme = location.partition("://")[0]
        raise Refused(f"The store must be a file's path, a sqlite:/// URL or a postgresql:// URL, not {scheme}://")
    if location == MEMORY:
        return await _in_memory()
    if (moved := notice_of_move(path := Path(location.removeprefix("sqlite:///")))) and not or_read_only:
        raise Refused(moved, code="FAILED_PRECONDITION")
    database = await Sqlite.open(path)
    database.read_only_because = moved
    return database


async def _in_memory() -> Sqlite:
    global _empty
    database = Sqlite.in_memory(_empty)
    if _empty is None:
        await migrate(database)
        _empty = database.image()
    return database


class Store:
    """An open database. `read` runs a query on a snapshot, and `write` commits work through the batching writer."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.writer = Writer(database)
        self.write = self.writer.submit

    @classmethod
    async def open(cls, location: str, *, or_read_only: bool = False, may_upgrade: bool = True) -> "Store":
        """Connects and migrates. `location` is a `postgresql://` URL, or a SQLite file as a path or a `sqlite:///` URL.

        A file that was copied to PostgreSQL is refused, or with `or_read_only` is opened for reading only.
        """
        database = await _connect(location, or_read_only)
        try:
            await migrate(database, may_upgrade=may_upgrade)
            if is_postgres(location):
                from mendflow.store.backends.postgres import birthmark

                await birthmark.check(database)
        except BaseException:
            await database.close()
            raise
        return cls(database)

    async def read(self, query: Callable[[Db], T], *, heavy: bool = False) -> T:
        """Runs `query` on one snapshot. A heavy one stays off the event loop."""
        return await self.database.read(query, heavy)

    async def glance(self, query: Callable[[Db], T]) -> T:
        """Runs a light `query` whose statements need not share a snapshot, which saves a round trip."""
        return await self.database.glance(query)

    async def close(self) -> None:
        """Commits the pending writes and disconnects."""
        await self.writer.close()
        await self.database.close()
