"""The redrive of an incident that says that notifications were given up: it puts them back into the outbox."""

from mendflow.api import views
from mendflow.api.requests import Redrive
from mendflow.base.context import Context
from mendflow.base.errors import Refused
from mendflow.base.values import Json
from mendflow.engine.core import Core
from mendflow.engine.incidents import lifecycle
from mendflow.engine.maintenance.restoring import refusals as restored
from mendflow.engine.notifications import events
from mendflow.engine.runs import starting
from mendflow.engine.transaction import Tx
from mendflow.store.database import Db
from mendflow.store.queries import incidents as incident_rows
from mendflow.store.queries import notices, outbox
from mendflow.store.queries.outbox import ASIDE

_AT_ONCE = 500
_MOST_LISTED = 1000
_REMEDY_WAITS = 60  # a delay, or an error workflow would resend to a dead channel in a tight loop
# Every redrive returns a run, so a person's redrive starts this workflow, which has no file.
_WORKFLOW = "resend notifications"
_STEP = {"id": "resend", "action": "redrive", "idempotent": True, "with": {"incident": "{{ input.incident }}"}}


async def is_one(core: Core, id: str) -> bool:
    """Whether the incident is one of given-up messages."""
    return id.isalnum() and id in await core.store.read(lambda db: notices.incidents_of_lost(db, core.project))


async def preview(core: Core, id: str, options: Redrive) -> views.Preview:
    """Lists the messages as what would run."""
    if options != Redrive():
        raise Refused("Notifications are sent again as they were, so their redrive takes no options")

    def read(db: Db) -> views.Preview:
        outbox_messages = notices.lost(db, id, _MOST_LISTED, core.now())
        messages = [core.unpacker(db).unpack(outbox_message.body)["message"] for outbox_message in outbox_messages]
        listed = [f"{each.get('event') or each['request']} of {each['workflow']}" for each in messages]
        return views.Preview(id, lifecycle.free(core, db, id).workflow, [], listed, [])

    return await core.store.read(read)


async def redrive(core: Core, id: str, options: Redrive, actor: str, *, wait: bool) -> str:
    """Starts the run that sends them again, and gives its id."""
    await preview(core, id, options)
    row, _ = await starting.start(core, core.catalog.add_fileless(_WORKFLOW, _STEP), {"incident": id})
    await core.transact(lambda tx: tx.audit(actor, "redrive", id, {"run": row.id}))
    return row.id


async def open_ones(core: Core, group: str | None, workflow: str | None, since: float | None) -> list[str]:
    """The ids of the open incidents of given-up messages that match a bulk redrive's selection."""

    def read(db: Db) -> list[str]:
        held = restored.reasons(db, core.project)
        found = (incident_rows.get(db, id) for id in notices.incidents_of_lost(db, core.project) if id not in held)
        return [
            each.id
            for each in found
            if each is not None and each.closed_at is None
            if group in (None, each.grp) and workflow in (None, each.workflow) and each.created_at >= (since or 0)
        ]

    return await core.store.read(read)


async def from_action(core: Core, context: Context, id: str, options: Redrive, *, dry_run: bool) -> Json:
    """Puts the messages back into the outbox, for a `redrive` step. One that is given up again opens a new incident."""
    run = context.run_id

    def some(tx: Tx) -> tuple[int, bool]:
        incident, caller, resent = lifecycle.get(core, tx.db, id), core.run(tx.db, run), 0
        outbox_messages = notices.lost(tx.db, id, _AT_ONCE, tx.now)
        for outbox_message in outbox_messages:
            message = tx.unpack(outbox_message.body)["message"]
            if not events.is_outdated(tx, message):
                channel = outbox_message.main_channel
                if caller.error_handler_for is not None:
                    outbox_message.channel, outbox_message.due = channel + ASIDE, tx.now + _REMEDY_WAITS
                outbox.add(tx.db, outbox_message)
                if group := events.announced_group(message):
                    notices.note(tx.db, core.project, group, channel)
                tx.has_mail, resent = True, resent + 1
        if len(outbox_messages) == _AT_ONCE:
            notices.drop_lost(tx.db, id, outbox_messages[-1].id)
        elif incident.closed_at is None:
            lifecycle.close(tx, incident, "redriven", caller.root_run)
        return resent, len(outbox_messages) == _AT_ONCE

    if (await core.store.read(lambda db: core.run(db, run))).workflow != _WORKFLOW:  # which a person started
        await core.store.read(lambda db: restored.unless_free(db, core.project, id))
    if dry_run or options != Redrive():
        return await preview(core, id, options)
    total, more = 0, True
    while more:
        resent, more = await core.transact(some)
        total += resent
    return {"resent": total}
