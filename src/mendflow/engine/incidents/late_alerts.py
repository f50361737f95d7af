"""Tells the error workflows that turn up when a file is mended of the incidents that opened while it was broken."""

from contextlib import suppress
from functools import cache, partial

import msgspec

from mendflow.base.errors import Unavailable
from mendflow.base.values import decode
from mendflow.engine.core import Core
from mendflow.engine.definitions import blocked_work, renames
from mendflow.engine.incidents import alerts, error_workflows
from mendflow.engine.incidents.backlogs import Backlog
from mendflow.engine.maintenance.restoring.refusals import CONDITION as RESTORED
from mendflow.engine.runs import stuck
from mendflow.engine.transaction import Tx
from mendflow.store.database import StoreError
from mendflow.store.queries import incidents, late_alerts, outbox, predecessors
from mendflow.store.queries.incidents import IncidentRow

_AT_ONCE = 50


async def check_and_tell(core: Core) -> None:
    """Checks the files again and tells, if any alert waits."""
    if await _backlogs(core):
        await core.catalog.reload()
        await tell(core, just_checked=True)


async def tell(core: Core, *, just_checked: bool) -> None:
    """Brings each backlog up to date with the project, and drops it once no file is broken.

    Only a process that has `just_checked` the files may drop one, as another may have seen them later.
    """
    catalog = core.catalog
    for backlog in await _backlogs(core):
        if not just_checked:
            await catalog.inspect()
        now, project = Backlog.now(catalog), catalog.holder("")
        handlers, unknown = project.error_workflows if project else (), now.known - backlog.known
        changed = frozenset(each.id for each in handlers if each.version in unknown)
        # One that was added while every error stayed as it was cannot have been in a broken file.
        newcomers = changed if backlog.errors - now.errors else changed & backlog.late
        errors = now.errors if just_checked and not catalog.is_behind else backlog.errors
        after = Backlog(errors, backlog.known | now.known, backlog.told, backlog.late | newcomers)
        with suppress(StoreError, Unavailable):  # the store is out or its key is missing, so the backlog stays
            await renames.notice(core)
            while after != backlog and await core.transact(partial(_advance, backlog, after, newcomers)):
                pass


async def _backlogs(core: Core) -> list[Backlog]:
    bodies = await core.store.read(lambda db: late_alerts.backlogs(db, core.project))
    return [Backlog(*map(frozenset, decode(body))) for body in bodies]


def _advance(backlog: Backlog, after: Backlog, newcomers: frozenset[str], tx: Tx) -> bool:
    """Tells the newcomers of a backlog's first alerts, and moves those on. Gives whether there may be more."""
    core, db, project, source = tx.core, tx.db, tx.core.project, backlog.id
    if (restored := incidents.of_condition(db, project, RESTORED)) and restored.closed_at is None:
        return False  # they may have been told since the backup
    unpacker, closed = core.unpacker(db), []
    names = {id: {id, *(each.former for each in predecessors.renames(db, project, id))} for id in newcomers}
    untold = {id for id in newcomers if backlog.told.isdisjoint(names[id])}
    mended = blocked_work.mended(tx)  # these are about to be closed
    kept = late_alerts.oldest(db, project, source, _AT_ONCE)
    left_behind = cache(partial(stuck.left_behind, tx))  # one run may have many incidents
    for id, body in kept.items():
        told, given_up = [], set[str]()
        if untold:
            payload = dict(unpacker.unpack(body))
            origin, incident = payload.pop("origin"), msgspec.convert(payload.pop("incident"), IncidentRow)
            is_open = incident.id not in mended and _is_open(tx, incident.id, origin)
            hearing = error_workflows.hearing(
                core, db, payload["failed_workflow_id"], incident.kind, incident.top, origin
            )
            if heirs := [each for each in hearing if each.id in untold]:
                # They take the place of a watcher that is gone, whose run would repeat the alert if its id came back.
                for run in left_behind(payload["workflow_instance_id"] or incident.id).pop(incident.id, ()):
                    tx.wake(run.id, ask="terminate")
                    given_up.add(run.workflow)
            if incident.kind != "stuck" or is_open:  # work that moves again is no news
                told = heirs
            for handler in told:
                alerts.tell(tx, handler, incident, payload, None, is_closed=not is_open)
            closed += [] if is_open else [incident]
        if after.errors:
            # One that is gone may be in a file that is still broken.
            late_alerts.move(db, id, msgspec.structs.replace(after, told=after.told - given_up).store(tx, told))
        else:
            late_alerts.remove(db, id)
    for incident in closed:
        alerts.after_closing(tx, incident, None)
    if not kept:
        late_alerts.remove_backlog(db, project, source)
    return bool(kept)


def _is_open(tx: Tx, id: str, origin: str | None) -> bool:
    if origin is not None:
        return not outbox.has_receipt(tx.db, tx.core.project, id)
    return (row := incidents.get(tx.db, id)) is not None and row.closed_at is None
