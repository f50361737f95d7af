"""Decides which notifications a run's end, or a change of an incident group, puts into the outbox."""

import hashlib

from mendflow.base.errors import Failure
from mendflow.base.values import Json, encode
from mendflow.definition.settings import Notification
from mendflow.definition.tree import Template
from mendflow.engine.incidents import grouping
from mendflow.engine.notifications.messages import UNDELIVERED, Message, compose
from mendflow.engine.transaction import Tx
from mendflow.engine.views import viewer
from mendflow.store.locking import need, sharing
from mendflow.store.queries import incidents, notices, timers, triage
from mendflow.store.queries.incidents import IncidentRow
from mendflow.store.queries.runs import RunRow

_OF_A_RUN = {
    "failed": ("JOB_FAILED", "a run failed"),
    "warning": ("JOB_WARNING", "a run ended with parked work"),
    "completed": ("JOB_COMPLETED", "a run completed"),
    "cancelled": ("JOB_CANCELLED", "a run was cancelled"),
    "terminated": ("JOB_CANCELLED", "a run was terminated"),
}
_REDRIVABLE = ("failed", "incomplete", "missed")
# These kinds end no run, so they go to the channels of JOB_FAILED unless an error workflow handles them.
_UNHEARD = {"missed": "scheduled runs were missed", "overdue": "work is overdue", "stuck": "work is stuck"}


def channel_of(kind: str, parameters: Template) -> str:
    """A channel's name in the outbox: its kind and a hash of its parameters."""
    return f"{kind} {hashlib.sha256(encode(parameters.source)).hexdigest()[:12]}"


def post(tx: Tx, entries: list[Notification], message: Message) -> None:
    """Puts the message into the outbox, once for each distinct channel of the entries."""
    for channel, entry in _channels(entries).items():
        _post_to(tx, channel, entry, message)


def _channels(entries: list[Notification]) -> dict[str, Notification]:
    return {channel_of(*channel): entry for entry in entries for channel in entry.channels.items()}


def _post_to(tx: Tx, channel: str, entry: Notification, message: Message) -> None:
    every = tx.core.catalog.settings.notifications
    tx.post(channel, {"entry": every.index(entry) if entry in every else 0, "message": message})


def of_run(tx: Tx, event: str, title: str, row: RunRow) -> Message:
    """The message about a run that has just ended, with the command that redrives its incidents."""
    opened = [each for each in incidents.of_run(tx.db, row.id) if each.closed_at is None and each.kind in _REDRIVABLE]
    error = viewer.failure(tx.core, tx.db, opened[0].error if opened else row.error, row.id, row.workflow)
    message = compose(tx, event, title, row.workflow, row.id, error)
    message.is_dev, message.labels = bool(row.is_dev), tx.core.labels_of(row)
    if opened:
        first = opened[0]
        message.incident, message.group, message.count = first.id, first.grp, len(opened)
        message.kind = first.kind
        message.command = f"mendflow redrive {first.id if len(opened) == 1 else f'--group {first.grp}'}"
    return message


def after_run(tx: Tx, row: RunRow) -> None:
    """Notifies the channels that subscribe to this run's kind of ending."""
    event, title = _OF_A_RUN[row.status]
    if entries := tx.core.catalog.settings.hearing(event, row.workflow):
        with sharing(tx.db):  # it reads only what the run's own end has written
            if not _is_run_muted(tx, row):
                post(tx, entries, of_run(tx, event, title, row))


def _is_run_muted(tx: Tx, row: RunRow) -> bool:
    """Whether the run has left incidents, and only in muted groups."""
    groups = {each.grp for each in tx.incidents if row.id in (each.run, each.top) and each.closed_at is None}
    return row.status in ("failed", "warning") and bool(groups) and all(_is_muted(tx, group) for group in groups)


def _is_muted(tx: Tx, group: str) -> bool:
    if triage.muted_flag(group) not in tx.flags:
        return False
    with sharing(tx.db, f"group {group}"):  # the flags may be from before an earlier change in the same batch
        timer = timers.get(tx.db, tx.core.project, triage.MUTE_TIMER, group)
    return timer is not None and tx.now < timer.due


