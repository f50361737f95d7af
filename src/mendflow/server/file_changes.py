"""Noticing that a project's files changed.

It compares file times rather than ask the system for events: those would include every write to the store, and do not
cross the mounts of containers.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from mendflow.definition.project import SUFFIXES

_PAUSE = 0.25
_SETTLING = 0.05  # half a file may be a valid workflow, so a change counts once it has stopped
_SUFFIXES = (".py", *SUFFIXES)

Fingerprint = frozenset[tuple[str, int, int, int]]


def fingerprint(folder: Path, packages: Collection[str]) -> Fingerprint:
    """The times and sizes of a project's definitions, of the modules beside them, and of its packages.

    A package is a folder that has an `__init__.py`, or that `packages` names.
    """
    found = set()
    for file in _files(folder, packages):
        with contextlib.suppress(OSError):
            stat = os.stat(file)  # noqa: PTH116 (making a Path costs more than the call)
            found.add((file, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size))
    return frozenset(found)


def _files(folder: Path, packages: Collection[str]) -> Iterator[str]:
    _, folders, names = next(os.walk(folder), ("", [], []))
    yield from (f"{folder}/{name}" for name in names if name.endswith(".py") or name.startswith("mendflow.y"))
    seen = set()
    for top in folders:
        if top == "workflows" or top in packages or os.path.lexists(folder / top / "__init__.py"):
            for parent, below, names in os.walk(folder / top, followlinks=True):
                is_new = (real := os.path.realpath(parent)) not in seen
                seen.add(real)
                below[:] = [name for name in below if is_new and not name.startswith((".", "__pycache__"))]
                yield from (f"{parent}/{name}" for name in names if name.lower().endswith(_SUFFIXES))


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
