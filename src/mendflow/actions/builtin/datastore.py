"""Reads and writes records in the project's own tables."""

from typing import Annotated, Literal

from msgspec import UNSET

from mendflow.actions.failures import unfit
from mendflow.actions.parameters import Fields, about
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.values import Json

_LONGEST_NAME = 500  # what an index entry can hold in any script
# For each operation: the parameters that it needs, and those that it also takes.
_SHAPES = {
    "insert": ({"data"}, {"key"}),
    "upsert": ({"key", "data"}, set()),
    "update": ({"key", "data"}, set()),
    "get": ({"key"}, set()),
    "find": (set(), {"where"}),
    "delete": ({"key"}, set()),
}

USED_AS_TEXT = ("key",)


class Parameters(Fields):
    action: Annotated[Literal["insert", "upsert", "update", "get", "find", "delete"], about("What to do.")]
    table: Annotated[str, about("The table; it need not exist yet.")]
    key: Annotated[str | int | float | None, about("The record's key. `insert` makes one if it is left out.")] = None
    data: Annotated[Json, about("What to write.")] = UNSET
    where: Annotated[dict[str, Json] | None, about("For `find`: fields of `data`, and the values to match.")] = None


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    present = {"key": params.key is not None, "data": params.data is not UNSET, "where": params.where is not None}
    needed, optional = _SHAPES[params.action]
    for name, given in present.items():
        if name in needed and not given:
            raise unfit(f"datastore {params.action} needs the parameter {name!r}")
        if given and name not in needed and name not in optional:
            raise unfit(f"datastore {params.action} does not take the parameter {name!r}")
    number = int(params.key) if isinstance(params.key, float) and params.key.is_integer() else params.key
    key = None if number is None else _name("key", str(number))
    data = None if params.data is UNSET else params.data
    table = _name("table", params.table)
    return await toolkit.services.datastore(context, params.action, table, key, data, params.where)


def _name(what: str, text: str) -> str:
    if not 0 < len(text) <= _LONGEST_NAME or "\0" in text:
        raise unfit(f"a datastore {what} must have 1 to {_LONGEST_NAME} characters, none of them NUL")
    return text
