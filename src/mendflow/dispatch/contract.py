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

    due: bool = False  # a run or a timer may now be due sooner than expected
    wakes: list[Wake] = []
    adopted: list[RunRow] = []  # new runs that were stored with this process as their owner, and need no claim


class Survey(msgspec.Struct):
    """Which due runs the gates (pauses and limits) allow to start, and when to look again."""

    BATCH: ClassVar[int] = 200

    due: list[str] = []  # those that may start now
    next_at: float | None = None  # when more will be due
    backlog: bool = False  # more could start if there were free permits
    held_back: bool = False  # more may be due, and able to start once a run ends
    ahead: set[str] = set()  # root runs that the given ones wait for
    locks: set[str] = set()  # those that claiming the due runs will need


class HeldRun(Protocol):
    """A run that this process has claimed, as the dispatcher sees it."""

    @property
    def row(self) -> RunRow:
        """The run's row, as this process last knew it."""

    async def advance(self) -> None:
        """Executes the run until it ends or is released. Never raises."""

    def wake(self, news: Wake) -> None:
        """Tells the run that a message, a request or a child's end has arrived."""

    def suspend(self, *, abandon: bool = False) -> None:
        """Makes the run start no further step and release itself. `abandon` also gives up its running attempts."""


class Worker(Protocol):
    """What a dispatcher needs from the engine."""

    def now(self) -> float:
        """The store's time."""

    @property
    def permits(self) -> int:
        """The number of concurrency permits: how many runs may execute at once."""

    def survey(self, db: Db, root_runs: Collection[str] | None = None, most: int = Survey.BATCH) -> Survey:
        """Finds the runs that may start, without claiming them. At most `most` of them need a permit of their own."""

    def claim(self, db: Db, ids: Collection[str], owner: str, busy: Collection[str]) -> list[RunRow]:
        """Claims for `owner` those of the runs that are due and that their gates allow, unless that lock is `busy`."""

    def take(self, row: RunRow) -> HeldRun:
        """Prepares a claimed run for execution."""

    async def fire(self, timer: Timer) -> None:
        """Does the timer's work, and deletes the timer in the same transaction. It may raise `Busy`."""


class Dispatcher(Protocol):
    """What the engine needs from a dispatcher, which decides when this process advances a run."""

    owner: str  # the id under which this process claims runs

    async def start(self) -> None:
        """Takes the owner's lock and starts looking for due work."""

    def follow(self, root_run: str) -> None:
        """Also advances this root run and the runs that it causes, until they have all ended."""

    def following_everything(self) -> AbstractContextManager[None]:
        """Advances all of the project's runs and timers while the block lasts."""

    def reserve(self, row: RunRow) -> bool:
        """Makes this process the owner of a new run if it can start at once. If so, `hold` must follow."""

    def adopter(self, row: RunRow) -> str | None:
        """The owner under which a transaction may store a run that takes over or shares a permit held here.

        It is called in any thread, and changes nothing. The run must be among the transaction's `News.adopted`.
        """

    def hold(self, run: HeldRun) -> asyncio.Task[None]:
        """Starts advancing a claimed run, and returns the task that does so."""

    def holding(self, id: str) -> HeldRun | None:
        """The run with that id, if this process is advancing it."""

    def hear(self, news: News) -> None:
        """Acts on what a committed transaction changed: starts adopted runs, and wakes others."""

    def outage(self) -> str | None:
        """Why the dispatcher is stalled, or None if it is healthy."""

    async def idle(self) -> None:
        """Waits until this process advances no run and none is due for it."""

    def wind_down(self) -> None:
        """Stops this process's runs from starting further steps. `close` must follow."""

    async def close(self, grace: float) -> None:
        """Starts nothing more, gives running attempts `grace` seconds to finish, and releases every run."""
