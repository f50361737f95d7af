"""Runs that the engine cannot advance through no fault of their own. They stay open, and go on once it is mended."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from functools import partial

from mendflow.base.errors import Failure, Refused, Unavailable
from mendflow.definition.broken import is_stand_in
from mendflow.definition.tree import Workflow
from mendflow.engine.incidents import alerts, error_workflows, lifecycle
from mendflow.engine.incidents.lifecycle import IncidentDraft
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.views import confidential
from mendflow.journal.address import WORKFLOW
from mendflow.journal.fields import ENVIRONMENT, STARTED
from mendflow.store.database import Db
from mendflow.store.packing import is_confidential
from mendflow.store.queries import definitions, journal, runs
from mendflow.store.queries import incidents as incident_rows
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.predecessors import Rename
from mendflow.store.queries.runs import RunRow

TRIES = 3
_FIRST_PAUSE = 0.2
_LATER_PAUSE = 30
_BEFORE_ANY_STEP = (WORKFLOW.at(ENVIRONMENT).key, WORKFLOW.at(STARTED).key)


async def try_later(core: TxCore, row: RunRow, fault: Exception, *, is_ending: bool) -> None:
    """Releases a run after a fault of the engine, to be tried again. `TRIES` faults in a row open a `stuck`
    incident. `is_ending` says that this try was to terminate the run."""
    if isinstance(fault, Unavailable) and row.error_handler_for is not None:
        with suppress(Unavailable):  # its input may be what cannot be read
            if await core.transact(partial(_pass_on, row)):
                return
    row.faults += 1
    drafts, error = [], None
    if isinstance(fault, Unavailable) and core.project and core.catalog.keeps_last_good and core.store.database.shared:
        # A server of another release may have the code, but this one would be the first to claim the run again.
        core.left_to_peers.add(row.id)
        asyncio.get_running_loop().call_later(2 * _LATER_PAUSE, core.left_to_peers.discard, row.id)
    if row.faults < TRIES:
        await asyncio.sleep(_FIRST_PAUSE * row.faults)
    elif row.faults == TRIES:
        drafts.append(IncidentDraft("stuck", row.workflow, row.id, await _error(core, row, fault)))
        try:
            await error_workflows.prepare(core, row, drafts, None)
        except Exception:  # what stops the run may stop this too; the incident must open all the same
            drafts[0].handlers, drafts[0].watched, drafts[0].backlog = [], False, None
    elif isinstance(fault, Unavailable):  # the first cause may be gone, and another have taken its place
        error = lifecycle.shown(core, IncidentDraft("stuck", row.workflow, row.id, await _error(core, row, fault)))

    def release(tx: Tx) -> None:
        # A termination that came during this try already counts as seen, so nothing else would wake the run.
        pause = 0 if row.faults < TRIES or (row.asked == "terminate" and not is_ending) else _LATER_PAUSE
        if not runs.release(tx.db, row, "waiting", tx.now + pause, tx.now):
            return  # another process has it by now
        tx.news.due = True
        tx.changed.append(row.id)
        for draft in drafts:
            lifecycle.open_one(tx, draft, row.root_run)
        for incident in _incidents(tx, row) if error else ():
            if (sealed := tx.seal(error)) != incident.error:  # reading it might need a key that is missing
                incident.error = sealed
                lifecycle.save(tx, incident)

    await core.transact(release)


async def _error(core: TxCore, row: RunRow, fault: Exception) -> Failure:
    if isinstance(fault, Unavailable) and await core.store.read(lambda db: is_stranded(core, db, row)):
        return Failure("StrandedError", why_stranded(row), "server")
    text = confidential.WITHHELD if is_confidential(row.id) else fault
    why = str(fault) if isinstance(fault, Unavailable) else f"{type(fault).__name__}: {text}"
    if is_orphaned_handler(core, row.workflow):
        why += ". If this error workflow was taken out of its application, dismiss this incident and cancel the run"
    return Failure("StuckError", f"The run cannot go on here, and will once this is mended: {why}", "server")


def _current(core: TxCore, row: RunRow) -> Workflow | None:
    """The run's workflow as it is now. An error workflow is gone once the files lack it, also before their release.

    Otherwise the released one could take an alert that its successor in the files gets too.
    """
    catalog = core.catalog
    goes_by_files = catalog.reads_folder and not (catalog.is_behind or catalog.finder.given)
    if row.error_handler_for is not None and goes_by_files:
        return catalog.workflows.get(row.workflow) or catalog.given(row.workflow)
    return catalog.current(row.workflow)


def _holds_an_alert(core: TxCore, db: Db, row: RunRow) -> bool:
    """Whether it is an error workflow's run that could not take its first step, so another may take its place."""
    if row.error_handler_for is None or row.parent or row.redrive_of or row.asked or row.ended_at is not None:
        return False
    is_held_up = row.faults > 0 or is_stand_in(core.catalog.version_in(db, row.version))
    return is_held_up and not journal.has_others(db, row.id, _BEFORE_ANY_STEP)


