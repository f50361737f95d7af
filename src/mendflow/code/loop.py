"""A private event loop for one body. Nothing happens in it but what the replay hands over, so it is deterministic."""

import asyncio
import contextlib
import contextvars
import itertools
import logging
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Coroutine
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, Protocol

import msgspec

log = logging.getLogger("mendflow.engine")

_NOT_THE_BODY = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_ROUNDS_TO_UNWIND = 20
_ONE_TASK_A_THREAD = sys.version_info >= (3, 13)  # in earlier versions, each loop has a current task of its own
_set_aside: list[object] = []  # bodies that would not end; the garbage collector must never run their `finally`


class Owner(Protocol):
    """What the loop asks of the replay."""

    def clock(self) -> float: ...

    def start_timer(self, seconds: float) -> asyncio.Future[Any]: ...


class NotDurable(RuntimeError):
    """A body did something that only a step may do."""


class BodyTask(asyncio.Task[Any]):
    """A task that is hashed by its number, and knows the exception that was being handled when it was made."""

    number = 0
    handling: BaseException | None = None

    def __hash__(self) -> int:
        return self.number


class _Timer(asyncio.TimerHandle):
    __slots__ = ("wait",)

    wait: asyncio.Future[Any]


class _Callback(msgspec.Struct):
    """What `call_soon` gives. Each call of a step makes one, and asyncio's `Handle` takes ten times as long."""

    function: Callable[..., object] | None
    args: tuple[object, ...]
    context: contextvars.Context

    def cancel(self) -> None:
        self.function = None

    def cancelled(self) -> bool:
        return self.function is None


class BodyLoop(asyncio.AbstractEventLoop):
    """Runs a body's tasks until all of them wait. Its timers are durable, and it has no I/O and no threads."""

    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self.number = itertools.count(1).__next__  # for hashes, so that sets have the same order in every process
        self.tasks: dict[BodyTask, None] = {}  # those that have not ended, in the order made
        self.untaken: list[BodyTask] = []  # failed, and the body has not looked
        self.taken: list[tuple[BaseException | None, int]] = []  # their exceptions once it has, each with a number
        self.ready: deque[_Callback] = deque()

    def run_ready(self) -> None:
        """Runs callbacks until there are none. The caller's own loop and task step aside meanwhile."""
        ready, outer = self.ready, asyncio._get_running_loop()
        task = asyncio.current_task(outer) if _ONE_TASK_A_THREAD and outer else None
        if task and outer:
            asyncio._leave_task(outer, task)
        asyncio._set_running_loop(self)
        try:
            while ready:
                if (callback := ready.popleft()).function is not None:
                    try:
                        callback.context.run(callback.function, *callback.args)
                    except SystemExit:  # its task has it as its exception
                        continue
                    except KeyboardInterrupt:
                        raise
                    except BaseException as error:
                        self.call_exception_handler({"message": "a callback failed", "exception": error})
        finally:
            asyncio._set_running_loop(outer)
            if task and outer:
                asyncio._enter_task(outer, task)

    def unwind(self, name: str) -> None:
        """Ends every task here and now. Otherwise the garbage collector would, perhaps inside another run."""
        tasks: list[BodyTask] = []
        for _ in range(_ROUNDS_TO_UNWIND):
            if self.ready:
                self.run_ready()
            if not self.tasks:
                _take_cancellations(tasks)
                return
            tasks += self.tasks
            for task in list(self.tasks):
                task.cancel()
        _set_aside.append(self)
        log.error("The body of %s goes on catching its cancellation, so it was set aside", name)

    # What asyncio asks of a loop

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: object, context: contextvars.Context | None = None
    ) -> _Callback:
        self.ready.append(
            handle := _Callback(callback, args, contextvars.copy_context() if context is None else context)
        )
        return handle

    def call_later(
        self, delay: float, callback: Callable[..., object], *args: object, context: contextvars.Context | None = None
    ) -> asyncio.TimerHandle:
        timer = _Timer(self.time() + delay, callback, args, self, context)
        timer.wait = self.owner.start_timer(delay)
        timer.wait.add_done_callback(lambda wait: None if wait.cancelled() or timer.cancelled() else timer._run())
        return timer

    def call_at(
        self, when: float, callback: Callable[..., object], *args: object, context: contextvars.Context | None = None
    ) -> asyncio.TimerHandle:
        return self.call_later(when - self.time(), callback, *args, context=context)

    def _timer_handle_cancelled(self, timer: _Timer) -> None:
        timer.wait.cancel()

    def time(self) -> float:
        return self.owner.clock()

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(  # type: ignore[override]
        self, coro: Coroutine[Any, Any, Any], *, name: str | None = None, context: Any = None, **_: object
    ) -> BodyTask:
        task = BodyTask.__new__(BodyTask)
        task.number = self.number()  # before asyncio puts it into a set
        task.handling = handled_in(asyncio.current_task(self)) if asyncio._get_running_loop() is self else None
        task.__init__(coro, loop=self, name=name, context=context)  # type: ignore[misc]
        self.tasks[task] = None
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: BodyTask) -> None:
        del self.tasks[task]
        if task._log_traceback:  # asyncio's mark for an exception that nobody has taken yet
            self.untaken.append(task)

    def note_taken(self) -> None:
        """Notes when the body took the exceptions of failed tasks, as `gather` does with `return_exceptions`."""
        for task in [task for task in self.untaken if not task._log_traceback]:
            self.untaken.remove(task)
            self.taken.append((task.exception(), self.number()))

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if "never retrieved" not in context["message"]:  # a call's error is on the run's record
            log.error("In a workflow's body: %s", context["message"], exc_info=context.get("exception"))

    get_debug = staticmethod(bool)  # False, without a call into Python for each future

    def get_task_factory(self) -> None:
        return None

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False


