"""How far a stored bulk redrive has come. The counts follow its runs, so any process can tell them."""

import asyncio
from typing import Any

from mendflow.api import views
from mendflow.base.errors import Refused
from mendflow.engine.runs.stuck import TRIES
from mendflow.engine.transaction import TxCore
from mendflow.engine.views import viewer
from mendflow.store.database import Db
from mendflow.store.queries import bulk_redrives, incidents, runs
from mendflow.store.queries.bulk_redrives import BulkRow, Item

# The outcomes of items that each count stands for.
FAILED = ("failed", "warning", "stuck")
WAITING = ("queued", "waiting")
CANCELLED = ("cancelled", "terminated")
STARTED = ("running", "completed", *FAILED, *WAITING, *CANCELLED)

_LATEST = 20
_MOST_LISTED = 200
_FIRST_LOOK = 0.02
_LONGEST_LOOK = 0.5


def get(core: TxCore, db: Db, id: str) -> BulkRow:
    """The project's bulk redrive with that id. Raises `Refused` if there is none."""
    row = bulk_redrives.get(db, id) if id.isalnum() else None
    if row is None or row.project != core.project:
        raise Refused(f"There is no bulk redrive {id!r}", code="NOT_FOUND")
    return row


async def listed(core: TxCore, *, all: bool) -> list[views.BulkRedrive]:
    """Lists the running bulk redrives, and with `all` the latest others, oldest first and without their lists."""

    def read(db: Db) -> list[views.BulkRedrive]:
        found = bulk_redrives.under_way(db, core.project, and_latest=_LATEST * all)
        return [_counted(core, db, row) for row in found]

    return [each for each in await core.store.read(read, heavy=True) if all or each.state == "running"]


async def shown(core: TxCore, id: str, *, wait: float = 0, results: bool = True) -> views.BulkRedrive:
    """Gives a bulk redrive's progress once it has ended, or after `wait` seconds."""
    loop, pause = asyncio.get_running_loop(), _FIRST_LOOK
    deadline = loop.time() + wait

    def read(db: Db) -> views.BulkRedrive | None:
        bulk = _counted(core, db, row := get(core, db, id))
        if bulk.state == "running" and not is_last:
            return None
        unmended = bulk_redrives.items(db, id, TRIES, (*FAILED, *WAITING, *CANCELLED, "skipped"), _MOST_LISTED)
        bulk.unmended = [_unmended(core, db, each) for each in unmended]
        if results and bulk.state != "running":
            _add_results(core, db, bulk, row.largest)
        return bulk

    while True:
        is_last = loop.time() >= deadline
        if (found := await core.store.read(read, heavy=True)) is not None:
            return found
        await asyncio.sleep(min(pause, deadline - loop.time()))
        pause = min(pause * 1.5, _LONGEST_LOOK)


def _counted(core: TxCore, db: Db, row: BulkRow) -> views.BulkRedrive:
    found = bulk_redrives.counts(db, row.id, TRIES)

    def count(*outcomes: str) -> int:
        return sum(found.get(outcome, 0) for outcome in outcomes)

    total, unfinished = sum(found.values()), count("left", "running", *WAITING)
    state: Any = "stopped" if row.state == "stopped" else "running" if unfinished else "done"
    return views.BulkRedrive(
        id=row.id,
        project=core.catalog.name,
        actor=row.actor,
        dry_run=False,
        state=state,
        done=total - unfinished,
        total=total,
        started_at=viewer.moment(row.started_at),
        counts=views.BulkCounts(
            mended=count("completed"),
            failed=count(*FAILED),
            waiting=count(*WAITING),
            running=count("running"),
            cancelled=count(*CANCELLED),
            skipped=count("skipped"),
            left=count("left"),
        ),
        unmended=[],
        runs=[],
        previews=[],
        skipped=[],
        group=row.grp,
        keep_going=bool(row.keep_going),
        stopped_by=row.stopped_by,
        stopped_at=None if row.stopped_at is None else viewer.moment(row.stopped_at),
        reason=row.reason,
    )


def _unmended(core: TxCore, db: Db, item: Item) -> views.Unmended:
    reason, incident = item.reason, incidents.get(db, item.incident)
    if item.run is not None and item.outcome in FAILED:
        opened = next(iter(incidents.of_run(db, item.run)), incident)  # a later redrive may have taken it along
        reason = viewer.incident(core, opened).error.message if opened else None
    in_doubt = viewer.incident(core, incident).in_doubt if incident and incident.closed_at is None else []
    outcome: Any = item.outcome
    return views.Unmended(item.incident, item.run, outcome, reason, in_doubt)


def _add_results(core: TxCore, db: Db, bulk: views.BulkRedrive, largest: int | None) -> None:
    show = viewer.Viewer(core, db, largest, viewer.Inputs()).listed
    for item in bulk_redrives.items(db, bulk.id, TRIES, (*STARTED, "skipped")):
        if item.run is None:
            bulk.skipped.append(views.Skipped(item.incident, str(item.reason)))
        elif (row := runs.get(db, item.run)) is not None:  # unless it has been pruned
            bulk.runs.append(show(row))
