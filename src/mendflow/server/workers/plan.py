"""What the workers of one command are to do."""

import dataclasses
import itertools
import sys
from pathlib import Path

from mendflow.actions.python.folders import names_in


@dataclasses.dataclass(frozen=True)
class Plan:
    """A worker's orders. Every worker opens all the `folders`."""

    folders: tuple[Path, ...]
    grace: float
    works_for: tuple[Path, ...]  # the folders whose runs it takes; those of deployed projects go with the first folder
    listener: int | None = None  # the file descriptor to take requests from; without one, there is no API
    host: str = ""
    allowed_hosts: tuple[str, ...] = ()
    search_path: tuple[str, ...] = dataclasses.field(default_factory=lambda: tuple(sys.path))

    def split(self) -> list["Plan"]:
        """A plan for each kind of worker. Projects that have a module of the same name cannot share a process."""
        pairs = itertools.combinations(map(names_in, self.works_for), 2) if self.works_for[1:] else ()
        if any(one & other for one, other in pairs):
            return [dataclasses.replace(self, works_for=(folder,)) for folder in self.works_for]
        return [self]
