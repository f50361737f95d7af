"""Items of a wide loop that only wait. When their run wakes, each is replayed only once its own wait may be over.

An item that leaves memory in a `sleep` or a `wait_for` gets a note of what it waits for. The note is dropped before the
item is replayed, so it is never older than the item's other records. Meanwhile it takes the place of the item's
entry in the cursor, which is written again for every message.
"""

from collections.abc import Callable
from heapq import heappop, heappush

from mendflow.interpreter.frames import Frame, Unwind
from mendflow.interpreter.host import MESSAGES
from mendflow.interpreter.tasks import Waiting
from mendflow.interpreter.walk import Walk
from mendflow.journal.fields import CURSOR, OUTPUT
from mendflow.journal.records import Cursor, Item
from mendflow.journal.scopes import ScopeRecords

WIDE = 16  # the `concurrency` from which the notes are worth their writes

_FEWEST_KEPT = 100  # fewer notes are read in less time than a run takes to wake
_BYTES_A_NOTE = 200


class _Notes:
    """What the items wait for, by index, by name and by time. The heaps may hold waits that are over."""

    def __init__(self, records: ScopeRecords) -> None:
        self.records = records
        self.waits: dict[int, Waiting] = {}
        self._lines: dict[str, list[int]] = {}
        self._times: list[tuple[float, int]] = []

    def add(self, index: int, wait: Waiting) -> None:
        self.waits[index] = wait
        if wait.message is not None:
            heappush(self._lines.setdefault(wait.message, []), index)
        if wait.until is not None:
            heappush(self._times, (wait.until, index))

    def first_for(self, name: str) -> int | None:
        """The first item that waits for a message of that name."""
        line = self._lines.get(name, [])
        while line and not ((wait := self.waits.get(line[0])) and wait.message == name):
            heappop(line)
        return line[0] if line else None

    def first_due(self) -> tuple[float, int] | None:
        """The earliest time that an item waits for, and that item."""
        times = self._times
        while times and not ((wait := self.waits.get(times[0][1])) and wait.until == times[0][0]):
            heappop(times)
        return times[0] if times else None

    @property
    def size(self) -> int:
        return _BYTES_A_NOTE * max(len(self.waits), len(self._times), len(self._lines))

    def is_current(self) -> bool:
        return True

    def discard(self) -> None:
        pass


class DormantItems:
    """The open items of one loop that have not been replayed yet. `items` is the frame of all its items."""

    def __init__(self, walk: Walk, loop: Frame, items: Frame, cursor: Cursor) -> None:
        self._walk, self._loop, self._items, self._cursor = walk, loop, items, cursor
        self._owner = items.address.part("waits")
        self._notes = _Notes(items.records.beside(self._owner.outputs_scope))
        self._leaving: dict[int, Waiting] = {}
        self._assigned: set[str] = set()  # the messages that an item was woken for

    @property
    def waits(self) -> dict[int, Waiting]:
        """What each waits for, by index."""
        return self._notes.waits

    async def recall(self) -> None:
        """Reads the notes, unless they are still in memory."""
        if isinstance(kept := self._walk.host.take_kept(self._owner), _Notes):
            kept.records.unwritten, self._notes = self._notes.records.unwritten, kept
            return
        self._notes = notes = _Notes(await self._walk.records_of(self._owner.outputs_scope))
        for address, note in notes.records.each(OUTPUT):
            assert isinstance(note.value, list)
            notes.add(int(address.key), Waiting(*note.value))
        self._unlist()  # up to format 5, the cursor has them too

    def note(self, index: int, wait: Waiting) -> None:
        """Notes what an item waits for as it leaves memory."""
        self._notes.records.of(self._owner.output_of(index)).put(OUTPUT, Item(value=list(wait)))
        self._leaving[index] = wait

    def leave(self) -> None:
        """Offers the notes to the host, once all items have left memory."""
        for index, wait in self._leaving.items():
            self._notes.add(index, wait)
        self._unlist()
        if len(self.waits) >= _FEWEST_KEPT:
            self._walk.host.keep(self._owner, self._notes)

    def _unlist(self) -> None:
        if len(awake := [index for index in self._cursor.open if index not in self.waits]) < len(self._cursor.open):
            self._cursor.open = awake
            self._loop.put(CURSOR, self._cursor)

    async def watch(self, replay: Callable[[int], object]) -> None:
        """Waits in the place of all these items, and calls `replay` for each once it is due or has a message."""
        while self.waits:
            first = self._notes.first_due()
            found = await self._walk.tasks.wait(self._items, first[0] if first else None, MESSAGES, self._with_messages)
            woken = [*map(self._wake, list(self.waits))] if isinstance(found, Unwind) else found or self._due()
            for index in sorted(woken):
                replay(index)

    async def _with_messages(self) -> list[int] | None:
        """Wakes the items that are due, and for each new message the first other item that waits for its name."""
        unread = await self._walk.host.unread_messages()
        woken = self._due()  # they may have missed the message
        for id, name in unread:
            if id not in self._assigned and (index := self._notes.first_for(name)) is not None:
                self._assigned.add(id)
                woken.append(self._wake(index))
        return woken or None

    def _due(self) -> list[int]:
        now, woken = self._walk.host.now(), []
        while (first := self._notes.first_due()) and first[0] <= now:
            woken.append(self._wake(first[1]))
        return woken

    def _wake(self, index: int) -> int:
        del self.waits[index]
        self._notes.records.of(self._owner.output_of(index)).drop(OUTPUT)
        self._cursor.open.append(index)
        self._loop.put(CURSOR, self._cursor)
        return index
