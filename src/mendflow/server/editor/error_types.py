"""The types of error that are a project's own. Its Python is read, not imported: a script among it would run."""

import ast
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from mendflow.definition import tree
from mendflow.definition.checks import error_types
from mendflow.server.served import Served


def named_in(workflows: Iterable[tree.Workflow]) -> set[str]:
    """The types that these workflows handle, retry or fail with."""
    found: set[str] = set()
    for workflow in workflows:
        found.update(*(handler.errors or () for handler in workflow.every_handler()))
        for step in workflow.every_step():
            if isinstance(step, tree.Effect):
                found.update(step.retry.errors or (), step.retry.excepted)
            elif isinstance(step, tree.Fail) and (type := error_types.failed_with(step)):
                found.add(type)
    return found


def in_python(served: Served) -> dict[str, tuple[str, ...]]:
    """The types that the project's modules define or raise, each with its base classes."""
    bases: dict[str, list[str]] = {}
    raised: set[str] = set()
    for node in _nodes(served):
        match node:
            case ast.ClassDef():
                bases[node.name] = [_name(base) for base in node.bases]
            case ast.Raise(exc=ast.Call(func=raises) | (ast.Attribute() as raises)) if _name(raises)[:1].isupper():
                raised.add(_name(raises))
            case ast.Call() if _name(node.func) == "StepError":
                given = (each.value for each in node.keywords if each.arg == "type")
                raised.update(str(each.value) for each in given if isinstance(each, ast.Constant))

    def ancestors(name: str) -> tuple[str, ...]:
        found = list(bases.get(name, ()))
        for base in found:
            found += [each for each in bases.get(base, ()) if each not in found]
        known = (each for base in found if base in error_types.OF_PYTHON for each in error_types.ancestors(base))
        return tuple(dict.fromkeys((*found, *known)))

    exceptions = error_types.OF_PYTHON | error_types.OWN
    defined = (name for name in bases if not exceptions.isdisjoint(ancestors(name)))
    return {name: ancestors(name) for name in (*defined, *raised)}


def _nodes(served: Served) -> Iterator[ast.AST]:
    files = (file for file, *_ in served.look() if file.endswith(".py"))
    for file in map(Path, sorted(files)):
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            if not file.stem.startswith(("test_", "conftest")):
                yield from ast.walk(ast.parse(file.read_bytes()))


def _name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
