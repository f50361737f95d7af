"""A run's steps as people see them, from the pages of its journal."""

from collections.abc import Iterable
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from mendflow.api import views
from mendflow.base.errors import Failure
from mendflow.base.values import Json
from mendflow.journal.records import Address, Ended, Started

Page = dict[str, Any]

_ROLES: dict[str, Any] = {"error": "handler"} | {role: role for role in ("undo", "finalize", "message", "verify")}


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def error(failure: Failure) -> views.Error:
    return views.Error(
        failure.type,
        failure.kind,
        failure.message,
        failure.retryable,
        failure.details,
        failure.stack,
        failure.step,
        failure.path,
        failure.attempts,
        failure.outcome_unknown,
        error(failure.cause) if failure.cause else None,
        failure.idempotency_key,
    )


def add_steps(run: views.Run, pages: Iterable[tuple[str, Page]]) -> views.Run:
    """In the order in which they started. It holds one page at a time."""
    run.edits, run.pending = None, []
    steps = []
    for scope, page in pages:
        if ":edits" in page:
            run.edits = page[":edits"].value
        for key, record in page.items():
            if type(record) is Started and key:
                steps.append((record.seq, step := _step(run, scope, key, page)))
                if (record.failures or record.pending) and not (step.ended_at or run.ended_at):
                    run.pending.append(_pending(step, record))
            elif type(record) is Ended and key[:-4] not in page:
                steps.append((record.seq, _step(run, scope, key[:-4], page)))
    steps.sort(key=itemgetter(0))
    run.steps = [step for _, step in steps]
    return run


def _step(run: views.Run, scope: str, key: str, page: Page) -> views.Step:
    started: Started | None = page.get(key)
    ended: Ended | None = page.get(key + ":end")
    decision = page.get(key + ":decision")
    status = _status(run, started, ended, page.get(key + ":owed"))
    aside, _, id = key.rpartition("/")
    ended_at = moment(ended.at) if ended else None
    attempts = _attempts(key, page, started, ended, ended_at) if started else []
    return views.Step(
        id=id,
        path=id + scope,
        status=status,
        output=ended and (decision if decision and ended.error else ended).value,
        error=error(ended.error) if ended and ended.error else None,
        attempts=attempts,
        input=started.value if started and (attempts or started.child) else None,
        started_at=moment(started.at) if started else ended_at,  # type: ignore[arg-type]
        ended_at=ended_at,
        directive=decision and decision.directive,
        waits_until=moment(started.until) if status == "waiting" and started and started.until else None,
        child=started.child if started else None,
        role=_role(aside) if aside else "step",
        because_of=Address(scope, aside).step or None if aside else None,
    )


def _pending(step: views.Step, started: Started) -> views.Pending:
    """It shares its error with the step's attempt, so what hides that one hides this one."""
    state: Any = "Scheduled" if started.since else "BackingOff"
    if started.pending is not None:
        state = "CancelRequested" if started.called_off else "Started"
    due = moment(started.until) if started.until and not started.since else None
    failure = next((each.error for each in reversed(step.attempts) if each.error), None)
    return views.Pending(step.path, state, started.used + 1, due, failure, started.pending)


def _status(run: views.Run, started: Started | None, ended: Ended | None, owed: Any) -> Any:
    if ended is not None:
        return "undone" if owed is not None and owed.state == "undone" and ended.error is None else ended.status
    if run.ended_at is not None:
        return "cancelled"
    return "waiting" if run.status == "waiting" or (started and started.until and not started.since) else "running"


def _role(aside: str) -> Any:
    label = aside.rpartition("!")[2]
    return next(role for start, role in _ROLES.items() if label.startswith(start))


def _attempts(
    key: str, page: Page, started: Started, ended: Ended | None, ended_at: datetime | None
) -> list[views.Attempt]:
    attempts = []
    for number in range(1, started.failures + 1):
        if each := page.get(f"{key}:{number}"):
            attempts.append(views.Attempt(moment(each.since), moment(each.at), error(each.error), _logs(each.value)))
    if started.since is not None:
        attempts.append(views.Attempt(moment(started.since), ended_at, None, _logs(ended.logs) if ended else []))
    return attempts


def _logs(lines: list[Json] | None) -> list[views.LogLine]:
    return [views.LogLine(**line) for line in lines] if lines else []
