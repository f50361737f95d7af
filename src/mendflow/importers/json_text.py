"""JSON that a file writes as text. It is converted to data, so that no value in it can add a field."""

import json
import re

from mendflow.base import media
from mendflow.base.values import Json
from mendflow.importers import escaping
from mendflow.importers.code import Code, Text, code, text_of
from mendflow.importers.draft import Draft

_HOLE = "\ud802"  # stands for a mapping while a body is read as JSON; no file can hold it
_STRING_OR_BARE_VALUE = re.compile(rf'"(?:[^"\\]|\\.)*+"?|:\s*+{_HOLE}(\d+){_HOLE}(?=\s*+[,}}])', re.DOTALL)


def is_json(kind: Json, headers: Json) -> bool:
    """Whether the Content-Type among the headers, or else that media type, is one of JSON."""
    named = {name.lower(): value for name, value in headers.items()} if isinstance(headers, dict) else {}
    kind = named.get("content-type", kind)
    return isinstance(kind, str) and media.is_json(kind.partition(";")[0].strip().lower())


def as_json(body: str | Text, draft: Draft) -> Json:
    """The body as data, or None if it can stay text. A placeholder gives one in which data could add fields."""
    body = escaping.spelt_out(body, draft)
    if (value := _parsed(body, draft)) is None and isinstance(body, Text) and len(body.parts) > 1:
        why = "data could add fields to its JSON text; write that as a map in the next step, and remove this one"
        return draft.stand_in("json", {"text": body}, why)
    return value


def rewritten(body: Json, draft: Draft) -> Json:
    """Like `as_json`, for a parameter that must stay text."""
    text = text_of([body]) if isinstance(body, Code) else body
    value = as_json(text, draft) if isinstance(text, Text) else None
    return body if value is None else code(value).pipe("tojson")


def _unescaped(hole: Code, draft: Draft) -> Code:
    """Text that the file escapes itself is read as one JSON string, which fails if a bare quote is left in it."""
    is_escaped = re.search(r"replace\(.*\\\\|tojson", hole.text) or draft.escaped & set(re.findall(r"\w+", hole.text))
    return code('"').op("~", hole).op("~", '"').pipe("fromjson").of_kind("text") if is_escaped else hole


def _parsed(body: str | Text, draft: Draft) -> Json:
    """None, unless each mapping lies inside a JSON string or is a key's whole value."""
    parts = body.parts if isinstance(body, Text) else (body,)
    holes = [part for part in parts if isinstance(part, Code)]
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
            if any(re.search("[\ud800-\udfff]", key) for key in value):  # only an expression can compute a key
                return code({code(fill(key)): fill(item) for key, item in value.items()})
            return {key: fill(item) for key, item in value.items()}
        if not isinstance(value, str):
            return list(map(fill, value)) if isinstance(value, list) else value
        if value in bare:
            return bare[value]
        pieces = enumerate(value.split(_HOLE))
        return text_of(_unescaped(holes[int(piece)], draft) if place % 2 else piece for place, piece in pieces)

    source = "".join(part if isinstance(part, str) else f"{_HOLE}{next(numbers)}{_HOLE}" for part in parts)
    if re.search(r"\\u[dD][89a-fA-F]|NaN|Infinity|[eE][-+]?\d{3}", source):  # these would not come back as they were
        return None
    try:
        return fill(json.loads(_STRING_OR_BARE_VALUE.sub(quote, source), strict=False))
    except (ValueError, RecursionError):
        return None
