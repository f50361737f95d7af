"""Removes ended runs and closed incidents that are older than `limits.retention`, in small transactions."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from functools import partial

from mendflow.api import views
from mendflow.engine.notifications import other_projects
from mendflow.engine.transaction import TxCore
from mendflow.store.database import Db
from mendflow.store.locking import across_projects
from mendflow.store.queries import bulk_redrives, changes, late_alerts, outbox, paging, retention, runs, usage

_AT_ONCE = 50
_LOCKS = (across_projects("retention"),)  # or two projects could each leave a blob for the other to remove
_BREATHER = 0.005  # a pause that lets other work and other processes write


async def prune(core: TxCore) -> views.Pruned:
    """Deletes the expired runs and incidents and other stale rows, and returns how many runs and incidents."""
    if core.catalog.project is None:  # without its settings, the retention period is unknown
        return views.Pruned(0, 0)
    project, cutoff = core.project, core.now() - max(each.settings.limits.retention for each in core.catalog.releases)
    removed = 0
    origins = await core.store.read(lambda db: dict.fromkeys(_callers_of_parked_work(db, project), True), heavy=True)
    await core.store.write(lambda db: bulk_redrives.keep_outcomes(db, project), sharing=_LOCKS)
    await _until_none_left(core, lambda db: bulk_redrives.remove_oldest(db, project, cutoff))
    workflows = await core.store.read(lambda db: paging.workflows(db, "runs", project))
    for workflow, status, is_dev in itertools.product(workflows, runs.ENDINGS, (0, 1)):
        older = partial(retention.ended_before, project=project, workflow=workflow, status=status, is_dev=is_dev)
        past = (0.0, "")
        while found := await core.store.read(partial(older, past=past, before=cutoff, limit=_AT_ONCE)):
            past = found[-1]
            removed += await core.store.write(
                partial(_remove_unneeded, [id for _, id in found], cutoff, origins), sharing=_LOCKS
            )
            await asyncio.sleep(_BREATHER)
    closed = await _until_none_left(core, lambda db: retention.remove_incidents(db, project, cutoff, _AT_ONCE))
    await _until_none_left(core, lambda db: late_alerts.remove_expired(db, project, cutoff, _AT_ONCE))
    for message in await core.store.read(lambda db: outbox.heads(db, project)):
        if message.channel.startswith(other_projects.CHANNEL):  # to a project that was never served with this one
            stale = partial(retention.remove_outbox_messages, project=project, channel=message.channel, before=cutoff)
            await _until_none_left(core, partial(stale, limit=_AT_ONCE))
    await core.store.write(partial(_remove_leftovers, project, core.now()), sharing=_LOCKS)
    return views.Pruned(removed, closed)


async def _until_none_left(core: TxCore, remove: Callable[[Db], int]) -> int:
    total = 0
    while count := await core.store.write(remove, sharing=_LOCKS):
        total += count
        await asyncio.sleep(_BREATHER)
    return total


def _remove_unneeded(ids: list[str], cutoff: float, origins: dict[str, bool], db: Db) -> int:
    unneeded = [id for id in ids if not (_is_needed(db, id, cutoff) or _may_be_undone(db, id, cutoff, origins))]
    for id in unneeded:
        retention.remove_run(db, id)
    return len(unneeded)


def _is_needed(db: Db, id: str, cutoff: float) -> bool:
    """A run stays while it, its parent or a redrive of either is open, recent, or has such an incident."""
    linked = [id]
    for each in linked:
        if (row := runs.get(db, each)) is None:
            continue
        if row.is_open or (row.ended_at or 0) >= cutoff or retention.has_incident_since(db, each, cutoff):
            return True
        # Further up, only parents that waited count. Otherwise a workflow that restarts itself would keep all its runs.
        above = [row.parent] if row.parent and (row.awaited or each == id) else []
        linked += [other for other in (*above, *runs.redrives_of(db, each)) if other not in linked]
    return False


def _may_be_undone(db: Db, id: str, cutoff: float, origins: dict[str, bool]) -> bool:
    """A redrive of parked work and its children stay with the run that parked it, whose rollback may undo them.

    `origins` remembers which of those runs are needed, as one may have very many redrives.
    """
    row = runs.get(db, id)
    while row is not None:
        if (origin := runs.lineage(db, row)[-1]) not in origins and row.redrive_of is not None:
            origins[origin] = _is_needed(db, origin, cutoff)
        if origins.get(origin):
            return True
        row = runs.get(db, row.parent) if row.awaited and row.parent else None
    return False


def _callers_of_parked_work(db: Db, project: str) -> Iterator[str]:
    """The origins of the runs above a child whose parked work is open in a redrive, which has no parent itself.

    The rollback of that work may undo the children that those runs had called before.
    """
    for id in retention.open_redrives(db, project):
        row = runs.get(db, id)
        while row is not None:
            origin = runs.lineage_rows(db, row)[-1]
            yield from [origin.id] * (row.id != id)
            row = runs.get(db, origin.parent) if origin.awaited and origin.parent else None


def _remove_leftovers(project: str, now: float, db: Db) -> None:
    usage.drop_places_before(db, project, now - 86_400)
    outbox.drop_receipts_before(db, project, now - 365 * 86_400)
    retention.remove_stale_conditions(db, project)
    changes.trim(db, now - 3600)
