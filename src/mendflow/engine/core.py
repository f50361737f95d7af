"""The parts that one project's engine is made of."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from mendflow.definition.tree import Action
from mendflow.engine.transaction import Tx, TxCore
from mendflow.interpreter.host import Executor
from mendflow.store.queries.runs import RunRow

if TYPE_CHECKING:
    from mendflow.actions import Actions

__all__ = ["Core", "Tx"]


@dataclass(slots=True, eq=False)
class Core(TxCore):
    """Adds what it takes to run steps to the store, the catalog and the dispatcher of `TxCore`."""

    actions: "Actions" = field(init=False)
    executor: Callable[[Action], Executor] = field(init=False)
    quarantine: asyncio.Lock = field(default_factory=asyncio.Lock)
    on_end: list[Callable[[RunRow], None]] = field(default_factory=list)  # told of each run that ends in this process
    server_url: str | None = None  # where this process serves the project, if it does
    late_results: set[asyncio.Task[None]] = field(default_factory=set)  # waits for threads that outlived their timeout

    def time_steps(self) -> None:
        if not self.meter.times_steps:
            self.meter.times_steps, resolve, timed = True, self.executor, lru_cache(1024)(self.meter.timed)
            self.executor = lambda step: timed(resolve(step))
