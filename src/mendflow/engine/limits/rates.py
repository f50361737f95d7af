"""Rates and the month's cost, as rows. A rate's row holds the time at which all turns given so far are used up."""

from datetime import UTC, datetime, timedelta

from mendflow.store.database import Db
from mendflow.store.queries import counters

_STARTS = "rate of starts"


def next_start(db: Db, project: str, rate: float, now: float) -> float:
    """The earliest time for one more start. A second's worth may come at once."""
    burst = max(1 - 1 / rate, 0) + 1e-4  # the excess absorbs rounding
    return max(now, (counters.get(db, project, _STARTS) or 0) - burst)


def use_start(db: Db, project: str, rate: float, now: float) -> None:
    counters.put(db, project, _STARTS, max(now, counters.get(db, project, _STARTS) or 0) + 1 / rate)


def _cost(now: float) -> str:
    return f"cost {datetime.fromtimestamp(now, UTC):%Y-%m}"


def spend(db: Db, project: str, cost: float, now: float) -> None:
    counters.add(db, project, _cost(now), cost)


def is_spent(db: Db, project: str, cap: float | None, now: float) -> bool:
    return cap is not None and round(counters.get(db, project, _cost(now)) or 0, 9) >= cap


def next_month(now: float) -> float:
    first = datetime.fromtimestamp(now, UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return (first + timedelta(32)).replace(day=1).timestamp()
