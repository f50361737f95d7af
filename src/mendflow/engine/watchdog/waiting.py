"""Finds the work that is due and waits. It reads only the first run of each queue, however long that is."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from mendflow.base.values import decode, encode
from mendflow.definition.compile import fingerprint
from mendflow.engine.incidents.lifecycle import REDRIVE_TIMER
from mendflow.engine.limits import pausing
from mendflow.engine.limits.claims import Claims
from mendflow.engine.notifications import other_projects
from mendflow.engine.scheduling.schedules import active as active_schedules
from mendflow.engine.scheduling.schedules import late as late_schedules
from mendflow.engine.transaction import TxCore
from mendflow.store.database import Db
from mendflow.store.packing import unseal
from mendflow.store.queries import flags, incidents, outbox, queues, runs, schedules, stalls, timers, turns
from mendflow.store.queries.queues import Due, Queue
from mendflow.store.queries.runs import RunRow

PATIENCE = 300
PATIENCE_BEHIND_WORK = 3600  # behind a run that is in a step, or that a timer will wake
_LATE = 10  # work that has been due for less is about to start
_MOST_EXAMINED = 5  # of the runs that hold others up


class Stall(NamedTuple):
    """Work that waits. It has moved when its `position` is no longer the same."""

    name: str
    workflow: str
    position: str
    why: str
    patience: float = PATIENCE
    run: str | None = None


class _Cause(NamedTuple):
    why: str
    progress: object = None  # changes as whatever is in the way goes on
    patience: float = PATIENCE


def find(core: TxCore, db: Db, *, keeps_time: bool) -> Iterator[Stall]:
    """All the project's work that is due and has not started."""
    now = core.now()
    yield from _queues(core, db, now)
    yield from _lines(core, db)
    yield from _schedules(core, db, PATIENCE if keeps_time else math.inf)
    yield from _held_runs(core, db)
    yield from _redrives(core, db, now)
    yield from _news_for_watchers(core, db, now)


def _queues(core: TxCore, db: Db, now: float) -> Iterator[Stall]:
    claims, raised = Claims(core, db, now), flags.raised(db, core.project, now)
    late = [queue for queue in queues.every(db, core.project, None) if queue.first_at <= now - _LATE]
    ahead = ""  # changes whenever a queue that is served earlier moves
    for queue in sorted(late, key=lambda queue: (queue.stage >= queues.NEW, queue.first_at)):
        [first] = queues.due(db, core.project, None, queue, now, 1)
        if queue.stage >= queues.NEW and flags.paused(queue.workflow) in raised:
            cause = _paused(core, db, queue.workflow)
        elif (cause := _own_gate(core, db, claims, queue)) is None:
            cause = _no_permit(core, db, claims, first, ahead)
            ahead = _position(ahead, first.id)
        if cause is not None:
            yield _stall(f"queue {queue.workflow} {queue.stage}", queue.workflow, first.id, cause, first.wake_at)


def _lines(core: TxCore, db: Db) -> Iterator[Stall]:
    """For each workflow, the oldest parked work that holds back its key. Waiting for a busy key is no stall."""
    for workflow, run in dict(reversed(turns.behind_parked_work(db, core.project))).items():
        why = f"{workflow} is sequential by key, and run {run} has parked work; `mendflow incidents` lists it"
        yield Stall(f"line {workflow}", workflow, run, why, run=run)


def _paused(core: TxCore, db: Db, workflow: str) -> _Cause | None:
    """The cause to report for an automatic pause that has no incident, and None for any other pause."""
    if pausing.is_unannounced(db, core.project, workflow):
        return _Cause(f"`pause_after_failures` has paused it; `mendflow unpause {workflow}` lets it go on")
    return None


def _own_gate(core: TxCore, db: Db, claims: Claims, queue: Queue) -> _Cause | None:
    if (why := claims.closed_because(queue.workflow, queue.stage)) is not None:
        return _Cause(why)
    if claims.room(queue.workflow, queue.stage):
        return None
    in_order = claims.in_strict_order(queue.workflow, queue.stage)
    holders = [
        holder
        for status in (("running", "waiting") if in_order else ("running",))
        for holder in runs.newest(db, core.project, workflow=queue.workflow, status=status, limit=_MOST_EXAMINED)
    ]
    return _behind(db, holders, "it is sequential" if in_order else "its `concurrency` is used up")


