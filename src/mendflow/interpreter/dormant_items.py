"""Items of a wide loop that only wait. When their run wakes, each is replayed only once its own wait may be over.

An item that leaves memory in a `sleep` or a `wait_for` gets a note of what it waits for. The note is dropped before the
item is replayed, so it is never older than the item's other records.
"""

from collections import defaultdict, deque
from collections.abc import Callable

from mendflow.interpreter.frames import Frame, Unwind
from mendflow.interpreter.host import MESSAGES
from mendflow.interpreter.tasks import Waiting
from mendflow.interpreter.walk import Walk
from mendflow.journal.fields import OUTPUT
from mendflow.journal.records import Cursor, Item

WIDE = 16  # the `concurrency` from which the notes are worth their writes


class DormantItems:
    """The open items of one loop that have not been replayed yet. `items` is the frame of all its items."""

    def __init__(self, walk: Walk, items: Frame) -> None:
        self.waits: dict[int, Waiting] = {}  # by index
        self._walk, self._items = walk, items
        self._owner = items.address.part("waits")
        self._notes = items.records.beside(self._owner.outputs_scope)
        self._assigned: set[str] = set()  # the messages that an item was woken for

    async def recall(self, cursor: Cursor) -> None:
        """Reads the notes."""
        self._notes = await self._walk.records_of(self._notes.scope)
        for index in cursor.open:
            if note := self._notes.of(self._owner.output_of(index)).get(OUTPUT):
                assert isinstance(note.value, list)
                self.waits[index] = Waiting(*note.value)

    def note(self, index: int, wait: Waiting) -> None:
        """Notes what an item waits for as it leaves memory."""
        self._notes.of(self._owner.output_of(index)).put(OUTPUT, Item(value=list(wait)))

    async def watch(self, replay: Callable[[int], object]) -> None:
        """Waits in the place of all these items, and calls `replay` for each once it is due or has a message."""
        while self.waits:
            until = min((wait.until for wait in self.waits.values() if wait.until is not None), default=None)
            found = await self._walk.tasks.wait(self._items, until, MESSAGES, self._with_messages)
            now = self._walk.host.now()
            due = (index for index, wait in self.waits.items() if wait.until is not None and wait.until <= now)
            for index in sorted(self.waits if isinstance(found, Unwind) else {*(found or ()), *due}):
                self._wake(index)
                replay(index)

    async def _with_messages(self) -> list[int] | None:
        """For each new message, the first item that waits for its name. One that is due may have missed it."""
        unread, now = await self._walk.host.unread_messages(), self._walk.host.now()
        names = {name for id, name in unread if id not in self._assigned}
        lines: dict[str, deque[int]] = defaultdict(deque)
        for index, (until, name) in self.waits.items() if names else ():
            if name is not None and name in names and (until is None or until > now):
                lines[name].append(index)
        found = []
        for id, name in unread:
            if id not in self._assigned and lines[name]:
                self._assigned.add(id)
                found.append(lines[name].popleft())
        return found or None

    def _wake(self, index: int) -> None:
        del self.waits[index]
        self._notes.of(self._owner.output_of(index)).drop(OUTPUT)
