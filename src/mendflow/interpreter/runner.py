"""Runs one attempt: its task, its timeouts and its heartbeats."""

import asyncio
from contextvars import copy_context

from mendflow.base import context as attempt
from mendflow.base.errors import Failed, Failure, Unavailable
from mendflow.base.values import Json, decode
from mendflow.definition.tree import Action
from mendflow.interpreter import retry, stray_threads
from mendflow.interpreter.frames import Frame, Result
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


class _Pulse:
    """Takes heartbeats from any thread, however many there are."""

    __slots__ = ("at", "details", "frame", "loop", "queued", "started", "stored_at", "walk")

    def __init__(self, walk: Walk, frame: Frame[Action], started: Started) -> None:
        self.walk, self.frame = walk, frame
        self.started: Started | None = started
        self.loop = asyncio.get_running_loop()
        self.at = 0.0  # of the launch or the latest heartbeat
        self.stored_at: float | None = None
        self.details = started.heartbeat
        self.queued = False

    def beat(self, details: Json) -> None:
        self.details = details
        if not self.queued and self.started is not None:
            self.queued = True
            self.loop.call_soon_threadsafe(self._arrive)

    def _arrive(self) -> None:
        self.queued = False
        self.at = self.loop.time()
        if self.started is None or self.started.heartbeat == self.details:
            return
        if self.stored_at is None or self.at - self.stored_at >= _SECONDS_BETWEEN_STORED_BEATS:
            self.stored_at = self.at
            self.started.heartbeat = self.details
            self.frame.put(STARTED, self.started)
            self.walk.host.commit()


async def _perform(walk: Walk, executor: Executor, params: Json, context: attempt.Context) -> object:
    attempt.current.set(context)
    try:
        output = await executor(params, context)
    except (attempt.Pending, Unavailable) as unfinished:
        return unfinished
    except BaseException as error:
        return Failure.of(error)
    try:
        return decode(walk.encoded(output, "output"))
    except Failed as failed:
        return failed.failure.but(outcome_unknown=True)


async def run_attempt(
    walk: Walk,
    frame: Frame[Action],
    started: Started,
    executor: Executor,
    params: Json,
    context: attempt.Context,
    expendable: bool,
) -> Result | Failure | attempt.Pending:
    """Commits `started`, then runs the attempt under its timeouts, in a task that the run can always give up."""
    pulse, variables = _Pulse(walk, frame, started), copy_context()
    context.on_heartbeat = pulse.beat
    task: asyncio.Task[object] | None = None

    def launch() -> None:
        nonlocal task
        pulse.at = pulse.loop.time()
        if frame.step.may_pend:
            latest = retry.deadline(frame.step, started)
            context.time_left = frame.step.timeout.attempt, latest and latest - walk.host.now()
        task = variables.run(pulse.loop.create_task, _perform(walk, executor, params, context))

    try:
        await walk.host.commit_then(launch)  # the task goes first, so many attempts are over by now and need no timer
        assert task is not None
        began = launched = pulse.at
        while not task.done():
            if walk.tasks.abandoning:
                raise Suspend
            if expendable and (halt := frame.halted()):
                if frame.step.may_pend:
                    await asyncio.wait([task], timeout=_SECONDS_FOR_A_TOKEN)
                return task.result() if task.done() and type(task.result()) is attempt.Pending else halt
            if starting_up := context.starting_up and pulse.loop.time() - launched < _LONGEST_START_UP:
                began = pulse.at = pulse.loop.time()
            which, left = _nearest_timeout(walk, frame, started, pulse, began)
            if left is not None and left <= 0:
                started.heartbeat = pulse.details
                return retry.timed_out(frame, started, which, in_flight=True)
            await walk.tasks.watch(task, _START_UP_LOOK if starting_up else left)
        if isinstance(outcome := task.result(), Unavailable):  # the engine could not do its part, so it was no attempt
            started.since = None
            frame.put(STARTED, started)
            raise outcome
        return outcome
    finally:
        started.heartbeat = pulse.details
        pulse.started = None
        if task is not None and not task.done():
            context.cancelled = True
            matters = not expendable or frame.step.verify
            if context.in_thread and matters:
                walk.host.outlive(frame.address, context.idempotency_key, task)  # its result may settle the doubt
            else:
                task.cancel()
                if matters and (ended := stray_threads.end_of(context)) is not None:
                    walk.host.outlive(frame.address, context.idempotency_key, ended)
            _given_up.add(task)
            task.add_done_callback(_given_up.discard)


def _nearest_timeout(
    walk: Walk, frame: Frame[Action], started: Started, pulse: _Pulse, began: float
) -> tuple[str, float | None]:
    timeout, now = frame.step.timeout, pulse.loop.time()
    left = {}
    if (latest := retry.deadline(frame.step, started)) is not None:
        left["total"] = latest - walk.host.now()
    if timeout.attempt is not None:
        left["attempt"] = began + timeout.attempt - now
    if timeout.heartbeat is not None:
        left["heartbeat"] = pulse.at + timeout.heartbeat - now
    return min(left.items(), key=lambda pair: pair[1], default=("", None))
