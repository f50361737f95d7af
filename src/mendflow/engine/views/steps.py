"""Builds the views of a run's steps from its journal."""

from collections.abc import Iterable
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from mendflow.api import views
from mendflow.base import bulky
from mendflow.base.values import Json
from mendflow.journal.address import WORKFLOW, Address, Aside
from mendflow.journal.fields import EDITED, FOCUS, attempt
from mendflow.journal.records import Ended, PendingUndo, Started
from mendflow.journal.scopes import Course, ScopeRecords

_MANY_STEPS = 5000
_ROLES: dict[Aside | None, views.StepRole] = {
    None: "step",
    Aside.HANDLER: "handler",
    Aside.UNDO: "undo",
    Aside.FINALIZE: "finalize",
    Aside.MESSAGE: "message",
    Aside.VERIFY: "verify",
    Aside.REMIND: "remind",
}
_FIRST, _SECOND = itemgetter(0), itemgetter(1)
_from_timestamp = datetime.fromtimestamp  # each step has two times, so `moment` is spared there
_AS_A_STEP: dict[str, Any] = {"completed": "completed", "warning": "completed", "failed": "failed"}


def moment(seconds: float) -> datetime:
    """A Unix time as a datetime in UTC."""
    return _from_timestamp(seconds, UTC)


def add_steps(run: views.Run, scopes: Iterable[ScopeRecords]) -> views.Run:
    """Gives the run its steps, in the order in which they started. It holds one scope at a time."""
    run.edits, run.pending, run.awaited_messages = None, [], []
    steps, finishes_parked_work = [], False
    awaited: dict[str, None] = {}
    for records in scopes:
        if not records.scope and (edited := records.of(WORKFLOW).get(EDITED)):
            run.edits = edited.value
            finishes_parked_work = records.of(WORKFLOW).has(FOCUS)
        for step in records.courses():
            steps.append((step.seq, shown := _step(run, step)))
            if shown.ended_at or (first := step.started) is None:
                continue
            if run.ended_at:
                if finishes_parked_work:
                    _end_with_run(run, shown)
            elif first.failures or first.pending:
                run.pending.append(_pending(shown, first))
            elif first.awaits:
                awaited[first.awaits] = None
    run.awaited_messages += awaited
    steps.sort(key=_FIRST)
    run.steps = list(map(_SECOND, steps))
    if len(steps) > _MANY_STEPS:
        bulky.hold(run.steps)
    return run


def step_role(holder: Address) -> views.StepRole:
    """The role of the steps that lie directly in this aside, or in the workflow."""
    return _ROLES[holder.kind]


def _step(run: views.Run, step: Course) -> views.Step:
    started, ended = step.started, step.ended
    status: Any = ended.status if ended and not step.undo else _status(run, started, ended, step.undo)
    holder, id, path = step.address.naming()
    output, at = (ended.value, _from_timestamp(ended.at, UTC)) if ended else (None, None)
    began: Any = _from_timestamp(started.at, UTC) if started else at
    shown = views.Step(id, path, status, output, None, [], None, began, at, None, None, None, "step", None)
    if started:
        if started.failures:
            shown.attempts = _failed_attempts(step, started.failures)
        if started.since is not None:
            logs = _logs(ended.logs) if ended and ended.logs else []
            since = began if started.since == started.at else moment(started.since)
            shown.attempts.append(views.Attempt(since, at, None, logs))
        if shown.attempts or started.child or started.digest:
            shown.input, shown.child = started.value, started.child
        if status == "waiting" and started.until:
            shown.waits_until = moment(started.until)
    if ended and ended.error:
        shown.error, shown.output = views.Error.of(ended.error), (step.decision or ended).value
    if step.decision:
        shown.directive = step.decision.directive.value
    if holder:
        shown.role, shown.because_of = step_role(holder), holder.step or None
    return shown


def _end_with_run(run: views.Run, step: views.Step) -> None:
    """A redrive of parked work passes through the steps around that work, and records no end for them."""
    if step.started_at <= run.started_at and not (step.attempts or step.child):
        step.status, step.ended_at = _AS_A_STEP.get(run.status, "cancelled"), run.ended_at


def _pending(step: views.Step, started: Started) -> views.Pending:
    """The view of a step that is still being tried. It shares the attempt's error object, so one masking covers
    both."""
    state: Any = "Scheduled" if started.since else "BackingOff"
    if started.pending is not None:
        state = "CancelRequested" if started.called_off else "Started"
    due = moment(started.until) if started.until and not started.since else None
    failure = next((each.error for each in reversed(step.attempts) if each.error), None)
    return views.Pending(step.path, state, started.used + 1, due, failure, started.pending)


def _status(run: views.Run, started: Started | None, ended: Ended | None, owed: PendingUndo | None) -> Any:
    if ended is not None:
        return "undone" if owed is not None and owed.state == "undone" and ended.error is None else ended.status
    if run.ended_at is not None:
        return "cancelled"
    return "waiting" if run.status == "waiting" or (started and started.until and not started.since) else "running"


def _failed_attempts(step: Course, failures: int) -> list[views.Attempt]:
    return [
        views.Attempt(moment(each.since), moment(each.at), views.Error.of(each.error), _logs(each.value))
        for number in range(1, failures + 1)
        if (each := step.get(attempt(number)))
    ]


def _logs(lines: list[Json] | None) -> list[views.LogLine]:
    return [views.LogLine(**line) for line in lines] if lines else []
