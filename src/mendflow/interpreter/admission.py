"""What an attempt waits for before it is marked as started: its backoff, its host's gate, and a connection."""

import asyncio

from mendflow.base.errors import Failed
from mendflow.base.semaphore import Semaphore
from mendflow.base.steady_clock import LEAST_STEP_BACK
from mendflow.definition.tree import Action
from mendflow.interpreter import retry
from mendflow.interpreter.frames import Frame, Unwind
from mendflow.interpreter.host import Gate
from mendflow.interpreter.tasks import Suspend
from mendflow.interpreter.walk import Walk
from mendflow.journal.fields import attempt
from mendflow.journal.records import Started

_LENGTH_OF_A_TURN = 0.05  # seconds


async def wait_until_ready(
    walk: Walk, frame: Frame[Action], started: Started, gate: Gate | None, expendable: bool
) -> Unwind | None:
    """Waits for the backoff and the gate. Returns the halt that ended the wait, if one did.

    After a crash there is no backoff, and a halt stops only an `expendable` action, as others need their outcome.
    """
    if started.crashes:
        if expendable and (halt := frame.halted()):
            return halt
    elif _backs_off(walk, frame, started) and (halt := await walk.tasks.wait(frame, started.until)):
        return halt
    latest = retry.deadline(frame.step, started)
    if latest is not None and walk.host.now() >= latest:
        raise Failed(retry.timed_out(frame, started, "total", in_flight=False))
    while gate is not None and (again := await gate.admit()) is not None:
        limit = _limit(walk, frame, started)
        if halt := await walk.tasks.wait(frame, again if limit is None else min(again, limit)):
            return halt
    if walk.tasks.suspending:
        raise Suspend
    return None


async def wait_for_connection(
    walk: Walk, frame: Frame[Action], started: Started, queue: Semaphore, turn: asyncio.Future[None]
) -> Unwind | None:
    """Waits for one of the limited connections, which the caller must release. Returns a halt if one comes first."""
    try:
        walk.host.commit()  # the last step's result must not wait too
        while True:
            if walk.tasks.suspending:
                raise Suspend
            if walk.halts and (halt := frame.halted()):
                queue.give_up(turn)
                return halt
            if turn.done():
                walk.served_at = walk.host.now()
                return None
            limit = _limit(walk, frame, started)
            await walk.tasks.watch(turn, limit and limit - walk.host.now())
    except BaseException:
        queue.give_up(turn)
        raise


def release_connection(walk: Walk, queue: Semaphore) -> None:
    """A run that has just had its turn keeps the connection for its next step, since each wait costs it a commit."""
    queue.release(walk.run_id if 0 <= walk.host.now() - walk.served_at < _LENGTH_OF_A_TURN else None)


def _backs_off(walk: Walk, frame: Frame[Action], started: Started) -> bool:
    """Whether a backoff applies. It does not if the failure is dated in the future, by a clock that was ahead."""
    last = frame.get(attempt(started.failures))
    return started.until is not None and (last is None or last.at < walk.host.now() + LEAST_STEP_BACK)


def _limit(walk: Walk, frame: Frame[Action], started: Started) -> float | None:
    """When the step's timeouts end the wait. Raises if that time has come."""
    if (queue := frame.step.timeout.queue) is None and frame.step.timeout.total is None:
        return None
    limits = {"total": retry.deadline(frame.step, started), "queue": queue and (started.until or started.at) + queue}
    for which, limit in limits.items():
        if limit is not None and walk.host.now() >= limit:
            raise Failed(retry.timed_out(frame, started, which, in_flight=False))
    return min(filter(None, limits.values()), default=None)
