"""The interface between the queries and a backend. Queries use `?` and the SQL that all backends share."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from mendflow.base.errors import Unavailable
from mendflow.base.steady_clock import SteadyClock

T = TypeVar("T")

NO_LIMIT = 2**62  # for `LIMIT`, where SQLite and PostgreSQL spell "all rows" differently
Locks = Mapping[str, bool]  # by name: whether it is exclusive, or else shared


class StoreError(Unavailable):
    """The database itself failed: a full disk, a lost connection. Nothing was written unless `fate_unknown`."""

    def __init__(
        self, message: str, *, fate_unknown: bool = False, landed: Callable[[], Awaitable[bool]] | None = None
    ) -> None:
        super().__init__(message)
        self.fate_unknown = fate_unknown
        self.landed = landed  # asks whether the commit took effect, once the database is back


class ReadOnly(StoreError):
    """The store was opened only for reading. That is no outage: whoever wrote is told, and nobody else."""


class Busy(Exception):
    """A transaction has given up waiting for locks that another holds. It has written nothing."""

    def __init__(self, names: Iterable[str] | None = None) -> None:
        super().__init__("Another transaction holds a lock that this one needs")
        self.names = None if names is None else frozenset(names)  # those that are still taken; None for a row's lock


class Db(Protocol):
    """A connection inside a transaction."""

    def execute(self, sql: str, params: Sequence[object] = ()) -> None:
        """Runs a statement whose rows are not needed."""

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Runs a statement once for each row of parameters."""

    def rows(self, sql: str, params: Sequence[object] = ()) -> list[Any]:
        """All rows of a query."""

    def stream(self, sql: str, params: Sequence[object] = ()) -> Iterable[Any]:
        """The rows of a query, read lazily where the backend can."""

    def row(self, sql: str, params: Sequence[object] = ()) -> Any:
        """The first row, or None."""

    def flush(self) -> None:
        """Sends the statements that `execute` and `many` may only have queued, and raises their errors."""

    def is_outage(self, error: Exception) -> bool:
        """Whether the database or the whole transaction failed, rather than one statement."""


class Database(Protocol):
    """What a backend provides: transactions, snapshots, a clock, and locks that show which processes are alive."""

    name: str  # for people; it holds no password
    reprieve: float  # grace period: the seconds for which a live owner may be without its lock
    blind_writers: int  # how many transactions without locks may run beside the others; 0 if all run one at a time

    @property
    def shared(self) -> bool:
        """Whether other processes can change it."""

    @property
    def clock(self) -> SteadyClock:
        """What `now` goes by."""

    @property
    def now(self) -> Callable[[], float]:
        """The clock that all who share the database go by."""

    async def transact(self, work: Callable[[Db], T], locks: Locks | None = None) -> T:
        """Runs `work` and commits durably. It holds these locks, or by default the lock of the whole store.

        Raises `StoreError`, or what `work` raised. With locks it waits only briefly for them, and raises `Busy`.
        """

    async def read(self, query: Callable[[Db], T], heavy: bool) -> T:
        """Runs `query` on one snapshot. A heavy one stays off the event loop."""

    async def glance(self, query: Callable[[Db], T]) -> T:
        """Runs a light `query` whose statements need not share a snapshot, which saves a round trip."""

    def translate(self, ddl: str) -> str:
        """Rewrites a migration's SQL for this backend."""

    def migrating(self, db: Db, tables: Callable[[int], list[str]]) -> AbstractContextManager[None]:
        """Surrounds the migrations with what only this backend needs. `tables` lists the tables of a format."""

    async def backup(self, target: Path) -> None:
        """Copies it, as of one moment, into a new file."""

    async def hold(self, owner: str) -> None:
        """Takes the lock that shows `owner` to be alive. It lasts until `let_go` or the end of this process."""

    async def let_go(self, owner: str) -> None:
        """Releases the lock that `hold` took."""

    async def is_held(self, owner: str) -> bool:
        """Whether some live process holds the owner's lock."""

    def has_lost(self, owner: str) -> bool:
        """Whether this process is without a lock that `hold` took, so that others take it for dead."""

    def is_in_use(self, db: Db) -> bool:
        """Whether any owner's lock is held, as it is even by an idle server."""

    async def close(self) -> None:
        """Closes all connections."""


def marks(values: Sized) -> str:
    """The placeholders of these values, as in `?, ?, ?`. For no values it is `NULL`, which `IN` never matches."""
    return ", ".join("?" * len(values)) or "NULL"


def where(**conditions: object) -> tuple[str, list[object]]:
    """`a=1, b__gt=2, c=None` gives `a = ? AND b > ?` and its parameters."""
    operators = {"": "=", "lt": "<", "gt": ">", "ge": ">="}
    given = [(*name.partition("__"), value) for name, value in conditions.items() if value is not None]
    sql = " AND ".join(f"{column} {operators[operator]} ?" for column, _, operator, _ in given)
    return sql, [value for *_, value in given]
