"""SQLite in WAL mode with `synchronous=FULL`."""

import asyncio
import contextlib
import math
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from mendflow.base.errors import Refused
from mendflow.base.steady_clock import SteadyClock
from mendflow.base.thread_turns import in_turn
from mendflow.store import heavy_reads
from mendflow.store.backends import backup_files, sqlite_forks
from mendflow.store.backends.locks import FileLock
from mendflow.store.backends.sqlite_connection import BUSY_SECONDS, FAULTS, Connection
from mendflow.store.database import Db, Locks, ReadOnly, StoreError
from mendflow.store.queries import restores

T = TypeVar("T")

# A hop to a thread costs as much as a commit on a fast disk, so commits stay on the event loop while they are quick.
_QUICK_COMMIT = 0.003
_LONG_WORK = 0.015  # seconds; a transaction that took as long has much to sync
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "fullfsync=ON", "cache_size=-16000", "wal_autocheckpoint=2000")
# Small commits are checkpointed early so that the log file is reused: a sync is slower while a file grows.
_COMMITS_TO_A_CHECKPOINT = 200
_LOCK_SECONDS = 2.5  # so that a caller is refused within 3 seconds
_LOOK_AGAIN = 0.02
_LOCKED = "another process holds its write lock"


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}-{suffix}")


async def _connect_for_writing(path: Path) -> Connection:
    if not path.exists():  # closing a file that is open elsewhere in this process would free SQLite's locks
        path.touch(0o600)
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return _configured(path)
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() >= deadline:
                raise
        await asyncio.sleep(_LOOK_AGAIN)


def _configured(path: Path) -> Connection:
    with contextlib.ExitStack() as leaving, contextlib.ExitStack() as unless_configured:
        sqlite_forks.enter(user := object())
        leaving.callback(sqlite_forks.leave, user)
        unless_configured.callback((connection := Connection(path)).raw.close)
        for pragma in ("busy_timeout=0", *_PRAGMAS):  # SQLite's own wait for a lock would stop the event loop
            connection.rows(f"PRAGMA {pragma}")
        unless_configured.pop_all()
    return connection


def _is_busy(error: sqlite3.OperationalError) -> bool:
    return error.sqlite_errorname.startswith("SQLITE_BUSY")


def _is_locked(owners_file: Path) -> bool:
    """Whether its owner is alive. A dead owner's file is removed."""
    with contextlib.closing(FileLock(owners_file)) as lock:
        if free := lock.try_acquire(shared=True):
            owners_file.unlink(missing_ok=True)
        return not free


