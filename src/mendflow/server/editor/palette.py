"""What can be put into a workflow."""

import ast
import contextlib
from collections.abc import Iterable, Iterator
from importlib.metadata import entry_points

from mendflow.api import views
from mendflow.definition import model, tree
from mendflow.definition.checks import error_types
from mendflow.server.editor.changes import NEW_STEPS
from mendflow.server.served import Served


class Offer(views.View):
    name: str
    description: str


class Palette(views.View):
    actions: list[Offer]
    functions: list[Offer]
    kinds: list[Offer]
    workflows: list[str]
    error_types: list[str]  # the project's own first


def palette(served: Served, raised: Iterable[str]) -> Palette:
    """Lists what the editor offers. `raised` are the types of error in the project's Python."""
    built_in = served.engine.hosting.actions.schemas()
    actions = [Offer(name, schema.get("description", "")) for name, schema in built_in.items()]
    actions += [Offer(each.name, each.value) for each in entry_points(group="mendflow.actions")]
    steps = (step for each in served.workflows for step in each.every_step())
    functions = {step.action: "" for step in steps if isinstance(step, tree.Action) and ":" in step.action}
    functions |= _functions(served)
    return Palette(
        actions,
        [Offer(*each) for each in sorted(functions.items())],
        [Offer(kind, model.STEPS[kind].keys[kind].description) for kind in NEW_STEPS],
        sorted(each.id for each in served.workflows),
        [*sorted({*error_types.named_in(served.workflows), *raised} - error_types.OWN), *sorted(error_types.OWN)],
    )


def _functions(served: Served) -> Iterator[tuple[str, str]]:
    """The functions of the project's top-level modules. Those are read, not imported: a script would run."""
    for file in served.folder.glob("*.py") if served.folder else ():
        if file.stem.isidentifier() and not file.stem.startswith(("_", "test_", "conftest")):
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                for node in ast.parse(file.read_bytes()).body:
                    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.name.startswith("_"):
                        yield f"{file.stem}:{node.name}", (ast.get_docstring(node) or "").partition("\n")[0]
