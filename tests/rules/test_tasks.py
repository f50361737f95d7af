"""The tasks of one run."""

import asyncio
import inspect

from mendflow.interpreter.tasks import Group, Tasks


async def test_a_job_whose_task_is_cancelled_before_it_starts_is_closed():
    """Otherwise Python warns that it was never awaited, whenever a process stops just as a loop begins."""
    task = Group(Tasks(host=None)).start(job := asyncio.sleep(0))
    task.cancel()
    await asyncio.wait([task])
    assert inspect.getcoroutinestate(job) == inspect.CORO_CLOSED
