"""Many small changes to a text at once, which leave its quotes and line breaks as they are.

Each is first made in the characters. Whatever that does not achieve is then spliced in as any other change.
"""

import re
from collections.abc import Mapping

from mendflow.base.values import Json
from mendflow.definition.documents import Pointer, read_document
from mendflow.server.editor.changes import becoming, value_of
from mendflow.server.editor.extents import Extents
from mendflow.server.editor.spans import spans_of
from mendflow.server.editor.spelling import Spelling
from mendflow.server.editor.values import value_at, with_value

_Patch = tuple[int, int, str]  # what takes the place of the characters from one index to another


def with_texts(text: str, file: str, texts: Mapping[Pointer, str]) -> str:
    """Replaces the texts at those places. They differ from the old ones in some of their words."""
    if not texts:
        return text
    value, spans, patches = value_of(text, file), dict(spans_of(text).walk()), list[_Patch]()
    for at, new in texts.items():
        old, value = value_at(value, at), with_value(value, at, new)
        if (span := spans.get(at)) and len(old.split()) == len(new.split()):
            start = span.start
            for word, other in zip(old.split(), new.split(), strict=True):
                if (found := text.find(word, start, span.end)) >= 0:
                    patches.append((found, start := found + len(word), other))
    return _patched(text, file, patches, value)


def with_keys_renamed(text: str, file: str, names: Mapping[Pointer, str]) -> str:
    """Gives the keys at those places other names. None of them lies inside another."""
    if not names:
        return text
    value, spans, patches = value_of(text, file), dict(spans_of(text).walk()), list[_Patch]()
    for (*above, old), new in names.items():
        holder = value_at(value, tuple(above))
        value = with_value(value, tuple(above), {new if key == old else key: each for key, each in holder.items()})
        if (span := spans.get((*above, old))) and (found := text.find(str(old), span.lead, span.head)) >= 0:
            patches.append((found, found + len(str(old)), new))
    return _patched(text, file, patches, value)


def with_ids(text: str, file: str, ids: Mapping[Pointer, str]) -> str:
    """Gives the steps at those places, which have none, an `id` as their first key."""
    if not ids:
        return text
    value, spans, patches = value_of(text, file), dict(spans_of(text).walk()), list[_Patch]()
    spelling, extents = Spelling(file.lower().endswith(".json"), text_blocks=False), Extents(text)
    for at, id in ids.items():
        step = value_at(value, at)
        value = with_value(value, at, {"id": id} | (step if isinstance(step, dict) else {"action": step}))
        if (span := spans.get(at)) and span.parts:
            lead = span.parts[0].lead
            below = "\n" + re.sub(r"\S", " ", text[extents.line_start(lead) : lead])
            after = below if not span.flow else f",{below}" if extents.starts_line(lead) else ", "
            patches.append((lead, lead, spelling.inline({"id": id})[1:-1] + after))
    return _patched(text, file, patches, value)


def _patched(text: str, file: str, patches: list[_Patch], wanted: Json) -> str:
    pieces, done = [], 0
    for start, end, new in sorted(patches):
        pieces += [text[done:start], new]
        done = end
    patched = "".join([*pieces, text[done:]])
    return becoming(text if read_document(patched, file)[1] else patched, file, wanted)
