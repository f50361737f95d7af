"""A transaction on one project's store, and the parts of the engine that it may use."""

import asyncio
import contextlib
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from mendflow.base import bulky
from mendflow.base.errors import Failure, Refused
from mendflow.base.thread_turns import in_turn
from mendflow.base.values import Json, decode, encode, new_id
from mendflow.dispatch.contract import Dispatcher, News
from mendflow.engine import labels
from mendflow.engine.definitions.catalog import Catalog
from mendflow.engine.limits import arrival
from mendflow.engine.limits.intake import Intake
from mendflow.engine.limits.lines import Lines, keyed
from mendflow.engine.observability.meter import Meter
from mendflow.engine.waiters import Waiters
from mendflow.secrets import Vault
from mendflow.store import Store, locking
from mendflow.store.database import Db, StoreError
from mendflow.store.locking import Blind
from mendflow.store.packing import Known, Large, Packer, add_blobs, is_confidential, lies_apart, seal, unseal
from mendflow.store.queries import (
    alerts,
    audit,
    changes,
    clocks,
    flags,
    incidents,
    outbox,
    queues,
    retention,
    runs,
    timers,
)
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow
from mendflow.store.unpacking import Unpacker

T = TypeVar("T")

incident_log = logging.getLogger("mendflow.incidents")

DRAFT_TIMER = "draft"  # removes what was stored ahead of a transaction that never came
DRAFT_LIFE = 3600  # seconds

_MARK_TIME_EVERY = 10
_INCIDENT = "Incident %s in %s: %s: %s"


