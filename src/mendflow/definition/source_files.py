"""The files of a project's definitions, of the modules beside them, and of its packages."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from mendflow.definition.project import SUFFIXES


def source_files(folder: Path, packages: Collection[str]) -> Iterator[str]:
    """A package is a folder that has an `__init__.py`, or that `packages` names."""
    _, folders, names = next(os.walk(folder), ("", [], []))
    yield from (f"{folder}/{name}" for name in names if name.endswith(".py") or name.startswith("mendflow.y"))
    seen = set()
    for top in folders:
        if top == "workflows" or top in packages or os.path.lexists(folder / top / "__init__.py"):
            for parent, below, names in os.walk(folder / top, followlinks=True):
                is_new = (real := os.path.realpath(parent)) not in seen
                seen.add(real)
                below[:] = [name for name in below if is_new and not name.startswith((".", "__pycache__"))]
                yield from (f"{parent}/{name}" for name in names if name.lower().endswith((".py", *SUFFIXES)))
