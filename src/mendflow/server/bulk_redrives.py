"""The bulk redrives that this process runs, or has run. They outlive their requests."""

import asyncio

from mendflow.api.views import BulkRedrive

_ENDED_KEPT = 20


class BulkRedrives:
    """Each method that takes an id gives None if that bulk redrive is not known here. Other workers call them too."""

    def __init__(self) -> None:
        self._known: dict[str, BulkRedrive] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def __bool__(self) -> bool:
        return bool(self._tasks)

    def add(self, bulk: BulkRedrive, task: "asyncio.Task[None]") -> None:
        """Notes one that `task` carries out."""
        self._known[bulk.id], self._tasks[bulk.id] = bulk, task
        task.add_done_callback(lambda _: self._tasks.pop(bulk.id))
        self._forget_oldest()

    def ended(self) -> list[BulkRedrive]:
        """Those that have ended, oldest first."""
        return [bulk for id, bulk in self._known.items() if id not in self._tasks]

    async def keep(self, ended: list[BulkRedrive]) -> None:
        """Takes over the results of a worker that is about to end."""
        self._known |= {bulk.id: bulk for bulk in ended}
        self._forget_oldest()

    async def running(self) -> list[BulkRedrive]:
        """Those that have not ended."""
        return [self._known[id] for id in self._tasks]

    async def get(self, id: str, wait: float) -> BulkRedrive | None:
        """Gives it once it has ended, or after `wait` seconds."""
        bulk = self._known.get(id)
        if id in self._tasks:
            await asyncio.wait([self._tasks[id]], timeout=wait)
        return bulk

    async def stop(self, id: str) -> BulkRedrive | None:
        """Makes it start no more runs."""
        if id in self._tasks and self._tasks[id].cancel():
            self._known[id].state = "stopped"
        return self._known.get(id)

    def _forget_oldest(self) -> None:
        for bulk in self.ended()[:-_ENDED_KEPT]:
            del self._known[bulk.id]
