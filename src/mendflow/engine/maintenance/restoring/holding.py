"""Puts on hold all the work that a restored project could repeat, under one incident."""

from mendflow.base.errors import Failure
from mendflow.base.values import iso
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.engine.incidents import alerts, conditions, error_workflows, lifecycle
from mendflow.engine.maintenance.restoring.refusals import CONDITION
from mendflow.engine.transaction import Tx
from mendflow.store.database import NO_LIMIT, Db
from mendflow.store.queries import bulk_redrives, clocks, holds, restores, runs, schedules, timers
from mendflow.store.queries import incidents as incident_rows

_MOST_LISTED = 1000


def hold(tx: Tx) -> str | None:
    """Holds the work of a project that is marked as restored. It must commit before any work is dispatched.

    Returns the incident's id, or None if there is nothing to hold.
    """
    db, project = tx.db, tx.core.project
    if not restores.take_mark(db, project):
        return None
    last_written = clocks.latest(db, project)
    if (earlier := incident_rows.of_condition(db, project, CONDITION)) is not None and earlier.closed_at is None:
        lifecycle.close(tx, earlier, "dismissed", None)  # the backup was made during a hold, which this one takes over
    for timer in timers.earliest(db, project, NO_LIMIT):
        if timer.kind == alerts.SUMMARY_TIMER:  # it becomes a run that is held, and new failures are reported at once
            alerts.summarise(tx, timer)
        elif timer.kind == lifecycle.REDRIVE_TIMER:  # its incident keeps the time
            timers.take(db, timer)
    for bulk in bulk_redrives.starting(db, project):
        bulk_redrives.stop(
            db, bulk, tx.now, reason="The store was restored, so the rest may have been redriven already."
        )
    for owner in runs.owners(db, project):
        runs.orphan(db, owner, tx.now)
    tx.lines.line_up_all()
    holds.hold_runs(db, project)
    holds.hold_outbox(db, project)
    for incident in incident_rows.oldest(db, project):
        holds.hold(db, project, "incident", incident.id)
    for schedule in schedules.every(db, project):
        holds.hold(db, project, "schedule", schedule)
    if not any((counts := count(db, project)).values()):
        return None
    held = ", ".join(f"{what}: {number}" for what, number in counts.items() if number)
    when = f" from about {iso(last_written)}" if last_written else ""
    message = (
        f"The store was restored{when}, and does not know what has happened since. Work that may have been done"
        f" already is held ({held}). Terminate the runs and dismiss the incidents that must not go on; then"
        " give this incident to `mendflow redrive`, and a server or `mendflow drain` carries the rest on"
    )
    details = {"held": counts, "runs": holds.runs(db, project, _MOST_LISTED)}
    error = Failure("RestoredError", message, "server", details=details)
    return conditions.sound(tx, CONDITION, error_workflows.about(tx.core, "stuck", SETTINGS_FILE, error))


def count(db: Db, project: str) -> dict[str, int]:
    """How much of each kind is held."""
    return {
        "runs": len(holds.runs(db, project, NO_LIMIT)),
        "incidents": len(holds.of_kind(db, project, "incident")),
        "schedules": len(holds.of_kind(db, project, "schedule")),
        "messages": holds.count_held_messages(db, project),
    }
