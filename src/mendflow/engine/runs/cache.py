"""What the latest runs to leave memory would be slow to read again, for those that soon wake in this process.

Nothing here is needed: all of it is on disk, and a run that finds nothing is read and replayed as usual.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mendflow.base.values import Json
from mendflow.interpreter.host import Kept
from mendflow.journal.address import Address
from mendflow.journal.scopes import ScopeRecords
from mendflow.store import pieces
from mendflow.store.packing import Large, Packer
from mendflow.store.queries.runs import RunRow

_SMALLEST = 100_000  # bytes of JSON; a smaller value is decoded in less time than a run takes to wake
_MOST_RUNS = 64
_MOST_BYTES = 64_000_000  # of JSON, though the latest run stays whatever its size
_SECONDS = 60


def worth_holding(values: Iterable[Large]) -> dict[str, Large]:
    """Those that take long to decode, by hash."""
    return {each.hash: each for each in values if pieces.indexed_size(each.hash) >= _SMALLEST}


def discard(kept: dict[Address, Kept]) -> None:
    """Lets go of what nobody has taken up."""
    while kept:
        kept.popitem()[1].discard()


class Journal(NamedTuple):
    """All that a run of a body has in memory beside that body."""

    given: dict[str, Json]
    records: ScopeRecords
    packer: Packer
    texts: dict[str, str] | None


@dataclass(slots=True)
class CachedRun:
    """A run as it was when the commit that released it had succeeded."""

    fence: int
    secrets: frozenset[str]  # those that the process masked
    values: dict[str, Large]  # a read shares them for as long as they are held
    kept: dict[Address, Kept]
    journal: Journal | None  # if its body was kept

    def is_current(self, row: RunRow, secrets: frozenset[str]) -> bool:
        """Whether a replay would come to the same. Every claim adds one to the fence, so nobody came in between."""
        is_next = row.fence == self.fence + 1 and row.asked is None
        return is_next and self.secrets <= secrets and all(each.is_current() for each in self.kept.values())


class RunCache:
    """Holds a few runs for a while, and drops the one that has waited longest first."""

    def __init__(self) -> None:
        self._runs: dict[str, tuple[CachedRun, int, asyncio.TimerHandle]] = {}  # with its size, the oldest first
        self._bytes = 0

    def put(self, id: str, run: CachedRun) -> None:
        """Holds a run that was just released."""
        self._drop(id)
        size = sum(map(pieces.indexed_size, run.values)) + sum(each.size for each in run.kept.values())
        while self._runs and (len(self._runs) >= _MOST_RUNS or self._bytes + size > _MOST_BYTES):
            self._drop(next(iter(self._runs)))
        self._runs[id] = run, size, asyncio.get_running_loop().call_later(_SECONDS, self._drop, id)
        self._bytes += size

    def take(self, id: str) -> CachedRun | None:
        """Hands a run over. The caller must discard what it has kept, or take that up."""
        if (found := self._runs.pop(id, None)) is None:
            return None
        run, size, timer = found
        self._bytes -= size
        timer.cancel()
        return run

    def clear(self) -> None:
        """Drops every run."""
        for id in list(self._runs):
            self._drop(id)

    def _drop(self, id: str) -> None:
        if (run := self.take(id)) is not None:
            discard(run.kept)
