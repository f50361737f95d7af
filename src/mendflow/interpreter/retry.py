"""The first rung: whether and when a failed attempt is followed by another."""

import random

from msgspec.structs import replace

from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json
from mendflow.definition.tree import Backoff, Effect, Retry
from mendflow.interpreter.frames import Frame, Names
from mendflow.interpreter.walk import Walk
from mendflow.journal.fields import STARTED, attempt
from mendflow.journal.records import Attempt, Started

_TIMEOUTS = {
    "attempt": ("start_to_close", "The attempt took longer than {:g}s"),
    "heartbeat": ("heartbeat", "No heartbeat came for {:g}s"),
    "queue": ("schedule_to_start", "The attempt could not start within {:g}s"),
    "total": ("schedule_to_close", "The step could not finish within its total timeout of {:g}s"),
}


def timed_out(frame: Frame[Effect], started: Started, which: str, *, in_flight: bool) -> Failure:
    """The error for the timeout named `which`. `in_flight` says that an attempt was running, and may take effect."""
    timeout_type, message = _TIMEOUTS[which]
    last = frame.get(attempt(started.failures)) if which in ("queue", "total") else None
    return Failure(
        "TimeoutError",
        message.format(getattr(frame.step.timeout, which)),
        "timeout",
        retryable=which in ("attempt", "heartbeat"),
        details={"timeout_type": timeout_type, "last_heartbeat": started.heartbeat},
        attempts=started.used,
        outcome_unknown=in_flight,
        cause=last.error if last else None,
    )


def deadline(step: Effect, started: Started) -> float | None:
    """When the step's total timeout ends, or None if it has none."""
    return None if step.timeout.total is None else started.at + step.timeout.total


def delay(policy: Backoff, attempt: int) -> float:
    """The seconds to wait after that attempt, with jitter."""
    return policy.wait_after(attempt) * (1 + policy.jitter * random.random())


def wants(policy: Retry, error: Failure) -> bool:
    """Whether the policy's lists of types let this error be retried."""
    if error.kind == "timeout" and not error.retryable:
        return False
    listed = error.retryable if policy.errors is None else error.matches(policy.errors)
    return listed and not error.matches(policy.excepted)


def note_failure(
    walk: Walk, frame: Frame[Effect], started: Started, error: Failure, logs: Json = None, key: str | None = None
) -> Failure:
    """Records a failed attempt. Gives its error, with its place and its idempotency key."""
    now = walk.host.now()
    error = error.but(step=frame.step.id, path=frame.path, attempts=started.used + 1, idempotency_key=key)
    started.failures += 1
    frame.put(attempt(started.failures), Attempt(since=started.since or now, at=now, error=error, value=logs or None))
    started.since = None
    frame.put(STARTED, started)
    return error


def schedule(walk: Walk, frame: Frame[Effect], started: Started, error: Failure) -> None:
    """Sets when the next attempt is due, or raises the error that the step fails with."""
    step = frame.step
    if started.used >= step.retry.attempts or not wants(step.retry, error) or frame.halted():
        raise Failed(error)
    if step.retry.when is not None:
        seeing = replace(frame, names=Names(frame.names, {"error": error.public()}))
        try:
            if not walk.render(seeing, step.retry.when, f"retry{started.used}"):
                raise Failed(error)
        except Failed as failed:
            raise Failed(error if failed.failure is error else failed.failure.after(error)) from None
    started.until = walk.host.now() + max(delay(step.retry, started.used), error.retry_after or 0)
    if (latest := deadline(step, started)) is not None and started.until >= latest:
        raise Failed(timed_out(frame, started, "total", in_flight=False))
