"""JSON that a scenario writes as text, with mappings in it."""

import json
import re

from mendflow.base.values import Json
from mendflow.importers.code import Code, Text, text_of

_HOLE = "\ud802"  # stands for a mapping while a body is read as JSON; no file can hold it
_STRING_OR_BARE_VALUE = re.compile(rf'"(?:[^"\\]|\\.)*+"?|:\s*+{_HOLE}(\d+){_HOLE}(?=\s*+[,}}])', re.DOTALL)


def as_json(body: str | Text) -> Json:
    """The body as data, if each mapping lies inside a JSON string or is a key's whole value, and escapes no text."""
    parts = body.parts if isinstance(body, Text) else (body,)
    holes = [part for part in parts if isinstance(part, Code)]
    if any(re.search(r"replace\(|tojson", hole.text) for hole in holes):
        return None
    numbers = iter(range(len(holes)))
    bare: dict[str, Code] = {}

    def quote(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        mark = f"{_HOLE}{found[1]}{_HOLE}"
        bare[mark] = holes[int(found[1])].as_text().pipe("fromjson")
        return f': "{mark}"'

    def fill(value: Json) -> Json:
        if isinstance(value, dict):
            if any(re.search("[\ud800-\udfff]", key) for key in value):
                raise ValueError("a key is computed")
            return {key: fill(item) for key, item in value.items()}
        if not isinstance(value, str):
            return list(map(fill, value)) if isinstance(value, list) else value
        if value in bare:
            return bare[value]
        return text_of(holes[int(piece)] if place % 2 else piece for place, piece in enumerate(value.split(_HOLE)))

    source = "".join(part if isinstance(part, str) else f"{_HOLE}{next(numbers)}{_HOLE}" for part in parts)
    if re.search(r"\\u[dD][89a-fA-F]|NaN|Infinity|[eE][-+]?\d{3}", source):  # these would not come back as they were
        return None
    try:
        return fill(json.loads(_STRING_OR_BARE_VALUE.sub(quote, source), strict=False))
    except (ValueError, RecursionError):
        return None
