"""What a body awaits when it calls a step, a wait or a child."""

import asyncio
import contextvars
import sys
import warnings
from collections.abc import Coroutine, Generator
from typing import Any, NamedTuple, Protocol

from mendflow.base.values import Json
from mendflow.code.history import Item, Recorded
from mendflow.code.loop import BodyLoop, handled_in, line_of_body
from mendflow.code.targets import Target
from mendflow.definition.declared import REMINDER_TIMER
from mendflow.journal.address import path_of

FOR_EVER = float("inf")  # the length of a wait that has no timeout
SLEEP = Target("sleep", {"sleep": 0})
UNTIL_REMINDER = Target(REMINDER_TIMER, {"sleep": 0})  # nobody is reminded of a wait that is over by then

ITEM: contextvars.ContextVar[Item] = contextvars.ContextVar("mendflow_item", default=Item())  # noqa: B039


class Taker(Protocol):
    """What a call needs of the replay that it is made in."""

    loop: BodyLoop
    raised: dict[int, tuple[BaseException, "BodyCall"]]
    forgotten: TypeError | None
    is_unwinding: bool

    def make(self, call: "BodyCall") -> bool: ...

    def abandon(self, call: "BodyCall") -> None: ...


class Made(NamedTuple):
    """What tracing an error needs of a call that has completed. The call itself would hold its result."""

    recorded: Recorded | None
    is_cleanup: bool
    handling: BaseException | None
    maker: object
    number: int


class BodyCall(Coroutine[Any, Any, Any]):
    """A call that a body makes. It is made when it is first awaited, and hashed by its number, like a task."""

    __slots__ = (
        "_replay",
        "_waiting",
        "arguments",
        "awaiter",
        "cancelled_by",
        "digest",
        "future",
        "given",
        "handling",
        "is_cleanup",
        "is_made",
        "item",
        "maker",
        "number",
        "recorded",
        "seconds",
        "target",
    )

    def __init__(
        self, replay: Taker, target: Target, arguments: Json, digest: str | None, seconds: float | None = None
    ) -> None:
        self.target, self.arguments, self.digest, self.seconds = target, arguments, digest, seconds
        loop = replay.loop
        self.maker = self.awaiter = task = asyncio.current_task(loop)
        self.item, self.handling = ITEM.get(), handled_in(task)
        self.future: asyncio.Future[Any] = asyncio.Future(loop=loop)
        self.recorded: Recorded | None = None
        self.is_made = False  # it was awaited, or is a timer
        self.is_cleanup = False  # it was made after a cancel or the run's timeout
        self.cancelled_by: Recorded | None = None  # the call upon whose outcome the body stopped awaiting this one
        self.given: int | None = None  # the loop's number when its error was raised
        if loop.untaken:
            loop.note_taken()
        self._replay, self.number = replay, loop.number()
        self._waiting: Generator[Any, None, Any] | None = None

    @property
    def name(self) -> str:
        """Its step's id, with the indexes of its item."""
        return path_of(self.target.id, self.item.scope)

    def __hash__(self) -> int:
        return self.number

    def __await__(self) -> Generator[Any, None, Any]:
        if self._waiting is None:
            self._waiting = self._wait()
            return self._waiting
        return self.future.__await__()

    def _wait(self) -> Generator[Any, None, Any]:
        is_taken = self._replay.make(self)
        try:
            return (yield from self.future.__await__())
        except asyncio.CancelledError as cancelled:
            self._replay.raised[id(cancelled)] = cancelled, self
            if is_taken:
                self.note_end(self.future)
            raise

    def note_end(self, future: asyncio.Future[Any]) -> None:
        """Tells the replay if the body has given the call up."""
        if future.cancelled():
            self._replay.abandon(self)

    def send(self, value: None) -> Any:
        return (self._waiting or self.__await__()).send(value)

    def throw(self, *error: Any) -> Any:
        return (self._waiting or self.__await__()).throw(*error)

    def close(self) -> None:
        (self._waiting or self.__await__()).close()

    def __del__(self) -> None:
        """A call that is dropped as soon as it is made lacks its `await`, and the body must not go on without it."""
        if self.is_made or self._waiting is not None:
            return
        loop = self._replay.loop
        if asyncio._get_running_loop() is loop and loop.number() == self.number + 1:
            place = line_of_body(sys._getframe())
            self._replay.forgotten = TypeError(f"The call of {self.target.id} has no `await` ({place})")
        elif not self._replay.is_unwinding:  # the body may have chosen not to make it, so Python too only warns
            warnings.warn(f"The call of {self.target.id} was never awaited", RuntimeWarning, stacklevel=2)
