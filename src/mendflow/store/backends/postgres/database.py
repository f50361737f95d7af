"""Transactions, reads, owners and the clock on PostgreSQL. `store/locking.py` says which locks a write takes."""

import asyncio
import contextlib
import functools
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from mendflow.base.errors import Refused
from mendflow.base.steady_clock import SteadyClock, elapsed
from mendflow.base.values import align_ids
from mendflow.definition.units import duration
from mendflow.store.backends.postgres import pooler, schema
from mendflow.store.backends.postgres.connection import Connection, ServerUrl
from mendflow.store.backends.postgres.presence import CHANNEL, OWNER_KEY, Presence
from mendflow.store.backends.postgres.transactions import PATIENCE_MS, ReplyLost, Transactions
from mendflow.store.database import Db, Locks, StoreError

T = TypeVar("T")

_READERS = 4
_OLDEST_SERVER = 140000  # for idle_session_timeout
_TYPES = {"TEXT": 'TEXT COLLATE "C"', "INTEGER": "BIGINT", "REAL": "DOUBLE PRECISION", "BLOB": "BYTEA"}
# Every query has an index. A plan made while a table was empty must still use it once the table is large.
_PLANNING = {"enable_seqscan": "off", "enable_bitmapscan": "off", "jit": "off"}
_SESSION = _PLANNING | {"search_path": schema.SCHEMA, "default_transaction_isolation": "read committed"}
# The server's own timeout misses a process that stopped halfway through sending a batch.
_END_STALLED_WRITERS = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND usename = user"
    " AND application_name = 'mendflow writer' AND wait_event IN ('ClientRead', 'ClientWrite')"
    " AND xact_start IS NOT NULL AND state_change < clock_timestamp() - make_interval(secs => ?)"
)
_ANY_OWNER = (
    "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE datname = current_database()"
    " AND application_name = 'mendflow owner' AND locktype = 'advisory'"
)


def _lease() -> float:
    try:
        seconds = duration(os.environ.get("MENDFLOW_LEASE") or 30)
    except ValueError as error:
        raise Refused(f"MENDFLOW_LEASE: {error}") from None
    if not 1 <= seconds <= 600:
        raise Refused("MENDFLOW_LEASE must lie between 1s and 10m")
    return seconds


