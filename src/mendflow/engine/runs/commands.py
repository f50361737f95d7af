"""Commands as runs of a workflow that has no file."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mendflow.actions.registry import EXEC
from mendflow.base.context import callers
from mendflow.base.errors import Refused
from mendflow.engine.core import Core
from mendflow.engine.runs import starting

if TYPE_CHECKING:
    from mendflow.actions.builtin.exec import Caller

_LONGEST_NAME = 200
# The command is the run's input, so that nothing in it is read as an expression.
_STEP = {
    "id": "command",
    "action": EXEC,
    "with": {"command": "{{ input.command }}", "cwd": "{{ input.cwd }}"},
    "timeout": "none",
}


async def start(core: Core, name: str, command: Sequence[str], caller: "Caller | None", by: str | None) -> str:
    """Starts a run that executes the command in the current directory, and returns the run's id."""
    from mendflow.actions.builtin.exec import Caller

    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME) or "/" in name:
        raise Refused(f"A command's name is printable text of 1 to {_LONGEST_NAME} characters, with no `/`")
    if isinstance(command, str) or not command:
        raise Refused("A command is a list: the program, then its arguments")
    workflow = core.catalog.add_fileless(name, _STEP)
    token = callers.set(caller or Caller())  # the run's task inherits it
    try:
        row, _ = await starting.start(core, workflow, {"command": list(command), "cwd": str(Path.cwd())}, by=by)
    finally:
        callers.reset(token)
    return row.id
