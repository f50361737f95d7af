"""`remind`: steps that run again and again while a `wait_for` has no message."""

from mendflow.base.errors import Failed, Failure
from mendflow.definition.tree import Remind
from mendflow.interpreter.frames import Frame, Names
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import Aside
from mendflow.journal.fields import REMINDERS, STARTED
from mendflow.journal.records import Item


async def next_due(walk: Walk, frame: Frame, remind: Remind) -> float:
    """Finishes the reminder that has begun, if there is one, and gives the time of the next."""
    began = frame.need(STARTED).at
    record = frame.get(REMINDERS) or Item(value={"count": 0, "due": began + remind.every})
    state = record.value
    assert isinstance(state, dict)
    if state["due"] is None:
        aside = walk.recall_halt(frame.aside(Aside.REMIND, Names(frame.names, {}), state["count"]))
        await walk.sequence(walk, aside, remind.steps)
        if aside.halt is not None and (error := aside.halt.error) is not None:
            # A type of its own, or a reminder's TimeoutError would pass for the end of the wait.
            raise Failed(Failure("ReminderError", f"The reminder {error.path} failed: {error.message}", cause=error))
        passed = (walk.host.now() - began) // remind.every  # the times that were missed meanwhile are not made up for
        record.value = state = state | {"due": began + (max(passed, state["count"]) + 1) * remind.every}
        frame.put(REMINDERS, record)
    return float(state["due"])


def begin(frame: Frame) -> None:
    """Records that the next reminder has begun, so that a replay finishes it even if a message has come since."""
    record = frame.get(REMINDERS) or Item(value={"count": 0})
    state = record.value
    assert isinstance(state, dict)
    record.value = {"count": state["count"] + 1, "due": None}
    frame.put(REMINDERS, record)
