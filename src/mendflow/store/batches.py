"""How a batch of writes becomes one transaction's statements: blind, all or none, or in turn."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from mendflow.store import locking
from mendflow.store.database import Db
from mendflow.store.locking import Blind, Independent, NeedsLocks
from mendflow.store.queries import formats, journal
from mendflow.store.queries.runs import LostFence

_FENCES_AT_ONCE = 256
_FENCE = attrgetter("fence")
_SAVEPOINT, _UNDO, _RELEASE = map(Independent, ("SAVEPOINT job", "ROLLBACK TO job", "RELEASE job"))
_LOST = "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = ? AND fence = ? AND owner != '')"
# The weakest row lock: it holds off a takeover until the commit, but neither waits for a wake-up nor delays one.
_CLAIMS_HOLD = (
    "? = (SELECT count(*) FROM unnest(string_to_array(?, ' '), string_to_array(?, ' ')::bigint[]) AS claim (id, fence),"
    " LATERAL (SELECT FROM runs WHERE id = claim.id AND fence = claim.fence AND coalesce(owner, '') != ''"
    " FOR KEY SHARE) AS held)"
)


class Write(msgspec.Struct):
    """One job's part of a transaction: journal records, other work, or both."""

    work: Callable[[Db], Any] | None
    records: journal.Changes | None = None  # written before any job's work, so that a batch's rows lie together
    fence: tuple[str, int] | None = None  # a run and its fence; nothing is written if that claim no longer holds
    then: Sequence[Callable[[Any], object]] = ()  # get its result once it is on disk, before whoever waits for it


class Failed(NamedTuple):
    """Stands for the result of a write that was undone."""

    error: Exception


def rehearse(write: Write) -> tuple[Blind, Any]:
    """The statements and the result of a write, if it is blind. Otherwise raises `NeedsLocks`."""
    blind = Blind()
    if write.fence is None:
        formats.assume_known(blind)
    if write.records is not None and (write_blobs := write.records[2]) is not None:
        write_blobs(blind)
    return blind, write.work and write.work(blind)


def blindly(db: Db, rehearsed: list[tuple[Write, Blind]]) -> None:
    """Queues the writes, after one statement that fails them all unless their fences and assumptions hold."""
    assumed = {condition: params for _, blind in rehearsed for condition, params in blind.assumptions.items()}
    if claims := [write.fence for write, _ in rehearsed if write.fence is not None]:
        ids, fences = zip(*claims, strict=True)
        assumed[_CLAIMS_HOLD, None] = len(claims), " ".join(ids), " ".join(map(str, fences))
    conditions = " AND ".join(condition for condition, _ in assumed)
    db.execute(f"SELECT assume({conditions})", [each for params in assumed.values() for each in params])
    journal.write(db, [(*write.records[:2], None) for write, _ in rehearsed if write.records is not None])
    for _, blind in rehearsed:
        for statement in blind.statements:
            db.execute(*statement)


def all_or_none(db: Db, writes: list[Write]) -> list[Any]:
    """Runs the writes under a database's only lock, without savepoints. If one fails, they are run again `in_turn`."""
    if _refused(db, writes):
        return list(in_turn(db, writes, apart=False))
    journal.write(db, [each.records for each in writes if each.records])
    return [each.work and each.work(db) for each in writes]


def in_turn(db: Db, writes: list[Write], *, apart: bool) -> Iterator[Any]:
    """Runs each write when its result is asked for, so that the transaction may end after any of them.

    The result of one that lacks a lock is its `NeedsLocks`. With `apart`, that one and one that fails are undone alone.
    """
    with locking.sharing(db):  # a takeover locks the project, and a run's records are its own
        refused = _refused(db, writes)
    for write in writes:
        try:
            yield Failed(refused[write.fence]) if write.fence in refused else (_apart if apart else _run)(db, write)
        except NeedsLocks as need:
            yield need


def _run(db: Db, write: Write) -> Any:
    if write.records is not None:
        with locking.sharing(db):
            journal.write(db, [write.records])
    return write.work and write.work(db)


def _apart(db: Db, write: Write) -> Any:
    db.execute(_SAVEPOINT)
    try:
        try:
            result = _run(db, write)
        finally:
            db.flush()
    except NeedsLocks as need:
        db.execute(_UNDO)
        result = need
    except Exception as error:
        if db.is_outage(error):
            raise
        db.execute(_UNDO)
        result = Failed(error)
    db.execute(_RELEASE)
    return result


def _refused(db: Db, writes: list[Write]) -> dict[tuple[str, int] | None, Exception]:
    """Why writes are refused, by their fence. A newer store takes only the records of runs that are under way."""
    if len(writes) == 1 and (claim := writes[0].fence):
        return {claim: LostFence()} if db.rows(_LOST, claim) else {}
    claims: set[Any] = set(map(_FENCE, writes))
    refused: dict[tuple[str, int] | None, Exception] = {}
    if None in claims:
        claims.remove(None)
        if newer := formats.if_newer(db):
            refused[None] = newer
    left = list(chain.from_iterable(claims))
    while left:
        size = min(1 << (len(left) - 1).bit_length(), 2 * _FENCES_AT_ONCE)  # few sizes, so few statements are prepared
        for run, fence in db.rows(_lost_among(size // 2), (left * 2)[:size]):
            refused[run, fence] = LostFence()
        del left[:size]
    return refused


@functools.cache
def _lost_among(claims: int) -> str:
    return (
        f"SELECT * FROM (VALUES {', '.join(['(?, ?)'] * claims)}) AS claim"
        " WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = column1 AND fence = column2 AND owner != '')"
    )