def _take_cancellations(tasks: list[BodyTask]) -> None:
    """A task keeps its `CancelledError` until it is asked. Its traceback leads back to the task, and holds the run."""
    while tasks:
        with contextlib.suppress(asyncio.CancelledError):
            if tasks[-1].cancelled():
                tasks[-1].result()
        tasks.pop()


def handled_in(task: asyncio.Task[Any] | None) -> BaseException | None:
    """The exception whose `except` or `finally` the running task is in, or was started from."""
    return sys.exception() or (task.handling if type(task) is BodyTask else None)


def line_of_body(frame: FrameType | None) -> str:
    """The innermost place in the user's own code, from this frame outward."""
    while frame is not None and frame.f_code.co_filename.startswith(_NOT_THE_BODY):
        frame = frame.f_back
    return "its body" if frame is None else f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}"


def line_awaiting(task: BodyTask) -> str:
    """The innermost place in the user's own code at which the task waits."""
    awaited: object = task.get_coro()
    found = None
    while (frame := getattr(awaited, "cr_frame", None)) is not None:
        found = found if frame.f_code.co_filename.startswith(_NOT_THE_BODY) else frame
        awaited = getattr(awaited, "cr_await", None)
    return line_of_body(found)


def _refusing(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        place = line_of_body(sys._getframe())
        raise NotDurable(f"A workflow's body cannot use {what} ({place}), since a replay would do it again; use a step")

    return refuse


for _what, _names in {
    "a thread": "run_in_executor call_soon_threadsafe",
    "a subprocess": "subprocess_exec subprocess_shell connect_read_pipe connect_write_pipe add_signal_handler",
    "the network": "getaddrinfo getnameinfo create_connection create_server create_unix_connection create_unix_server "
    "create_datagram_endpoint add_reader add_writer sock_connect sock_accept sock_recv sock_sendall",
}.items():
    for _name in _names.split():
        setattr(BodyLoop, _name, _refusing(_what))
