"""A person's redrive of a restored store's incident, which lets the held work go on."""

from mendflow.api import views
from mendflow.api.requests import Redrive
from mendflow.base.context import Context
from mendflow.base.errors import Refused
from mendflow.base.values import Json
from mendflow.engine.incidents import lifecycle
from mendflow.engine.maintenance.restoring import holding, refusals
from mendflow.engine.runs.rows import new_run
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.queries import holds, runs, schedules
from mendflow.store.queries import incidents as incident_rows

_MOST_LISTED = 1000
# Every redrive returns a run. This one's workflow has no file, and its output says how much was released.
_WORKFLOW = "release restored store"
_STEP = {"id": "released", "set": "{{ input }}"}


async def is_one(core: TxCore, id: str) -> bool:
    """Whether the incident is that of a restored store."""
    return await core.store.read(lambda db: refusals.is_the_hold(db, core.project, id))


async def preview(core: TxCore, id: str, options: Redrive) -> views.Preview:
    """Lists the held work as what may be repeated."""
    if options != Redrive():
        raise Refused("Held work goes on as it was, so the redrive of a restored store takes no options")

    def read(db: Db) -> views.Preview:
        held = [f"run {run} of {core.run(db, run).workflow}" for run in holds.runs(db, core.project, _MOST_LISTED)]
        held += [f"the automatic redrive of incident {each.id}" for each in _retrying(db, core.project)][:_MOST_LISTED]
        held += [f"slots of {each} since the backup" for each in sorted(holds.of_kind(db, core.project, "schedule"))]
        if messages := holds.count_held_messages(db, core.project):
            held.append(f"messages in the outbox: {messages}")
        return views.Preview(id, lifecycle.free(core, db, id).workflow, [], [], held)

    return await core.store.read(read, heavy=True)


async def redrive(core: TxCore, id: str, options: Redrive, actor: str, *, wait: bool) -> str:
    """Makes the held work due, and gives the id of the run that records this."""
    await preview(core, id, options)
    row = new_run(core, core.catalog.add_fileless(_WORKFLOW, _STEP))

    def release(tx: Tx) -> None:
        incident, counts = lifecycle.free(core, tx.db, id), holding.count(tx.db, core.project)
        _release(tx)
        lifecycle.close(tx, incident, "redriven", row.root_run)
        row.input = tx.pack(row.id, {"released": counts})
        tx.insert(row)
        tx.audit(actor, "redrive", id, {"run": row.id, "released": counts})

    await core.transact(release)
    core.dispatcher.follow(row.root_run)
    return row.id


async def from_action(core: TxCore, context: Context, id: str, options: Redrive, *, dry_run: bool) -> Json:
    """Refuses, as only a person releases a restored store."""
    raise Refused(refusals.only_a_person(id), code="FAILED_PRECONDITION")


def _release(tx: Tx) -> None:
    db, project = tx.db, tx.core.project
    holds.release_runs(db, project, tx.now)
    for schedule in schedules.every(db, project):
        if (first := schedules.first_open(db, project, schedule)) and not _has_turn(db, project, schedule):
            runs.let_begin(db, first.run, tx.now)
    for incident in _retrying(db, project):
        tx.set_timer(lifecycle.REDRIVE_TIMER, incident.id, incident.retry_at or tx.now)
    for kind in ("incident", "schedule"):
        for id in holds.of_kind(db, project, kind):
            holds.release(db, project, kind, id)
    holds.release_outbox(db, project, tx.now)
    incident_rows.set_condition(db, project, refusals.CONDITION, None)
    tx.news.due = tx.has_mail = True


def _has_turn(db: Db, project: str, schedule: str) -> bool:
    """Whether a run of the schedule is due or under way. Its end lets the next one begin."""
    rows = (runs.get(db, slot.run) for slot in schedules.open_slots(db, project, schedule))
    return any(row is not None and (row.status != "queued" or row.wake_at is not None) for row in rows)


def _retrying(db: Db, project: str) -> list[incident_rows.IncidentRow]:
    held = holds.of_kind(db, project, "incident")
    return [each for each in incident_rows.oldest(db, project, state="retrying") if each.id in held and each.retry_at]