class Postgres:
    """A `Database` on PostgreSQL, with small pools of writing and of reading connections."""

    shared = True
    reprieve = 3.0
    blind_writers = 2

    def __init__(self, url: str) -> None:
        self.lease = _lease()  # how long an owner may be silent before its runs are taken over
        self.on_notice: list[Callable[[str], object]] = []  # called in another thread
        self._server = ServerUrl(url)
        self.name = self._server.name
        self.clock = SteadyClock()
        self._writers: list[Transactions] = []
        self._idle_writers: dict[bool, list[Transactions]] = {False: [], True: []}  # by whether they are blind
        self._readers: list[Connection] = []
        self._owners: dict[str, Presence] = {}
        self._write_threads = ThreadPoolExecutor(1 + self.blind_writers, "mendflow-commit")
        self._read_threads = ThreadPoolExecutor(_READERS, "mendflow-read")
        self._lone_read_thread = ThreadPoolExecutor(1, "mendflow-read")  # needs no more than one session
        self._heavy_reads = asyncio.Semaphore(_READERS // 2)  # so that lists never hold up runs

    @classmethod
    async def open(cls, url: str) -> Self:
        """Connects, checks the server's version and encoding, and creates this backend's own tables if needed."""
        database = cls(url)
        try:
            await database._in(database._read_threads, lambda: pooler.refuse_transaction_mode(database._server))
            await database.read(database._inspect, False)
        except BaseException:
            await database.close()
            raise
        return database

    def now(self) -> float:
        """The server's time, estimated without a round trip."""
        return elapsed() + (self.clock.offset or 0)

    def translate(self, ddl: str) -> str:
        """Rewrites a migration's SQLite column types as PostgreSQL's."""
        return re.sub(rf"\b({'|'.join(_TYPES)})\b| WITHOUT ROWID", lambda found: _TYPES.get(found[0], ""), ddl)

    def migrating(self, db: Db, tables: Callable[[int], list[str]]) -> contextlib.AbstractContextManager[None]:
        """Sees to the store's schema, and to the tables that only this backend has."""
        return schema.migrating(db, tables)

    async def transact(self, work: Callable[[Db], T], locks: Locks | None = None) -> T:
        """Runs `work` in a thread, under these locks, and commits it."""
        return await self._in(self._write_threads, lambda: self._transact(work, locks))

    async def read(self, query: Callable[[Db], T], heavy: bool) -> T:
        """Runs `query` on one snapshot, in a thread. Heavy queries may use only half of the readers."""
        async with self._heavy_reads if heavy else contextlib.nullcontext():
            return await self._session(query, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    async def glance(self, query: Callable[[Db], T]) -> T:
        """Runs `query` in a thread, with no transaction around it, and so with one round trip for each statement."""
        return await self._session(query, None)

    async def aside(self, work: Callable[[Db], T]) -> T:
        """Commits `work` without a lock or a sync to disk. It is for hints between processes, which may be
        lost."""
        return await self._session(work, "BEGIN ISOLATION LEVEL READ COMMITTED")

    async def announce(self, text: str) -> None:
        """Sends `text` with NOTIFY to every process that holds an owner's lock."""
        await self.aside(lambda db: db.execute("SELECT pg_notify(?, ?)", (CHANNEL, text)))

    async def backup(self, target: Path) -> None:
        """Always refuses, and names the `pg_dump` command to use."""
        raise Refused(
            "The store is in PostgreSQL, which has its own tool for this. It is safe while Mendflow runs:"
            f' pg_dump --format=custom --file={target} "$MENDFLOW_STORE"',
            code="FAILED_PRECONDITION",
        )

    async def hold(self, owner: str) -> None:
        """Takes the owner's advisory lock, on a connection of its own that sends heartbeats."""
        connect = functools.partial(self._connect, "owner", idle_session_timeout=f"{self.lease * 1000:.0f}")
        every = min(self.lease / 6, self.reprieve / 3)  # a reset that only the server saw is noticed at the next beat
        self._owners[owner] = await asyncio.to_thread(Presence, owner, connect, every, self._beat, self._hear)

    async def let_go(self, owner: str) -> None:
        """Releases the owner's lock."""
        if presence := self._owners.pop(owner, None):
            await asyncio.to_thread(presence.close)

    async def is_held(self, owner: str) -> bool:
        """Whether the owner's lock is taken. Also true while this process has just lost its own connection."""
        query = f"SELECT pg_try_advisory_xact_lock_shared({OWNER_KEY})"
        free = await self.glance(lambda db: db.row(query, (owner,))[0])
        return not free or any(presence.unsure for presence in self._owners.values())

    def has_lost(self, owner: str) -> bool:
        """Whether the connection that held the owner's lock is gone, and no other has the lock yet."""
        return (presence := self._owners.get(owner)) is not None and presence.is_lost

    def is_in_use(self, db: Db) -> bool:
        """Whether any owner's connection to this database holds its lock."""
        return db.row(_ANY_OWNER) is not None

    async def close(self) -> None:
        """Releases every owner's lock and closes all connections."""
        for owner in list(self._owners):
            await self.let_go(owner)
        with ThreadPoolExecutor(1, "mendflow-close") as thread:
            await self._in(thread, self._disconnect)

    def _in(self, threads: ThreadPoolExecutor, call: Callable[[], T]) -> asyncio.Future[T]:
        try:
            return asyncio.get_running_loop().run_in_executor(threads, call)
        except RuntimeError:
            raise StoreError("The store is closed") from None

    def _connect(self, role: str, **settings: str) -> Connection:
        return Connection(self._server, f"mendflow {role}", _SESSION | settings)

    def _inspect(self, db: Db) -> None:
        version, encoding = db.row(
            "SELECT current_setting('server_version_num')::int, current_setting('server_encoding')"
        )
        if version < _OLDEST_SERVER or encoding not in ("UTF8", "SQL_ASCII"):
            raise Refused(
                f"The store needs PostgreSQL 14 or later and a UTF8 database; this is {version // 10000}, in {encoding}"
            )
        self._set_clock(db)
        schema.refuse_two_stores(db)

    def _set_clock(self, db: Db) -> None:
        """Adjusts the estimate of the server's clock, but only by as much as the round trip proves it wrong."""
        before = elapsed()
        (theirs,) = db.row("SELECT extract(epoch FROM clock_timestamp())::float8")
        self.clock.follow(min(max(self.clock.offset or 0, theirs - elapsed()), theirs - before), before)
        align_ids(self.now())

    def _beat(self, db: Db) -> None:
        self._set_clock(db)
        db.rows(_END_STALLED_WRITERS, (self.lease / 2,))

    def _hear(self, text: str) -> None:
        for listener in self.on_notice:
            listener(text)

    def _session(self, work: Callable[[Db], T], begin: str | None) -> asyncio.Future[T]:
        def attempt(db: Connection) -> T:
            try:
                if begin is None:
                    return work(db)
                db.execute(begin)
                result = work(db)
                db.rows("COMMIT")
                return result
            finally:
                with contextlib.suppress(StoreError):
                    db.roll_back()
                if not db.closed:
                    self._readers.append(db)

        def on_any_connection() -> T:
            while True:
                try:
                    db = self._readers.pop()
                except IndexError:
                    return attempt(self._connect("reader", synchronous_commit="off", **self._patience(1)))
                with contextlib.suppress(StoreError):  # the server may have restarted since it was last used
                    return attempt(db)

        return self._in(self._lone_read_thread if self._server.seems_full else self._read_threads, on_any_connection)

    def _patience(self, leases: float) -> dict[str, str]:
        return {"idle_in_transaction_session_timeout": f"{self.lease * leases * 1000:.0f}"}

    def _connect_for_writing(self, is_blind: bool) -> Connection:
        # A blind commit can meet a row that a frozen process holds, and all the runs in it would wait.
        lock_timeout = str(PATIENCE_MS if is_blind else 0)
        db = self._connect("writer", lock_timeout=lock_timeout, statement_timeout="0", **self._patience(0.5))
        db.rows(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        if is_blind:  # its few statements find their rows by key, so one plan serves each for good
            db.rows("SET plan_cache_mode = force_generic_plan")
            db.session.prepare_threshold = 0
        return db

    def _transact(self, work: Callable[[Db], T], locks: Locks | None) -> T:
        idle = self._idle_writers[is_blind := locks == {}]
        try:
            writer = idle.pop()
        except IndexError:
            self._writers.append(writer := Transactions(functools.partial(self._connect_for_writing, is_blind)))

        def has_landed() -> bool:
            answer = writer.has_landed()
            idle.append(writer)
            return answer

        is_free = True
        try:
            if is_blind and not writer.is_connected and self._server.seems_full:
                raise StoreError("The pooler is full")  # the connection for work with locks commits it instead
            return writer.run(work, locks)
        except ReplyLost as error:
            is_free = False  # another commit would overwrite the only sign of this one
            landed = functools.partial(self._in, self._write_threads, has_landed)
            raise StoreError(str(error), fate_unknown=True, landed=landed) from None
        finally:
            if is_free:  # one that could not connect is tried last
                idle.insert(len(idle) if writer.is_connected else 0, writer)

    def _disconnect(self) -> None:
        for threads in (self._read_threads, self._lone_read_thread, self._write_threads):
            threads.shutdown()
        for writer in self._writers:
            writer.close()
        for db in self._readers:
            db.close()
