"""What a body awaits and asks beside its steps: waits, children, links, the time, and whether its code has changed."""

import asyncio
import inspect
import os
import uuid as uuids
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from typing import Literal, TypedDict, TypeVar, Unpack, overload

from mendflow.base.json_forms import to_json
from mendflow.base.values import Json
from mendflow.code import arguments
from mendflow.code.awaitable import FOR_EVER, ITEM, SLEEP, UNTIL_REMINDER, BodyCall
from mendflow.code.decorators import CallKeys, Duration, WorkflowFunction, call_target
from mendflow.code.exceptions import StepFailed
from mendflow.code.replay import current
from mendflow.code.targets import Target, in_seconds
from mendflow.definition.units import duration
from mendflow.interpreter import links
from mendflow.journal import fields
from mendflow.journal.records import Choice, Drawn

R = TypeVar("R")

_WAIT_FOR = Target("wait_for", {"wait_for": "message"})


class Remind(TypedDict):
    """What a `wait_for` does while it has no message. `steps` takes no arguments, and is part of the body."""

    every: Duration
    steps: Callable[[], Awaitable[object]]


def sleep(length: Duration) -> Coroutine[object, None, None]:
    """Waits for a time, also across restarts. During a long wait the run takes no memory.

    Args:
        length: A duration such as `"3d"`, a number of seconds, or a `timedelta`.
    """
    return BodyCall(current(), SLEEP, None, None, duration(in_seconds(length)))


def wait_for(
    name: str, timeout: Duration | None = None, *, remind: Remind | None = None
) -> Coroutine[object, None, Json]:
    """Waits until the run has a message of this name, and gives the oldest.

    Args:
        name: The name under which `signal` or a `link` sends the message.
        timeout: How long to wait before raising `TimeoutError`. By default there is no limit.
        remind: `{"every": DURATION, "steps": f}` awaits `f()` at that interval until the message comes.
    """
    seconds = FOR_EVER if timeout is None else duration(in_seconds(timeout))
    wait = BodyCall(current(), _WAIT_FOR, name, arguments.digest(name), seconds)
    if remind is None:
        return wait
    if not isinstance(remind, dict) or remind.keys() != {"every", "steps"} or not callable(remind["steps"]):
        raise TypeError("`remind` needs `every`, a duration, and `steps`, a function that takes no arguments")
    if (every := duration(in_seconds(remind["every"]))) <= 0:
        raise ValueError("The `every` of `remind` must be above zero")
    return _reminding(wait, seconds, every, remind["steps"])


async def _reminding(wait: BodyCall, left: float, every: float, steps: Callable[[], Awaitable[object]]) -> Json:
    """One wait lasts through all the reminders, so none of them is a timeout."""
    waiting = asyncio.ensure_future(wait)
    try:
        while (left := left - every) > 0 and not waiting.done():
            await _until_reminder(waiting, every)
            if not waiting.done() and inspect.isawaitable(reminder := steps()):
                await reminder
        return await waiting
    except StepFailed:  # it stays in the run's errors, and must not cost a message that came meanwhile
        if waiting.done() and not waiting.cancelled() and waiting.exception() is None:
            return waiting.result()
        raise
    finally:
        waiting.cancel()


async def _until_reminder(waiting: asyncio.Future[Json], seconds: float) -> None:
    timer = current().start_timer(seconds, UNTIL_REMINDER)
    try:
        await asyncio.wait([waiting, timer], return_when=asyncio.FIRST_COMPLETED)
    finally:
        timer.cancel()


@overload
def call(
    workflow: WorkflowFunction[..., R], input: object = ..., wait: Literal[True] = ..., **keys: Unpack[CallKeys]
) -> Coroutine[object, None, R]: ...
@overload
def call(
    workflow: WorkflowFunction[..., object] | str, input: object = ..., wait: bool = ..., **keys: Unpack[CallKeys]
) -> Coroutine[object, None, Json]: ...
def call(
    workflow: WorkflowFunction[..., object] | str, input: object = None, wait: bool = True, **keys: Unpack[CallKeys]
) -> Coroutine[object, None, Json]:
    """Runs another workflow as a child of this run, and gives its output.

    Args:
        workflow: A function with `@mendflow.workflow`, or the id of any workflow of the project.
        input: The child's input, `{}` by default.
        wait: With False, the call only starts the child, and gives `{"run": ID}`.
        **keys: `id`, `name`, `retry`, `timeout` and `undo`, as for `step`.
    """
    input = {} if input is None else input
    target = call_target(workflow, wait, keys)
    return BodyCall(current(), target, arguments.copied(input, target.id), arguments.digest(input))


def now() -> datetime:
    """Gives the present time in UTC, and records it, so that a replay of the body gets the same time."""
    return datetime.fromtimestamp(_drawn("now").at, UTC)


def uuid() -> uuids.UUID:
    """Gives a random UUID, and records it, so that a replay of the body gets the same one."""
    return uuids.UUID(_drawn("uuid").seed, version=4)


def link(name: str, body: object = None) -> str:
    """Gives a URL at which a person can send the message `name`, with `body`, to this run's `wait_for`.

    The URL works once. A replay or a redrive gets the same URL.
    """
    replay, item, body = current(), ITEM.get(), to_json(body)
    replay.drawn[item, message := links.field_of(name, body)] += 1
    field = links.field_of(name, body, replay.drawn[item, message])
    records = replay.history.records_of_item(item)
    if replay.host is None or replay.is_unwinding:  # no step will start, so none is made
        return str(found.value) if (found := records.get(field)) else ""
    replay.guard(body)
    return links.address(replay.host, records, field, name, body)


def _drawn(what: str) -> Drawn:
    replay, item = current(), ITEM.get()
    replay.drawn[item, what] += 1
    field = fields.drawn(f"{what}{replay.drawn[item, what]}")
    records = replay.history.records_of_item(item)
    found = records.get(field) or Drawn(at=replay.now(), seed=os.urandom(16).hex())
    return found if found.seq or replay.is_unwinding else records.put(field, found)


def changed(name: str) -> bool:
    """Guards a change to a body that has open runs: write the new code under `if mendflow.changed("a-name"):`.

    It is false in a run that had passed this place before the change, and true in all others. A run keeps its first
    answer for each name.
    """
    replay, field = current(), fields.changed(name)
    root = replay.history.root
    if (choice := root.get(field)) is None:
        choice = Choice(value=replay.has_caught_up())
        if not replay.is_unwinding:
            root.put(field, choice)
    return bool(choice.value)
