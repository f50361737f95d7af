"""What an import tells of itself."""

from typing import Literal

import msgspec

from mendflow.base.errors import Finding


class Part(msgspec.Struct):
    """A task, trigger or module of the file, and what became of it."""

    source: str
    line: int
    became: str


class Note(msgspec.Struct):
    kind: Literal["placeholder", "dropped", "differs"]
    message: str
    sources: list[str]


class Secret(msgspec.Struct):
    name: str
    source: str  # where its value is to be found


class Report(msgspec.Struct):
    workflow: str
    file: str  # relative to the project
    format: str
    runnable: bool
    parts: list[Part]
    notes: list[Note]
    secrets: list[Secret]
    todo: list[Finding]  # what `check` finds wrong with the new file, and the `vars` that the project lacks
