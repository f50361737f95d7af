"""What the engine and a dispatcher ask of each other."""

import asyncio
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import ClassVar, Protocol

import msgspec

from mendflow.store.database import Db
from mendflow.store.queries.runs import RunRow, Wake
from mendflow.store.queries.timers import Timer


class News(msgspec.Struct):
    """What a committed transaction changed for dispatch."""

    due: bool = False  # a run or a timer may be due sooner than was known
    wakes: list[Wake] = []
    adopted: list[RunRow] = []  # stored as this process's own, so they need no claim


class Survey(msgspec.Struct):
    """The due runs, as the gates see them."""

    BATCH: ClassVar[int] = 200

    due: list[str] = []  # those that may start now
    next_at: float | None = None  # when more will be due
    backlog: bool = False  # more might start, but for permits
    held_back: bool = False  # more may be due, and able to start once a run ends
    ahead: set[str] = set()  # root runs that the given ones wait for


class HeldRun(Protocol):
    @property
    def row(self) -> RunRow: ...

    async def advance(self) -> None:
        """Until the run has ended or was released. Never raises."""

    def wake(self, news: Wake) -> None: ...

    def suspend(self, *, abandon: bool = False) -> None: ...


class Worker(Protocol):
    def now(self) -> float: ...

    @property
    def permits(self) -> int: ...

    def survey(self, db: Db, root_runs: Collection[str] | None = None, most: int = Survey.BATCH) -> Survey:
        """Changes nothing. `most` bounds the runs that need a permit of their own."""

    def claim(self, db: Db, ids: Collection[str], owner: str) -> list[RunRow]:
        """In a transaction: those of these runs that are due, and that their gates let start, are now `owner`'s."""

    def take(self, row: RunRow) -> HeldRun: ...

    async def fire(self, timer: Timer) -> None:
        """Does the timer's work, and takes the timer in the same transaction."""


class Dispatcher(Protocol):
    owner: str  # under which it holds runs

    async def start(self) -> None: ...

    def follow(self, root_run: str) -> None:
        """It also advances the runs of this root run, until they have all ended."""

    def following_everything(self) -> AbstractContextManager[None]:
        """Inside the block it advances all runs and timers."""

    def reserve(self, row: RunRow) -> bool:
        """Makes a new run this process's own, if it may start at once. `hold` must follow."""

    def adopter(self, row: RunRow) -> str | None:
        """The owner under which a transaction may store a run that takes over or shares a permit held here.

        It is called in any thread, and changes nothing. The run must be among the transaction's `News.adopted`.
        """

    def hold(self, run: HeldRun) -> asyncio.Task[None]: ...

    def holding(self, id: str) -> HeldRun | None: ...

    def hear(self, news: News) -> None: ...

    def trouble(self) -> str | None:
        """Why it is stalled, if it is."""

    async def idle(self) -> None:
        """Until this process advances nothing, and nothing is due for it."""

    def wind_down(self) -> None:
        """The runs held here start no further step. `close` must follow."""

    async def close(self, grace: float) -> None:
        """Starts nothing more, gives attempts in flight that long, and releases every run."""
