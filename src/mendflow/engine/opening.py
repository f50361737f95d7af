"""What exists of an engine while it is open in one process."""

import asyncio
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field

from mendflow.engine.background import BackgroundServices
from mendflow.engine.core import Core

_inherited: list[object] = []  # never freed, as finalizers would act on what is the parent's


@dataclass(eq=False)
class Opening:
    """An engine's open state. Its views share this object, so they keep working when the engine is reopened."""

    core: Core | None = None
    pid: int = 0
    background: bool = False
    hands_over: bool = False  # `start` only queues, for the parent process to take
    services: BackgroundServices = field(init=False)
    loop: asyncio.AbstractEventLoop = field(init=False)
    changes: ExitStack = field(init=False)  # to settings of the whole process, which closing takes back

    def begin(self, *, background: bool) -> None:
        """Sets the state for a new opening.

        A child of `multiprocessing` may be ended at any moment, so it leaves background work to its parent.
        """
        is_inherited = self.core is not None and self.pid != os.getpid()
        if is_inherited:
            _inherited.append(dict(vars(self)))
            self.core = None
        multiprocessing = sys.modules.get("multiprocessing")
        is_helper = is_inherited and multiprocessing is not None and multiprocessing.parent_process() is not None
        self.background, self.hands_over = background and not is_helper, background and is_helper
        self.pid, self.loop, self.changes = os.getpid(), asyncio.get_running_loop(), ExitStack()

    def require_core(self) -> Core:
        """The engine's parts. Raises unless the engine is open in this process."""
        if self.core is None:
            raise RuntimeError("The engine is not open: use `async with Engine(...)` or `with Engine(...)`")
        if self.pid != os.getpid():
            raise RuntimeError("The engine's event loop did not survive the fork: use `async with engine` in the child")
        return self.core
