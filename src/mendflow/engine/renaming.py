"""Detects a project that was renamed in a new folder, by how many workflow ids it shares with an older one."""

from mendflow.base.errors import Failure
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.engine.incidents import conditions, error_workflows
from mendflow.engine.transaction import Tx
from mendflow.store.database import Db
from mendflow.store.queries import definitions, incidents, paging, runs, schedules


def report_predecessors(tx: Tx) -> None:
    """On a project's first release, opens an incident for each likely predecessor that still has open work."""
    core, db = tx.core, tx.db
    own = set(core.catalog.workflows)
    for other in definitions.released(db):
        theirs = set(paging.workflows(db, "runs", other))
        if 2 * len(theirs & own) > len(theirs) and _has_open_work(db, other):
            message = (
                f"The new project {core.project} has the workflows of {other}, which has open runs, open incidents or"
                f" schedules in this store. If it was renamed, write `name: {other}` again: those, its secrets and its"
                " datastore stay under that name. If it is a separate project, dismiss this incident"
            )
            error = Failure("ProjectRenamedError", message, "server")
            conditions.sound(tx, f"renamed {other}", error_workflows.about(core, "stuck", SETTINGS_FILE, error))


def _has_open_work(db: Db, project: str) -> bool:
    return bool(
        schedules.every(db, project)
        or any(runs.newest(db, project, status=status, limit=1) for status in runs.OPEN)
        or incidents.oldest(db, project, limit=1)
    )
