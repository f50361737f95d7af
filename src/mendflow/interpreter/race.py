"""The waits of a body end one at a time, in the order in which they came due.

After a time in the queue or with no process, several are due at once. The body must see them as it would have without
that pause. It may also give up the others when it sees the first, and a wait that it has given up must take no message.
"""

import asyncio
import heapq
import itertools
import math

from mendflow.interpreter.frames import Frame, Unwind
from mendflow.interpreter.host import MESSAGES, Host, Message
from mendflow.interpreter.tasks import Suspend, Tasks, Waiting
from mendflow.journal.records import Taken

_Place = tuple[float, int]  # when the wait came due, and its number


class Race:
    """Says which of a body's waits may end next."""

    def __init__(self, host: Host, tasks: Tasks) -> None:
        self._host, self._tasks = host, tasks
        self._is_open = False  # the body has seen every outcome so far
        self._numbers = itertools.count()
        self._entered: dict[Frame, tuple[int, bool]] = {}
        self._looking: set[Frame] = set()  # they do not know yet whether they are due
        self._line: list[_Place] = []  # a heap, which may hold places that have been left
        self._bells: dict[_Place, asyncio.Future[None]] = {}

    def enter(self, frame: Frame, *, gives_way: bool) -> None:
        """Announces a wait before its task starts. One that `gives_way` ends only when no other is due."""
        self._entered[frame] = next(self._numbers), gives_way
        self._looking.add(frame)

    def pause(self, frame: Frame) -> None:
        """This call, of any kind, is over. No wait ends until the body has seen that."""
        self._is_open = False
        self._entered.pop(frame, None)
        self._looking.discard(frame)

    def open(self) -> None:
        """Lets the next wait end."""
        self._is_open = True
        if self._line:
            self._call_first()

    async def wait(self, frame: Frame, until: float | None, name: str | None = None) -> Taken | Unwind | None:
        """Waits for a message of that name, a halt, or (giving None) the time."""

        async def look() -> Message | None:
            found = None if name is None else await self._host.next_message(name, until)
            self._has_looked(frame)
            return found

        number, gives_way = self._entered[frame]
        while True:
            found = await self._tasks.wait(frame, until, name and MESSAGES, look, Waiting(until, name))
            if isinstance(found, Unwind):
                return found
            due = found.sent_at if found else math.inf if gives_way or until is None else until
            if halt := await self._turn(frame, (due, number)):
                return halt
            if found is None:
                return None
            if taken := self._host.take_message(found):
                return taken
            self._looking.add(frame)  # another wait for that name came first

    async def _turn(self, frame: Frame, place: _Place) -> Unwind | None:
        heapq.heappush(self._line, place)
        try:
            while not (halt := frame.halted()):
                if self._tasks.suspending:
                    raise Suspend
                self._bells[place] = bell = self._tasks.loop.create_future()
                if self._first() == place:
                    return None
                await self._tasks.watch(bell, None)
            return halt
        finally:
            self._bells.pop(place, None)
            self._call_first()

    def _has_looked(self, frame: Frame) -> None:
        self._looking.discard(frame)
        self._call_first()

    def _first(self) -> _Place | None:
        """The place of the wait that may end now, if any may."""
        while self._line and self._line[0] not in self._bells:
            heapq.heappop(self._line)
        return self._line[0] if self._line and self._is_open and not self._looking else None

    def _call_first(self) -> None:
        if (place := self._first()) and not (bell := self._bells[place]).done():
            bell.set_result(None)