@dataclass(slots=True, eq=False)
class TxCore:
    """The part of `Core` that reads and writes the store. Code that takes only this cannot run an action."""

    project: str  # what the store files this project's rows under
    store: Store
    vault: Vault
    now: Callable[[], float]
    waiters: Waiters
    catalog: Catalog = field(init=False)
    dispatcher: Dispatcher = field(init=False)
    on_mail: list[Callable[[], None]] = field(default_factory=list)  # Called when this process has added to the outbox.
    left_to_peers: set[str] = field(default_factory=set)  # runs that this process has found that it cannot advance
    intake: Intake = field(default_factory=Intake)
    logs_incidents: bool = True
    meter: Meter = field(default_factory=Meter)
    accepting: OrderedDict[str, float] = field(default_factory=OrderedDict)  # runs being stored, and since when
    # The writer's attempt in which the flags were last read, and the flags.
    flags: tuple[int, frozenset[str]] = (-1, frozenset())
    addressed: set[str] = field(default_factory=set)  # the workflow versions whose addresses are known to be stored
    time_marked_at: float = 0  # when this process last told the store what time it is
    large: WeakValueDictionary[str, Large] = field(default_factory=WeakValueDictionary)  # those decoded, by hash

    def transact(
        self, work: Callable[["Tx"], T], *, sharing: tuple[str, ...] | None = None, patient: bool = True
    ) -> Awaitable[T]:
        """Commits `work` and returns its result. It may run more than once, and commits even if the caller gives up.

        It locks the project, unless `sharing` names all that it shares with other work (see `store/locking.py`).
        Unless it is `patient`, it raises `Busy` when its locks stay taken.
        """

        def in_transaction(db: Db) -> tuple[Tx, T]:
            tx = Tx(self, db, self.agreed_now(db))
            result = work(tx)
            tx.finish()
            return tx, result

        async def result() -> T:
            return (await asyncio.shield(done))[1]

        def publish(done: asyncio.Future[tuple[Tx, T]]) -> None:
            if done.exception() is None:
                self.publish(done.result()[0])

        done = self.store.write(in_transaction, sharing=sharing, patient=patient)
        done.add_done_callback(publish)
        return result()

    def agreed_now(self, db: Db) -> float:
        """The time for a transaction. A step back of the clock counts at once if another process has acted on it.

        That process has corrected the stored times, and nothing would correct those that this one went on to store.
        """
        now, clock = self.now(), self.store.database.clock
        if clock.jump < 0 and clocks.latest(db, self.project) < min(self.time_marked_at, now + clock.jump / 2):
            clock.believe()
            return self.now()
        return now

    def must_mark_time(self, now: float) -> bool:
        """Whether this process has not told the store the time for a while."""
        return abs(now - self.time_marked_at) > _MARK_TIME_EVERY

    def publish(self, tx: "Tx") -> None:
        """Tells the dispatcher, the waiting callers, the meter and the outbox relay of a committed transaction."""
        if tx.versions:
            self.catalog.stored.update(tx.versions)
        if self.must_mark_time(tx.now):
            self.time_marked_at = tx.now
            if locking.lacks_project(tx.db):  # all processes write this row, so no run waits for it
                self.store.write(lambda db: clocks.mark(db, self.project, tx.now), sharing=("clock",))
        self.dispatcher.hear(tx.news)
        for subject in tx.changed:
            self.waiters.notify(subject)
        for metric, label, amount in tx.counted:
            self.meter.counts[metric, label] += amount
        if tx.opened and self.logs_incidents and incident_log.isEnabledFor(logging.ERROR):
            for row, error in tx.opened:
                self._log(row, error)
        for listener in self.on_mail if tx.has_mail else ():
            listener()

    def _log(self, row: IncidentRow, error: Failure) -> None:
        """`Logger.error` would search the stack for its caller, and an outage opens thousands of incidents."""
        told = row.id, f"{row.workflow} at {row.path}" if row.path else row.workflow, error.type, error.message
        record = incident_log.makeRecord(incident_log.name, logging.ERROR, __file__, 0, _INCIDENT, told, None)
        vars(record).update(project=self.catalog.name, workflow=row.workflow, run=row.run, incident=row.id)
        incident_log.handle(record)

    def is_confidential(self, run: str | None, workflow: str) -> bool:
        """Whether the run's data must be hidden. That includes runs from before the workflow became confidential."""
        return is_confidential(run) or (
            (current := self.catalog.current(workflow)) is not None and current.confidential
        )

    def labels_of(self, row: RunRow) -> labels.Labels:
        """The run's labels, as anybody may see them."""
        if row.labels is None or self.is_confidential(row.id, row.workflow):
            return {}
        return labels.masked(self.vault, row.labels)

    def unpacker(self, db: Db) -> Unpacker:
        """A decoder of packed values for one read."""
        return Unpacker(self.vault, db)

    def sharing_unpacker(self, db: Db) -> Unpacker:
        """An unpacker that shares large values with the runs in memory. The caller must not let them be changed."""
        return Unpacker(self.vault, db, self.large)

    async def unpack(self, data: bytes | None) -> Json:
        """Decodes a packed value, reading the store only if it has parts in blobs."""
        if data is not None and lies_apart(data):
            return await self.store.read(lambda db: self.unpacker(db).unpack(data))
        return None if data is None else decode(unseal(self.vault, data))

    async def packed_ahead(self, run: str, value: Json, known: Known | None = None) -> Known:
        """Packs a value in a thread if it is bulky. With the result in `Tx.known`, `Tx.pack` has little left to do."""
        if not bulky.is_bulky(value) or type(value) is msgspec.Raw:
            return {}
        return await self.pack_ahead(Packer(self.vault, run, known or {}), [value])

    async def pack_ahead(self, packer: Packer, values: list[Json]) -> Known:
        """Does the slow part of storing bulky values, and gives what `packer` must learn."""
        packed = await in_turn(packer.ahead, values)
        for large in packed.values() if self.store.database.shared and not self.store.database.blind_writers else ():
            if len(lots := packer.lots(large)) > 2:
                with contextlib.suppress(StoreError):  # the value's own transaction meets it too, and reports it
                    await self._draft(large, lots)
        return packed

    async def _draft(self, large: Large, lots: list[dict[str, bytes]]) -> None:
        """Stores blobs a lot at a time, since all runs wait for each of SQLite's transactions.

        Nothing relies on the draft: the value's own transaction writes whichever blobs are not there.
        """
        draft = new_id()

        def add(lot: dict[str, bytes], tx: Tx) -> None:
            tx.set_timer(DRAFT_TIMER, draft, tx.now + DRAFT_LIFE)
            add_blobs(tx.db, draft, lot)

        def drop(db: Db) -> None:
            retention.remove_run(db, draft)
            timers.cancel(db, self.project, DRAFT_TIMER, draft)

        large.drop_draft = drop
        for lot in lots:
            began = time.perf_counter()
            await self.transact(partial(add, lot))
            await asyncio.sleep(time.perf_counter() - began)  # or each commit of a small run would wait for a lot

    def run(self, db: Db, id: str) -> RunRow:
        """The project's run with that id. Raises `Refused` if there is none."""
        row = runs.get(db, id) if id.isalnum() else None
        if row is None or row.project != self.project:
            raise Refused(f"There is no run {id!r}; `mendflow runs` lists them", code="NOT_FOUND")
        return row