def _no_permit(core: TxCore, db: Db, claims: Claims, first: Due, ahead: str) -> _Cause:
    if first.stage == queues.URGENT or claims.free:
        outage = core.dispatcher.outage() or f"no process takes it up, and {len(claims.permits):,} runs are running"
        return _Cause(outage, ahead)
    permits = sorted(claims.permits)
    holders = [holder for permit in permits[:_MOST_EXAMINED] if (holder := runs.get(db, permit))]
    cause = _behind(db, holders, "limits.concurrency is used up")
    return _Cause(cause.why, (permits, cause.progress), PATIENCE_BEHIND_WORK)


def _behind(db: Db, holders: list[RunRow], gate: str) -> _Cause:
    """The cause for work that waits behind other runs. Any progress of theirs or of their children counts."""
    if not holders:
        return _Cause(f"{gate}, and an earlier run has not started")
    examined = list(holders)
    for run in examined:
        examined += runs.open_children(db, run.id)[: max(4 * _MOST_EXAMINED - len(examined), 0)]
    progress = [(run.id, run.fence, stalls.last_step(db, run.id)) for run in examined]
    if all(run.owner is None and run.wake_at is None for run in examined):
        return _Cause(f"{gate}, and run {holders[0].id} waits for a message with no timeout", progress)
    return _Cause(f"{gate}, and run {holders[0].id} has finished no step in that time", progress, PATIENCE_BEHIND_WORK)


def _schedules(core: TxCore, db: Db, patience: float) -> Iterator[Stall]:
    own = active_schedules(core)  # `releases` reports those that only another release has
    late = late_schedules(core, db, _LATE)
    for id, row in schedules.every(db, core.project).items():
        if id in own and id in late:
            why = "its schedule does not fire; the server's log says why"
            yield Stall(f"schedule {id}", own[id].workflow.id, _position(row.next_at), why, patience)
        match schedules.open_slots(db, core.project, id, 2):
            case [first, second] if (holder := runs.get(db, first.run)) and holder.status != "queued":
                if (queued := runs.get(db, second.run)) and queued.status == "queued" and queued.wake_at is None:
                    cause = _behind(db, [holder], "its scheduled runs do not overlap")
                    yield _stall(f"slots {id}", second.workflow, second.run, cause)


def _held_runs(core: TxCore, db: Db) -> Iterator[Stall]:
    """The other processes that hold runs. A suspended one keeps its locks; a healthy one keeps resetting its stall."""
    for owner in runs.owners(db, core.project):
        if owner != core.dispatcher.owner:
            run = core.run(db, runs.held(db, owner)[0].run)
            why = f"the process that holds run {run.id} does not answer; resume it, or end it so that another goes on"
            yield Stall(stalls.of_owner(owner), run.workflow, "", why, run=run.id)


def _redrives(core: TxCore, db: Db, now: float) -> Iterator[Stall]:
    """The oldest automatic redrive that is about due. A failing timer is postponed each time, so it never looks
    late."""
    due = [timer for timer in timers.earliest(db, core.project, 200) if timer.due <= now + _LATE]
    oldest = min((timer.subject for timer in due if timer.kind == REDRIVE_TIMER), default=None)
    if oldest is not None and (incident := incidents.get(db, oldest)) is not None:
        why = f"the automatic redrive of incident {incident.id} does not start; `mendflow redrive` says why"
        yield Stall("redrives", incident.workflow, _position(incident.id, incident.redrives), why, run=incident.run)


def _news_for_watchers(core: TxCore, db: Db, now: float) -> Iterator[Stall]:
    for message in outbox.heads(db, core.project):
        project = message.channel.removeprefix(other_projects.CHANNEL)
        if (
            project != message.channel
            and project in core.catalog.settings.watchers
            and message.created_at <= now - _LATE
        ):
            workflow = decode(unseal(core.vault, message.body))["incident"]["workflow"]
            why = f"news of its incidents does not reach the watching project {project}; serve the two together"
            yield Stall(message.channel, workflow, message.id, why)


def _stall(name: str, workflow: str, run: str, cause: _Cause, due: float | None = None) -> Stall:
    return Stall(name, workflow, _position(run, due, cause.progress), cause.why, cause.patience, run)


def _position(*parts: object) -> str:
    return fingerprint(encode(parts))
