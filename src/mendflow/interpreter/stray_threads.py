"""Finds the threads that an attempt started with `asyncio.to_thread`. Cancelling the attempt does not stop them.

They are looked for only when an attempt is given up. Following them from their start would mean replacing the
executor of an event loop that may be the application's.
"""

import asyncio
import contextvars
import sys
import traceback
from concurrent.futures import Future
from concurrent.futures.thread import _WorkItem

from mendflow.base.context import Context, current
from mendflow.base.errors import Failure


def end_of(attempt: Context) -> asyncio.Future[object] | None:
    """A future for the end of that attempt's threads, or None if it has none. It gives no result of the step."""
    calls = [
        frame.f_locals["self"]
        for innermost in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(innermost)
        if frame.f_code is _WorkItem.run.__code__
    ]
    futures = [call.future for call in calls if _attempt_of(call) is attempt]
    return asyncio.ensure_future(_ended(futures)) if futures else None


def _attempt_of(call: object) -> Context | None:
    """`to_thread` submits `partial(context.run, ...)`, where `context` is a copy of its caller's."""
    function = vars(call).get("fn") or vars(call)["task"][0]  # the latter since Python 3.14
    variables = getattr(getattr(function, "func", None), "__self__", None)
    return variables.get(current) if isinstance(variables, contextvars.Context) else None


async def _ended(futures: list[Future[object]]) -> object:
    await asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)
    return Failure("CancelledError", "The attempt was given up", "cancelled", outcome_unknown=True)
