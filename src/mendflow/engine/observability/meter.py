"""This process's counts, as plain numbers. They take the form of metrics only when somebody asks."""

import time
from bisect import bisect_left
from collections import Counter

from mendflow.base.context import Context
from mendflow.base.values import Json
from mendflow.interpreter.host import Executor

BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800)


class Histogram:
    """Durations, counted in the buckets of `BOUNDS`."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        """Counts one duration."""
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.sum += seconds


class Meter:
    """One engine's counters and histograms."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()  # by metric, and the value of its one label
        self.queue_wait = Histogram()
        self.step_time = Histogram()
        self.times_steps = False

    def timed(self, executor: Executor) -> Executor:
        """Wraps an executor so that each attempt's duration is counted."""

        async def execute(params: Json, context: Context) -> object:
            began = time.perf_counter()
            try:
                return await executor(params, context)
            finally:
                self.step_time.observe(time.perf_counter() - began)

        return execute
