"""What an exception that ends a body, or one of its items, says about the calls around it."""

import asyncio
import math
from typing import NamedTuple

from mendflow.base.errors import Failure
from mendflow.code import exceptions
from mendflow.code.awaitable import BodyCall, Made
from mendflow.code.history import Recorded
from mendflow.code.replay import Replay
from mendflow.journal.address import is_within
from mendflow.journal.records import Escaped


class Escape(NamedTuple):
    error: Failure
    failed: list[Recorded]  # the calls whose errors it came from, the nearest first
    record: Escaped


def trace(replay: Replay, raised: list[BaseException], task: object, scope: str = "") -> Escape:
    """Follows the exceptions back to their calls.

    `task` raised them, if any did. `scope` is the item's, if they end only that.
    """
    links = {id(link): link for exception in raised for link in exceptions.chain(exception)}
    calls = [replay.raised[key][1] for key in links if key in replay.raised]
    # A timeout's error comes from the call that it cancelled, and so from the timer.
    causes = dict.fromkeys(each for call in calls for each in (call.recorded, call.cancelled_by) if each is not None)
    failed = [each for each in causes if (ended := each.ended) and ended.error]
    causes = {each: None for each in causes if each in failed or not _has_acted(each)}
    cancelled = [call for call in replay.abandoned if call.cancelled_by in causes or replay.is_stopped]
    again = [*causes, *(call.recorded for call in cancelled if call.recorded and not _has_acted(call.recorded))]

    first_given = min((call.given for call in calls if call.given), default=math.inf)

    def is_handling(made: BodyCall | Made) -> bool:
        """A task that was cancelled in `asyncio.sleep` or at a lock has no call to tell why, so the time decides."""
        found = [replay.raised.get(id(link), (link, None)) for link in exceptions.chain(made.handling)]
        return any(
            id(link) in links
            or (isinstance(link, asyncio.CancelledError) and (call in cancelled if call else made.number > first_given))
            for link, call in found
        )

    # The task may also have held the error as a value, and raised it later.
    held = [call.given for call in calls if call.given and call.awaiter is task]
    since = min([*held, *(number for taken, number in replay.loop.taken if id(taken) in links)], default=math.inf)
    passed_over = [
        call.recorded
        for call in replay.made.values()
        if call.is_cleanup or is_handling(call) or (task and call.maker is task and call.number > since)
    ]
    addresses = [
        [each.records.address for each in dict.fromkeys(some) if each and is_within(each.item.scope, scope)]
        for some in (again, passed_over)
    ]
    error = exceptions.failure_of(raised[0]) if raised else Failure("CancelledError", "")
    if error.step is None and failed and (ended := failed[0].ended) and ended.error:
        error = error.but(step=ended.error.step, path=ended.error.path)
    replay.guard(error)
    return Escape(error, failed, Escaped(again=addresses[0], passed_over=addresses[1]))


def _has_acted(call: Recorded) -> bool:
    """Whether it is an action or a child that completed, though the body no longer awaited it."""
    return (ended := call.ended) is not None and ended.status == "completed" and call.digest is not None
