"""Incidents for a condition that lasts: each has a name, opens once, and resolves when the condition ends.

All who sound or clear one condition hold one lock: that of what the condition is about, or the project's.
"""

from mendflow.engine.incidents import lifecycle
from mendflow.engine.incidents.lifecycle import IncidentDraft
from mendflow.engine.transaction import Tx
from mendflow.store.queries import incidents as incident_rows


def sound(tx: Tx, name: str, draft: IncidentDraft, root_run: str | None = None) -> str:
    """Opens an incident for the named condition, unless one is open, and returns its id."""
    incident = incident_rows.of_condition(tx.db, tx.core.project, name)
    if incident is None or incident.closed_at is not None:
        incident = lifecycle.open_one(tx, draft, root_run)
        incident_rows.set_condition(tx.db, tx.core.project, name, incident.id)
    return incident.id


def clear(tx: Tx, name: str, root_run: str | None = None) -> None:
    """Ends the named condition, and resolves its incident if that is open."""
    if (incident := incident_rows.of_condition(tx.db, tx.core.project, name)) is not None:
        incident_rows.set_condition(tx.db, tx.core.project, name, None)
        if incident.closed_at is None:
            lifecycle.close(tx, incident, "recovered", root_run)