class Sqlite:
    """A `Database` on a SQLite file or in memory. Create one with `open` or `in_memory`."""

    reprieve = 0.0
    blind_writers = 0

    def __init__(self, path: Path | None, writing: Connection, write_lock: FileLock | None) -> None:
        self.path = path
        self.name = str(path.absolute()) if path else "memory"
        self.shared = path is not None
        self.read_only_because: str | None = None
        self._writing, self._write_lock = writing, write_lock
        self._thread = ThreadPoolExecutor(1, "mendflow-commit")
        self._slow_in_a_row = 0
        self._commits = 0
        self.clock = SteadyClock()
        self._locked_out_at = -math.inf
        self._owners: dict[str, FileLock] = {}
        self._readers: list[Connection] = []
        if path is not None:
            self._owners_folder = _beside(path, "owners")

    @classmethod
    def in_memory(cls, image: bytes | None) -> Self:
        """A private store, which begins as a copy of `image`."""
        connection = Connection(None)
        if image is not None:
            connection.raw.deserialize(image)
        return cls(None, connection, None)

    @classmethod
    async def open(cls, path: Path) -> Self:
        """Opens or creates the file. An existing store opens without the write lock, so it can always be read."""
        try:
            with contextlib.ExitStack() as unless_opened:
                sqlite_forks.close_inherited(path)
                _beside(path, "owners").mkdir(0o700, parents=True, exist_ok=True)
                # SQLite before 3.51.3 can corrupt its log when two connections write or checkpoint at once.
                unless_opened.callback((lock := FileLock(_beside(path, "lock"))).close)
                is_new = not path.exists() or not path.stat().st_size
                is_backup = not is_new and backup_files.is_unopened(path)
                if (is_new or is_backup) and not await lock.acquire(BUSY_SECONDS):
                    raise TimeoutError(_LOCKED)
                if is_backup:
                    backup_files.adopt(path)
                connection = await _connect_for_writing(path)
                lock.release()
                unless_opened.pop_all()
        except (sqlite3.DatabaseError, OSError) as error:
            raise StoreError(f"The store {path} cannot be opened: {error}") from error
        return cls(path, connection, lock)

    def image(self) -> bytes:
        """The whole database as bytes, from which `in_memory` can start."""
        return self._writing.raw.serialize()

    @property
    def now(self) -> Callable[[], float]:
        """Gives this machine's time, without brief jumps."""
        return self.clock.now

    def translate(self, ddl: str) -> str:
        """Returns the migration unchanged, since migrations are written for SQLite."""
        return ddl

    def migrating(self, db: Db, tables: Callable[[int], list[str]]) -> contextlib.AbstractContextManager[None]:
        """Does nothing, as a SQLite file needs only the migrations."""
        return contextlib.nullcontext()

    async def transact(self, work: Callable[[Db], T], locks: Locks | None = None) -> T:
        """Runs `work` under the write lock and commits it.

        Statements run on the event loop, because in a thread each would have to win the GIL back.
        """
        if self.read_only_because is not None:
            raise ReadOnly(self.read_only_because)
        lock, asked_at = self._write_lock, time.monotonic()
        if lock is not None and not lock.acquire_if_free() and not await lock.acquire(self._patience(asked_at)):
            raise self._locked_out()
        committing = False
        try:
            while not self._begin():  # a program that knows nothing of the file lock is writing
                if time.monotonic() >= asked_at + self._patience(asked_at):
                    raise self._locked_out()
                await asyncio.sleep(_LOOK_AGAIN)
            self._locked_out_at = -math.inf
            result = work(self._writing)
            self._writing.flush()
            committing = True
            is_quick = self._slow_in_a_row < 2 and time.monotonic() - asked_at < _LONG_WORK
            if is_quick or lock is None:  # a single slow commit is taken for a checkpoint
                self._commit()
            else:
                await asyncio.wrap_future(self._thread.submit(self._commit_in_thread))
        except FAULTS as error:
            if not self._writing.is_outage(error):
                raise
            full = getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")
            raise StoreError(f"The store cannot be written: {error}", fate_unknown=committing and not full) from error
        finally:
            self._writing.roll_back()
            sqlite_forks.leave(self)
            if lock is not None:
                lock.release()
        return result

    def _begin(self) -> bool:
        sqlite_forks.enter(self)
        try:
            self._writing.run("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            sqlite_forks.leave(self)
            if not _is_busy(error):
                raise
            return False
        return True

    def _patience(self, asked_at: float) -> float:
        """How long to wait for the write lock: only briefly just after a timeout, as queued work has waited too."""
        return _LOOK_AGAIN if asked_at - self._locked_out_at < 1 else _LOCK_SECONDS

    def _locked_out(self) -> StoreError:
        self._locked_out_at = time.monotonic()
        return StoreError(f"The store cannot be written: {_LOCKED}")

    def _commit_in_thread(self) -> None:
        try:
            self._commit()
        finally:
            sqlite_forks.leave(self)  # the event loop may be waiting to fork

    def _commit(self) -> None:
        began = time.perf_counter()
        self._writing.run("COMMIT")
        self._slow_in_a_row = self._slow_in_a_row + 1 if time.perf_counter() - began > _QUICK_COMMIT else 0
        self._commits += 1
        if self._commits % _COMMITS_TO_A_CHECKPOINT == 0:
            with contextlib.suppress(sqlite3.Error):  # the commit stands, and the log keeps what could not be moved
                self._writing.rows("PRAGMA wal_checkpoint")

    async def read(self, query: Callable[[Db], T], heavy: bool) -> T:
        """Runs `query` on one snapshot: in a thread if it is heavy and the store is a file, else on the event loop."""
        if not self.shared:
            return self._read(query)
        if heavy:
            return await asyncio.to_thread(self._read, query)
        with contextlib.suppress(heavy_reads.TooHeavy):
            return heavy_reads.on_event_loop(self._read, query)
        return await in_turn(self._read, query)

    async def glance(self, query: Callable[[Db], T]) -> T:
        """The same as a light `read`, as a snapshot costs nothing here."""
        return await self.read(query, False)

    def _read(self, query: Callable[[Db], T]) -> T:
        sqlite_forks.enter(user := object())
        try:
            if not self.shared:
                return query(self._writing)
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = Connection(self.path)
            try:
                connection.raw.execute("BEGIN")
                return query(connection)
            finally:
                connection.raw.rollback()
                self._readers.append(connection)
        except FAULTS as error:
            raise StoreError(f"The store cannot be read: {error}") from error
        finally:
            sqlite_forks.leave(user)

    async def backup(self, target: Path) -> None:
        """Writes a consistent copy to a new file, marked so that opening it counts as a restore."""

        def copy(db: Db) -> None:
            assert isinstance(db, Connection)
            with contextlib.closing((into := Connection(unfinished)).raw):
                db.raw.backup(into.raw)
                into.execute("BEGIN")
                restores.mark(into)  # in the file itself, so that it does not matter how it is put back
                into.execute(backup_files.LABEL)
                into.execute("COMMIT")

        if not self.shared:
            raise Refused("A store in memory keeps no definitions, so a copy of it could not go on")
        if target.exists():
            raise Refused(f"{target} exists already; name a new file", code="ALREADY_EXISTS")
        unfinished = target.with_name(f"{target.name}.partial")
        try:
            unfinished.touch(0o600, exist_ok=False)
        except OSError as error:
            culprit = unfinished if isinstance(error, FileExistsError) else target
            raise Refused(f"{culprit} cannot be written: {error.strerror}") from None
        try:
            await self.read(copy, True)
            unfinished.rename(target)
        finally:
            unfinished.unlink(missing_ok=True)

    async def hold(self, owner: str) -> None:
        """Creates and locks the owner's file, after removing the files of dead owners."""
        if not self.shared:
            return
        self._live_owners()
        unseen = self._owners_folder / f".{owner}"  # hidden until it is locked, or others would take the owner for dead
        self._owners[owner] = lock = FileLock(unseen)
        lock.try_acquire()
        unseen.rename(self._owners_folder / owner)

    async def let_go(self, owner: str) -> None:
        """Releases the owner's lock and removes its file."""
        if lock := self._owners.pop(owner, None):
            (self._owners_folder / owner).unlink(missing_ok=True)
            lock.close()

    async def is_held(self, owner: str) -> bool:
        """Whether a live process has locked the owner's file. A dead owner's file is removed."""
        return _is_locked(self._owners_folder / owner)

    def has_lost(self, owner: str) -> bool:
        """Always False: a file's lock lasts as long as its process."""
        return False

    def is_in_use(self, db: Db) -> bool:
        """Whether any owner's file is locked."""
        return self.shared and bool(self._live_owners())

    def _live_owners(self) -> list[Path]:
        return list(filter(_is_locked, self._owners_folder.glob("[!.]*")))

    async def close(self) -> None:
        """Closes every connection, under the write lock if that can be had."""
        self._thread.shutdown()
        if self._write_lock is not None:
            # The last connection to close checkpoints. If another process keeps the lock, this is not the last.
            await self._write_lock.acquire(self._patience(time.monotonic()))
        for connection in (*self._readers, self._writing):
            connection.raw.close()
        if self._write_lock is not None:
            self._write_lock.close()
