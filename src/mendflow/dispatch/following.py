"""Which runs a dispatcher advances: all of the project's, or only the root runs that its caller asked for."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator

from mendflow.store import Store
from mendflow.store.queries import open_runs

_ROOT_RUNS_A_SECOND = 1000  # limits how often root runs are checked for having ended


class Following:
    """The root runs that a dispatcher advances, each until it has ended. With `everything` it advances all runs."""

    def __init__(self, *, everything: bool) -> None:
        self._for_good = everything
        self._for_now = 0
        self._root_runs: set[str] = set()
        self._fresh: set[str] = set()  # asked for lately, and perhaps not stored yet
        self._prune_at = 0.0

    def __contains__(self, root_run: str) -> bool:
        return self.is_everything or root_run in self._root_runs

    def __len__(self) -> int:
        return len(self._root_runs)

    @property
    def is_everything(self) -> bool:
        """Whether it advances every run, and the timers too."""
        return self._for_good or self._for_now > 0

    def root_runs(self) -> set[str] | None:
        """A copy of the followed ids that any thread may read, or None if all runs are followed."""
        return None if self.is_everything else set(self._root_runs)

    def add(self, root_run: str) -> None:
        """Follows a root run until it and the runs that it caused have ended."""
        if not self._for_good:
            self._root_runs.add(root_run)
            self._fresh.add(root_run)

    @contextlib.contextmanager
    def everything(self) -> Iterator[None]:
        """Follows everything until the block is left."""
        self._for_now += 1
        try:
            yield
        finally:
            self._for_now -= 1

    async def prune(self, store: Store, held: Iterable[str]) -> None:
        """Now and then, forgets the root runs that have ended. One that is `held` may not be stored yet."""
        clock = asyncio.get_running_loop().time
        if not self._root_runs or clock() < self._prune_at:
            return
        asked, self._fresh = list(self._root_runs - self._fresh - set(held)), set()
        ended = set(asked) - await store.read(lambda db: open_runs.roots_among(db, asked))
        self._root_runs -= ended - self._fresh
        self._prune_at = clock() + max(1, (len(asked) - len(ended)) / _ROOT_RUNS_A_SECOND)
