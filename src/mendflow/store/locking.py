"""What a transaction must lock, on a database that runs several at once. On SQLite all of this does nothing.

Work is safe without knowing of this file: its first ordinary statement takes its project's lock, and so it runs
alone among the project's locked transactions, on a snapshot taken after it got the lock. There are two ways to need
less, and each must be asked for:

- Work that reads nothing and has only `Independent` statements is *blind*. It takes no lock and one round trip.
- Statements inside `sharing(db, name)` take only the lock of that name, and wait for those that lock the project.
  They include those of all that the block calls. So code that decides by rows which it does not change, and which
  other such work may change, calls `need` with the name of the lock that the two have in common.

A locked transaction does not see a blind one that commits meanwhile, so it counts as the earlier of the two. That is
sound because the blind one read nothing that it writes. If both change one row, the locked one is run again.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mendflow.store.database import Db, Locks

PROJECT = "project"
LIMITS = "limits"  # for work that the project's own limits may hold back, as those count the runs of all workflows
_ALL_PROJECTS = "all projects: "
MOST_NAMES = 64  # in one transaction, as the server's table of locks is small

Statement = tuple[str, Sequence[object]]


def gate(workflow: str) -> str:
    """The name of the lock on a workflow's own limits, its lines and its bursts."""
    return f"gate {workflow}"


def schedules_of(workflow: str) -> str:
    """The name of the lock on a workflow's schedules and their slots."""
    return f"schedules {workflow}"


def outcomes(workflow: str) -> str:
    """The name of the lock on what is counted as a workflow's runs end: streaks, tallies and the last success."""
    return f"outcomes {workflow}"


def across_projects(name: str) -> str:
    """The name of a lock on rows which belong to no project."""
    return _ALL_PROJECTS + name


class Independent(str):
    """SQL that needs no lock, as it only adds rows under new ids or changes those of the fenced run."""

    __slots__ = ()


class Deferrable(Independent):
    """A plain INSERT or UPDATE of one row. Its order among others does not matter, if the INSERTs come first."""

    __slots__ = ()


class NeedsLocks(BaseException):
    """The work must begin again with these locks. No `except Exception` in the work can swallow it."""

    def __init__(self, *names: str) -> None:
        self.names = frozenset(names)


class Blind:
    """Collects the statements of work that may be blind. Raises `NeedsLocks` as soon as it turns out not to be."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.assumptions: dict[tuple[str, object], Sequence[object]] = {}

    def assume(self, condition: str, params: Sequence[object], about: object = None) -> None:
        """Stands in for a read. If the condition does not hold at the commit, the work is done again with locks.

        Of those with the same condition and the same `about`, a batch checks only the last.
        """
        self.assumptions[condition, about] = params

    def execute(self, sql: str, params: Sequence[object] = ()) -> None:
        """Collects an `Independent` statement. Any other raises `NeedsLocks`."""
        if not isinstance(sql, Independent):
            raise NeedsLocks(PROJECT)
        self.statements.append((sql, params))

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Collects the statement once for each row of parameters."""
        for row in rows:
            self.execute(sql, row)

    def rows(self, sql: str, params: Sequence[object] = ()) -> list[Any]:
        """Raises `NeedsLocks`, as nothing can be read here."""
        raise NeedsLocks(PROJECT)

    stream = row = rows

    def flush(self) -> None:
        """Raises `NeedsLocks`, as nothing can be sent from here."""
        raise NeedsLocks(PROJECT)

    def is_outage(self, error: Exception) -> bool:
        """Always False, since no database is reached."""
        return False


class Locked:
    """A transaction that holds the locks of these names, and lets through only the statements that they cover."""

    def __init__(self, db: Db, held: frozenset[str]) -> None:
        self.held = held
        self.covers_all = PROJECT in held
        self._db = db

    def _checked(self, sql: str) -> str:
        if not (self.covers_all or isinstance(sql, Independent)):
            raise NeedsLocks(PROJECT)
        return sql

    def execute(self, sql: str, params: Sequence[object] = ()) -> None:
        """Checks the statement, then runs it."""
        self._db.execute(self._checked(sql), params)

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Checks the statement, then runs it for each row of parameters."""
        self._db.many(self._checked(sql), rows)

    def rows(self, sql: str, params: Sequence[object] = ()) -> list[Any]:
        """Checks the query, then returns its rows."""
        return self._db.rows(self._checked(sql), params)

    def stream(self, sql: str, params: Sequence[object] = ()) -> Iterable[Any]:
        """Checks the query, then streams its rows."""
        return self._db.stream(self._checked(sql), params)

    def row(self, sql: str, params: Sequence[object] = ()) -> Any:
        """Checks the query, then returns its first row or None."""
        return self._db.row(self._checked(sql), params)

    def flush(self) -> None:
        """Sends the wrapped connection's queued statements."""
        self._db.flush()

    def is_outage(self, error: Exception) -> bool:
        """Whether the database failed, rather than one statement."""
        return self._db.is_outage(error)


_NOTHING = contextlib.nullcontext()


def sharing(db: Db, *names: str) -> contextlib.AbstractContextManager[None]:
    """Says that the block shares nothing but what has these names, and rows that it changes whenever it reads them.

    Whoever changes what the block reads must hold one of these names, or the project's lock.
    """
    if type(db) is not Locked and type(db) is not Blind:
        return _NOTHING
    need(db, *names)
    return _covered(db) if type(db) is Locked and not db.covers_all else _NOTHING


def need(db: Db, *names: str) -> None:
    """Makes the work begin again with these locks, unless it holds them."""
    if type(db) is Blind:
        raise NeedsLocks(*names)
    if type(db) is not Locked:
        return
    missing = [name for name in names if name not in db.held]
    if any(PROJECT not in db.held or name.startswith(_ALL_PROJECTS) for name in missing):
        raise NeedsLocks(*missing)


def blind_or_sharing(db: Db) -> contextlib.AbstractContextManager[None]:
    """Like `sharing` with no names, for a block that can often stay blind."""
    return _blind_if_possible() if type(db) is Blind else sharing(db)


@contextlib.contextmanager
def _blind_if_possible() -> Iterator[None]:
    try:
        yield
    except NeedsLocks as miss:  # if it does need the project's lock, the next attempt finds that out
        raise NeedsLocks(*miss.names - {PROJECT}) from None


@contextlib.contextmanager
def _covered(db: Locked) -> Iterator[None]:
    before, db.covers_all = db.covers_all, True
    try:
        yield
    finally:
        db.covers_all = before


def lacks_project(db: Db) -> bool:
    """Whether other work that takes locks may be running in the project."""
    return type(db) is Blind or (type(db) is Locked and PROJECT not in db.held)


def row_lock(db: Db, clause: str) -> str:
    """The end of a SELECT that locks its rows, where rows have locks."""
    return f" {clause}" if type(db) is Locked else ""


def widened(names: frozenset[str]) -> frozenset[str]:
    """The project's lock in place of the narrower ones, if it is among them or they are many."""
    if PROJECT in names or len(names) > MOST_NAMES:
        return frozenset({PROJECT, *(name for name in names if name.startswith(_ALL_PROJECTS))})
    return names


def of_database(project: str, names: frozenset[str]) -> Locks:
    """The database's locks for these names. Every narrower one comes with a share of the project's."""
    own = {name if name.startswith(_ALL_PROJECTS) else f"{project}\n{name}": True for name in names}
    return {f"{project}\n{PROJECT}": False} | own


def of_project(project: str, names: frozenset[str]) -> frozenset[str]:
    """The names in the project of these locks of the database."""
    return frozenset(name.removeprefix(f"{project}\n") for name in names)
