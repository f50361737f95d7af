"""Runs one attempt: its task, its timeouts and its heartbeats."""

import asyncio
import contextvars
from time import perf_counter

import msgspec

from mendflow.base import bulky
from mendflow.base.context import Context, Pending, current
from mendflow.base.errors import Failed, Failure, Unavailable
from mendflow.base.thread_turns import in_turn
from mendflow.base.values import Json, decode
from mendflow.definition.tree import Action
from mendflow.interpreter import retry, stray_threads
from mendflow.interpreter.frames import Frame
from mendflow.interpreter.host import Executor
from mendflow.interpreter.tasks import Suspend
from mendflow.interpreter.walk import Walk
from mendflow.journal.fields import STARTED
from mendflow.journal.records import Started

_SECONDS_BETWEEN_STORED_BEATS = 1
_LONGEST_START_UP = 60
_START_UP_LOOK = 0.01
_SECONDS_FOR_A_TOKEN = 10  # after a halt: without its token, work that has just begun elsewhere cannot be called off

_given_up: set[asyncio.Task[object]] = set()  # the event loop holds tasks only weakly


class AttemptRunner(msgspec.Struct, eq=False):
    """One attempt. It has a task of its own, so that the run can always give it up."""

    walk: Walk
    frame: Frame[Action]
    started: Started
    executor: Executor
    params: Json
    context: Context
    variables: contextvars.Context  # for its task
    task: asyncio.Task[object] | None = None
    _details: Json = msgspec.UNSET  # of its latest heartbeat
    _beat_at: float | None = None  # by the loop's clock, like the next
    _stored_at: float | None = None
    _is_queued: bool = False  # a heartbeat is on its way to the loop

    def launch(self, _: object) -> None:
        """Starts the task. Call it once the attempt's mark is on disk."""
        step = self.frame.step
        if step.may_pend:
            latest = retry.deadline(step, self.started)
            self.context.time_left = step.timeout.attempt, latest and latest - self.walk.host.now()
        self.context.on_heartbeat = self._beat
        self.task = asyncio.Task(self._perform(), loop=self.walk.tasks.loop, context=self.variables)

    async def _perform(self) -> object:
        current.set(self.context)
        began = perf_counter()
        try:
            output = await self.executor(self.params, self.context)
        except (Pending, Unavailable) as unfinished:
            return unfinished
        except BaseException as error:
            return Failure.of(error)
        finally:
            self.walk.host.count_attempt(perf_counter() - began)
        try:
            if not self.context.gave_little and bulky.is_bulky(output):
                data = await bulky.aside(self.walk.encoded, output, "output")
                output = self.params = None  # they are freed while the copy is made
                return await in_turn(decode, data)
            return decode(self.walk.encoded(output, "output"))
        except Failed as failed:
            return failed.failure.but(outcome_unknown=True)

    async def watch(self, task: asyncio.Task[object], expendable: bool) -> object:
        """Waits for the task's outcome under the step's timeouts. A halt is not kept waiting by an expendable one."""
        walk, frame, context, time = self.walk, self.frame, self.context, self.walk.tasks.loop.time
        began = launched = time()
        while not task.done():
            if walk.tasks.abandoning:
                raise Suspend
            if expendable and (halt := frame.halted()):
                if frame.step.may_pend:
                    await asyncio.wait([task], timeout=_SECONDS_FOR_A_TOKEN)
                return task.result() if task.done() and type(task.result()) is Pending else halt
            if starting_up := context.starting_up and time() - launched < _LONGEST_START_UP:
                began = self._beat_at = time()
            left, which = self._nearest_timeout(began)
            if left is not None and left <= 0:
                self._keep_beat()
                return retry.timed_out(frame, self.started, which, in_flight=True)
            await walk.tasks.watch(task, _START_UP_LOOK if starting_up else left)
        return task.result()

    def _nearest_timeout(self, began: float) -> tuple[float | None, str]:
        step, now = self.frame.step, self.walk.tasks.loop.time()
        left = []
        if (latest := retry.deadline(step, self.started)) is not None:
            left.append((latest - self.walk.host.now(), "total"))
        if step.timeout.attempt is not None:
            left.append((began + step.timeout.attempt - now, "attempt"))
        if step.timeout.heartbeat is not None:
            left.append(((self._beat_at or began) + step.timeout.heartbeat - now, "heartbeat"))
        return min(left) if left else (None, "")

    def close(self) -> bool:
        """Keeps the last heartbeat, and takes no more. Returns whether the task is still running."""
        self.context.on_heartbeat = None
        self._keep_beat()
        return self.task is not None and not self.task.done()

    def give_up(self, expendable: bool) -> None:
        """Cancels the running task, or has the host follow it if its result may still matter."""
        context, task = self.context, self.task
        assert task is not None
        context.cancelled = True
        host, address, matters = self.walk.host, self.frame.address, not expendable or self.frame.step.verify
        if context.in_thread and matters:
            host.outlive(address, context.idempotency_key, task)  # its result may settle the doubt
        else:
            task.cancel()
            if matters and (ended := stray_threads.end_of(context)) is not None:
                host.outlive(address, context.idempotency_key, ended)
        _given_up.add(task)
        task.add_done_callback(_given_up.discard)

    def _beat(self, details: Json) -> None:
        """Takes heartbeats from any thread, however many there are."""
        self._details = details
        if not self._is_queued and self.context.on_heartbeat is not None:
            self._is_queued = True
            self.walk.tasks.loop.call_soon_threadsafe(self._take_beat)

    def _take_beat(self) -> None:
        self._is_queued, self._beat_at = False, self.walk.tasks.loop.time()
        if self.context.on_heartbeat is None or self.started.heartbeat == self._details:
            return
        if self._stored_at is None or self._beat_at - self._stored_at >= _SECONDS_BETWEEN_STORED_BEATS:
            self._stored_at, self.started.heartbeat = self._beat_at, self._details
            self.frame.put(STARTED, self.started)
            self.walk.host.commit()

    def _keep_beat(self) -> None:
        if self._details is not msgspec.UNSET:
            self.started.heartbeat = self._details