def after_mute(tx: Tx, incident: IncidentRow, muted_by: str, failures: int) -> None:
    """Tells each channel that a mute may have kept a message from how the incident's group stands."""
    settings, group = tx.core.catalog.settings, incident.grp
    still_open = incidents.open_in_group(tx.db, incident.project, group)
    title = f"a mute by {muted_by} has ended (failures meanwhile: {failures:,}, open incidents: {still_open:,})"
    message = _of_group(tx, "MUTE_ENDED", title, incident, viewer.failure(tx.core, tx.db, incident.error))
    message.count, message.command = failures, f"mendflow incidents{' --all' * (not still_open)} --group {group}"
    muted = ("JOB_FAILED", "JOB_WARNING", "GROUP_OPENED")
    post(tx, [entry for event in muted for entry in settings.hearing(event, incident.workflow)], message)


def after_joining(tx: Tx, incident: IncidentRow, error: Failure, *, handled: bool) -> None:
    """Notifies channels of an incident that joined a group. `handled` says whether an error workflow gets it."""
    settings, db, project, group = tx.core.catalog.settings, tx.db, incident.project, incident.grp
    if not settings.notifications:
        return
    # The outage that lost a message may fail the error workflow too, and only the outbox retries until it is over.
    unheard = incident.kind in _UNHEARD and (not handled or error.type == UNDELIVERED)
    instead = settings.hearing("JOB_FAILED", incident.workflow) if unheard else []
    if not (instead or _groups_matter(tx, incident)):
        return
    with sharing(db, f"group {group}"):
        if not incidents.is_group_open(db, project, group, but=incident.id):
            notices.forget(db, project, group)  # it may have been resolved while no notification asked
        notices.grow_group(db, project, group)
        if _is_muted(tx, group):
            return
        told = notices.told(db, project, group)
        opened = _channels(settings.hearing("GROUP_OPENED", incident.workflow))
        for channel, entry in (_channels(instead) | opened).items():
            if channel in opened and channel not in told:
                message = _of_group(tx, "GROUP_OPENED", f"a new kind of incident ({incident.kind})", incident, error)
            elif channel not in opened and (channel not in told or incident.kind != "stuck"):
                message = _of_group(tx, "JOB_FAILED", _UNHEARD[incident.kind], incident, error)
            else:
                continue
            verb = "redrive" if incident.kind in _REDRIVABLE else "incidents"
            message.command = f"mendflow {verb} --group {group}"
            _post_to(tx, channel, entry, message)
            notices.note(db, project, group, channel)


def after_leaving(tx: Tx, incident: IncidentRow) -> None:
    """Sends GROUP_RESOLVED if the incident, now closed or in another group, was its group's last open one."""
    if incident.kind == "stuck":
        notices.drop_lost(tx.db, incident.id)
    settings = tx.core.catalog.settings
    if not (_groups_matter(tx, incident) or (incident.kind in _UNHEARD and settings.notifications)):
        return
    need(tx.db, f"group {incident.grp}")
    if incidents.is_group_open(tx.db, incident.project, incident.grp):
        return
    error = viewer.failure(tx.core, tx.db, incident.error)
    message = _of_group(tx, "GROUP_RESOLVED", "no incident of this kind is open any more", incident, error)
    message.count = notices.group_size(tx.db, incident.project, incident.grp)
    message.command = f"mendflow incidents --all --group {incident.grp}"
    notices.forget(tx.db, incident.project, incident.grp)
    post(tx, settings.hearing(message.event, incident.workflow), message)


def announced_group(message: Json) -> str | None:
    """The group, if this stored message is what makes a channel count as told of it."""
    announces = message.get("event") == "GROUP_OPENED" or message.get("kind") == "stuck"
    return message["group"] if announces and message["event"] not in ("GROUP_RESOLVED", "MUTE_ENDED") else None


def is_outdated(tx: Tx, message: Json) -> bool:
    """Whether a stored message about a group is no longer true, and so would mislead if it were sent late."""
    if message.get("event") == "GROUP_RESOLVED":
        return incidents.is_group_open(tx.db, tx.core.project, message["group"])
    group = announced_group(message)
    return group is not None and not incidents.is_group_open(tx.db, tx.core.project, group)


def _groups_matter(tx: Tx, incident: IncidentRow) -> bool:
    settings = tx.core.catalog.settings
    return any(settings.hearing(event, incident.workflow) for event in ("GROUP_OPENED", "GROUP_RESOLVED"))


def _of_group(tx: Tx, event: str, title: str, incident: IncidentRow, error: Failure | None) -> Message:
    message = compose(tx, event, title, incident.workflow, incident.run, error)
    message.incident, message.group, message.kind = incident.id, incident.grp, incident.kind
    message.is_dev, message.labels = grouping.is_dev(incident.grp), viewer.incident_labels(tx.core, incident)
    return message
