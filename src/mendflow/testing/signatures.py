"""Holds a mocked call to the parameters that the real action takes. Its module is imported; nothing is called."""

from pathlib import Path

from mendflow.actions.builtin import BUILT_INS, built_in
from mendflow.actions.python import Function, Functions
from mendflow.base.errors import Unavailable
from mendflow.base.values import Json
from mendflow.definition.expressions.template import Value
from mendflow.definition.tree import Action


class Signatures:
    def __init__(self, folder: Path | None) -> None:
        self.mistakes: list[str] = []  # what `check` would refuse, whatever the handlers make of it
        self._functions = Functions(folder)
        self._found: dict[str, Function | None] = {}

    def verify(self, step: Action, params: Json) -> None:
        """Raises the `DataError` that the action would."""
        found = built_in(step.action) if step.action in BUILT_INS else step.function or self._find(step.action)
        if found is None:
            return
        if isinstance(step.params, Value) and isinstance(step.params.source, dict):
            self.mistakes += found.names.mistakes(step.params.source)
        if isinstance(found, Function):
            found.signature.bind(dict(params) if isinstance(params, dict) else params)
        else:
            found.names.check(params)

    def close(self) -> None:
        self._functions.modules.close()

    def _find(self, action: str) -> Function | None:
        if action not in self._found:
            try:
                self._found[action] = self._functions.find(action)
            except Unavailable:  # a placeholder, or a module that is installed elsewhere
                self._found[action] = None
        return self._found[action]
