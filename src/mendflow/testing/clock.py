"""An event loop on virtual time: whenever nothing is ready to run, the clock jumps to the next timer."""

import asyncio
import math
import selectors
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class VirtualLoop(asyncio.SelectorEventLoop):
    """Time stands still during `asyncio.to_thread`. Sockets and other threads do not hold it back."""

    def __init__(self, start: float | None = None) -> None:
        self._start = float(int(time.time())) if start is None else start
        self._elapsed = 0.0
        self._in_threads = 0
        self._idlers: list[asyncio.Future[None]] = []
        self._later: list[asyncio.Future[None]] = []
        super().__init__(_Selector(self._instead_of_waiting, self._creep))

    def time(self) -> float:
        return self._elapsed

    def now(self) -> float:
        """Seconds since 1970, like `time.time`."""
        return self._start + self._elapsed

    def idle(self) -> asyncio.Future[None]:
        """Is done once everything that can happen at this instant has happened."""
        self._idlers.append(idler := self.create_future())
        return idler

    def idle_later(self) -> asyncio.Future[None]:
        """Like `idle`, but after the clock's next jump."""
        self._later.append(idler := self.create_future())
        return idler

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        work = super().run_in_executor(executor, func, *args)
        self._in_threads += 1
        work.add_done_callback(self._thread_ended)
        return work

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Waits for the threads without a limit, as a timer would be due at once."""
        await super().shutdown_default_executor()

    def _thread_ended(self, _: object) -> None:
        self._in_threads -= 1

    def _creep(self) -> None:
        """After weeks, a float no longer holds the nanosecond by which asyncio lets a timer be due right now."""
        if self._elapsed + 1e-9 == self._elapsed:
            self._elapsed = math.nextafter(self._elapsed, math.inf)

    def _instead_of_waiting(self, seconds: float | None) -> bool:
        """False if only a thread or a socket can bring more work."""
        if self._in_threads:
            return False
        idlers, self._idlers = [idler for idler in self._idlers if not idler.done()], []
        for idler in idlers:
            idler.set_result(None)
        if not idlers and seconds is not None:
            # Just past the timer: rounding could leave the clock short of it for ever.
            self._elapsed = math.nextafter(self._elapsed + seconds, math.inf)
            self._idlers, self._later = self._later, []
        return bool(idlers) or seconds is not None


class _Selector(selectors.DefaultSelector):
    def __init__(self, instead_of_waiting: Callable[[float | None], bool], on_turn: Callable[[], None]) -> None:
        super().__init__()
        self._on_turn = on_turn
        self._instead_of_waiting = instead_of_waiting

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._on_turn()
        if timeout == 0 and len(self.get_map()) == 1:  # only the loop's own bell, which can wait
            return []
        events = super().select(0)
        return events if events or timeout == 0 or self._instead_of_waiting(timeout) else super().select(None)


def virtual_loop() -> VirtualLoop:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, VirtualLoop), "This must be called inside clock.run()"
    return loop


def now() -> float:
    """The time of the running loop, for `assemble(..., now=now)`."""
    return virtual_loop().now()


def run(work: Coroutine[Any, Any, T], *, start: float | None = None) -> T:
    """Like `asyncio.run`. The clock begins at `start`, in seconds since 1970, or at the present."""
    results: list[T] = []

    async def keep() -> None:  # as the task's result it would be written out twice, which takes long if it is large
        results.append(await work)

    with asyncio.Runner(loop_factory=lambda: VirtualLoop(start)) as runner:
        runner.run(keep())
    return results[0]
