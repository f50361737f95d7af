"""Keeps `sys.exit` in a task that a step started from ending the process: asyncio lets it out of the event loop."""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from mendflow.base import context
from mendflow.base.errors import Failed, Failure

_engines: Counter[int] = Counter()  # that are open, by the id of their loop


class _TaskFactory:
    def __init__(self, previous: Any) -> None:
        self._previous = previous

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> asyncio.Task[Any]:
        is_of_attempt = context.current.get(None) is not None and asyncio.iscoroutine(work)
        job = _without_exit(work) if is_of_attempt else work
        task = self._previous(loop, job, **options) if self._previous else asyncio.Task(job, loop=loop, **options)
        if is_of_attempt:
            task.add_done_callback(lambda _: work.close())  # it never began if the task was cancelled at once
        return task


async def _without_exit(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await work
    except SystemExit as error:
        raise Failed(Failure.of(error).but(from_code=True)) from None


def contain_exits(loop: asyncio.AbstractEventLoop) -> None:
    """From now on, an exit in a task that an attempt starts on this loop is that task's error. Others are untouched."""
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))


@contextmanager
def restoring_factory() -> Iterator[None]:
    """For the life of an engine. When the last one on this loop closes, the loop gets its own task factory back."""
    loop = asyncio.get_running_loop()
    _engines[id(loop)] += 1
    try:
        yield
    finally:
        _engines[id(loop)] -= 1
        if not _engines[id(loop)]:
            del _engines[id(loop)]
            if isinstance(factory := loop.get_task_factory(), _TaskFactory):
                loop.set_task_factory(factory._previous)
