"""Where each part of a YAML or JSON text stands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from mendflow.definition.documents import Pointer

_DASH = re.compile(r"(?:\s|#.*|[&!]\S+)*+-")
_COLON = re.compile(r"\s*:")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]\w\w")  # JSON has them, and libyaml refuses them


@dataclass(slots=True, eq=False)
class Span:
    """A value, with the key or dash that leads to it."""

    start: int  # of the value
    end: int
    lead: int  # where its key or dash starts
    head: int  # just after its colon or dash
    key: str | int | None = None
    parts: "list[Span] | None" = field(default=None, repr=False)  # None for a scalar or an alias
    flow: bool = False  # its parts stand in brackets
    parent: "Span | None" = field(default=None, repr=False)

    def find(self, pointer: Pointer) -> "Span":
        """The span at that pointer. Raises `LookupError` for what is not written here, such as a part of an alias."""
        if not pointer:
            return self
        for part in self.parts or ():
            if part.key == pointer[0]:
                return part.find(pointer[1:])
        raise LookupError(pointer)

    def walk(self, at: Pointer = ()) -> "Iterator[tuple[Pointer, Span]]":
        yield at, self
        for part in self.parts or ():
            assert part.key is not None
            yield from part.walk((*at, part.key))


def spans_of(text: str) -> Span:
    """The span of a whole text, which must be one that `read_document` reads."""
    events = yaml.parse(_SURROGATE.sub("______", text.replace("\t", " ")), yaml.CSafeLoader)
    first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    end = len(text)
    return _span(first, events, text) if first else Span(end, end, end, end)


def _span(event: Any, events: Iterator[Any], text: str) -> Span:
    start, end = event.start_mark.index, event.end_mark.index
    span = Span(start, start + len(text[start:end].rstrip()), start, start)
    if not isinstance(event, yaml.CollectionStartEvent):
        return span
    span.parts, span.flow, after = [], bool(event.flow_style), start
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        part = _span(inner, events, text)
        if isinstance(event, yaml.MappingStartEvent):
            name, part = part, _span(next(events), events, text)
            colon = _COLON.match(text, name.end)
            part.key, part.lead, part.head = getattr(inner, "value", ""), name.start, colon.end() if colon else name.end
        else:
            part.key = len(span.parts)
            if not span.flow and (dash := _DASH.match(text, after)):
                part.lead, part.head = dash.end() - 1, dash.end()
        if part.start == part.end:
            part.start = part.end = part.head
        part.parent, after = span, part.end
        span.parts.append(part)
    span.end = inner.end_mark.index if span.flow else after  # type: ignore[union-attr]
    return span
