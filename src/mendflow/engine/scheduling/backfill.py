"""Running a schedule's past slots on request."""

import itertools
from functools import partial
from typing import Literal

from mendflow.api import views
from mendflow.base.errors import Refused
from mendflow.base.values import iso, new_id
from mendflow.definition.tree import Workflow
from mendflow.engine.core import Core
from mendflow.engine.runs import variables
from mendflow.engine.scheduling import schedules, slots
from mendflow.engine.scheduling.schedules import Schedule
from mendflow.engine.scheduling.slot_history import INSTANT, SlotHistory
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.views.viewer import moment
from mendflow.store.database import Db
from mendflow.store.queries import schedules as schedule_rows

MOST_SLOTS = 10_000
_AT_ONCE = 200

Due = list[tuple[float, Schedule]]


async def backfill(
    core: Core, id: str, since: float, until: float, actor: str, *, dry_run: bool, again: bool, detach: bool
) -> list[views.Slot]:
    """Queues a run for each slot that needs one. It is safe to repeat after an interruption, unless with `again`."""
    await core.refresh()
    workflow = core.catalog.foreign().get(id) or await core.catalog.workflow(id)
    due = _between(workflow, since, until, core.now())
    if dry_run:
        return await core.store.read(lambda db: _look(core, db, workflow, due, again=again), heavy=True)
    await core.store.read(lambda db: variables.refuse_slots_if_lacking(core, db, workflow), heavy=True)
    root_run = new_id()
    roots = {root_run}

    def start(some: Due, tx: Tx) -> list[views.Slot]:
        found = _look(core, tx.db, workflow, some, again=again)
        for slot, (at, schedule) in zip(found, some, strict=True):
            if slot.skipped is None:
                schedule_rows.free_key(tx.db, core.project, id, schedules.key_of(schedule, at))
                slot.run = schedules.start(tx, schedule, at, None, root_run).id
        if started := [slot for slot in found if slot.skipped is None]:
            span = {"from": iso(some[0][0]), "to": iso(some[-1][0]), "slots": len(started), "again": again}
            tx.audit(actor, "backfill", id, span)
        for schedule_id in {schedule.id for _, schedule in some}:  # the new runs may wait behind an earlier slot's
            if ahead := schedule_rows.first_open(tx.db, core.project, schedule_id):
                roots.add(core.run(tx.db, ahead.run).root_run)
        return found

    listed: list[views.Slot] = []
    for first in range(0, len(due), _AT_ONCE):
        listed += await core.transact(partial(start, due[first : first + _AT_ONCE]))
    for root in () if detach else roots:
        core.dispatcher.follow(root)
    return listed


def _between(workflow: Workflow, since: float, until: float, now: float) -> Due:
    """The workflow's past slots from `since` to `until`, both included, oldest first, and one for each time."""
    if not workflow.schedules:
        raise Refused(f"The workflow {workflow.id!r} has no schedule to backfill", code="FAILED_PRECONDITION")
    if not 0 <= since <= min(until, now):
        raise Refused("A backfill must begin in the past, after 1970, and no later than it ends")
    due: Due = []
    for schedule in schedules.of_workflows([workflow]).values():
        times = itertools.takewhile(lambda at: at <= min(until, now), slots.after(schedule.trigger, since - INSTANT))
        due += ((at, schedule) for at in itertools.islice(times, MOST_SLOTS + 1))
    if len(due) > MOST_SLOTS:
        raise Refused(f"That time has more than {MOST_SLOTS:,} slots; backfill it in parts")
    return sorted(dict(due).items())


def _look(core: TxCore, db: Db, workflow: Workflow, due: Due, *, again: bool) -> list[views.Slot]:
    """Each slot with its latest run and any reason not to run it."""
    history = SlotHistory(db, core.project, workflow)

    def look(at: float) -> views.Slot:
        tries, succeeded = history.of(at)
        skipped: Literal["succeeded", "open", "incident"] | None = None
        if any(run.is_open for run in tries):
            skipped = "open"
        elif any(run.has_incident for run in tries):  # its redrive goes on from the failure, and repeats nothing
            skipped = "incident"
        elif succeeded and not again:
            skipped = "succeeded"
        return views.Slot(moment(at), tries[-1].id if tries and skipped else None, skipped)

    return [look(at) for at, _ in due]
