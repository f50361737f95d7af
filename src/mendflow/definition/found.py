"""What a finder tells of a project's workflows in Python. Only a finder imports them; here they are just documents."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from mendflow.base.errors import Finding
from mendflow.base.values import Json
from mendflow.definition.checks.findings import Findings


class Module(NamedTuple):
    """A module to look in, and the place to blame if it cannot be imported and its error names none."""

    name: str
    file: str
    line: int = 1


@dataclass(slots=True)
class Found:
    """Each workflow by its id, with its document and what is wrong with its code; and why modules did not import."""

    workflows: list[tuple[str, Findings]] = field(default_factory=list)
    unimported: dict[str, Finding] = field(default_factory=dict)  # by the module's name


class Finder(Protocol):
    """Imports modules, and gives their workflows together with those that the application named itself."""

    @property
    def given(self) -> Sequence[object]: ...

    def find(self, modules: Sequence[Module]) -> Found: ...

    def keys_of(self, action: str) -> dict[str, Json] | None:
        """The keys that `@step` gives this function, if it has been imported."""


def is_module(file: str) -> bool:
    """Whether this path in a project is a Python file under `workflows/`."""
    return file.startswith("workflows/") and file.endswith(".py") and "/." not in file


def module_of(file: str) -> Module:
    """`workflows/orders.py` is the module `workflows.orders`."""
    return Module(file.removesuffix(".py").removesuffix("/__init__").replace("/", "."), file)
