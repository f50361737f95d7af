"""A run from its claim until this process has ended or released it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from mendflow.base.errors import Failed, Unavailable
from mendflow.base.values import Json
from mendflow.definition.broken import is_stand_in
from mendflow.definition.declared import EACH
from mendflow.definition.layout import has_loops
from mendflow.engine.definitions import renames
from mendflow.engine.incidents import lifecycle
from mendflow.engine.incidents.error_workflows import AtHand
from mendflow.engine.limits import run_keys
from mendflow.engine.runs import (
    bodies,
    cache,
    ending,
    journals,
    left_doubts,
    stuck,
    termination,
    trace_context,
    variables,
)
from mendflow.engine.runs.host import RunHost
from mendflow.engine.runs.unread_input import reads_input
from mendflow.engine.transaction import Tx
from mendflow.engine.views import confidential
from mendflow.engine.views.viewer import JustEnded
from mendflow.interpreter.frames import Result
from mendflow.interpreter.run import Interpreter
from mendflow.interpreter.tasks import Suspend
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import WORKFLOW
from mendflow.journal.fields import ANSWER, REOPENED, STARTED
from mendflow.journal.records import Outcome, Reopened
from mendflow.journal.scopes import ScopeRecords
from mendflow.store.database import Db
from mendflow.store.packing import Known, Large, is_confidential, lies_apart
from mendflow.store.queries import runs
from mendflow.store.queries.runs import LostFence, Wake

log = logging.getLogger("mendflow.engine")


class LiveRun(RunHost):
    """A claimed run, as the dispatcher holds it."""

    given: dict[str, Json] | None = None  # `input`, and `request` after a webhook
    ended: JustEnded | None = None
    left: asyncio.Future[None] | None = None  # a caller's, done when this process has ended or released it
    _suspending = False
    _large: tuple[Large, ...] = ()  # the values that it has read at the top level

    async def advance(self) -> None:
        """Executes the run until it ends or must wait. After a fault of the engine, it is released to be retried."""
        is_ending = self.row.asked == "terminate"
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
            await self._after_fault(fault, is_ending)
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
            if row.faults and row.error_handler_for is not None:  # it may have been mended under another id
                await core.catalog.inspect()
                await renames.notice(core)
            if is_stand_in(self.workflow) and row.asked is None:
                self.workflow = await stuck.take_mended(core, row)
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

    async def _after_fault(self, fault: Exception, is_ending: bool) -> None:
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
            await stuck.try_later(self.core, self.row, fault, is_ending=is_ending)
        except Exception as error:
            log.error("Run %s could not be released, and will be recovered: %r", self.row.id, error)
