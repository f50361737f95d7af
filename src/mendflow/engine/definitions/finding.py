"""The finder of a project's workflows in Python."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mendflow.actions import Actions
from mendflow.base.values import Json
from mendflow.definition.checks.findings import Findings
from mendflow.definition.documents import Document
from mendflow.definition.found import Finder, Found, Module
from mendflow.definition.project import Project


@dataclass(slots=True, frozen=True)
class PythonFinder:
    """`given` are the workflows that the application passed to its engine."""

    actions: Actions
    folder: Path | None
    given: Sequence[object] = ()

    def find(self, modules: Sequence[Module]) -> Found:
        """Imports the modules and collects their workflows. Projects with no Python never pay for the import below."""
        from mendflow.code.discovery import discover

        return discover(self.actions, self.folder and self.folder.resolve(), modules, self.given)

    def keys_of(self, action: str) -> dict[str, Json] | None:
        return self.actions.step_keys.get(action)


@dataclass(slots=True, frozen=True)
class KnownFinder:
    """Gives what a project has found already. It imports nothing, so a draft may be checked with it in any thread."""

    finder: Finder
    project: Project | None

    @property
    def given(self) -> Sequence[object]:
        return self.finder.given

    def find(self, modules: Sequence[Module]) -> Found:
        found = Found()
        for id, file in self.project.files.items() if self.project else ():
            if self.project and file.endswith(".py"):
                document = dict(self.project.workflows[id].source["document"])
                document = document if "body" in document else {"body": id, "triggers": document["triggers"]}
                found.workflows.append((id, Findings(file, Document(document, [1, None]))))
        return found

    def keys_of(self, action: str) -> dict[str, Json] | None:
        return self.finder.keys_of(action)
