"""The project as it is explained and tested: read without its store or its key."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from mendflow.base.errors import Refused
from mendflow.definition.documents import Pointer
from mendflow.definition.project import Checked, Project
from mendflow.definition.spelling import quoted, suggest
from mendflow.definition.tree import Workflow
from mendflow.engine.definitions.checking import load_for_rehearsal


class Loaded:
    def __init__(
        self, origin: Project | str | os.PathLike[str], only: str | None = None, given: Sequence[object] = ()
    ) -> None:
        """`given` are workflows as `Engine(workflows=...)` takes them."""
        self._checked = None
        if not isinstance(origin, Project):
            self._checked = load_for_rehearsal(Path(origin).resolve(), given)
            origin = self._checked.project or enough_for(only, self._checked)
        self.project = origin

    def workflow(self, id: str) -> Workflow:
        if id not in self.project.workflows:
            raise Refused(f"There is no workflow {quoted(id)}{suggest(id, self.project.workflows)}", code="NOT_FOUND")
        return self.project.workflows[id]

    def place(self, workflow: str, pointer: Pointer) -> tuple[str, int | None]:
        """The line is known only if the project came from its folder."""
        return self._checked.place(workflow, pointer) if self._checked else (self.project.files[workflow], None)


Origin: TypeAlias = Loaded | Project | str | os.PathLike[str]


def load(origin: Origin, only: str | None = None) -> Loaded:
    """Refuses a project with errors, unless `only` one workflow is wanted and they have no bearing on it."""
    return origin if isinstance(origin, Loaded) else Loaded(origin, only)


def enough_for(workflow: str | None, checked: Checked) -> Project:
    """The project, if its errors have no bearing on that workflow or on any error workflow. Otherwise it refuses."""
    if (project := checked.partial) is not None and workflow is not None:
        assigned = (each.error_workflow for each in project.workflows.values())
        needed = {workflow, project.settings.error_workflow, *assigned, *(each.id for each in project.error_workflows)}
        if needed.isdisjoint(checked.blocked) and not checked.unimported:
            return project
    raise Refused(*checked.errors, code="INVALID_DEFINITION")
