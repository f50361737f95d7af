"""A document as plain values: reaching into it, and spelling its short forms out."""

from mendflow.base.values import Json
from mendflow.definition import model
from mendflow.definition.documents import Pointer
from mendflow.definition.shapes import Either, ListOf, Record, Shape

# `retry: 3` is short for `retry: {attempts: 3}`.
_SHORT_FOR = {
    "retry": "attempts",
    "redrive": "attempts",
    "timeout": "attempt",
    "throttle": "every",
    "fail": "message",
    "on_error": "then",
}


def value_at(value: Json, at: Pointer) -> Json:
    """The value at that pointer, or None if nothing is written there."""
    for key in at:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and 0 <= key < len(value):
            value = value[key]
        else:
            return None
    return value


def with_value(value: Json, at: Pointer, new: Json) -> Json:
    """A copy with a new value at that pointer. Missing maps are made; any other gap raises `LookupError`."""
    if not at:
        return new
    key, inner = at[0], with_value(value_at(value, at[:1]), at[1:], new)
    if isinstance(key, str) and isinstance(value, dict | None):
        return (value or {}) | {key: inner}
    if isinstance(key, int) and isinstance(value, list) and 0 <= key < len(value):
        return [*value[:key], inner, *value[key + 1 :]]
    raise LookupError(at)


def spelt_out(value: Json, shape: Shape = model.WORKFLOW, key: str = "") -> Json:
    """The document with its short forms spelt out. Each pointer into the original still leads to the same thing."""
    if shape is model.STEP_LIST.item:
        value = {"action": value} if isinstance(value, str) else value
        kinds = (record for kind, record in model.STEPS.items() if isinstance(value, dict) and kind in value)
        shape = next(kinds, shape)
    if isinstance(shape, Either):
        if key in _SHORT_FOR and not isinstance(value, dict | list | None):
            value = {_SHORT_FOR[key]: value}
        shape = next((each for each in shape.shapes if type(value) in each.types), shape)
    if isinstance(shape, ListOf) and isinstance(value, list):
        return [spelt_out(item, shape.item, key) for item in value]
    if isinstance(shape, Record) and isinstance(value, dict):
        known = shape.keys
        return {
            name: spelt_out(each, known[name].shape, name) if name in known else each for name, each in value.items()
        }
    return value
