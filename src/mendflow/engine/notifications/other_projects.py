"""Error workflows that watch another project. Its incidents arrive through the outbox, and each is handled once."""

import msgspec

from mendflow.base.values import Json
from mendflow.engine.incidents import alerts
from mendflow.engine.transaction import Tx
from mendflow.store.queries import outbox
from mendflow.store.queries.incidents import IncidentRow

CHANNEL = "project "  # the prefix of a channel, before the watching project's name


def post(tx: Tx, incident: IncidentRow, payload: dict[str, Json] | None) -> None:
    """Sends an incident to each watching project. A `payload` of None says that the incident has closed."""
    catalog = tx.core.catalog
    for name in dict.fromkeys(catalog.settings.watchers):
        if name != catalog.name:
            bare = msgspec.structs.replace(incident, error=b"", detail=None)
            tx.post(CHANNEL + name, {"from": catalog.name, "incident": bare, "payload": payload})


def receive(tx: Tx, message_id: str, body: Json) -> None:
    """Starts the watching project's error workflows for a message, unless it has been received before."""
    core = tx.core
    if not outbox.add_receipt(tx.db, core.project, message_id, tx.now):
        return None
    incident = msgspec.convert(body["incident"], IncidentRow)
    origin, workflow = body["from"], incident.workflow
    incident.project, incident.workflow = core.project, f"{origin}/{workflow}"
    if body["payload"] is None:
        return alerts.after_closing(tx, incident, None)
    names = {incident.workflow, f"{origin}/*", f"*/{workflow}", "*/*"}
    for handler in core.catalog.project.workflows.values() if core.catalog.project else ():
        trigger = handler.error_trigger
        hears = (
            trigger and trigger.watch != "all" and incident.kind in trigger.kinds and names & {*(trigger.watch or ())}
        )
        if hears and handler.enabled:
            alerts.tell(tx, handler, incident, body["payload"], None)
    return None
