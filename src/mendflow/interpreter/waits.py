"""`sleep` and `wait_for`."""

from mendflow.base.errors import Failed, Failure
from mendflow.definition.tree import Sleep, Template, WaitFor
from mendflow.interpreter import doubts, reminders
from mendflow.interpreter.flow import enter, visibly
from mendflow.interpreter.frames import Frame, Names, Result, Unwind
from mendflow.interpreter.host import MESSAGES
from mendflow.interpreter.tasks import Waiting
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import Aside
from mendflow.journal.directives import Directive
from mendflow.journal.fields import ENDED, REJECTED, STARTED, TAKEN
from mendflow.journal.records import Started, Taken


def _begin(walk: Walk, frame: Frame, seconds: Template | None) -> Started:
    if frame.has(STARTED) or seconds is None:
        return enter(walk, frame)
    length = walk.render(frame, seconds, "length")
    started = enter(walk, frame)
    started.until = started.at + length
    return started


async def sleep(walk: Walk, frame: Frame, step: Sleep) -> Result:
    """`sleep`: waits durably for the step's duration."""
    until = _begin(walk, frame, step.seconds).until
    if walk.race is not None:
        return await walk.race.wait(frame, until)
    return await walk.tasks.wait(frame, until, waiting=Waiting(until, None))


def message_frame(frame: Frame, message: Taken) -> Frame:
    """The frame in which a `wait_for`'s steps handle this message."""
    return frame.aside(Aside.MESSAGE, Names(frame.names, {"message": message.value}), message.id)


async def _stop_if_in_doubt(walk: Walk, frame: Frame) -> Unwind | None:
    """The steps for one more message would repeat an action that a rejected one has left in doubt. So the run stops."""
    for address, doubt in await doubts.under_messages(walk, frame):
        target = next(outer for outer in frame.outward() if outer.role == "cleanup" or outer.parent is None)
        return walk.halt(Unwind(target, Directive.STOP, doubt.error, address), frame.last_data())
    return None


async def _next_message(
    walk: Walk, frame: Frame, step: WaitFor, name: str, until: float | None
) -> Taken | Unwind | None:
    """Takes a message, with reminders until one comes. None means that the time is up."""
    if walk.race is not None:  # a body reminds by itself
        return await walk.race.wait(frame, until, name)

    async def take() -> Taken | Unwind | None:
        message = await walk.host.next_message(name, until)
        return message and (await _stop_if_in_doubt(walk, frame) or walk.host.take_message(message))

    while True:
        due = await reminders.next_due(walk, frame, step.remind) if step.remind else None
        wake_at = min((time for time in (due, until) if time is not None), default=None)
        found = await walk.tasks.wait(frame, wake_at, MESSAGES, take, Waiting(wake_at, name))
        if found is not None or wake_at == until or (until is not None and walk.host.now() >= until):
            return found
        reminders.begin(frame)


async def wait_for(walk: Walk, frame: Frame, step: WaitFor) -> Result:
    """`wait_for`: waits for a message and runs the steps for it. If they fail, it is rejected and the wait goes on."""
    name = walk.render(frame, step.message)
    is_new = not frame.has(STARTED)
    started = _begin(walk, frame, step.timeout)
    if is_new:
        started.vars, started.value = walk.changed_vars(), name  # a link finds its wait by the name
    if started.awaits != name and not frame.has(ENDED):
        started.awaits = name
        frame.put(STARTED, started)
    taken = frame.get(TAKEN)
    if frame.has(ENDED) or (taken is not None and taken.ended_links):
        return await _accept(walk, frame, step, name, started.until)
    if taken is None:
        walk.host.open_links(name, frame.address)
    try:
        result = await _accept(walk, frame, step, name, started.until)
    except Failed:
        walk.host.end_links(name, frame.address)
        raise
    walk.host.end_links(name, frame.address)
    if (taken := frame.get(TAKEN)) is not None:
        taken.ended_links = True
        frame.put(TAKEN, taken)
    return result


async def _accept(walk: Walk, frame: Frame, step: WaitFor, name: str, until: float | None) -> Result:
    """Takes messages until the steps accept one."""
    replayed = frame.has(ENDED)
    while True:
        if (message := frame.get(TAKEN)) is None:
            found = await _next_message(walk, frame, step, name, until)
            if found is None:
                details = {"timeout_type": "schedule_to_close", "last_heartbeat": None}
                raise Failed(Failure("TimeoutError", f"No message {name!r} came in time", "timeout", details=details))
            if isinstance(found, Unwind):
                return found
            message = frame.put(TAKEN, found)
        inner = walk.recall_halt(message_frame(frame, message))
        result = await visibly(walk, inner, step.steps, "message") if step.steps else message.value
        if inner.halt is not None:
            walk.host.answer(message.id, None, inner.halt.error)
            inner.put(REJECTED, message)  # work that it parked can still be redriven
            frame.drop(TAKEN)
            continue
        if not replayed:
            output, error = (None, result.error) if isinstance(result, Unwind) else (result, None)
            walk.host.answer(message.id, output, error)
        return result
