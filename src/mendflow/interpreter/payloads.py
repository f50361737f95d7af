"""Checks that a value can be stored, without holding up other runs if it is bulky."""

from mendflow.base import bulky
from mendflow.base.values import Json
from mendflow.interpreter.walk import Walk


async def check(walk: Walk, value: Json, what: str) -> None:
    """Raises `Failed` if the value has no JSON form or is over the payload limit."""
    if bulky.held:
        await bulky.aside(walk.encoded, value, what)
    else:
        walk.encoded(value, what)
