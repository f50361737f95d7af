"""Checking a project's files and the Python that they call. It needs no store, and makes none."""

from pathlib import Path
from types import SimpleNamespace
from typing import cast

from mendflow.actions import Actions
from mendflow.actions.services import Services
from mendflow.definition.project import Checked
from mendflow.engine.definitions import catalog
from mendflow.engine.definitions.finding import PythonFinder
from mendflow.secrets import Vault


def check_project(folder: Path, vault: Vault) -> Checked:
    """Checks a project's files and the signatures of the Python functions that they call."""
    actions = Actions(folder, cast(Services, SimpleNamespace(vault=vault)))  # a stub will do, as no action is performed
    try:
        return catalog.load(folder, vault, actions.mistakes, finder=PythonFinder(actions, folder))
    finally:
        actions.modules.close()
