"""A run's end. Its outcome, its incidents, their error workflows and its notifications are one transaction."""

import msgspec

from mendflow.base import bulky
from mendflow.engine import nexus
from mendflow.engine.core import Core
from mendflow.engine.incidents import error_workflows, lifecycle
from mendflow.engine.incidents.doubt_lists import place_of
from mendflow.engine.incidents.error_workflows import AtHand
from mendflow.engine.incidents.lifecycle import IncidentDraft
from mendflow.engine.limits import pausing
from mendflow.engine.notifications import events
from mendflow.engine.redrive import history
from mendflow.engine.runs import stuck
from mendflow.engine.runs.recorder import Recorder
from mendflow.engine.transaction import Tx
from mendflow.journal.address import WORKFLOW
from mendflow.journal.fields import OUTCOME
from mendflow.journal.records import Doubt, Outcome, Park
from mendflow.store import locking
from mendflow.store.packing import is_confidential
from mendflow.store.queries import incidents as incident_rows
from mendflow.store.queries import runs
from mendflow.store.queries.runs import RunRow


async def finish(core: Core, row: RunRow, recorder: Recorder, outcome: Outcome, at_hand: AtHand | None) -> Tx:
    """Commits the end of a run or of its rollback with all that follows from it, and returns that transaction."""
    rolled_back = row.ended_at is not None
    drafts = [] if row.awaited or rolled_back else _drafts(row, outcome)
    doubts = outcome.doubts
    if doubts and outcome.parks:
        await recorder.commit()
        doubts = await _share_doubts(core, row, drafts, doubts)
    await error_workflows.prepare(core, row, drafts, recorder.commit, at_hand)
    if bulky.held:
        await recorder.pack_ahead(outcome.value)
    ended = msgspec.structs.replace(row, asked=None)
    if not rolled_back:
        ended.status, ended.ended_at = outcome.status, core.now()
        ended.output = None if outcome.value is None else recorder.packer.pack(outcome.value)
        ended.error = None if outcome.error is None else recorder.packer.pack(outcome.error)
    if row.awaited or outcome.status != "completed":  # a parent, a redrive or a rollback will ask for it
        recorder.unwritten.changes[WORKFLOW.at(OUTCOME)] = outcome

    def end(tx: Tx) -> None:
        runs.end(tx.db, ended)
        tx.leave_line(row)
        tx.frees_permit = row.permit == row.id
        tx.changed.append(row.id)
        if row.awaited and row.parent is not None:
            tx.wake(row.parent, topic=row.id)
        if drafts or row.incident or row.faults:
            with locking.blind_or_sharing(tx.db):
                settle_incidents(tx)
        if not rolled_back:
            _count(tx, ended, drafts)
            _consequences(tx, ended)
            _call_back(tx, ended)

    def settle_incidents(tx: Tx) -> None:
        if row.faults:
            stuck.resolve(tx, row)
        redriven = incident_rows.get(tx.db, row.incident) if row.incident else None
        if rolled_back and redriven is not None:
            lifecycle.after_rollback(tx, redriven, outcome.undo_error, doubts, row.root_run)
        elif redriven is not None and outcome.status == "terminated":
            lifecycle.after_terminated_redrive(tx, redriven, row.id, outcome.doubts)
        elif drafts or redriven is not None:
            lifecycle.after_run(tx, ended, drafts, redriven)

    recorder.stage(end)
    committed: Tx = await recorder.commit()
    row.status, row.ended_at, row.output, row.error = ended.status, ended.ended_at, ended.output, ended.error
    row.owner = None
    for listener in core.on_end:
        listener(ended)
    return committed


async def _share_doubts(core: Core, row: RunRow, drafts: list[IncidentDraft], doubts: list[Doubt]) -> list[Doubt]:
    """Adds to each parked draft the doubts of its children, and those that arose later, as in a `finalize`.

    Returns the doubts of the incident that the run was rolled back for, or else `doubts` unchanged.
    """
    parked = [draft for draft in drafts if isinstance(draft.detail, Park)]
    listed = {place_of(doubt) for draft in parked for doubt in draft.doubts}
    if any(place_of(doubt) not in listed or doubt.run != row.id for doubt in doubts):
        for draft in parked:
            draft.doubts = (await history.recall(core, draft.detail.run, draft.detail)).doubts
    if row.ended_at is None or (id := row.incident) is None:
        return doubts
    park = await core.store.read(lambda db: lifecycle.park_of(core, db, lifecycle.get(core, db, id)))
    return (await history.recall(core, row.id, park)).doubts


def _count(tx: Tx, row: RunRow, drafts: list[IncidentDraft]) -> None:
    tx.announce("run", row.id, row.workflow, row.status)
    tx.count("runs_ended", row.status)
    if row.status == "failed" and not any(draft.handlers for draft in drafts):
        tx.count("error_workflow_dispatch", error_workflows.why_none(tx.core, row))


def _consequences(tx: Tx, row: RunRow) -> None:
    """Updates the schedules, expected successes, automatic pauses and notifications that depend on this run's end."""
    workflow, succeeded = tx.core.catalog.current(row.workflow), row.status in ("completed", "warning")
    is_slot = row.key is not None and row.key.startswith(runs.SLOT_KEY)
    if is_slot or (row.redrive_of is not None and workflow is not None and workflow.schedules):
        from mendflow.engine.scheduling import schedules

        with locking.sharing(tx.db, locking.schedules_of(row.workflow)):
            schedules.after_run(tx, row, succeeded=succeeded)
    if workflow is not None and not row.is_dev:
        if workflow.expect_success_every and succeeded:
            from mendflow.engine.scheduling import absence

            with locking.sharing(tx.db, locking.outcomes(workflow.id)):
                absence.after_success(tx, workflow.id, row.root_run)
        if workflow.pause_after_failures and (succeeded or row.status == "failed"):
            with locking.sharing(tx.db, locking.outcomes(workflow.id)):
                pausing.after_run(tx, workflow.id, workflow.pause_after_failures, row.root_run, failed=not succeeded)
    if tx.core.catalog.settings.notifications and not row.awaited:
        from mendflow.engine.notifications import rules

        events.after_run(tx, row)
        if not row.is_dev:
            rules.after_run(tx, row)


def _call_back(tx: Tx, row: RunRow) -> None:
    """Sends the Nexus callbacks of a run that may be an operation or its redrive. A confidential run's key is
    hashed."""
    if row.redrive_of or (row.key and (row.key.startswith(nexus.KEY) or is_confidential(row.id))):
        from mendflow.engine.nexus import offers

        with locking.sharing(tx.db):  # a callback is registered under the project's lock
            offers.after_run(tx, row)


def _drafts(row: RunRow, outcome: Outcome) -> list[IncidentDraft]:
    if outcome.status == "failed" and outcome.error is not None:
        return [IncidentDraft("failed", row.workflow, row.id, outcome.error, outcome.doubts)]
    parks = outcome.parks if outcome.status == "warning" else []
    return [IncidentDraft("incomplete", park.workflow, park.run, park.error, park.doubts, park) for park in parks]
