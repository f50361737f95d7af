"""Runs a body against its history. Recorded calls give their outcomes one at a time, in the order in which they ended.

Nothing here waits or acts. `advance` goes as far as the records allow, and `take_startable` says what must run next.
"""

import asyncio
import contextvars
import heapq
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from mendflow.actions import given_secrets
from mendflow.base.errors import Failure
from mendflow.base.json_forms import Unfit
from mendflow.base.values import Json, copy_of
from mendflow.code import exceptions
from mendflow.code.awaitable import SLEEP, BodyCall, Made
from mendflow.code.divergence import Diverged, divergence
from mendflow.code.exceptions import InDoubt
from mendflow.code.history import History, Item, Recorded
from mendflow.code.loop import BodyLoop, BodyTask
from mendflow.code.targets import Target
from mendflow.definition import tree
from mendflow.definition.declared import EACH
from mendflow.interpreter.host import Host
from mendflow.journal.directives import HANDLED, Directive
from mendflow.journal.fields import ANSWER, DECISION, DOUBTED, ENDED, STARTED, TALLY
from mendflow.journal.records import Decision, Ended, Record, Tally


class ItemClosed(BaseException):
    """Ends an item that was ignored or parked before, if the code has since changed so that it would go on."""


class Replay:
    """One pass through a body."""

    def __init__(
        self, workflow: tree.Workflow, history: History, tally: Tally, now: Callable[[], float], run_id: str
    ) -> None:
        self.workflow, self.history, self.tally, self.now = workflow, history, tally, now
        self.run_id = run_id
        self.host: Host | None = None  # a rehearsal has none
        self.secrets: set[str] = set()  # the texts of the `SecretStr` values that the body was given
        self.drawn: dict[tuple[Item, str], int] = defaultdict(int)  # how often each item has called `now` and `uuid`
        self.last_output: Json = None
        self.loop = BodyLoop(self)  # type: ignore[abstract]  # it refuses all I/O
        self.main: BodyTask
        self.made: dict[int, BodyCall | Made] = {}  # those that were made after an exception or a stop, by number
        self.raised: dict[int, tuple[BaseException, BodyCall]] = {}  # the call that each exception came from, by its id
        self.abandoned: list[BodyCall] = []  # that the body stopped awaiting, in order
        self.outdated: Recorded | None = None  # a kept call whose arguments a redrive has changed
        self.differing: list[Recorded] = []  # kept calls that the body now makes with other arguments
        self.forgotten: TypeError | None = None  # about a call that the body made and did not await
        self.edited: set[str] = set()  # the scopes of items whose content has changed
        self.is_strict = False  # a call must have the arguments that are on record
        self.problem: Diverged | None = None  # that a loop has found
        self.is_stopped = False  # by a cancel or the run's timeout
        self.finished: tuple[object] | None = None  # the output of the parked item that this run finishes
        self.first_start: float | None = None  # a time that the body has read, and that its first call must record
        self._time = 0.0  # until the body reads it or gets an outcome
        self._fresh: list[BodyCall] = []  # not matched yet
        self._held: list[BodyCall] = []  # with no record
        self._unfinished: list[BodyCall] = []  # with a record and no outcome, and not started by this pass
        self._outcomes: list[tuple[int, int, BodyCall | None]] = []  # a heap by place; None is the stop
        self._stop_at = 0  # its place, if there is one
        # By step and digest: the calls that the body gave up, and those in doubt.
        self._orphans: dict[tuple[str, str | None], list[BodyCall]] = defaultdict(list)
        self._equal_doubts: dict[tuple[str, str | None], list[Item]] = defaultdict(list)
        self._doubts: dict[tuple[Item, str], tuple[InDoubt, BodyCall]] = {}
        self._awaiting: dict[Recorded, BodyCall] = {}
        self._latest: Recorded | None = None
        self._to_declare: list[tuple[str, Target, Item]] = []  # not the calls, which hold copies of their data
        self.is_unwinding = False

    def start(self, body: Coroutine[Any, Any, Any]) -> None:
        """The body sees none of the context variables of whoever advances the run."""
        self.main = self.loop.create_task(body, context=contextvars.Context())

    def advance(self) -> bool:
        """Hands over outcomes until the body is over, which gives True, or waits for something that has none yet."""
        loop, alike = self.loop, self.history.has_alike
        while loop.ready or self._fresh or (self._outcomes and self._hand_over()) or (alike and self._match_alike()):
            if loop.ready:
                loop.run_ready()
            if self.problem is not None:
                raise self.problem
            if self.main.done() or self.finished or self.outdated or self.forgotten:
                return True
            if self._fresh:
                self._match()
        return False

    def stop(self, place: int) -> None:
        """Has the body cancelled, after the outcomes that came before this place."""
        self._stop_at = place
        heapq.heappush(self._outcomes, (place, 0, None))

    def start_again(self, suspended: list[Recorded]) -> None:
        """These calls were waiting when the run left memory. They go on as they would after a replay."""
        in_order = sorted(suspended, key=lambda each: each.records.need(STARTED).seq)
        self._unfinished[:0] = [self._awaiting[each] for each in in_order]

    def unwind(self) -> None:
        """Ends the body's tasks. No call that they make meanwhile starts."""
        self.is_unwinding = True
        for call in (*self._awaiting.values(), *self._held):
            call.awaiter = None
        self.loop.unwind(self.workflow.id)
        if not self.loop.tasks:  # without circles of references, the run's memory is freed at once
            del self.loop.owner, self.raised, self.made, self.abandoned, self._doubts, self._outcomes
            del self._orphans, self._fresh, self._held, self._unfinished, self._awaiting, self._to_declare

    # For the loop and the body

    def guard(self, value: Json) -> None:
        """For what the body passes on, before it is recorded: the body may have put a secret's text into it."""
        if self.secrets and self.host is not None:
            given_secrets.guard(self.secrets, self.host.secrets, value)

    def clock(self) -> float:
        """The time of the latest outcome. Before the first, the time at which the first call started."""
        if not self._time:
            starts = (started for call in self.history.calls if (started := call.records.get(STARTED)))
            if first := min(starts, key=lambda started: started.seq, default=None):
                self._time = first.at
            else:
                self._time = self.first_start = self.now()
        return self._time

    def has_caught_up(self) -> bool:
        """Whether the body has made every call on record. It matches none, since it may yet give them up at once."""
        made = [(call.item, call.target.id, call.digest) for call in self._fresh if not call.future.cancelled()]
        return self.history.would_be_met(made)

    def start_timer(self, seconds: float, target: Target = SLEEP) -> asyncio.Future[Any]:
        if self.make(call := BodyCall(self, target, None, None, seconds)):
            call.future.add_done_callback(call.note_end)
        return call.future

    def make(self, call: BodyCall) -> bool:
        """Takes a call that the body has begun to await. False if it is too late for that call to start."""
        call.is_made = True
        if self.is_unwinding:
            return False
        call.is_cleanup, call.awaiter = self.is_stopped, asyncio.current_task(self.loop)
        if call.awaiter is not self.main and call.seconds is None and self.main.done() and _has_returned(self.main):
            self.forgotten = TypeError(f"The body returned before its task could call {call.name}; await that task")
        if self.is_stopped and call.seconds is not None:
            call.future.cancel()
            return False
        self._fresh.append(call)
        if call.handling is not None or call.is_cleanup or self.raised or self.loop.taken:
            self.made[call.number] = call
        return True

    # Matching calls with records

    def _match(self) -> None:
        """Finds the records of the calls that have just been made."""
        fresh, self._fresh = self._fresh, []
        may_be_known = not self.history.was_empty or self._orphans or self._doubts or self.history.closed
        for call in fresh:
            if call.future.cancelled():
                self.history.excuse(call.item, call.target.id, call.digest)
            elif not may_be_known:
                self._held.append(call)
            elif recorded := self._take_record(call):
                self._meet(call, recorded)
            elif call.item in self.history.closed:
                call.future.set_exception(ItemClosed())
            elif doubt := self._doubt_before(call):
                call.future.set_exception(doubt)
            else:
                self._held.append(call)

    def _take_record(self, call: BodyCall) -> Recorded | None:
        history, item, id = self.history, call.item, call.target.id
        found = (self._orphans and self._take_orphan(call)) or history.take_equal(item, id, call.digest)
        return found or (history.take_same(item, id, call.arguments) if history.unmet else None)

    def _take_orphan(self, call: BodyCall) -> Recorded | None:
        """An equal call that the body gave up: in this item, or else in or outside another loop."""
        orphans = self._orphans.get((call.target.id, call.digest), [])
        for orphan in sorted(orphans, key=lambda each: each.item != call.item):
            is_near = orphan.item == call.item or orphan.item.loop != call.item.loop
            if is_near and orphan.target.has_captured_the_same_as(call.target):
                orphans.remove(orphan)
                return orphan.recorded
        return None

    def _doubt_before(self, call: BodyCall) -> InDoubt | None:
        """The doubt of this step in this item, or of an equal call in or outside another loop."""
        id = call.target.id
        elsewhere = (item for item in self._equal_doubts.get((id, call.digest), ()) if item.loop != call.item.loop)
        return next((found[0] for item in (call.item, *elsewhere) if (found := self._doubts.get((item, id)))), None)

    def _match_alike(self) -> bool:
        """In a redrive, a call that equals none on record may be one whose arguments have changed."""
        for call in () if self.is_strict else self._held:
            if not call.future.done() and (recorded := self.history.take_alike(call.item, call.target.id)):
                self._held.remove(call)
                carry, ended = recorded.carry, recorded.ended
                is_finished = ended is not None and ended.status == "completed" and call.target.id != EACH
                if carry is not None and carry.kept and is_finished:
                    is_replaced = call.item.scope in self.edited and not self.history.is_rerun(call.item)
                    self.outdated = recorded if carry.recheck or is_replaced else None
                    self.differing.append(recorded)
                self._meet(call, recorded)
                return True
        return False

    def _meet(self, call: BodyCall, recorded: Recorded) -> None:
        given_up = self._awaiting.get(recorded)
        call.recorded, self._awaiting[recorded] = recorded, call
        self._to_declare.append((recorded.id, call.target, call.item if given_up is None else given_up.item))
        if call.target.id == EACH and (started := recorded.records.get(STARTED)):
            heapq.heappush(self._outcomes, (started.seq, call.number, call))
            return
        if (place := recorded.place) is not None:
            heapq.heappush(self._outcomes, (place, call.number, call))
        if recorded.ended is None and given_up is None:
            self._unfinished.append(call)
        elif given_up is not None and given_up in self._unfinished:  # or it would be stopped as soon as it is started
            self._unfinished[self._unfinished.index(given_up)] = call

    def abandon(self, call: BodyCall) -> None:
        """The outcome of an action that is not idempotent goes to the next equal call, which does not run again."""
        call.cancelled_by, recorded = self._latest, call.recorded
        if recorded is None or self.is_unwinding:
            return
        self.abandoned.append(call)
        step = call.target.step(self.workflow, call.target.id)
        if isinstance(step, tree.Effect) and not (isinstance(step, tree.Action) and step.idempotent(call.arguments)):
            self._orphans[call.target.id, call.digest].append(call)

    # Starting calls

    def take_startable(self) -> list[BodyCall]:
        """The calls that may run now. Each has its `recorded`, and the caller writes its start."""
        history = self.history
        if self._to_declare and not history.unmet:
            self.declare()
        # One that was cancelled meanwhile is recorded too, or in a replay it would take the record of a later call.
        ready, self._unfinished, self._held = self._unfinished + self._held, [], []
        if history.unmet or history.focus is not None:
            ready = self._hold_back(ready)
        for call in ready:
            if call.recorded is None:
                item, target = call.item, call.target
                call.recorded = recorded = history.add(item, target.id, target.declaration_in(item.loop), call.digest)
                self._awaiting[recorded] = call
        return ready

    def _hold_back(self, calls: list[BodyCall]) -> list[BodyCall]:
        """Puts back the calls that may not start yet, and gives the others."""
        has_outcome = self._outcomes and self._outcomes[0][2] is not None
        ready: list[BodyCall] = []
        for call in calls:
            is_due = has_outcome and call.recorded is not None and call.recorded.place is not None
            may_start = is_due or self.history.may_start(call.item)
            (ready if may_start else self._unfinished if call.recorded else self._held).append(call)
        return ready

    def take_unfinished(self) -> list[BodyCall]:
        """At the body's end: the calls on record that still have no outcome, and that this pass has not started."""
        unfinished, self._unfinished = self._unfinished, []
        return unfinished

    def declare(self) -> None:
        """Stores what the present code says of the calls that were met, such as an `undo` that was added."""
        for id, target, item in self._to_declare:
            self.history.declare(id, target.declaration_in(item.loop))
        self._to_declare.clear()

    def has_ended(self, recorded: Recorded, is_alone: bool = False) -> None:
        """Puts the outcome of a call that was started in its place. `is_alone`: nothing else can come before it."""
        call = self._awaiting[recorded]
        if is_alone and not self._outcomes and recorded.carry is None:
            self._give(call, recorded, recorded.records.need(ENDED))
        elif not (recorded.carry and recorded.carry.place):
            first: Record = recorded.records.need(STARTED if call.target.id == EACH else ENDED)
            heapq.heappush(self._outcomes, (first.seq, call.number, call))

    def held(self) -> list[BodyCall]:
        """The calls that the body is waiting to make and that have no record."""
        return [call for call in self._held if not call.future.done()]

    def divergence(self) -> Diverged:
        """Says which call on record the body did not make, and what it did instead."""
        return divergence(self.workflow.id, self.history, self.held(), self.main)

    # Handing outcomes over

    def _hand_over(self) -> bool:
        """Gives the body the next outcome in order. False if its call is still running."""
        place, _, call = self._outcomes[0]
        if call is None or (recorded := call.recorded) is None:
            self.is_stopped, self._latest = True, None
            self.history.release_before(self._stop_at)
            self.main.cancel()
        elif call.target.id == EACH:
            if not call.future.done():
                call.future.set_result(recorded)
        elif (ended := recorded.records.get(ENDED)) is None:
            return False
        elif place < self._stop_at < ended.seq and ended.status == "cancelled":
            # A redrive ran it again in its old place, but the stop cut it short, so the body must learn of that first.
            heapq.heapreplace(self._outcomes, (ended.seq, call.number, call))
            return True
        elif self._awaiting.get(recorded) is call:
            self._give(call, recorded, ended)
        heapq.heappop(self._outcomes)
        return True

    def _give(self, call: BodyCall, recorded: Recorded, ended: Ended) -> None:
        self._latest = recorded
        if ended.at > self._time:
            self._time = ended.at
        if call.future.done():
            self.note_late(recorded)
            return
        del self._awaiting[recorded]
        if ended.status != "cancelled":
            call.arguments = None  # a call that is kept to trace an error must not keep a copy of its data
        if ended.error is not None:
            call.future.set_exception(self._exception(call, recorded, ended))
        elif ended.status == "completed":
            self.last_output = self.last_output if ended.value is None else ended.value
            call.future.set_result(self._result(call, recorded, ended.value))
            call.awaiter = None  # a task whose coroutine it is would be a circle of references
            if call.number in self.made:
                self.made[call.number] = Made(recorded, call.is_cleanup, call.handling, call.maker, call.number)
        elif self.is_stopped:
            call.future.cancel()
        elif "call" in call.target.stored or (recorded.carry and not recorded.carry.kept and call.seconds is None):
            self._take_up_again(call, recorded)
        else:  # it was given up before it had acted, and is wanted after all
            call.recorded = None
            self._fresh.append(call)

    def _take_up_again(self, call: BodyCall, recorded: Recorded) -> None:
        """What the body gave up and now wants after all goes on under its record, if that holds a child or a key."""
        records = recorded.records
        records.drop(ENDED)
        records.put(STARTED, replace(records.need(STARTED), since=None))
        if recorded.carry is not None and recorded.carry.place:
            heapq.heappush(self._outcomes, (recorded.carry.place, call.number, call))
        self._awaiting[recorded] = call
        self._unfinished.append(call)

    def _result(self, call: BodyCall, recorded: Recorded, value: Json) -> object:
        """A copy, since the body may change it."""
        value = copy_of(value)
        try:
            return value if call.target.convert is None else call.target.convert(value)
        except Unfit as error:
            path = recorded.records.address.path
            answer = recorded.records.get(ANSWER)
            if answer is not None and answer.blank:
                raise Diverged(f"{path} is taken to have happened, but has no output. Give it with --output") from None
            raise Diverged(f"the result of {path} does not fit its function's return annotation: {error}") from None

    def _exception(self, call: BodyCall, recorded: Recorded, ended: Ended) -> BaseException:
        assert ended.error is not None
        if recorded.carry is not None and recorded.carry.place is not None:
            self.history.release_all()
        if ended.in_doubt:
            key = call.item, call.target.id
            exception: BaseException = InDoubt(ended.error, lambda: self._accept(key, recorded))
            self._doubts[key] = exception, call  # type: ignore[assignment]
            self._equal_doubts[call.target.id, call.digest].append(call.item)
        else:
            exception = exceptions.rebuilt(ended.error)
            self.decide(recorded, Directive.CATCH)  # until it proves to be the one that ends the body
        # `except*` takes a group apart, and raises what is left of it.
        self.raised.update((id(each), (each, call)) for each in exceptions.chain(exception))
        call.given = self.loop.number()
        return exception

    def doubt_of(self, recorded: Recorded, error: Failure) -> BaseException:
        """The exception that this call in doubt raised. If the body had given the call up, one that nobody raised."""
        raised = (each for each, call in self.raised.values() if call.recorded is recorded and type(each) is InDoubt)
        return next(raised, None) or InDoubt((recorded.ended and recorded.ended.error) or error, lambda: None)

    def _accept(self, key: tuple[Item, str], recorded: Recorded) -> None:
        if not self.is_unwinding:
            self._doubts.pop(key, None)
            recorded.records.drop(DOUBTED)
            self.decide(recorded, Directive.CATCH)

    def note_late(self, recorded: Recorded) -> None:
        """Lists the error of a call that the body no longer awaited, if it has one."""
        if (ended := recorded.ended) is not None and ended.error is not None:
            self.decide(recorded, Directive.LATE)

    def decide(self, recorded: Recorded, directive: Directive | None, owner: str | None = None) -> None:
        """Records what became of a call's error. None takes that back. `catch` and `late` replace nothing."""
        records, ended = recorded.records, recorded.ended
        earlier = records.get(DECISION)
        if earlier is not None and directive in (Directive.CATCH, Directive.LATE, earlier.directive):
            return
        self.tally.errors += (directive in HANDLED) - (earlier is not None and earlier.directive in HANDLED)
        self.history.root.put(TALLY, self.tally)
        if directive is None:
            records.drop(DECISION)
        elif ended is not None and ended.error is not None:
            records.put(DECISION, Decision(directive=directive, error=ended.error, owner=owner))


def _has_returned(task: BodyTask) -> bool:
    return not task.cancelled() and task.exception() is None


def current() -> Replay:
    """The replay of the body that is running. Raises `RuntimeError` anywhere else."""
    loop = asyncio._get_running_loop()
    if type(loop) is not BodyLoop or type(loop.owner) is not Replay:
        raise RuntimeError("This works only in the body of a workflow, while Mendflow runs it")
    return loop.owner
