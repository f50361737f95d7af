"""Starts error workflows: for a new incident, for a summary of throttled ones, and when all have recovered."""

from mendflow.base.values import Json, decode, encode
from mendflow.definition.tree import Workflow
from mendflow.engine import labels
from mendflow.engine.incidents import payload as payloads
from mendflow.engine.limits import claims
from mendflow.engine.runs.rows import new_run
from mendflow.engine.transaction import Tx, TxCore
from mendflow.store.database import Db
from mendflow.store.locking import need, sharing
from mendflow.store.queries import alerts, predecessors, timers
from mendflow.store.queries.alerts import Bucket
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.predecessors import Rename
from mendflow.store.queries.runs import RunRow
from mendflow.store.queries.timers import Timer

SUMMARY_TIMER = "summary"
_STUCK = "stuck "  # the prefix of a bucket that only records that a group of stuck runs was reported


def tell(
    tx: Tx,
    handler: Workflow,
    incident: IncidentRow,
    about: dict[str, Json],
    root_run: str | None,
    is_closed: bool = False,
) -> None:
    """Starts an error workflow for an incident, or counts the incident for a summary if the trigger is throttled.

    One that `is_closed` counts only towards the recovery, if there is one, as that run could overtake its own.
    """
    trigger = handler.error_trigger
    assert trigger is not None
    payload = about if trigger.include_data else payloads.without_data(about)
    payload = payload | {"incident": {"id": incident.id, "kind": incident.kind, "group": incident.grp}}
    throttle, recovers = trigger.throttle, "recovered" in trigger.kinds
    is_news = not (is_closed and recovers) and (incident.kind != "stuck" or _is_first_of_group(tx, handler, incident))
    if not recovers and (throttle is None or not is_news):
        return _start(tx, handler, payload, "opened", 1, root_run) if is_news else None

    span = {"group": incident.grp, "workflow": incident.workflow, "all": ""}[throttle.by if throttle else "group"]
    # Each environment has its own buckets, so that a development run cannot throttle a real failure.
    bucket = Bucket(incident.project, handler.id, f"{payload['environment']} {span}")
    subject = _subject(bucket)
    with sharing(tx.db, bucket.lock):
        if (window := timers.get(tx.db, bucket.project, SUMMARY_TIMER, subject)) and window.due <= tx.now:
            summarise(tx, window, root_run)  # no process was running when the window ended
        told = recovers and alerts.note_told(tx.db, incident.id, bucket)
        in_window = alerts.count(tx.db, bucket, throttled=int(is_news and throttle is not None), told=int(told))
        tx.latest_alerts[bucket] = payload
        if not is_news:
            return None
        if throttle is not None and in_window == 1:
            tx.set_timer(SUMMARY_TIMER, subject, tx.now + throttle.every)
        if throttle is None or in_window == 1:
            return _start(tx, handler, payload, "opened", 1, root_run)
        return tx.count("error_workflow_dispatch", "throttled")


def _is_first_of_group(tx: Tx, handler: Workflow, incident: IncidentRow) -> bool:
    """Whether this is the group's first stuck incident. One missing module can block thousands of runs."""
    bucket = Bucket(incident.project, handler.id, f"{_STUCK}{incident.workflow} {incident.grp}")
    need(tx.db, bucket.lock)
    known = alerts.is_told(tx.db, bucket)
    alerts.note_told(tx.db, incident.id, bucket)
    return not known


def _subject(bucket: Bucket) -> str:
    return encode(bucket[1:]).decode()


def summarise(tx: Tx, timer: Timer, root_run: str | None = None) -> None:
    """Ends a throttle's window, and starts the error workflow with a summary if any incident was held back."""
    bucket = Bucket(timer.project, *decode(timer.subject))
    need(tx.db, bucket.lock)
    if timers.take(tx.db, timer):
        count, latest = alerts.reset(tx.db, bucket, "throttled")
        if count > 1 and (handler := _current(tx, bucket)):
            _start(tx, handler, tx.latest_alerts.get(bucket) or tx.unpack(latest), "summary", count, root_run)


def after_closing(tx: Tx, incident: IncidentRow, root_run: str | None) -> None:
    """Starts the `recovered` phase of each error workflow for which this was the last open incident."""
    for bucket in alerts.forget(tx.db, incident.project, incident.id):
        if bucket.bucket.startswith(_STUCK):
            continue
        # A recovery ends the throttle's window, so that the next failure is reported at once.
        timers.cancel(tx.db, bucket.project, SUMMARY_TIMER, _subject(bucket))
        alerts.end_window(tx.db, bucket)
        count, latest = alerts.reset(tx.db, bucket, "told")
        if handler := _current(tx, bucket):
            need(tx.db, (present := bucket._replace(handler=handler.id)).lock)
            if present == bucket or not alerts.is_told(tx.db, present):  # it may know of more under its new id
                _start(tx, handler, tx.latest_alerts.get(bucket) or tx.unpack(latest), "recovered", count, root_run)


def _current(tx: Tx, bucket: Bucket) -> Workflow | None:
    if (handler := tx.core.catalog.current(bucket.handler)) is None:
        return next((each for each, _ in renamed_from(tx.core, tx.db, bucket.handler)), None)
    return handler if handler.enabled and handler.error_trigger else None


def renamed_from(core: TxCore, db: Db, id: str) -> list[tuple[Workflow, Rename]]:
    """The error workflows that once had this id, each with that rename."""
    handlers = project.error_workflows if (project := core.catalog.holder("")) else ()
    return [
        (new, old) for new in handlers for old in predecessors.renames(db, core.project, new.id) if old.former == id
    ]


def start_again(tx: Tx, handler: Workflow, row: RunRow) -> None:
    """Starts an error workflow with the alert of another's run."""
    payload = tx.unpack(row.input)
    _start(tx, handler, payload, payload["incident"]["phase"], payload["incident"]["occurrences"], row.root_run)


def _start(tx: Tx, handler: Workflow, payload: dict[str, Json], phase: str, count: int, root_run: str | None) -> None:
    incident = payload["incident"] | {"phase": phase, "occurrences": count}
    cause = payload["workflow_instance_id"] or incident["id"]
    row = new_run(tx.core, handler, root_run=root_run, is_dev=int(payload["is_dev"]), error_handler_for=cause)
    row.input = tx.pack(row.id, input := payload | {"incident": incident})
    labels.attach(tx.core.vault, row, handler, input)
    tx.handlers.append((tx.insert(row), input))
    tx.count("error_workflow_dispatch", "deferred" if claims.must_wait(tx, handler, row) else "dispatched")
