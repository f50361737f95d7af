"""The types of error that a project's Python defines or raises. It is read, not imported: a script would run."""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from mendflow.definition import tree
from mendflow.definition.checks import error_types
from mendflow.definition.project import Project
from mendflow.definition.source_files import source_files


class OwnError(NamedTuple):
    bases: tuple[str, ...]
    retryable: bool  # false if its class, or every place that raises it, says `retryable=False`


class _Mention(NamedTuple):
    """A class's definition, which has `bases`, or a place that makes an error of the class `name`."""

    name: str
    type: str
    is_final: bool
    bases: tuple[str, ...] | None = None


class OwnErrors:
    """The files are read only once a type is asked for."""

    def __init__(self, project: Project | None) -> None:
        self._project = project

    @cached_property
    def by_type(self) -> dict[str, OwnError]:
        mentions = [each for file in self._files() for each in _mentions_in(file, file.stat().st_mtime_ns)]
        bases = {each.name: each.bases for each in mentions if each.bases is not None}
        final = {each.name for each in mentions if each.bases is not None and each.is_final}

        def ancestors(name: str) -> tuple[str, ...]:
            found = list(bases.get(name, ()))
            for base in found:
                found += [each for each in bases.get(base, ()) if each not in found]
            known = (each for base in found if base in error_types.OF_PYTHON for each in error_types.ancestors(base))
            return tuple(dict.fromkeys((*found, *known)))

        places: dict[str, list[_Mention]] = defaultdict(list)
        for each in mentions:
            if each.bases is None or not (error_types.OF_PYTHON | error_types.OWN).isdisjoint(ancestors(each.name)):
                places[each.type].append(each)

        def retryable(mentions: list[_Mention]) -> bool:
            made = [each for each in mentions if each.bases is None] or mentions
            return any(not each.is_final and final.isdisjoint((each.name, *ancestors(each.name))) for each in made)

        return {type: OwnError(ancestors(type), retryable(mentions)) for type, mentions in places.items()}

    def _files(self) -> Iterator[Path]:
        if (project := self._project) is None or project.folder is None:
            return
        steps = (step for each in project.workflows.values() for step in each.every_step())
        modules = (*project.settings.modules, *(step.action for step in steps if isinstance(step, tree.Action)))
        for file in map(Path, sorted(source_files(project.folder, {name.partition(".")[0] for name in modules}))):
            if file.suffix == ".py" and not file.stem.startswith(("test_", "conftest")) and file.is_file():
                yield file


@lru_cache(maxsize=4096)
def _mentions_in(file: Path, changed_at: int) -> list[_Mention]:
    found = []
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.ClassDef():
                    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
                    init = next((each for each in calls if _name(each.func) == "__init__"), None)
                    found.append(_mention(node.name, init)._replace(bases=tuple(map(_name, node.bases))))
                case ast.Raise(exc=ast.Call() as call) if _name(call.func)[:1].isupper():
                    found.append(_mention(_name(call.func), call))
                case ast.Raise(exc=ast.Attribute() as raises) if raises.attr[:1].isupper():
                    found.append(_mention(raises.attr, None))
                case ast.Call() if _name(node.func) == "StepError":
                    found.append(_mention("StepError", node))
    return found


def _mention(name: str, call: ast.Call | None) -> _Mention:
    keywords = call.keywords if call else ()
    given = {each.arg: each.value.value for each in keywords if isinstance(each.value, ast.Constant)}
    type = given.get("type") if name == "StepError" else None
    return _Mention(name, str(type or name), given.get("retryable") is False)


def _name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
