"""The limits on how fast a project starts runs, and on what its attempts cost in a month."""

from datetime import UTC, datetime, timedelta

from mendflow.store.database import Db
from mendflow.store.queries import usage


def next_start(db: Db, project: str, rate: float, now: float) -> float:
    """The earliest time at which `rate` allows another start. A burst of one second's starts is allowed."""
    burst = max(1 - 1 / rate, 0) + 1e-4  # the excess absorbs rounding
    return max(now, usage.starts_used_until(db, project) - burst)


def use_start(db: Db, project: str, rate: float, now: float) -> None:
    """Counts one start against the rate."""
    usage.use_start(db, project, now, 1 / rate)


def _month(now: float) -> str:
    return f"{datetime.fromtimestamp(now, UTC):%Y-%m}"


def spend(db: Db, project: str, cost: float, now: float) -> None:
    """Adds to this month's cost."""
    usage.add_cost(db, project, _month(now), cost)


def is_spent(db: Db, project: str, cap: float | None, now: float) -> bool:
    """Whether this month's cost has reached the cap."""
    return cap is not None and round(usage.cost(db, project, _month(now)), 9) >= cap


def next_month(now: float) -> float:
    """The start of the next month in UTC, when the cost cap resets."""
    first = datetime.fromtimestamp(now, UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return (first + timedelta(32)).replace(day=1).timestamp()
