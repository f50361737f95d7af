"""The meters of some engines, and what their stores hold now, as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import accumulate
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from mendflow.base.errors import Cause
from mendflow.engine.core import Core
from mendflow.engine.observability.meter import BOUNDS, Histogram, Meter
from mendflow.store.database import Db
from mendflow.store.queries import breakers, flags, incidents, outbox, queues, runs

_SKIPS = ("skipped_recursion", "skipped_subflow_child", "skipped_no_config", "skipped_unsupported")
# Each metric's label, the values of it that are shown even at zero, and its help.
_COUNTERS = {
    "error_workflow_dispatch": ("outcome", ("dispatched", "deferred", "throttled", *_SKIPS), "What came of failures."),
    "resource_exhausted": ("cause", get_args(Cause), "Starts that a limit refused."),
    "schedule_missed_catchup_window": ("workflow", (), "Slots that were too old to catch up with."),
    "schedule_skipped": ("workflow", (), "Slots that were skipped, as the last one's run was open."),
    "runs_ended": ("status", runs.ENDINGS, "Runs that ended."),
    "notifications": ("outcome", ("sent", "retried", "lost"), "Attempts to deliver a notification."),
}
_GAUGES = {
    "open_incidents": ("kind", "Incidents that are open or retrying."),
    "queued_runs": ("project", "Runs that wait for their turn."),
    "paused_workflows": ("project", "Workflows that are paused."),
    "open_breakers": ("project", "Circuit breakers that are open."),
    "pending_notifications": ("project", "Notifications that are not delivered yet."),
}


class Snapshot(Collector):
    """A Prometheus collector of metrics that have already been gathered."""

    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        """The gathered metrics."""
        return self._metrics


async def snapshot(cores: list[Core], elsewhere: Iterable[Meter]) -> Snapshot:
    """Gathers the metrics of these engines, with other processes' meters."""
    values = Counter({(name, value): 0 for name, (_, shown, _) in _COUNTERS.items() for value in shown})
    meters = [*(core.meter for core in cores), *elsewhere]
    for meter in meters:
        values.update(meter.counts)
    for core in cores:
        values.update(await core.store.read(partial(_stored, core), heavy=True))
    families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
    for name, (label, _, help) in _COUNTERS.items():
        families[name] = CounterMetricFamily(f"mendflow_{name}", help, labels=[label])
    for name, (label, help) in _GAUGES.items():
        families[name] = GaugeMetricFamily(f"mendflow_{name}", help, labels=[label])
    for (name, value), number in sorted(values.items()):
        families[name].add_metric([value], number)
    waits = _histogram("queue_wait", "From being due to starting.", [meter.queue_wait for meter in meters])
    steps = _histogram("step_duration", "Attempts of actions.", [meter.step_time for meter in meters])
    return Snapshot([*families.values(), waits, steps])


def _stored(core: Core, db: Db) -> dict[tuple[str, str], int]:
    project, name = core.project, core.catalog.name
    workflows = core.catalog.workflows.values()
    found = {("open_incidents", kind): 0 for kind in incidents.KINDS}
    found |= {("schedule_missed_catchup_window", each.id): 0 for each in workflows if each.schedules}
    for _, kind, count in incidents.open_counts(db, project):
        found["open_incidents", kind] += count
    raised = flags.raised(db, project, core.now())
    return found | {
        ("queued_runs", name): queues.queued(db, project),
        ("paused_workflows", name): sum(flags.paused(each.id) in raised for each in workflows),
        ("open_breakers", name): sum(each.opened_at is not None for each in breakers.every(db, project).values()),
        ("pending_notifications", name): outbox.count(db, project),
    }


def _histogram(name: str, help: str, parts: list[Histogram]) -> Metric:
    counts = accumulate(map(sum, zip(*(part.counts for part in parts), strict=True)))
    buckets = list(zip([*map(str, map(float, BOUNDS)), "+Inf"], counts, strict=True))
    return HistogramMetricFamily(f"mendflow_{name}_seconds", help, buckets, sum(part.sum for part in parts))
