"""The large values that are decoded in this process, so that runs which hold the same one share it."""

import asyncio
from collections.abc import Iterable
from weakref import WeakValueDictionary

from mendflow.store import pieces
from mendflow.store.packing import Large, is_in_clear

_SMALLEST = 100_000  # bytes of JSON; a smaller value is decoded in less time than a run takes to wake
_MOST_RUNS = 4
_SECONDS = 10


class SharedValues(WeakValueDictionary[str, Large]):
    """By hash. A value stays for as long as a run holds it."""

    def __init__(self) -> None:
        super().__init__()
        self._lingering: dict[str, tuple[list[Large], asyncio.TimerHandle]] = {}  # by run, the oldest first

    def linger(self, run: str, values: Iterable[Large]) -> None:
        """Holds the values of a run that leaves memory a while longer, or a loop that waits in each item would decode
        its whole list for each of them."""
        self._let_go(run)
        if worthy := [each for each in values if self._is_worth_holding(each)]:
            self._lingering[run] = worthy, asyncio.get_running_loop().call_later(_SECONDS, self._let_go, run)
            if len(self._lingering) > _MOST_RUNS:
                self._let_go(next(iter(self._lingering)))

    def _is_worth_holding(self, large: Large) -> bool:
        """An encrypted value is not, as decrypting it is what makes the process mask its secrets."""
        is_shared = self.get(large.hash) is large
        return is_shared and is_in_clear(large.mark) and pieces.indexed_size(large.hash) >= _SMALLEST

    def _let_go(self, run: str) -> None:
        if (held := self._lingering.pop(run, None)) is not None:
            held[1].cancel()
