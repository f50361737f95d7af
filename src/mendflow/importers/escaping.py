"""Tells the text that a file's author wrote from data, so that only data is escaped in a URL or a message.

The other systems escape nothing. Text that an earlier step put together is taken apart again where it is used.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from mendflow.base.values import Json
from mendflow.importers.code import VARIES, Code, Text, code, pieces, text_of
from mendflow.importers.draft import Draft

_SETTING = re.compile(r"(?:vars|secrets)(?:\.\w+|\['[^'\\]*'\])+")
_MOST_VISITS = 200  # variables that repeat each other would otherwise multiply without end


@dataclass(slots=True, frozen=True)
class _Part:
    value: Code
    is_data: bool


def url(value: Json, draft: Draft) -> Json:
    """For an `http` step, which itself leaves a value alone that gives the whole URL or its origin."""
    if not isinstance(value, Text | Code | str):
        return value
    parts = _parts(value, draft, "urlencode")
    if len(parts) < 2:
        return value
    _report(parts[1:], draft, "is percent-encoded in `url`; if it is meant to add a path or a query")
    return text_of(map(_marked, parts))


def form(body: Text, draft: Draft) -> str | Text:
    """For a URL-encoded form that is written as text."""
    parts = _parts(body, draft, "urlencode")
    if len(parts) < 2:
        return body
    _report(parts, draft, "is percent-encoded in `body`; if it is meant to add fields", "remove its `| urlencode`")
    return text_of(part.value.pipe("urlencode") if part.is_data else part.value for part in parts)


def markup(value: Json, draft: Draft, place: str = "text", is_html: bool = True) -> Json:
    """For the text or the blocks of a message. `is_html` says that it is escaped with HTML's entities."""
    if isinstance(value, dict):
        return {
            key: markup(item, draft, place) if key == "text" or not isinstance(item, str | Text) else item
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [markup(item, draft, place) for item in value]
    if not isinstance(value, Text | Code):
        return value
    parts = _parts(value, draft, "escape" if is_html else None)
    _report(parts, draft, f"is shown as plain text in `{place}`; if it is meant to hold markup, links or mentions")
    return _marked(parts[0]) if isinstance(value, Code) and len(parts) == 1 else text_of(map(_marked, parts))


def html(value: Json, draft: Draft) -> Json:
    """For the HTML of a mail, which `email` sends as it is."""
    if not isinstance(value, Text | Code):
        return value
    parts = _parts(value, draft, "escape")
    _report(parts, draft, "is shown as plain text in `html`; if it is meant to hold markup", "remove its `| escape`")
    return text_of(part.value.pipe("escape") if part.is_data else part.value for part in parts)


def spelt_out(text: str | Text, draft: Draft) -> str | Text:
    """JSON text with each value taken apart that puts data between quotes of its own, as a variable may."""

    def apart(piece: str | Code) -> list[str | Code]:
        parts = _parts(piece, draft, None) if isinstance(piece, Code) else []
        has_quotes = len(parts) > 1 and any('"' in part.value.text for part in parts if not part.is_data)
        return [part.value for part in parts] if has_quotes else [piece]

    return text if isinstance(text, str) else text_of(part for piece in text.parts for part in apart(piece))


def _marked(part: _Part) -> Code:
    if part.is_data or part.value.constant is not VARIES:
        return part.value
    return part.value.pipe("safe").of_kind(part.value.kind)


def _report(parts: list[_Part], draft: Draft, treatment: str, remedy: str = "end it in `| safe`") -> None:
    for part in parts:
        if part.is_data and part.value.kind not in ("number", "bool"):
            draft.differs(f"`{part.value.unguarded().text[:80]}` {treatment}, and you trust it, {remedy}")


def _parts(value: str | Text | Code, draft: Draft, escaper: str | None) -> list[_Part]:
    return [part for piece in pieces(value) for part in _Splitter(draft, escaper).split(code(piece))]


class _Splitter:
    def __init__(self, draft: Draft, escaper: str | None) -> None:
        self.draft = draft
        self.escaper = escaper  # the filter whose result needs no more escaping
        self.visits = count()

    def split(self, value: Code) -> list[_Part]:
        """Parts that give the value's text when joined. It stays whole unless it mixes data with the author's text."""
        if value.constant is not VARIES or _SETTING.fullmatch(value.text):
            return [_Part(value, False)]
        found = list(self._inside(value)) if next(self.visits) < _MOST_VISITS else []
        if not any(part.is_data for part in found):
            return [_Part(value, not found)]
        found = [part for part in found if part.value.constant not in ("", None)]
        return [_Part(value, True)] if all(part.is_data for part in found) else found

    def _inside(self, value: Code) -> Iterator[_Part]:
        """Nothing, if it cannot be told."""
        match value.origin:
            case ("~", Code() as left, Code() as right):
                yield from (*self.split(left), *self.split(right))
            case ("if", Code() as test, Code() as yes, Code() as no):
                yield from (*self._only(test, yes), *self._only(test.negated(), no))
            case ("if_empty" | "string", Code() as subject):
                yield from self.split(subject)
            case ("default", Code() as subject, None):  # its step may not have run
                yield from self._only(subject.passes("defined"), subject)
            case ("format_date", _, str(), *_):
                yield _Part(value, False)
            case (name, _) if name == self.escaper:
                yield _Part(value, False)
            case _ if value.text in self.draft.assigned:
                yield from self._assigned(value)

    def _only(self, test: Code, value: Code) -> Iterator[_Part]:
        for part in self.split(value):
            is_empty = part.value.constant in ("", None)
            yield part if is_empty else _Part(test.choose(part.value, ""), part.is_data)

    def _assigned(self, variable: Code) -> list[_Part]:
        """Its parts are computed a second time, so each must give here what it gave there."""
        value, depth = self.draft.assigned[variable.text]
        parts = self.split(code(value))
        moved = "|item|index" * (depth != len(self.draft.loops))
        varying = re.compile(rf"(?<![\w.])(?:now|uuid|random|shuffle|error{moved})\b")
        computed = (part.value.text for part in parts if part.value.constant is VARIES)
        return [] if any(part.is_data for part in parts) and any(map(varying.search, computed)) else parts
