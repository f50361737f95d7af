"""One writing connection: its locks, its retries, and the fate of a commit whose reply was lost."""

import contextlib
import zlib
from collections.abc import Callable
from typing import TypeVar

import psycopg
from psycopg.errors import CardinalityViolation, ForeignKeyViolation, LockNotAvailable

from mendflow.base.values import new_id
from mendflow.store.backends.postgres.connection import CONFLICTS, Connection
from mendflow.store.database import Busy, Db, Locks, StoreError
from mendflow.store.queries import formats, shards

T = TypeVar("T")

_OURS = int.from_bytes(b"mend")  # the first half of each lock's key
_STORE = 1  # the lock that the others each take a share of
PATIENCE_MS = 250  # for a lock. Whoever waits for one holds others, and keeps later transactions waiting too
# A commit fails on NOT NULL if `has_landed` has given its number up.
_MARK = (
    "INSERT INTO commits VALUES (?, ?) ON CONFLICT (writer)"
    " DO UPDATE SET number = CASE WHEN commits.number < excluded.number THEN excluded.number END, at = now()"
)
_LANDED_OR_GIVEN_UP = (
    "INSERT INTO commits VALUES (?, ?) ON CONFLICT (writer)"
    " DO UPDATE SET number = CASE WHEN commits.number = ? THEN commits.number ELSE excluded.number END RETURNING number"
)


class ReplyLost(Exception):
    """The connection failed once the commit was on its way."""


class Transactions:
    """Runs one transaction at a time, and connects again when it has to. It blocks, so it is used in threads."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self.connection: Connection | None = None
        self._connect = connect
        self._id = new_id()
        self._number = 0  # of the latest commit. It is even, and the odd one after it stands for "given up"

    @property
    def is_connected(self) -> bool:
        """Whether it had a connection when it was last used."""
        return self.connection is not None and not self.connection.closed

    def run(self, work: Callable[[Db], T], locks: Locks | None) -> T:
        """Commits `work`. With locks, it is run again for as long as it conflicts with another transaction."""
        merges, blobs_lost = True, 0
        while True:
            try:
                return self._attempt(work, locks, merges)
            except psycopg.Error as error:
                if isinstance(error, (LockNotAvailable, *CONFLICTS)):
                    shards.draw_again()
                if isinstance(error, LockNotAvailable):
                    raise Busy from None
                blobs_lost += isinstance(error, ForeignKeyViolation)  # retention and a new use of a blob have met
                if merges and isinstance(error, CardinalityViolation):  # one statement cannot write a row twice
                    merges = False
                elif locks == {} or not isinstance(error, (*CONFLICTS, ForeignKeyViolation)) or blobs_lost > 3:
                    raise

    def has_landed(self) -> bool:
        """Whether the latest commit took effect. If it has not, then from now on it cannot."""
        try:
            found = self._connected().row(_LANDED_OR_GIVEN_UP, (self._id, self._number + 1, self._number))
        except LockNotAvailable:
            raise StoreError("The commit whose reply was lost is still under way") from None
        return bool(found == (self._number,))

    def close(self) -> None:
        """Removes its row from `commits`, and those of writers that died long ago."""
        if (db := self.connection) is not None:
            old = "SELECT writer FROM commits WHERE writer = ? OR at < now() - interval '30d' FOR UPDATE SKIP LOCKED"
            with contextlib.suppress(StoreError, psycopg.Error):
                db.rows(f"DELETE FROM commits WHERE writer IN ({old})", (self._id,))
            db.close()

    def _connected(self) -> Connection:
        if self.connection is None or self.connection.was_dropped():
            self.connection = self._connect()
        return self.connection

    def _attempt(self, work: Callable[[Db], T], locks: Locks | None, merges: bool) -> T:
        self._number += 2
        earlier, db = self.connection, self._connected()
        try:
            try:
                _begin(db, locks)
            except StoreError:
                if db is not earlier:
                    raise
                _begin(db := self._connected(), locks)  # it may have broken unnoticed while it was idle
            db.merges = merges
            result = work(db)
            db.execute(_MARK, (self._id, self._number))
            try:
                db.commit_alone() if locks == {} else db.rows("COMMIT")
            except StoreError as error:
                raise ReplyLost(str(error)) from None
            return result
        finally:
            with contextlib.suppress(StoreError):
                db.roll_back()


def _begin(db: Connection, locks: Locks | None) -> None:
    """Without locks it sends nothing yet. With them it takes one round trip, and the snapshot comes after the wait."""
    if locks == {}:
        return None
    keys = {_STORE: locks is None}
    for name, is_exclusive in (locks or {}).items():
        keys[_key(name)] = is_exclusive or keys.get(_key(name), False)
    ordered = sorted(keys)  # one order for everybody, so that these locks cause no deadlock
    patience = f"set_config('lock_timeout', '{0 if locks is None else PATIENCE_MS}', true)"

    def calls(function: str) -> str:
        return ", ".join(f"{function}{'' if keys[key] else '_shared'}({_OURS}, ?::int)" for key in ordered)

    # A snapshot is taken before its first statement waits. So the session takes the locks, and hands them on to a
    # second transaction. The session is never outside a transaction meanwhile, so a frozen process is noticed.
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    db.execute(f"SELECT {patience}, {calls('pg_advisory_lock')}", ordered)
    db.execute("COMMIT AND CHAIN")
    db.execute(f"SELECT {patience}, {calls('pg_advisory_xact_lock')}, pg_advisory_unlock_all()", ordered)
    try:
        try:
            return db.flush() if locks is None else db.read_ahead(formats.STORED)
        except LockNotAvailable:
            db.execute("ROLLBACK AND CHAIN")
            db.execute("SELECT pg_advisory_unlock_all()")
            is_free = dict(zip(ordered, db.row(f"SELECT {calls('pg_try_advisory_xact_lock')}", ordered), strict=True))
    except psycopg.Error as error:
        db.close()  # which frees whatever locks the session got
        raise StoreError(f"The PostgreSQL store cannot be used: {error}") from None
    raise Busy(name for name in locks or () if not is_free[_key(name)])


def _key(name: str) -> int:
    return max(zlib.crc32(name.encode(errors="replace")) >> 1, _STORE + 1)
