"""Opening, updating and closing incidents."""

import msgspec

from mendflow.api.views import Resolution
from mendflow.base.errors import Failure, Refused
from mendflow.base.values import Json, encode, new_id
from mendflow.definition.tree import Workflow
from mendflow.engine import labels
from mendflow.engine.incidents import alerts, backlogs, doubt_lists, mutes
from mendflow.engine.incidents.grouping import group_of
from mendflow.engine.limits.lines import keyed
from mendflow.engine.notifications import events, other_projects
from mendflow.engine.transaction import Tx, TxCore
from mendflow.engine.views import confidential
from mendflow.engine.views.viewer import masked, revision
from mendflow.interpreter import retry
from mendflow.journal.records import Doubt, Park
from mendflow.store.database import Db
from mendflow.store.queries import incidents, runs, timers
from mendflow.store.queries import labels as label_index
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow

REDRIVE_TIMER = "redrive"


class IncidentDraft(msgspec.Struct):
    """An incident that is about to be opened, with the error workflows to start for it."""

    kind: str
    workflow: str
    run: str | None
    error: Failure
    doubts: list[Doubt] = []
    detail: Json = None  # for an `incomplete` incident, its `Park`
    shown: Failure | None = None
    handlers: list[Workflow] = []
    watched: bool = False  # whether other projects watch it
    backlog: backlogs.Backlog | None = None  # where its alert waits, if a broken file may hold a watcher
    payload: dict[str, Json] = {}
    is_dev: bool = False
    labels: dict[str, str] | None = None  # None until they have been looked up


def get(core: TxCore, db: Db, id: str) -> IncidentRow:
    """The project's incident with that id. Raises `Refused` if there is none."""
    row = incidents.get(db, id) if id.isalnum() else None
    if row is None or row.project != core.project:
        raise Refused(f"There is no incident {id!r}; `mendflow incidents` lists them", code="NOT_FOUND")
    return row


def free(core: TxCore, db: Db, id: str, seen: str | None = None) -> IncidentRow:
    """The incident, or `Refused` if it is closed, is being redriven or rolled back, or has left the revision `seen`."""
    row = get(core, db, id)
    if row.closed_at is not None:
        state = "rolled back" if row.resolution == "rolled_back" else row.state
        raise Refused(f"Incident {id} is already {state}", code="FAILED_PRECONDITION")
    if row.busy is not None:
        doing = "rolled back" if row.busy == row.run else f"redriven by run {row.busy}"
        raise Refused(f"Incident {id} is being {doing}", code="FAILED_PRECONDITION")
    refuse_if_changed(row, seen)
    return row


def refuse_if_changed(row: IncidentRow, seen: str | None) -> None:
    """Raises `Refused` if the caller has seen another revision of the incident than this one."""
    if seen is not None and seen != revision(row):
        raise Refused(
            f"Incident {row.id} has changed since that revision; look at it again", code="FAILED_PRECONDITION"
        )


def changed(id: str) -> Refused:
    """The refusal for an incident that changed while a request about it was being prepared."""
    return Refused(f"Incident {id} has just changed; look at it again", code="FAILED_PRECONDITION")


def park_of(core: TxCore, db: Db, row: IncidentRow) -> Park | None:
    """The parked work of an `incomplete` incident, or None for any other kind."""
    return msgspec.convert(core.unpacker(db).unpack(row.detail), Park) if row.kind == "incomplete" else None


def open_one(
    tx: Tx, draft: IncidentDraft, root_run: str | None, top: str | None = None, kept: IncidentRow | None = None
) -> IncidentRow:
    """Stores an incident, notifies of it, and either schedules its automatic redrive or starts its error workflows.

    `kept` is an existing incident to update instead, and `top` is the top-level run.
    """
    error = shown(tx.core, draft)
    its_labels = _labels_of(tx, top, draft.run) if draft.labels is None else draft.labels
    row = IncidentRow(
        id=kept.id if kept else new_id(),
        project=tx.core.project,
        kind=draft.kind,
        state="open",
        grp=group_of(draft.workflow, error, is_dev=draft.is_dev),
        workflow=draft.workflow,
        run=draft.run,
        top=None if top == draft.run else top,
        step=error.step,
        path=error.path,
        error=tx.seal(error),
        in_doubt=doubt_lists.encoded(tx.core, tx.db, draft.doubts),
        detail=None if draft.detail is None else tx.seal(draft.detail, draft.run),
        created_at=kept.created_at if kept else tx.now,
        redrives=kept.redrives if kept else 0,
        labels=encode(its_labels).decode() if its_labels else None,
    )
    if its_labels:
        label_index.add_incident(tx.db, row.project, labels.digests(its_labels), row.id, row.created_at)
    policy = draft.detail.redrive if isinstance(draft.detail, Park) else None
    is_safe = all(doubt.is_repeatable(tx.now) for doubt in draft.doubts)
    if policy is not None and row.redrives < policy.attempts and is_safe:
        row.state = "retrying"
        row.retry_at = tx.now + max(retry.delay(policy, row.redrives + 1), draft.error.retry_after or 0)
        tx.set_timer(REDRIVE_TIMER, row.id, row.retry_at)
    save(tx, row, is_new=kept is None)
    if kept is not None:
        _review_lines(tx, kept)
    if keyed(tx.core.catalog, row.workflow):
        _review_lines(tx, row)
    if kept is None or row.state == "open":
        tx.opened.append((row, error))
    if kept is None or kept.run != row.run:
        mutes.after_failure(tx, row.grp)
    if kept is None or kept.grp != row.grp:
        events.after_joining(tx, row, error, handled=bool(draft.handlers))
        if kept is not None:
            mutes.after_leaving(tx, kept)
            events.after_leaving(tx, kept)
    if row.state == "open":
        payload = draft.payload | {"labels": its_labels}
        for handler in draft.handlers:
            alerts.tell(tx, handler, row, payload, root_run)
        if draft.watched:
            other_projects.post(tx, row, payload)
        if draft.backlog:
            backlogs.keep(tx, draft.backlog.store(tx, draft.handlers), row, payload)
    return row


