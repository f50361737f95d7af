"""Checking a project's files and the Python that they call. It needs no store, and makes none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import cast

from mendflow.actions import Actions
from mendflow.actions.services import Services
from mendflow.definition.project import Checked, load_project
from mendflow.definition.settings import Channel, Hook
from mendflow.definition.tree import Action
from mendflow.engine.definitions import catalog
from mendflow.engine.definitions.finding import PythonFinder
from mendflow.secrets import Vault


def check_project(folder: Path, vault: Vault) -> Checked:
    """Checks a project's files and the signatures of the Python functions that they call."""
    with _idle_actions(folder, vault) as actions:
        return catalog.load(folder, vault, actions.mistakes, finder=PythonFinder(actions, folder))


def load_for_rehearsal(folder: Path, given: Sequence[object] = ()) -> Checked:
    """Loads a project with its Python, for a test or a drill. A missing action is no error, as none is called."""
    with _idle_actions(folder, Vault(None, environ={})) as actions:

        def only_import(step: Action | Channel | Hook) -> list[str]:
            if ":" in step.action:
                actions.mistakes(step)
            return []

        return load_project(folder, only_import, finder=PythonFinder(actions, folder, given))


@contextmanager
def _idle_actions(folder: Path, vault: Vault) -> Iterator[Actions]:
    actions = Actions(folder, cast(Services, SimpleNamespace(vault=vault)))  # a stub will do, as no action is performed
    try:
        yield actions
    finally:
        actions.modules.close()
