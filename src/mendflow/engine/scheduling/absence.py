"""Incidents for a success that did not come: `expect_within` of a slot, and `expect_success_every` of a workflow."""

import math

from mendflow.base.errors import Failure
from mendflow.base.values import iso
from mendflow.engine.incidents import conditions, error_workflows
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.queries import incidents, schedules, workflows

_AT_ONCE = 200


def _watched(core: TxCore) -> dict[str, float]:
    every = core.catalog.workflows.values()
    return {w.id: w.expect_success_every for w in every if w.expect_success_every and core.catalog.is_enabled(w)}


def _deadline(core: TxCore, db: Db, workflow: str, since: float, period: float) -> float:
    """When the next success is overdue. An incident that a person dismissed opens again after another period."""
    incident = incidents.of_condition(db, core.project, f"absence {workflow}")
    return (since if incident is None else incident.closed_at or math.inf) + period


def next_due(core: TxCore, db: Db) -> float:
    """When `check` next has work: 0 for at once, and infinity for never."""
    watched, since = _watched(core), workflows.last_successes(db, core.project)
    if watched.keys() - since.keys():
        return 0
    deadlines = [_deadline(core, db, id, since[id], period) for id, period in watched.items()]
    return min([*deadlines, *(slot.expect_by or 0 for slot in schedules.expected(db, core.project, 1)), math.inf])


def forget_others(tx: Tx) -> None:
    """Stops watching the workflows of which a new release expects no success."""
    core = tx.core
    kept = {*_watched(core), *core.catalog.checked.blocked}
    kept.update(each.id for each in core.catalog.kept_elsewhere() if each.expect_success_every)
    for id in workflows.last_successes(tx.db, core.project).keys() - kept:
        workflows.forget_success(tx.db, core.project, id)
        conditions.clear(tx, f"absence {id}")


def check(tx: Tx) -> None:
    """Opens an `overdue` incident for each expected success whose deadline has passed."""
    core, db = tx.core, tx.db
    watched, since = _watched(core), workflows.last_successes(db, core.project)
    for id, period in watched.items():
        if id not in since:
            workflows.note_success(db, core.project, id, tx.now)
        elif _deadline(core, db, id, since[id], period) <= tx.now:
            message = f"No run has succeeded since {iso(since[id])}, and one is expected every {period:g}s"
            _overdue(tx, f"absence {id}", id, message, {"since": iso(since[id])})
    for slot in schedules.expected(db, core.project, _AT_ONCE):
        if slot.expect_by is not None and slot.expect_by <= tx.now:
            schedules.save_slot(db, slot._replace(expect_by=None))
            message = f"The run for {iso(slot.at)} has not succeeded within {slot.expect_by - slot.at:g}s"
            _overdue(tx, f"slot {slot.run}", slot.workflow, message, {"scheduled_at": iso(slot.at)}, slot.run)


def _overdue(
    tx: Tx, condition: str, workflow: str, message: str, details: dict[str, str], run: str | None = None
) -> None:
    error = Failure("OverdueError", message, "server", details=details)
    conditions.sound(tx, condition, error_workflows.about(tx.core, "overdue", workflow, error, run))


def after_success(tx: Tx, workflow: str, root_run: str) -> None:
    """Restarts the workflow's `expect_success_every` period, and resolves its `overdue` incident."""
    workflows.note_success(tx.db, tx.core.project, workflow, tx.now)
    conditions.clear(tx, f"absence {workflow}", root_run)