def is_stranded(core: TxCore, db: Db, row: RunRow) -> bool:
    """Whether the run could not begin, and its workflow is gone and can be in no broken module."""
    if _current(core, row) is not None or core.catalog.checked.unimported:
        return False
    with suppress(Unavailable):  # its definition may be what cannot be read
        return _holds_an_alert(core, db, row) or is_stand_in(core.catalog.version_in(db, row.version))
    return False


def why_stranded(row: RunRow) -> str:
    """What a person can do about such a run."""
    return (
        f"The workflow {row.workflow} was renamed or deleted before this run could begin. The run goes on if a workflow"
        f" gets that id again. To give it up, use `mendflow cancel {row.id}`"
    )


def _pass_on(row: RunRow, tx: Tx) -> bool:
    """Gives a claimed run's alert to its mended or renamed error workflow. Returns whether it has released the run."""
    core, catalog = tx.core, tx.core.catalog
    current, renamed = _current(core, row), _renamed(tx, row)
    is_mended = current and current.version != row.version and catalog.is_enabled(current) and not catalog.is_behind
    if not (is_mended or renamed) or not _holds_an_alert(core, tx.db, core.run(tx.db, row.id)):
        return False
    if not runs.release(tx.db, row, "waiting", tx.now, tx.now):
        return False  # another process has it by now
    tx.news.due = True
    if current is not None:
        _give(tx, row, current)
    elif renamed is not None:  # a new run waits for the pause and the limits of the new id
        handler, rename = renamed
        tx.wake(row.id, ask="terminate")
        # If both ids were there for a while, each has its own run.
        others = (each for each in runs.handlers_of(tx.db, str(row.error_handler_for)) if each.project == row.project)
        if not any(each.workflow == handler.id and each.started_at < rename.at for each in others):
            alerts.start_again(tx, handler, row)
    return True


def _renamed(tx: Tx, row: RunRow) -> tuple[Workflow, Rename] | None:
    """What the run's error workflow has become. An earlier rename does not count, as an id may be used again."""
    found = [] if _current(tx.core, row) else alerts.renamed_from(tx.core, tx.db, row.workflow)
    return next(((new, old) for new, old in found if row.started_at <= old.at or row.version == old.version), None)


def left_behind(tx: Tx, cause: str) -> dict[str, list[RunRow]]:
    """The runs that hold alerts about `cause` for error workflows that are gone and not renamed, by incident."""
    core, found = tx.core, defaultdict(list)
    for row in runs.handlers_of(tx.db, cause):
        is_gone = row.project == core.project and _current(core, row) is None
        if is_gone and _holds_an_alert(core, tx.db, row) and _renamed(tx, row) is None:
            found[tx.unpack(row.input)["incident"]["id"]].append(row)
    return found


def is_orphaned_handler(core: TxCore, id: str) -> bool:
    """Whether it is an error workflow that only an application has, and no process of that application is alive."""
    workflow = core.catalog.foreign().get(id)
    return workflow is not None and workflow.error_trigger is not None and workflow.body not in core.intake.offered


async def try_again(core: TxCore, row: RunRow) -> None:
    """Makes a stuck run due and waits until that try is over, if this process has its code."""

    def is_over(db: Db) -> bool | None:
        now = core.run(db, row.id)
        return now.ended_at is not None or (now.fence > row.fence and now.owner is None) or None

    with suppress(Unavailable):  # its definition may be what cannot be read
        if core.intake.takes_at_once(await core.catalog.version(row.version)):
            await core.transact(lambda tx: tx.wake(row.id))
            await core.waiters.until((row.id,), is_over)


async def take_mended(core: TxCore, row: RunRow) -> Workflow:
    """Moves a run that has a stand-in to the mended workflow. Raises `Unavailable` until there is one."""
    workflow = None
    with suppress(Refused):  # there is no such workflow
        workflow = await core.catalog.mended(row.workflow)
    if workflow is None or _current(core, row) is None:
        raise Unavailable(why_stranded(row))
    await core.transact(lambda tx: _give(tx, row, workflow))
    row.version = workflow.version
    return workflow


def _give(tx: Tx, row: RunRow, workflow: Workflow) -> None:
    tx.store_version(workflow.version)
    definitions.give_to_run(tx.db, row.id, workflow.version)


def resolve(tx: Tx, row: RunRow) -> None:
    """Resolves the run's open `stuck` incidents, but for those about one step's doubt."""
    for incident in _incidents(tx, row):
        lifecycle.close(tx, incident, "recovered", row.root_run)


def _incidents(tx: Tx, row: RunRow) -> list[IncidentRow]:
    found = incident_rows.of_run(tx.db, row.id)
    return [each for each in found if each.kind == "stuck" and each.step is None and each.closed_at is None]
