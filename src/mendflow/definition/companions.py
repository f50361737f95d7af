"""The `undo` and `verify` that a step in a file gets from its function's `@step`, and their parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

from mendflow.base.values import Json
from mendflow.definition.expressions.template import Value
from mendflow.definition.layout import ARGUMENTS, RESULT


@dataclass(slots=True, frozen=True)
class Taken:
    """Parameters from the recorded arguments and the result of the step that an `undo` or a `verify` is for."""

    source: Json  # `arguments`, `result` and `error` say what to pass on; `defaults` are the step's function's
    secret: Value  # the arguments that read secrets, which are not recorded

    @property
    def names(self) -> frozenset[str]:
        return self.secret.names | ({"error"} if self.source.get("error") else set())

    def render(self, names: Mapping[str, Json]) -> Json:
        wanted = self.source
        return taken(wanted, wanted.get("defaults", {}) | (names[ARGUMENTS] or {}) | self.secret.render(names), names)


def taken(wanted: Json, arguments: Json, names: Mapping[str, Json]) -> Json:
    """What a function with these `wanted` parameters gets."""
    params = {name: value for name, value in arguments.items() if name in wanted.get("arguments", arguments)}
    params |= {"error": names["error"]} if wanted.get("error") else {}
    return params | ({wanted["result"]: names[RESULT]} if wanted.get("result") else {})
