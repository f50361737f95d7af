"""Error workflows that watch another project. Its incidents arrive through the outbox, and each is handled once."""

import msgspec

from mendflow.base.values import Json
from mendflow.engine.incidents import alerts, backlogs
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.packing import Known, lies_apart
from mendflow.store.queries import outbox, runs
from mendflow.store.queries.incidents import IncidentRow

CHANNEL = "project "  # the prefix of a channel, before the watching project's name


def post(tx: Tx, incident: IncidentRow, payload: dict[str, Json] | None) -> None:
    """Sends an incident to each watching project. A `payload` of None says that the incident has closed.

    One run can park thousands of items, so their messages only name the run where they would hold its large input.
    """
    catalog, inputs = tx.core.catalog, []
    is_item = catalog.settings.watchers and payload and payload["input"] is not None and incident.kind == "incomplete"
    if payload and is_item and (row := runs.get(tx.db, str(incident.run))) and lies_apart(row.input):
        inputs = [name for name in ("input", "last_data") if payload[name] is payload["input"]]
        payload = payload | dict.fromkeys(inputs)
    for name in dict.fromkeys(catalog.settings.watchers):
        if name != catalog.name:
            bare = msgspec.structs.replace(incident, error=b"", detail=None)
            tx.post(CHANNEL + name, {"from": catalog.name, "incident": bare, "payload": payload, "inputs": inputs})


class Inputs:
    """Puts the input back into the messages for one project. It keeps the latest, as the next is likely the same."""

    def __init__(self, core: TxCore) -> None:
        self.known: Known = {}  # for the receiving transactions, so that only the first has to pack it
        self._core = core
        self._latest: tuple[str | None, Json] = None, None

    async def fill(self, body: Json) -> None:
        """Completes a message's payload."""
        core, run = self._core, body["incident"]["run"]

        def read(db: Db) -> Json:
            input = (row := runs.get(db, run)) and core.unpacker(db).unpack(row.input)
            return core.vault.for_showing().mask(input)

        if names := body.get("inputs"):
            if self._latest[0] != run:
                self._latest = run, await core.store.read(read, heavy=True)
            body["payload"] |= dict.fromkeys(names, self._latest[1])


def receive(tx: Tx, message_id: str, body: Json, known: Known) -> None:
    """Starts the watching project's error workflows for a message, unless it has been received before."""
    core, tx.known = tx.core, known
    if not outbox.add_receipt(tx.db, core.project, message_id, tx.now):
        return None
    incident = msgspec.convert(body["incident"], IncidentRow)
    origin, workflow = body["from"], incident.workflow
    incident.project, incident.workflow = core.project, f"{origin}/{workflow}"
    if body["payload"] is None:
        outbox.add_receipt(tx.db, core.project, incident.id, tx.now)  # for an alert that is told late
        return alerts.after_closing(tx, incident, None)
    project = core.catalog.project
    handlers = project.audience.watching_elsewhere(origin, workflow, incident.kind) if project else []
    for handler in handlers:
        alerts.tell(tx, handler, incident, body["payload"], None)
    if backlog := backlogs.if_broken(core.catalog):
        backlogs.keep(tx, backlog.store(tx, handlers), incident, body["payload"], origin)
    return None
