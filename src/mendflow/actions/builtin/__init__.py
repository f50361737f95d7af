"""The built-in actions. Each module has `Parameters` and `execute`, and `url_of` if it calls an HTTP service."""

from functools import cache
from importlib import import_module

import msgspec

from mendflow.actions.failures import unfit
from mendflow.actions.origins import Origin
from mendflow.actions.parameters import ParameterNames
from mendflow.actions.services import Executor
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.values import Json, LongNumber
from mendflow.definition.builtins import BUILTINS

BUILT_INS = tuple(sorted(BUILTINS))


class BuiltIn:
    def __init__(self, name: str) -> None:
        self._module = import_module(f"{__name__}.{name}")
        fields = msgspec.structs.fields(self._module.Parameters)
        known = frozenset(field.encode_name for field in fields)
        self.names = ParameterNames(name, known, frozenset(field.encode_name for field in fields if field.required))

    def executor(self, toolkit: Toolkit) -> Executor:
        names, module = self.names, self._module
        used_as_text = getattr(module, "USED_AS_TEXT", ())
        if hasattr(module, "url_of"):
            _ = toolkit.outbound  # slow to load, which must not count against the first attempt's timeout

        async def execute(params: Json, context: Context) -> object:
            given = names.check(params)
            for name in used_as_text:
                given = given | {name: _spelt(given[name])} if name in given else given
            try:
                parameters = msgspec.convert(given, module.Parameters)
            except msgspec.ValidationError as error:
                raise unfit(f"the parameters of {names.action} don't fit: {str(error).replace('$.', '')}") from None
            return await module.execute(parameters, context, toolkit)

        return execute

    def destination(self, params: Json) -> str | None:
        url = self._module.url_of(params) if hasattr(self._module, "url_of") and isinstance(params, dict) else None
        try:
            return Origin.of(url.strip()).address if isinstance(url, str) else None
        except ValueError:
            return None

    def schema(self) -> dict[str, Json]:
        _, definitions = msgspec.json.schema_components([self._module.Parameters])
        schema: dict[str, Json] = definitions.pop("Parameters")
        schema |= {"title": self.names.action, "description": self._module.__doc__}
        return schema | {"$defs": definitions} if definitions else schema


def _spelt(value: Json) -> Json:
    """A long number as its text, since a parameter that is declared as a float does not take one."""
    if isinstance(value, list):
        return list(map(_spelt, value))
    return value.text if type(value) is LongNumber else value


built_in = cache(BuiltIn)