class Tx(msgspec.Struct):
    """One piece of work inside a transaction, which collects what must be announced once it has committed."""

    core: TxCore
    db: Db
    now: float
    known: Known = {}  # large values that need not be encoded again
    news: News = msgspec.field(default_factory=News)
    changed: list[str] = []  # ids that someone may be watching
    counted: list[tuple[str, str, int]] = []
    versions: list[str] = []  # the workflow versions that it stored
    has_mail: bool = False
    frees_permit: bool = False  # a run ends in it, and a handler may take its place
    handlers: list[tuple[RunRow, Json]] = []  # the error workflows that it started, and their input
    incidents: list[IncidentRow] = []  # those that it opened or changed
    opened: list[tuple[IncidentRow, Failure]] = []  # incidents for the log, each with its masked error
    latest_alerts: dict[alerts.Bucket, Json] = {}
    left_lines: set[str] = set()  # runs that may have freed a place in their key's line, or parked work in it
    _lines: Lines | None = None
    _flags: frozenset[str] | None = None

    def finish(self) -> None:
        """Writes what is needed only once, however much work came before."""
        if self.core.must_mark_time(self.now) and not locking.lacks_project(self.db):
            clocks.mark(self.db, self.core.project, self.now)
        # One run can park thousands of items, and only the last one's payload is kept for a summary.
        for bucket, payload in self.latest_alerts.items():
            with locking.sharing(self.db, bucket.lock):
                alerts.keep_payload(self.db, bucket, self.seal(payload))
        if self.left_lines:  # last, when all of its incidents are stored
            with locking.sharing(self.db):
                self.news.due |= self.lines.review(self.left_lines)

    @property
    def lines(self) -> Lines:
        """The lines of the workflows that have a concurrency key."""
        if self._lines is None:
            self._lines = Lines(self.db, self.core.project, self.core.catalog, self.core.vault, self.now)
        return self._lines

    def leave_line(self, row: RunRow) -> None:
        """Notes that a run has ended or been released, so that the next one with its key may run."""
        if row.line is not None or keyed(self.core.catalog, row.workflow):
            self.left_lines.add(row.id)

    @property
    def flags(self) -> frozenset[str]:
        """The project's flags that are set. They are read once for each of the writer's batches."""
        if self._flags is None:
            core = self.core
            if type(self.db) is Blind:  # it goes by those that were read last, and checks them as it commits
                flags.assume_raised(self.db, core.project, self.now, core.flags[1])
            elif core.flags[0] != (attempt := core.store.writer.attempts):
                core.flags = attempt, flags.raised(self.db, core.project, self.now)
            self._flags = core.flags[1]
        return self._flags

    def pack(self, run: str, value: Json) -> bytes:
        """Encodes a value for the store and writes its blobs, which last as long as that run does."""
        packer = Packer(self.core.vault, run, self.known)
        packed = packer.pack(value)
        packer.write_blobs(self.db)
        return packed

    def seal(self, value: Json, source: str | None = None) -> bytes:
        """Encodes a value without blobs, so that it can outlast `source`, the run that it comes from."""
        return seal(self.core.vault, encode(value), is_confidential(source))

    def unpack(self, data: bytes | None) -> Json:
        """Decodes a packed value."""
        return self.core.unpacker(self.db).unpack(data)

    def insert(self, row: RunRow) -> RunRow:
        """Stores a new run, queued or as this process's own, and returns the row as it was stored."""
        if row.owner is None and (adopted := self._adopt(row)):
            self.news.adopted.append(row := adopted)
        elif row.owner is None:
            with locking.sharing(self.db):
                if row.key is not None and flags.joined(row.workflow) in self.flags:
                    locking.need(self.db, locking.gate(row.workflow))  # a start with this key may be joining a run
                arrival.line_up(self.db, self.core.catalog, row, self.now)
                self.news.due = True
                if keyed(self.core.catalog, row.workflow):
                    self.lines.give_key(row)
        if row.version not in self.core.catalog.stored:
            self.store_version(row.version)
        runs.insert(self.db, row)
        if row.labels is not None:
            labels.enter(self.core.vault, self.db, row)
        if row.line is not None:
            with locking.sharing(self.db, locking.gate(row.workflow)):
                self.lines.arrive(row)
        self.announce("run", row.id, row.workflow, row.status)
        return row

    def _adopt(self, row: RunRow) -> RunRow | None:
        """Gives the run to this process at once, if it has no reason to wait in a queue."""
        workflow = arrival.skipping_the_queue(self.core.catalog, row, self.frees_permit)
        if workflow is None or flags.paused(workflow.id) in self.flags or not self.core.intake.takes_at_once(workflow):
            return None
        if (owner := self.core.dispatcher.adopter(row)) is None:
            return None
        self.frees_permit = False
        return msgspec.structs.replace(row, owner=owner, fence=1, status="running", wake_at=None, stage=queues.BEGUN)

    def store_version(self, version: str) -> None:
        """Stores a workflow's version, so that any process can continue a run that has it."""
        with locking.sharing(self.db):  # it only adds a row under the hash of its content
            self.core.catalog.store(self.db, version)
        self.versions.append(version)

    def announce(self, type: str, id: str, workflow: str, status: str) -> None:
        """Logs a change of a run or an incident for the live feed, if anybody is listening."""
        if changes.LISTENED in self.flags:
            changes.add(self.db, self.core.project, self.now, type, id, workflow, status)

    def count(self, metric: str, label: str, amount: int = 1) -> None:
        """Adds to a metric once the transaction has committed."""
        self.counted.append((metric, label, amount))

    def post(self, channel: str, body: Json) -> None:
        """Adds a message to a channel's outbox."""
        outbox.add(
            self.db, outbox.OutboxMessage(new_id(), self.core.project, channel, self.seal(body), self.now, self.now)
        )
        self.has_mail = True

    def wake(self, run: str, *, ask: str | None = None, topic: str | None = None) -> bool:
        """Wakes a run, with a request such as `cancel` in `ask`. Returns False if the run has ended."""
        with locking.sharing(self.db, f"run {run}"):
            woken = runs.wake(self.db, run, self.now, ask=ask, topic=topic)
        if woken:
            self.news.wakes.append(woken)
        return woken is not None

    def set_timer(self, kind: str, subject: str, due: float) -> None:
        """Sets or moves one of the project's timers."""
        timers.put(self.db, timers.Timer(self.core.project, kind, subject, due))
        self.news.due = True

    def audit(self, actor: str, action: str, subject: str, details: Json = None) -> None:
        """Adds an entry to the audit log, with secrets masked and without a confidential run's data."""
        incident = incidents.get(self.db, subject) if action in ("redrive", "rollback", "settle") else None
        if incident is not None and self.core.is_confidential(incident.run, incident.workflow):
            details = {name: value for name, value in details.items() if name not in ("options", "output", "answers")}
        masked = encode(self.core.vault.mask(details))
        audit.add(self.db, self.core.project, self.now, actor, action, subject, masked)
