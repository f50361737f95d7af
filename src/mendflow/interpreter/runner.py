"""Runs one attempt: its task, its timeouts and its heartbeats."""

import asyncio
from contextvars import copy_context
from time import perf_counter

from mendflow.base import bulky
from mendflow.base.context import Context, Pending, current
from mendflow.base.errors import Failed, Failure, Unavailable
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


class AttemptRunner:
    """One attempt. It has a task of its own, so that the run can always give it up."""

    task: asyncio.Task[object] | None = None
    _beat_at: float | None = None  # by the loop's clock, like the next
    _stored_at: float | None = None
    _is_queued = False  # a heartbeat is on its way to the loop
    _is_over = False

    def __init__(
        self, walk: Walk, frame: Frame[Action], started: Started, executor: Executor, params: Json, context: Context
    ) -> None:
        self._walk, self._frame, self._started, self._context = walk, frame, started, context
        self._executor, self._params = executor, params
        self._loop, self._variables = walk.tasks.loop, copy_context()
        self._details = started.heartbeat
        context.on_heartbeat = self._beat

    def launch(self, _: object) -> None:
        """Starts the task. Call it once the attempt's mark is on disk."""
        step = self._frame.step
        if step.may_pend:
            latest = retry.deadline(step, self._started)
            self._context.time_left = step.timeout.attempt, latest and latest - self._walk.host.now()
        self.task = asyncio.Task(self._perform(), loop=self._loop, context=self._variables)

    async def _perform(self) -> object:
        current.set(self._context)
        began = perf_counter()
        try:
            output = await self._executor(self._params, self._context)
        except (Pending, Unavailable) as unfinished:
            return unfinished
        except BaseException as error:
            return Failure.of(error)
        finally:
            self._walk.host.count_attempt(perf_counter() - began)
        try:
            if not self._context.gave_little and bulky.is_bulky(output):
                data = await bulky.aside(self._walk.encoded, output, "output")
                output = self._params = None  # they are freed while the copy is made
                return await asyncio.to_thread(decode, data)
            return decode(self._walk.encoded(output, "output"))
        except Failed as failed:
            return failed.failure.but(outcome_unknown=True)

    async def watch(self, task: asyncio.Task[object], expendable: bool) -> object:
        """Waits for the task's outcome under the step's timeouts. A halt is not kept waiting by an expendable one."""
        walk, frame, context, time = self._walk, self._frame, self._context, self._loop.time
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
                self._started.heartbeat = self._details
                return retry.timed_out(frame, self._started, which, in_flight=True)
            await walk.tasks.watch(task, _START_UP_LOOK if starting_up else left)
        return task.result()

    def _nearest_timeout(self, began: float) -> tuple[float | None, str]:
        step, now = self._frame.step, self._loop.time()
        left = []
        if (latest := retry.deadline(step, self._started)) is not None:
            left.append((latest - self._walk.host.now(), "total"))
        if step.timeout.attempt is not None:
            left.append((began + step.timeout.attempt - now, "attempt"))
        if step.timeout.heartbeat is not None:
            left.append(((self._beat_at or began) + step.timeout.heartbeat - now, "heartbeat"))
        return min(left) if left else (None, "")

    def close(self, expendable: bool) -> None:
        """Keeps the last heartbeat, and gives up the task if it has not ended."""
        context, task = self._context, self.task
        self._started.heartbeat, self._is_over, context.on_heartbeat = self._details, True, None
        if task is None or task.done():
            return
        context.cancelled = True
        host, address, matters = self._walk.host, self._frame.address, not expendable or self._frame.step.verify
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
        if not self._is_queued and not self._is_over:
            self._is_queued = True
            self._loop.call_soon_threadsafe(self._take_beat)

    def _take_beat(self) -> None:
        self._is_queued, self._beat_at = False, self._loop.time()
        if self._is_over or self._started.heartbeat == self._details:
            return
        if self._stored_at is None or self._beat_at - self._stored_at >= _SECONDS_BETWEEN_STORED_BEATS:
            self._stored_at, self._started.heartbeat = self._beat_at, self._details
            self._frame.put(STARTED, self._started)
            self._walk.host.commit()
