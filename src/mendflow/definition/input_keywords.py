"""JSON Schema's keywords that a sender's data could keep busy for hours, each in linear time."""

import re
from collections.abc import Hashable, Iterator
from functools import cache
from typing import Any

from jsonschema import FormatChecker, ValidationError
from jsonschema.validators import extend

from mendflow.base.values import Json
from mendflow.definition.expressions.text import compiled_pattern


@cache
def bounded(dialect: Any) -> Any:
    """The same dialect, with RE2 for its patterns."""

    def additional(validator: Any, allowed: Json, value: Json, schema: Json) -> Any:
        if isinstance(value, dict) and "patternProperties" in schema:
            matched = {key: True for key in value if any(_finds(each, key) for each in schema["patternProperties"])}
            schema = {"properties": schema.get("properties", {}) | matched}
        return dialect.VALIDATORS["additionalProperties"](validator, allowed, value, schema)

    formats = FormatChecker(())
    formats.checkers = dict(dialect.FORMAT_CHECKER.checkers)
    formats.checks("regex", raises=ValueError)(lambda text: not isinstance(text, str) or bool(_compiled(text)))
    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": additional,
        "uniqueItems": _unique_items,
    }
    return extend(dialect, keywords, format_checker=formats)  # type: ignore[no-untyped-call]


def _compiled(pattern: str) -> Any:
    """RE2 has another spelling for JavaScript's \\uXXXX."""
    return compiled_pattern(
        re.sub(r"\\u([0-9a-fA-F]{4})|\\.", lambda at: f"\\x{{{at[1]}}}" if at[1] else at[0], pattern)
    )


def _finds(pattern: str, text: str) -> bool:
    return _compiled(pattern).search(text) is not None


def _pattern(_: Any, pattern: str, value: Json, __: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _finds(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, schemas: Json, value: Json, _: Json) -> Iterator[ValidationError]:
    for key in value if isinstance(value, dict) else ():
        for pattern, schema in schemas.items():
            if _finds(pattern, key):
                yield from validator.descend(value[key], schema, path=key, schema_path=pattern)


def _unique_items(_: Any, wanted: bool, value: Json, __: Json) -> Iterator[ValidationError]:
    if wanted and isinstance(value, list) and len(set(map(_frozen, value))) < len(value):
        yield ValidationError(f"{value!r} has an item more than once")


def _frozen(value: Json) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(part)) for key, part in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else (type(value) is bool, value)
