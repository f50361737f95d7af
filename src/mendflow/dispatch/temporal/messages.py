"""The messages between the dispatcher and the Temporal workflow. Temporal sees only run ids, `Offer` and `Rest`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Offer:
    """Tells a run's workflow that the run is due."""

    due: float  # the run's `wake_at`, which tells one offer from the next
    queue: str | None = None  # a command's own task queue; None for any worker of the project


@dataclass(frozen=True)
class Rest:
    """An activity's result: how long the workflow sleeps before it has the run advanced again."""

    seconds: float | None  # an offer ends the sleep early; None means that the run has ended


@dataclass(frozen=True)
class Station:
    """This process's Temporal settings."""

    address: str
    queue: str  # the project's task queue
    own_queue: str | None  # a command's own task queue, on which it gets only the runs that it offered
    permits: int
    lease: float
