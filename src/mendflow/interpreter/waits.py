"""`sleep` and `wait_for`."""

from mendflow.base.errors import Failed, Failure
from mendflow.definition.tree import Sleep, Template, WaitFor
from mendflow.interpreter.flow import enter, visibly
from mendflow.interpreter.frames import Frame, Names, Result, Unwind
from mendflow.interpreter.host import MESSAGES
from mendflow.interpreter.walk import Walk
from mendflow.journal.records import Started, Taken


def _begin(walk: Walk, frame: Frame, seconds: Template | None) -> Started:
    if frame.key in frame.page or seconds is None:
        return enter(walk, frame)
    length = walk.render(frame, seconds, "length")
    started = enter(walk, frame)
    started.until = started.at + length
    return started


async def sleep(walk: Walk, frame: Frame, step: Sleep) -> Result:
    return await walk.tasks.wait(frame, _begin(walk, frame, step.seconds).until)


def message_frame(frame: Frame, message: Taken) -> Frame:
    return frame.aside("message", f"message{message.id}", Names(frame.names, {"message": message.value}))


async def wait_for(walk: Walk, frame: Frame, step: WaitFor) -> Result:
    name = walk.render(frame, step.message)
    until = _begin(walk, frame, step.timeout).until
    key = f"{frame.key}:taken"
    replayed = f"{frame.key}:end" in frame.page
    while True:
        if (message := frame.page.get(key)) is None:
            message = await walk.tasks.wait(frame, until, MESSAGES, lambda: walk.host.take_message(name, until))
            if message is None:
                details = {"timeout_type": "schedule_to_close", "last_heartbeat": None}
                raise Failed(Failure("TimeoutError", f"No message {name!r} came in time", "timeout", details=details))
            if isinstance(message, Unwind):
                return message
            frame.page.put(key, message)
        inner = walk.recall_halt(message_frame(frame, message))
        result = await visibly(walk, inner, step.steps, "message") if step.steps else message.value
        if inner.halt is not None:
            walk.host.answer(message.id, None, inner.halt.error)
            frame.page.put(f"{inner.key}:rejected", message)  # work that it parked can still be redriven
            frame.page.drop(key)
            continue
        if not replayed:
            unwound = isinstance(result, Unwind)
            walk.host.answer(message.id, None if unwound else result, result.error if unwound else None)
        return result
