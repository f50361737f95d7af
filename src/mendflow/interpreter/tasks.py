"""The concurrent tasks of one run: starting them, their waits, and leaving memory when all of them wait."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, NamedTuple, TypeVar

from mendflow.interpreter.frames import Frame, Unwind
from mendflow.interpreter.host import Host

T = TypeVar("T")


class Waiting(NamedTuple):
    """What ends a `sleep` or a `wait_for`, apart from a halt: a time, or a message of that name."""

    until: float | None
    message: str | None


class Suspend(Exception):
    """The run leaves memory. This is no error: nothing is recorded for it, and no `finalize` runs."""

    def __init__(self, waiting: Waiting | None = None) -> None:
        self.waiting = waiting  # if that is all that its task was doing


def _ring(bell: asyncio.Future[None]) -> None:
    if not bell.done():
        bell.set_result(None)


def _task_around(job: Coroutine[Any, Any, Any], one: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task that is cancelled before it starts never awaits its job, which must then be closed."""
    task = asyncio.create_task(one)
    task.add_done_callback(lambda _: job.close())
    return task


class Tasks:
    """Tracks a run's concurrent tasks and their waits, to suspend the run when all of them are waiting."""

    def __init__(self, host: Host) -> None:
        self.suspending = False  # no new step or attempt starts
        self.abandoning = False  # running attempts are not awaited either
        self.fault: Exception | None = None
        self.wake_at: float | None = 0  # when a suspended run is due again; None: only when it is woken
        self.loop = asyncio.get_running_loop()
        self._host = host
        self._busy = 1
        self._waits: dict[asyncio.Future[None], tuple[float | None, str | None]] = {}
        self._watches: set[asyncio.Future[None]] = set()

    def wake(self, topic: str | None = None) -> None:
        """Has the waits for a topic look again; without one, all waits and attempts."""
        for bell, (_, awaited) in self._waits.items():
            if topic is None or topic == awaited:
                _ring(bell)
        if topic is None:
            for bell in self._watches:
                _ring(bell)

    def suspend(self, *, abandon: bool = False) -> None:
        """Makes every task raise `Suspend` at its next step or wait. `abandon` also gives up running attempts."""
        self.suspending = True
        self.abandoning |= abandon
        self.wake()

    def suspend_if_idle(self) -> None:
        """Suspends the run if every task is waiting and the host agrees."""
        if self._busy or self.suspending or not self._host.may_suspend(self._waits.values()):
            return
        if not any(bell.done() for bell in self._waits):
            self.wake_at = min((until for until, _ in self._waits.values() if until is not None), default=None)
            self.suspend()

    async def wait(
        self,
        frame: Frame | None,
        until: float | None,
        topic: str | None = None,
        look: Callable[[], Awaitable[T | None]] | None = None,
        waiting: Waiting | None = None,
    ) -> T | Unwind | None:
        """Waits durably until `look` finds something, `frame` is halted, or (giving None) the time is up."""
        loop = self.loop
        while True:
            bell = loop.create_future()
            self._waits[bell] = (until, topic)  # before looking, so that no wake-up is missed
            timer = None
            try:
                await self._host.commit()
                if frame is not None and (halt := frame.halted()):
                    return halt
                if look is not None and (found := await look()) is not None:
                    return found
                if until is not None:
                    if (left := until - self._host.now()) <= 0:
                        return None
                    timer = loop.call_later(left, _ring, bell)
                if self.suspending:
                    raise Suspend(waiting)
                self._busy -= 1
                self.suspend_if_idle()
                await bell
                self._busy += 1
            finally:
                del self._waits[bell]
                if timer is not None:
                    timer.cancel()

    async def watch(self, task: asyncio.Future[Any], seconds: float | None) -> None:
        """Waits until the task is done, the time is up, or the run is halted or suspended."""
        loop = self.loop
        bell = loop.create_future()
        task.add_done_callback(lambda _: _ring(bell))
        timer = None if seconds is None else loop.call_later(seconds, _ring, bell)
        self._watches.add(bell)
        try:
            await bell
        finally:
            self._watches.remove(bell)
            if timer is not None:
                timer.cancel()

    async def together(self, jobs: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
        """Runs the jobs concurrently. If one suspends, the others first finish and record their running attempts."""
        if len(jobs) <= 1:
            return [await job for job in jobs]
        group = Group(self)
        tasks = [group.start(job) for job in jobs]
        await group.wait(for_all=True)
        return [task.result() for task in tasks]


class Group:
    """Jobs that run at once. If one must suspend, the others first record their attempts in flight."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self.running: set[asyncio.Task[Any]] = set()
        self._suspended = False
        self._bell: asyncio.Future[None] | None = None
        self._for_all = False

    def start(self, job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a job as a task of this group."""
        self._tasks._busy += 1
        self.running.add(task := _task_around(job, self._see_through(job)))
        return task

    async def wait(self, *, for_all: bool = False) -> None:
        """Waits until a job has ended, or all have. Raises `Suspend`, once none runs, if one had to suspend."""
        if self.running:
            self._bell, self._for_all = asyncio.get_running_loop().create_future(), for_all
            self._tasks._busy -= 1
            self._tasks.suspend_if_idle()
            try:
                await self._bell
            except asyncio.CancelledError:
                for task in self.running:
                    task.cancel()
                raise
        if self._suspended:
            raise Suspend

    async def _see_through(self, job: Coroutine[Any, Any, T]) -> Any:
        tasks = self._tasks
        try:
            return await job
        except Exception as reason:
            self._suspended = True
            if not isinstance(reason, Suspend):
                tasks.fault = tasks.fault or reason
                tasks.suspend()
        finally:
            self.running.discard(asyncio.current_task())
            if self.running:
                tasks._host.commit()  # its last outcome must not wait for the others
            is_enough = not self.running or not (self._for_all or self._suspended)
            if is_enough and self._bell is not None and not self._bell.done():
                self._bell.set_result(None)  # whoever waits is busy in its place
            else:
                tasks._busy -= 1
                tasks.suspend_if_idle()
