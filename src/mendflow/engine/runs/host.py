"""The interpreter's `Host` on the real store: one run's records, actions, children, messages and links."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Literal

import msgspec

from mendflow.base import bulky
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure, Unavailable
from mendflow.base.values import Json
from mendflow.definition.tree import Action, Workflow
from mendflow.engine.core import Core
from mendflow.engine.datastore import tables
from mendflow.engine.limits.hosts import AttemptGate
from mendflow.engine.redrive import history, nested
from mendflow.engine.runs import (
    cache,
    children,
    control,
    journals,
    late_results,
    links,
    variables,
)
from mendflow.engine.runs.recorder import Recorder
from mendflow.engine.transaction import Tx
from mendflow.engine.views.viewer import run_url
from mendflow.interpreter.host import MESSAGES, ChildRequest, Executor, Gate, Kept, Message, PendingWork, Turn
from mendflow.interpreter.run import Interpreter
from mendflow.journal.address import WORKFLOW, Address
from mendflow.journal.fields import FOCUS, REOPENED, Field
from mendflow.journal.records import Outcome, PendingUndo, Taken
from mendflow.journal.scopes import R, ScopeRecords
from mendflow.store import locking
from mendflow.store.database import Db, StoreError
from mendflow.store.packing import Known, Large
from mendflow.store.queries import journal, messages
from mendflow.store.queries.runs import RunRow

_LINGER = 1  # a shorter wait is spent in memory
_CHILD_START = 0.25  # how long a parent gives this process to take its new child
_MOST_INSIDE = 8  # large values that were read inside loops, and are held for the next waking


class RunHost:
    """What the walk of a claimed run may ask for."""

    _cached: cache.CachedRun | None = None  # what the claim before has left
    _kept: dict[Address, Kept] | None = None  # what this one may leave
    _large_inside: tuple[Large, ...] = ()

    def __init__(self, core: Core, row: RunRow) -> None:
        self.core = core
        self.row = row
        self.workflow: Workflow
        self.recorder = Recorder(core, row)
        self.commit, self.commit_then, self.stage = self.recorder.commit, self.recorder.commit_then, self.recorder.stage
        self.records = ScopeRecords("", self.recorder.unwritten)  # the records of the top-level scope
        self.now, self.count_attempt = core.now, core.meter.step_time.observe
        self.secrets, self.connections = core.vault, core.actions.connections
        self.payload_limit = core.catalog.settings.limits.payload
        self._interpreter: Interpreter | None = None
        self._taking: set[str] = set()
        self._child_started_at = -math.inf
        self._second_look: asyncio.TimerHandle | None = None

    @property
    def facts(self) -> dict[str, Json]:
        """The value of `run` in expressions."""
        row = self.row
        return {"id": row.id, "workflow": row.workflow, "url": run_url(self.core, row.id), "is_dev": bool(row.is_dev)}

    @property
    def vars(self) -> Mapping[str, Json]:
        """The project's `vars` of this moment."""
        return variables.current(self.core.catalog, self.workflow)

    async def load(self, scope: str) -> ScopeRecords:
        """Reads the stored records of one scope. A loop's outputs may be very many."""

        def read(db: Db) -> tuple[ScopeRecords, Known]:
            unpacker = self.core.sharing_unpacker(db)
            return journals.of_scope(unpacker, db, self.row.id, scope), unpacker.known

        records, known = await self.core.store.read(read, heavy=(is_output := Address(scope, "").is_output))
        if known and not is_output:
            held = cache.worth_holding((*known.values(), *self._large_inside))
            self._large_inside = tuple(held.values())[:_MOST_INSIDE]
        return records

    async def load_all(self) -> list[ScopeRecords]:
        """Reads the stored records of every scope but the top-level one."""

        def read(db: Db) -> list[ScopeRecords]:
            rows = (row for row in journal.under(db, self.row.id, "") if row[0])
            return list(journals.entries(journals.unpacker_for(self.core, db, self.workflow), rows).by_scope().values())

        return await self.core.store.read(read, heavy=True)

    async def stored(self, address: Address, field: Field[R]) -> R | None:
        """Reads one record from the store, without looking at uncommitted changes."""
        return await self.core.store.read(lambda db: journals.record(self.core, db, self.row.id, address, field))

    async def find(self, field: Field[R]) -> list[tuple[Address, R]]:
        """Commits, and returns the run's records of that field from all scopes, in the order of writing."""
        core = self.core
        await self.commit()
        found = await core.store.read(lambda db: journals.of_kinds(core.unpacker(db), db, self.row.id, field.kind))
        return sorted(found.each(field), key=lambda pair: pair[1].seq)

    async def recall(self, run: str) -> tuple[Workflow, dict[str, ScopeRecords]]:
        """The definition of another run, and its records by scope."""
        return await history.by_scope(self.core, run)

    async def gather_undos(self) -> bool:
        """Takes over the pending undos of the finished parked work inside this run's. False while some is running."""
        # After this lock, each redrive inside has been stored, or will see that the rollback is decided.
        self.stage(lambda tx: locking.need(tx.db, locking.PROJECT))
        await self.commit()
        try:
            found = await nested.pending_undos(self.core, await history.recall(self.core, self.row.id), [])
        except nested.StillRunning:
            return False
        self.records.put_all(found)
        return True

    def may_suspend(self, waits: Iterable[tuple[float | None, str | None]]) -> bool:
        """Whether the run may leave memory. It stays if a wait ends soon or is for a child in this process."""
        loop, soon = asyncio.get_running_loop(), self.now() + _LINGER
        starting = loop.time() - self._child_started_at < _CHILD_START
        for until, topic in waits:
            near = until is not None and until < soon
            if near or (topic not in (None, MESSAGES) and (starting or self.core.dispatcher.holding(str(topic)))):
                if self._second_look is None and not near:
                    self._second_look = loop.call_later(_CHILD_START, self._look_again)
                return False
        return True

    def _look_again(self) -> None:
        self._second_look = None
        if self._interpreter is not None:
            self._interpreter.tasks.suspend_if_idle()

    def keep(self, owner: Address, kept: Kept) -> None:
        """Has this put into the cache once the run is released, and discarded otherwise."""
        self._kept = self._kept or {}
        self._kept[owner] = kept

    def take_kept(self, owner: Address) -> Kept | None:
        """What the claim just before this one has kept for that step."""
        return None if self._cached is None else self._cached.kept.pop(owner, None)

    def executor(self, step: Action) -> Executor:
        """The function that performs the step's action, or one that raises the failure injected for that step."""
        if self.row.ended_at is not None and (request := self.records.of(WORKFLOW).get(REOPENED)) and request.by_person:
            return partial(self._perform_or_fail, step)
        injected = self.workflow.source.get("fail")
        if injected is None or injected["step"] != step.id or self.row.redrive_of is not None:
            return self.core.executor(step)

        async def failing(*_: object) -> None:
            raise Failed(msgspec.convert(injected, Failure))

        return failing

    async def _perform_or_fail(self, step: Action, params: Json, context: Context) -> object:
        """Performs an action in a rollback that a person waits for. A missing dependency fails it instead of
        blocking."""
        try:
            return await self.core.executor(step)(params, context)
        except StoreError:
            raise
        except Unavailable as error:
            raise Failed(Failure("UnavailableError", str(error), "server")) from None

    def outlive(self, address: Address, key: str, attempt: asyncio.Future[object]) -> None:
        """Keeps following a timed-out attempt whose thread is still running, to store its late result."""
        late_results.follow(self.core, self.row, self.recorder, address, key, attempt)

    async def has_thread(self, key: str) -> bool:
        """Whether an earlier attempt with this idempotency key is still running in a thread of any process."""
        await self.commit()
        return await late_results.is_awaited(self.core, key)

    def gate(self, step: Action, params: Json) -> Gate | None:
        """The rate limit, circuit breaker and cost count for the step's attempts, or None if none applies."""
        settings = self.core.catalog.settings
        if not settings.hosts and settings.limits.monthly_cost is None and step.action != "nexus":
            return None
        gate = AttemptGate(self.core, self.row, self.workflow, self.stage, step, params)
        return gate if gate.is_needed else None

    def pending(self, params: Json, context: Context, token: str) -> PendingWork:
        """The asynchronous Nexus operation that the step has started under this token."""
        from mendflow.engine.nexus.calls import Operation

        return Operation(self.core, self.row, self.stage, params, context, token)

    async def quarantine(self) -> Callable[[], None]:
        """Waits for the engine's quarantine lock, and returns the function that releases it."""
        await self.core.quarantine.acquire()
        return self.core.quarantine.release

    def revert(self, receipt: str) -> Awaitable[None]:
        """Undoes the `datastore` write with that receipt."""
        return tables.revert(self.core, self.row.id, receipt)

    async def start_child(self, request: ChildRequest) -> str:
        """Stages a child run for the next commit, and returns its id."""
        if request.address is not None and (id := await children.debounced(self.core, self.row, request, self.commit)):
            return id
        id, insert = await children.prepare(self.core, self.row, request)
        self._child_started_at = asyncio.get_running_loop().time()
        self.stage(insert)
        return id

    async def ask_child(self, child: str, request: Literal["cancel", "abandon"]) -> None:
        """Stages a request to a child run for the next commit."""
        self._child_started_at = asyncio.get_running_loop().time()
        self.stage(lambda tx: tx.wake(child, ask=request))

    async def roll_back_child(self, owed: PendingUndo) -> Outcome | Turn:
        """Has the child roll back for the undo's request, and gives the outcome once it has."""
        self._child_started_at = asyncio.get_running_loop().time()
        reopened = self.records.of(WORKFLOW).get(REOPENED)
        return await children.roll_back(self.core, self.row, self.recorder, owed, reopened)

    def child_outcome(self, child: str) -> Awaitable[Outcome | None]:
        """The child's outcome, or None while it is open."""
        return self.core.store.read(lambda db: children.outcome(self.core, db, child))

    async def next_message(self, name: str, before: float | None) -> Message | None:
        """The oldest message of that name, if one was sent by `before`."""

        def oldest(db: Db) -> Message | None:
            found = messages.oldest(db, self.row.id, name, before)
            return found and Message(found[0], self.core.unpacker(db).unpack(found[1]), found[2])

        while (message := await self.core.store.read(oldest)) is not None and message.id in self._taking:
            await self.commit()  # another branch came first
        if (
            message is None
            and self.records.of(WORKFLOW).has(FOCUS)
            and await control.inherit(self.core, self.row, name)
        ):
            return await self.next_message(name, before)
        return message

    def take_message(self, message: Message) -> Taken | None:
        """Takes the message, unless another wait has. The next commit marks it as taken."""
        if (id := message.id) in self._taking:
            return None
        self._taking.add(id)
        self.stage(lambda tx: messages.take(tx.db, id))
        return Taken(id=id, value=message.body)

    async def unread_messages(self) -> list[tuple[str, str]]:
        """The id and name of each message that no wait has taken, oldest first."""
        found = await self.core.store.read(lambda db: messages.untaken_names(db, self.row.id))
        return [each for each in found if each[0] not in self._taking]

    def make_link(self, name: str, body: Json) -> str:
        """Stages a new link for the next commit, and returns its address."""
        address, store = links.make(self.core, self.row, name, body)
        self.stage(store)
        return address

    def open_links(self, name: str, wait: Address) -> None:
        """In a redrive, stages the reopening of the links that this wait ended before."""
        if self.row.redrive_of is not None:
            self.stage(lambda tx: links.reopen(tx, self.row, name, wait))

    def end_links(self, name: str, wait: Address) -> None:
        """Stages the end of the run's links for that message."""
        self.stage(lambda tx: links.end(tx, self.row, name, wait))

    def answer(self, message: str, output: Json, error: Failure | None) -> None:
        """Stages the reply to an update for the next commit."""

        # The entries of a map are stored apart, so a bulky output is not packed once more.
        answer = {"output": output, "error": error} if bulky.held and bulky.is_bulky(output) else [output, error]

        def reply(tx: Tx) -> None:
            messages.answer(tx.db, message, tx.pack(self.row.id, answer))
            tx.changed.append(message)

        self.stage(reply)
