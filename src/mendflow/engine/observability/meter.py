"""This process's counts, as plain numbers. They take the form of metrics only when somebody asks."""

from bisect import bisect_left
from collections import Counter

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
