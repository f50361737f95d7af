"""The times at which a schedule fires."""

import itertools
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from mendflow.definition.cron import cron
from mendflow.definition.tree import ScheduleTrigger
from mendflow.definition.units import time_zone


def after(schedule: ScheduleTrigger, moment: float) -> Iterator[float]:
    """The schedule's times after `moment`, in order. `every` counts from 1970, so that all processes agree."""
    if schedule.every:
        times: Iterator[float] = (n * schedule.every for n in itertools.count(math.floor(moment / schedule.every)))
    else:
        times = _by_cron(cron(str(schedule.cron)), time_zone(schedule.timezone), moment)
    for time in times:
        if time > moment:
            yield (moment := time)


def _by_cron(expression: str, zone: tzinfo, moment: float) -> Iterator[float]:
    from cronsim import CronSim

    start = datetime.fromtimestamp(moment, zone)
    on_the_wall = CronSim(expression, start.replace(tzinfo=None))
    if len(on_the_wall.hours) == 24:  # it names no time of day, so it keeps its pace while clocks change
        fields = expression.split()
        fields[-4] = "*"
        return (time.timestamp() for time in CronSim(" ".join(fields), start))
    return (_first_reached(local, zone) for local in on_the_wall)


def _first_reached(local: datetime, zone: tzinfo) -> float:
    """The Unix time of a local time. A repeated one counts the first time, and a skipped one when the clocks jump."""
    while (aware := local.replace(tzinfo=zone, fold=0)).astimezone(UTC).astimezone(zone).replace(tzinfo=None) != local:
        local = local.replace(second=0) + timedelta(minutes=1)
    return aware.timestamp()
