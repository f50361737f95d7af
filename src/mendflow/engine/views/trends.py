"""A workflow's runs, failures and durations over time. They are read from the runs, so no run pays for them."""

import math
from collections import Counter
from datetime import datetime
from itertools import pairwise

from mendflow.api.views import View
from mendflow.base.errors import Refused
from mendflow.engine.transaction import TxCore
from mendflow.engine.views.viewer import moment
from mendflow.store.database import Db
from mendflow.store.queries import paging, runs, trends

MOST_TIMED = 500  # runs of one period


class Period(View):
    """The runs that started from `since` until before `until`. Durations are seconds, and null if none has ended."""

    since: datetime
    until: datetime
    runs: int
    failed: int
    parked: int  # ended as `warning`
    median: float | None
    p95: float | None
    sampled: bool  # whether the durations are those of a random sample


class DefinitionChange(View):
    """A workflow got a new version. `previous` is null for the first one that is known.

    It counts the runs that started from then until the next change, or until the trend's end.
    """

    at: datetime
    version: str
    previous: str | None
    runs: int
    failed: int
    parked: int


class Trend(View):
    """A workflow's runs by period, without development runs. Runs from before `kept_since` may have been removed."""

    periods: list[Period]
    changes: list[DefinitionChange]
    kept_since: datetime


def of_workflow(core: TxCore, db: Db, workflow: str, since: float, until: float, periods: int) -> Trend:
    """Divides the time into that many equal periods. The workflow may be one that only stored runs still have."""
    if core.catalog.current(workflow) is None and workflow not in paging.workflows(db, "runs", core.project):
        core.catalog.known(workflow)
    if not 0 <= since < until:
        raise Refused("`since` must be after 1970, and before `until`")
    edges = [since + (until - since) * n / periods for n in range(periods)] + [until]
    changes = trends.changes(db, core.project, workflow, since, until)
    times = [*(at for at, *_ in changes), until]
    before = _counts_before(db, core.project, workflow, sorted({*edges, *times}))
    return Trend(
        [_period(db, core.project, workflow, at, end, before[end] - before[at]) for at, end in pairwise(edges)],
        [
            DefinitionChange(moment(at), version, previous, *_tally(before[end] - before[at]))
            for (at, version, previous), end in zip(changes, times[1:], strict=True)
        ],
        moment(max(core.now() - core.catalog.settings.limits.retention, 0)),
    )


def _counts_before(db: Db, project: str, workflow: str, times: list[float]) -> dict[float, Counter[str]]:
    """For each of the times, the runs by status that started between the first and it. Each run is counted once."""
    before = {times[0]: Counter[str]()}
    for since, until in pairwise(times):
        counts = {status: trends.count(db, project, workflow, status, since, until) for status in runs.STATUSES}
        before[until] = before[since] + Counter(counts)
    return before


def _tally(counts: Counter[str]) -> tuple[int, int, int]:
    return counts.total(), counts["failed"], counts["warning"]


def _period(db: Db, project: str, workflow: str, since: float, until: float, counts: Counter[str]) -> Period:
    ended = [status for status in runs.ENDINGS if counts[status]]
    share = MOST_TIMED / max(sum(counts[status] for status in ended), 1)
    took = sorted(
        each for status in ended for each in trends.durations(db, project, workflow, status, since, until, share)
    )
    median, p95 = (took[math.ceil(rank * len(took)) - 1] if took else None for rank in (0.5, 0.95))
    return Period(moment(since), moment(until), *_tally(counts), median, p95, share < 1)
