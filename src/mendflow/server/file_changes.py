"""Noticing that a project's files changed.

It compares file times rather than ask the system for events: those would include every write to the store, and do not
cross the mounts of containers.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Collection
from pathlib import Path

from mendflow.definition.source_files import source_files

_PAUSE = 0.25
_SETTLING = 0.05  # half a file may be a valid workflow, so a change counts once it has stopped

Fingerprint = frozenset[tuple[str, int, int, int]]


def fingerprint(folder: Path, packages: Collection[str]) -> Fingerprint:
    """The times and sizes of a project's source files."""
    found = set()
    for file in source_files(folder, packages):
        with contextlib.suppress(OSError):
            stat = os.stat(file)  # noqa: PTH116 (making a Path costs more than the call)
            found.add((file, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size))
    return frozenset(found)


async def change(look: Callable[[], Fingerprint], known: Callable[[], Fingerprint]) -> None:
    """Waits until the files differ from the known ones and have stopped changing."""
    while True:
        began = time.perf_counter()
        found = await asyncio.to_thread(look)
        if found == known():
            await asyncio.sleep(max(_PAUSE, min(20 * (time.perf_counter() - began), 2)))
            continue
        await asyncio.sleep(_SETTLING)
        if await asyncio.to_thread(look) == found != known():
            return
