"""What the two sides tell each other. Beside a run's id, only `Offer` and `Rest` cross Temporal."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Offer:
    """The run is due."""

    due: float  # its `wake_at`, which tells one turn from the next
    queue: str | None = None  # of a command that wants to advance it itself; None: any worker of the project


@dataclass(frozen=True)
class Rest:
    """How a turn ended."""

    seconds: float | None  # until the next, unless an offer comes first; None: the run has ended


@dataclass(frozen=True)
class Station:
    """Where and how this process works."""

    address: str
    queue: str  # the project's
    own_queue: str | None  # a command's, on which it gets only the runs that it asked for
    permits: int
    lease: float
