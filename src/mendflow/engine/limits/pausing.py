"""A paused workflow's new runs queue. Those that have begun, their children and redrives go on."""

import logging

from mendflow.base.errors import Failure, Refused
from mendflow.engine.incidents import conditions, error_workflows
from mendflow.engine.transaction import Tx
from mendflow.store.database import Db
from mendflow.store.queries import audit, flags, incidents, workflows
from mendflow.store.queries.incidents import IncidentRow

log = logging.getLogger("mendflow.engine")

_AUTOMATIC = "pause_after_failures"  # the actor in the audit log


class Paused(Exception):
    """A run was about to begin at once, and must queue instead."""


def refuse_if_paused(tx: Tx, workflow: str) -> None:
    """Raises `Paused` if the workflow is paused."""
    if tx.flags and flags.paused(workflow) in tx.flags:
        raise Paused


def set_paused(tx: Tx, workflow: str, paused: bool, actor: str) -> None:
    """Pauses or unpauses a workflow. Unpausing also resets its failure count and resolves the pause's incident."""
    if paused:
        flags.put(tx.db, tx.core.project, flags.paused(workflow))
    else:
        flags.drop(tx.db, tx.core.project, flags.paused(workflow))
        workflows.end_streak(tx.db, tx.core.project, workflow)
        conditions.clear(tx, _condition(workflow))
        tx.news.due = True
    tx.audit(actor, "pause" if paused else "unpause", workflow)


def after_run(tx: Tx, workflow: str, most: int, root_run: str, *, failed: bool) -> None:
    """Counts a run for `pause_after_failures`. After `most` failures in a row, pauses and opens an incident."""
    project = tx.core.project
    if not failed:
        return workflows.end_streak(tx.db, project, workflow)
    strikes = workflows.extend_streak(tx.db, project, workflow)
    if strikes >= most and flags.paused(workflow) not in flags.raised(tx.db, project, tx.now):
        set_paused(tx, workflow, True, _AUTOMATIC)
        log.warning("%s is paused after %d failures in a row; `mendflow unpause` lets it go on", workflow, strikes)
        message = f"{workflow} is paused after {strikes} failures in a row, and none of its new runs starts."
        message += f" Mend the cause, then run `mendflow unpause {workflow}`"
        draft = error_workflows.about(tx.core, "stuck", workflow, Failure("PausedError", message, "server"))
        conditions.sound(tx, _condition(workflow), draft, root_run)
    return None


def is_unannounced(db: Db, project: str, workflow: str) -> bool:
    """Whether the workflow was paused automatically and no incident says so."""
    return _is_automatic(db, project, workflow) and incidents.of_condition(db, project, _condition(workflow)) is None


def refuse_to_dismiss(db: Db, incident: IncidentRow) -> None:
    """Refuses to dismiss the incident of an automatic pause, which is the only sign of that pause."""
    workflow = incident.workflow
    if (
        incident.kind == "stuck"
        and incident == incidents.of_condition(db, incident.project, _condition(workflow))
        and _is_automatic(db, incident.project, workflow)
    ):
        raise Refused(
            f"{workflow} is still paused, and `mendflow unpause {workflow}` resolves this incident."
            f" To keep it paused, run `mendflow pause {workflow}`, and then dismiss",
            code="FAILED_PRECONDITION",
        )


def _is_automatic(db: Db, project: str, workflow: str) -> bool:
    entries = audit.newest(db, project, subject=workflow, before=None, limit=20)
    return next((actor for _, _, actor, action, *_ in entries if action == "pause"), None) == _AUTOMATIC


def _condition(workflow: str) -> str:
    return f"paused {workflow}"
