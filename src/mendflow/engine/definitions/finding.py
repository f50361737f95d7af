"""The finder of a project's workflows in Python."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mendflow.actions import Actions
from mendflow.base.values import Json
from mendflow.definition.found import Found, Module


@dataclass(slots=True, frozen=True)
class PythonFinder:
    """`given` are the workflows that the application passed to its engine."""

    actions: Actions
    folder: Path | None
    given: Sequence[object] = ()

    def find(self, modules: Sequence[Module]) -> Found:
        """Only a project that has such workflows gets here, so only that pays for the import."""
        from mendflow.code.discovery import discover

        return discover(self.actions, self.folder and self.folder.resolve(), modules, self.given)

    def keys_of(self, action: str) -> dict[str, Json] | None:
        return self.actions.step_keys.get(action)
