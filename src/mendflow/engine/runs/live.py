"""A run while this process advances it: the interpreter's host, on the real store."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Literal

import msgspec

from mendflow.base import bulky
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Failure, Unavailable
from mendflow.base.values import Json
from mendflow.definition.broken import is_stand_in
from mendflow.definition.declared import EACH
from mendflow.definition.layout import has_loops
from mendflow.definition.tree import Action, Workflow
from mendflow.engine.core import Core
from mendflow.engine.datastore import tables
from mendflow.engine.incidents import lifecycle
from mendflow.engine.incidents.error_workflows import AtHand
from mendflow.engine.limits import run_keys
from mendflow.engine.limits.hosts import AttemptGate
from mendflow.engine.redrive import history, nested
from mendflow.engine.runs import (
    bodies,
    cache,
    children,
    control,
    ending,
    journals,
    late_results,
    left_doubts,
    links,
    stuck,
    termination,
    trace_context,
    variables,
)
from mendflow.engine.runs.recorder import Recorder
from mendflow.engine.runs.unread_input import reads_input
from mendflow.engine.transaction import Tx
from mendflow.engine.views import confidential
from mendflow.engine.views.viewer import JustEnded, run_url
from mendflow.interpreter.frames import Result
from mendflow.interpreter.host import MESSAGES, ChildRequest, Executor, Gate, Kept, Message, PendingWork, Turn
from mendflow.interpreter.run import Interpreter
from mendflow.interpreter.tasks import Suspend
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import WORKFLOW, Address
from mendflow.journal.fields import ANSWER, FOCUS, REOPENED, STARTED, Field
from mendflow.journal.records import Outcome, Reopened, Taken
from mendflow.journal.scopes import R, ScopeRecords
from mendflow.store import locking
from mendflow.store.database import Db, StoreError
from mendflow.store.packing import Known, Large, is_confidential, lies_apart
from mendflow.store.queries import journal, messages, runs
from mendflow.store.queries.runs import LostFence, RunRow, Wake

log = logging.getLogger("mendflow.engine")

_LINGER = 1  # a shorter wait is spent in memory
_CHILD_START = 0.25  # how long a parent gives this process to take its new child
_MOST_INSIDE = 8  # large values that were read inside loops, and are held for the next waking


class LiveRun:
    """A claimed run. It is a `HeldRun` to the dispatcher and a `Host` to the interpreter."""

    _cached: cache.CachedRun | None = None  # what the claim before has left
    _kept: dict[Address, Kept] | None = None  # what this one may leave
    _large: tuple[Large, ...] = ()  # the values that it has read at the top level
    _large_inside: tuple[Large, ...] = ()

    def __init__(self, core: Core, row: RunRow) -> None:
        self.core = core
        self.row = row
        self.workflow: Workflow
        self.given: dict[str, Json] | None = None  # `input`, and `request` after a webhook
        self.recorder = Recorder(core, row)
        self.commit, self.commit_then, self.stage = self.recorder.commit, self.recorder.commit_then, self.recorder.stage
        self.records = ScopeRecords("", self.recorder.unwritten)  # the records of the top-level scope
        self.ended: JustEnded | None = None
        self.left: asyncio.Future[None] | None = None  # a caller's, done when this process has ended or released it
        self.now, self.count_attempt = core.now, core.meter.step_time.observe
        self.secrets, self.connections = core.vault, core.actions.connections
        self.payload_limit = core.catalog.settings.limits.payload
        self._interpreter: Interpreter | None = None
        self._suspending = False
        self._taking: set[str] = set()
        self._child_started_at = -math.inf
        self._second_look: asyncio.TimerHandle | None = None

    # For the dispatcher

    async def advance(self) -> None:
        """Executes the run until it ends or must wait. After a fault of the engine, it is released to be retried."""
        try:
            try:
                outcome = await self._interpret()
            except Suspend:
                if self._interpreter is not None and self._interpreter.tasks.fault is not None:
                    raise self._interpreter.tasks.fault from None
                if self.row.asked != "terminate":
                    return await self._release()
                await self.commit()
                if await self.core.store.read(lambda db: termination.living_children(db, self.row.id)):
                    self.stage(lambda tx: termination.pass_on(tx, self.row))
                    await self.commit()
                    return None
                outcome = await termination.conclude(self.core, self.row, self.records)
            if outcome.doubts or (self._interpreter is not None and self._interpreter.has_doubted):
                await left_doubts.report(self.core, self.row, [])  # the outcome has them from here on
            at_hand = AtHand(self.given["input"], self.records) if self.given and self._is_at_hand() else None
            transaction = await ending.finish(self.core, self.row, self.recorder, outcome, at_hand)
            if at_hand is not None and not self.recorder.texts:
                self.ended = JustEnded(
                    at_hand.input, outcome, self.records, transaction, self.recorder.packer.all_clear
                )
        except LostFence:
            pass
        except Exception as fault:
            await self._after_fault(fault)
        finally:
            if self._second_look is not None:
                self._second_look.cancel()
            self._interpreter = None
            if self._cached is not None:
                cache.discard(self._cached.kept)
            if self._kept:
                cache.discard(self._kept)
            if self.left is not None and not self.left.done():
                self.left.set_result(None)

    def _is_at_hand(self) -> bool:
        """Whether all of the run's records are in its top-level scope, and so in memory."""
        if self.workflow.body is None:
            return not has_loops(self.workflow)
        return not self.records.of(WORKFLOW.inner(EACH, "")).has(STARTED)

    def wake(self, news: Wake) -> None:
        """Passes a new message, request or child's end to the interpreter. A wake-up that was already seen is
        ignored."""
        row, interpreter = self.row, self._interpreter
        if news.wakes <= row.wakes:
            return
        if interpreter is not None and interpreter.tasks.suspending and news.asked != "terminate":
            return  # not counted as seen, so the release makes the run due again
        topic = news.topic if news.wakes == row.wakes + 1 else None
        row.wakes, row.asked = news.wakes, news.asked
        if interpreter is not None:
            self._obey(interpreter)
            interpreter.tasks.wake(topic)

    def suspend(self, *, abandon: bool = False) -> None:
        """Makes the run start no further step and release itself. `abandon` also gives up its running attempts."""
        self._suspending = True
        if self._interpreter is not None:
            self._interpreter.tasks.suspend(abandon=abandon)

    async def _interpret(self) -> Outcome:
        core, row = self.core, self.row
        if row.asked == "terminate":
            raise Suspend
        if core.catalog.secrets.locked is not None:
            raise Unavailable(core.catalog.secrets.locked)
        if (entering := core.actions.enter_lifespan()) is not None:
            await entering
        if row.trace is not None:
            trace_context.resume(row.trace)
        if self.given is None:
            if is_confidential(row.id):
                confidential.withhold_logs(core.vault)
            self.workflow = await core.catalog.version(row.version)
            if is_stand_in(self.workflow) and row.asked is None:
                self.workflow = await stuck.take_mended(core, row, self.workflow)
            self.given = self._from_cache() or await self._recall()
        if self.workflow.body is not None and row.asked == "rollback":
            self.workflow = await bodies.of_run(core, row.id, self.workflow)
        if self.workflow.key_limit is not None and row.asked is None and not any(self.records):
            try:  # a start with no caller could not be refused, so it fails here and opens an incident
                run_keys.compute(self.workflow, self.workflow.key_limit, self.given["input"])
            except Failed as missing:
                return Outcome(status="failed", error=missing.failure)
        variables.take_up(core.catalog, self.workflow, self.records)
        self._interpreter = interpreter = Interpreter(self, self.workflow, row.id, self.given, self.records)
        self._obey(interpreter)
        if self._suspending:
            interpreter.tasks.suspend()
        try:
            return await (self._reopen(interpreter) if row.asked == "rollback" else interpreter.run(self._body()))
        finally:
            row.errors = interpreter.errors

    def _body(self) -> Callable[[Walk], Awaitable[Result]] | None:
        if (reference := self.workflow.body) is None:
            return None
        from mendflow.code.running import run_body

        self.recorder.texts = self.recorder.texts or {}
        return partial(run_body, find=partial(self.core.actions.body, reference))

    async def _reopen(self, interpreter: Interpreter) -> Outcome:
        request = self.records.of(WORKFLOW).get(REOPENED) or Reopened()
        current = await self.core.catalog.version(request.version or self.row.version)
        current = current if current.body is None else await bodies.of_run(self.core, self.row.id, current)
        outcome = await interpreter.reopen(request, current)
        if request.verify:
            answers = dict(await self.find(ANSWER))
            found = {(self.row.id, address): answers.get(address) for address in request.verify}
            given = {place: answer for place, answer in found.items() if answer and answer.state == "given"}
            self.stage(lambda tx: lifecycle.enter_answers(tx, self.row.id, given))
        return outcome

    def _from_cache(self) -> dict[str, Json] | None:
        """Takes what the claim before has left. Gives the input if the journal need not be read at all."""
        self._cached = cached = self.core.cache.take(self.row.id)
        if cached is None:
            return None
        if not cached.is_current(self.row, self.core.vault.values()):
            cache.discard(cached.kept)
            cached.journal = None
        if cached.journal is None:
            return None
        self.recorder.take_over(cached.journal)
        self.records = cached.journal.records
        return cached.journal.given

    async def _recall(self) -> dict[str, Json]:
        core, row = self.core, self.row
        is_new = row.fence == 1  # this is its first claim, and it redrives no run
        if is_new and row.request is None and not lies_apart(row.input):
            return {"input": await core.unpack(row.input), "request": None}

        is_large_body = row.request is not None and row.ended_at is None and lies_apart(row.input)
        decoder = msgspec.Raw if is_large_body and not reads_input(self.workflow) else None

        def read(db: Db) -> tuple[dict[str, Json], ScopeRecords | None, Known]:
            unpacker = core.sharing_unpacker(db)
            given = {"input": unpacker.unpack(row.input, decoder), "request": unpacker.unpack(row.request)}
            if is_new:
                return given, None, unpacker.known
            of_records = journals.unpacker_for(core, db, self.workflow)
            return given, journals.of_scope(of_records, db, row.id, ""), unpacker.known | of_records.known

        given, stored, known = await core.store.read(read)
        if stored is not None:
            self.records.fill(stored)
        self.recorder.packer.known.update(known)
        self._large = tuple(known.values())
        return given

    def _obey(self, interpreter: Interpreter) -> None:
        match self.row.asked:
            case "cancel" | "abandon" as request:
                interpreter.stop(request)
            case "terminate":
                interpreter.tasks.suspend(abandon=True)

    async def _release(self) -> None:
        assert self._interpreter is not None
        if self._interpreter.has_doubted and (left := await self._interpreter.doubts_left_behind()) is not None:
            await left_doubts.report(self.core, self.row, left)
        times = (self._interpreter.tasks.wake_at, self._interpreter.deadline)
        wake_at = min((time for time in times if time is not None), default=None)
        status = "queued" if wake_at == 0 else "waiting"
        mended, self.row.faults = self.row.faults, 0
        seen = msgspec.structs.replace(self.row)  # a terminate that comes from now on must make the run due again

        def release(tx: Tx) -> None:
            runs.release(tx.db, seen, status, wake_at, tx.now)
            tx.leave_line(self.row)
            tx.news.due = True
            if self.row.ended_at is None:
                tx.announce("run", self.row.id, self.row.workflow, status)
            if mended:
                stuck.resolve(tx, self.row)

        self.stage(release)
        await self.commit()
        if self._kept or self._large or self._large_inside:
            self._to_cache()

    def _to_cache(self) -> None:
        recorder, kept, journal = self.recorder, self._kept or {}, None
        values = cache.worth_holding((*self._large, *self._large_inside))
        if WORKFLOW in kept:
            assert self.given is not None
            journal = cache.Journal(self.given, self.records, recorder.packer, recorder.texts)
            values |= cache.worth_holding(list(recorder.packer.known.values()))
            recorder.hand_over()
        if kept or values:
            self._kept = None
            run = cache.CachedRun(self.row.fence, self.core.vault.values(), values, kept, journal)
            self.core.cache.put(self.row.id, run)

    async def _after_fault(self, fault: Exception) -> None:
        if self.recorder.refusal is not None:
            return
        if not isinstance(fault, Unavailable):
            shown = None if is_confidential(self.row.id) else fault
            log.error("The engine failed in run %s, which stays open", self.row.id, exc_info=shown)
        try:
            await self.commit()  # what finished before the fault must not be forgotten
        except Exception as error:
            log.debug("The last records of run %s were not stored: %r", self.row.id, error)
        try:
            await stuck.try_later(self.core, self.row, fault)
        except Exception as error:
            log.error("Run %s could not be released, and will be recovered: %r", self.row.id, error)

    # For the interpreter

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

    async def roll_back_child(self, child: str, request: str) -> Outcome | Turn:
        """Has the child roll back for that request, and gives the outcome once it has."""
        self._child_started_at = asyncio.get_running_loop().time()
        reopened = self.records.of(WORKFLOW).get(REOPENED)
        return await children.roll_back(self.core, self.row, self.recorder, child, request, reopened)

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