def _labels_of(tx: Tx, *ids: str | None) -> dict[str, str]:
    """The labels of these runs, as anybody may see them. A later run's win."""
    rows = [row for id in ids if id and (row := runs.get(tx.db, id))]
    return {name: value for row in rows for name, value in tx.core.labels_of(row).items()}


def _review_lines(tx: Tx, row: IncidentRow) -> None:
    """Has the lines of an incident's run and top-level run looked at again, as parked work holds back their keys."""
    if row.kind == "incomplete":
        tx.left_lines.update(filter(None, (row.run, row.top)))


def shown(core: TxCore, draft: IncidentDraft) -> Failure:
    """The draft's error, masked so that anybody may see it."""
    if draft.shown is None:
        hidden = draft.kind in ("failed", "incomplete") and core.is_confidential(draft.run, draft.workflow)
        draft.shown = confidential.failure(draft.error) if hidden else masked(core, draft.error)
    return draft.shown


def save(tx: Tx, row: IncidentRow, *, is_new: bool = False) -> None:
    """Stores an incident, and announces the change to waiting callers and the live feed."""
    (incidents.add if is_new else incidents.save)(tx.db, row)
    tx.incidents.append(row)
    tx.changed.append(row.id)
    tx.announce("incident", row.id, row.workflow, row.state)


def close(tx: Tx, row: IncidentRow, resolution: Resolution, root_run: str | None) -> None:
    """Resolves or dismisses an incident, and tells the error workflows, channels and projects that knew of it."""
    row.state = "resolved" if resolution in ("redriven", "recovered") else "dismissed"
    row.resolution, row.closed_at, row.busy = resolution, tx.now, None
    stop_retrying(tx, row)
    save(tx, row)
    tx.news.due |= row.kind == "incomplete"  # a sequential workflow may have waited for this
    _review_lines(tx, row)
    alerts.after_closing(tx, row, root_run)
    mutes.after_leaving(tx, row)
    events.after_leaving(tx, row)
    other_projects.post(tx, row, None)


def stop_retrying(tx: Tx, row: IncidentRow) -> None:
    """Cancels the incident's automatic redrive. The caller saves the row."""
    if row.retry_at is not None:
        timers.cancel(tx.db, row.project, REDRIVE_TIMER, row.id)
        row.retry_at = None


def after_run(tx: Tx, run: RunRow, drafts: list[IncidentDraft], redriven: IncidentRow | None) -> None:
    """Opens a run's incidents, and closes the one that it redrove unless the run failed at the same step again."""
    own = tx.core.labels_of(run) if drafts else {}
    of_children = {id: _labels_of(tx, id) for id in {draft.run for draft in drafts} - {run.id}}
    for draft in drafts:
        draft.labels = own | of_children.get(draft.run, {})
        again = redriven is not None and (redriven.workflow, redriven.path) == (draft.workflow, draft.error.path)
        open_one(tx, draft, run.root_run, run.id, redriven if again else None)
        redriven = None if again else redriven
    if redriven is not None:
        close(tx, redriven, "cancelled" if run.status == "cancelled" else "redriven", run.root_run)


def after_terminated_redrive(tx: Tx, row: IncidentRow, run: str, doubts: list[Doubt]) -> None:
    """Reopens the incident of a terminated redrive as a failure of that run, which records its own parked scope."""
    _review_lines(tx, row)
    row.kind, row.state, row.busy, row.run, row.top, row.detail = "failed", "open", None, run, None, None
    row.in_doubt = doubt_lists.encoded(tx.core, tx.db, doubts)
    save(tx, row)
    tx.news.due = True  # a sequential workflow may have waited for its parked work


def enter_answers(tx: Tx, run: str, answers: doubt_lists.Answers, *, but: str | None = None) -> None:
    """Copies answers to the open incidents of the run and of its callers, except the incident that is named."""
    above = [run]
    while (row := runs.get(tx.db, above[-1])) is not None and row.awaited and row.parent is not None:
        above.append(row.parent)
    for id in above:
        above += runs.redrives_of(tx.db, id)
    for incident in {each.id: each for id in above for each in incidents.of_run(tx.db, id)}.values():
        listed = incident.in_doubt if incident.closed_at else doubt_lists.answered(incident.in_doubt, answers)
        if listed != incident.in_doubt and incident.id != but:
            incident.in_doubt = listed
            save(tx, incident)


def after_rollback(tx: Tx, row: IncidentRow, undo_error: Failure | None, doubts: list[Doubt], root_run: str) -> None:
    """Closes the incident after a successful rollback, or leaves it open with the error of the undo that failed."""
    if undo_error is None:
        return close(tx, row, "rolled_back", root_run)
    row.busy, row.state = None, "open"
    row.error = tx.seal(shown(tx.core, IncidentDraft(row.kind, row.workflow, row.run, undo_error)))
    row.in_doubt = doubt_lists.encoded(tx.core, tx.db, doubts)
    save(tx, row)
    return None
