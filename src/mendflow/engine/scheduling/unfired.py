"""Records the slots that a schedule did not fire as a `missed` incident, whose redrive runs them."""

import itertools
import math

from mendflow.base.errors import Failure
from mendflow.base.values import Json, iso
from mendflow.definition.tree import ScheduleTrigger
from mendflow.engine.incidents import error_workflows, lifecycle
from mendflow.engine.incidents.lifecycle import IncidentDraft
from mendflow.engine.scheduling import slots
from mendflow.engine.transaction import Tx
from mendflow.store.queries import incidents as incident_rows

NO_SERVER = "no server ran"
RESTORED = "the store was restored, though they may have run since its backup"
_MOST_LISTED = 1000


class Gap:
    """A series of consecutive missed slots. It counts all of them and lists only the first thousand."""

    def __init__(self) -> None:
        self.count, self.first, self.last = 0, 0.0, 0.0
        self.listed: list[str] = []

    def add(self, at: float) -> None:
        """Appends the next slot."""
        self.first, self.last = self.first if self.count else at, at
        self.count += 1
        if self.count <= _MOST_LISTED:
            self.listed.append(iso(at))


def record(tx: Tx, schedule: str, workflow: str, trigger: ScheduleTrigger, gap: Gap, why: str) -> str:
    """Opens a `missed` incident and returns its id.

    If the slots continue those of an open incident, for the same reason, they are added to it with no new alert.
    """
    tx.count("schedule_missed_catchup_window", workflow, gap.count)
    times = {"cron": trigger.cron, "every": trigger.every, "timezone": trigger.timezone, "overlap": trigger.overlap}
    condition = f"missed {schedule}"
    earlier = incident_rows.of_condition(tx.db, tx.core.project, condition)
    if earlier is not None and earlier.closed_at is None:
        detail, details = tx.unpack(earlier.detail), tx.unpack(earlier.error)["details"]
        if detail["why"] == why and next(slots.after(trigger, detail["last"]), None) == gap.first:
            gap.first, gap.count = detail["first"], details["count"] + gap.count
            gap.listed = (details["slots"] + gap.listed)[:_MOST_LISTED]
            return lifecycle.open_one(tx, _draft(workflow, times, gap, why), None, kept=earlier).id
    bare = _draft(workflow, times, gap, why)
    draft = error_workflows.about(tx.core, "missed", workflow, bare.error)
    draft.detail = bare.detail
    incident_rows.set_condition(tx.db, tx.core.project, condition, id := lifecycle.open_one(tx, draft, None).id)
    return id


def forget_future(tx: Tx, workflow: str, trigger: ScheduleTrigger) -> tuple[int, float]:
    """Takes back the schedule's missed slots that now lie ahead. Returns their number, and the first or infinity."""
    taken, first = 0, math.inf
    for incident in incident_rows.oldest(tx.db, tx.core.project, workflow=workflow, kind="missed"):
        detail, gap = tx.unpack(incident.detail), Gap()
        is_own = all(detail["trigger"][key] == getattr(trigger, key) for key in ("cron", "every", "timezone"))
        if detail["last"] <= tx.now or not is_own:
            continue
        first = min(first, max(detail["first"], next(slots.after(trigger, tx.now))))
        times = itertools.chain([detail["first"]], slots.after(trigger, detail["first"]))
        for at in itertools.takewhile(lambda at: at <= tx.now, times):
            gap.add(at)
        taken += tx.unpack(incident.error)["details"]["count"] - gap.count
        if gap.count:
            lifecycle.open_one(
                tx, _draft(workflow, detail["trigger"], gap, detail.get("why", NO_SERVER)), None, kept=incident
            )
        else:
            lifecycle.close(tx, incident, "recovered", None)
    return taken, first


def _draft(workflow: str, times: Json, gap: Gap, why: str) -> IncidentDraft:
    message = f"Slots of the schedule were missed, as {why}: {gap.count} from {iso(gap.first)} to {iso(gap.last)}"
    error = Failure("MissedScheduleError", message, "server", details={"count": gap.count, "slots": gap.listed})
    return IncidentDraft(
        "missed", workflow, None, error, detail={"trigger": times, "first": gap.first, "last": gap.last, "why": why}
    )
