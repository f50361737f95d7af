"""Which lines and comments of a text belong to a part of it. The text ends with a line break."""

import re

from mendflow.definition.compile import STEP_KINDS
from mendflow.server.editor.spans import Span

_COMMENT_BELOW = re.compile(r"(?:\n[ \t]*+(?=\n))*+\n( *)#.*")
_REST_OF_LINE = re.compile(r"[ \t]*(?P<comma>,?)(?P<comment>[ \t]*#.*|)[ \t]*(?=\n)")
_COMMENTED_OUT = re.compile(rf" *#( *)- \{{?(?:id|name|when|{'|'.join(STEP_KINDS)}):.*\n(?: *#\1  .*\n)*")


def line_start(text: str, index: int) -> int:
    """Where the line with that index starts."""
    return text.rfind("\n", 0, index) + 1


def line_end(text: str, index: int) -> int:
    """The index of the line break that ends the line with that index."""
    return text.index("\n", index)


def column(text: str, index: int) -> int:
    """The column of that index, counted from 0."""
    return index - line_start(text, index)


def starts_line(text: str, index: int) -> bool:
    """Whether only white space stands before it."""
    return not text[line_start(text, index) : index].strip()


def in_brackets(span: Span) -> bool:
    """Whether it is a part of a `[...]` or a `{...}`."""
    return span.parent is not None and span.parent.flow


def rest_of_line(text: str, span: Span) -> re.Match[str] | None:
    """The `comma` and the `comment` after it, unless anything else follows on its last line."""
    return _REST_OF_LINE.match(text, span.end)


def top(text: str, span: Span) -> int:
    """The start of its first line or, for an item, of the comment right above it.

    A comment that is indented further is about the item before, and a step that is commented out is about itself.
    """
    start = own = line_start(text, span.lead)
    comment = re.compile(f" {{0,{column(text, span.lead)}}}#")
    while isinstance(span.key, int) and start and comment.match(text, above := line_start(text, start - 1)):
        start = above
    return max((found.end() for found in _COMMENTED_OUT.finditer(text, start, own)), default=start)


def bottom(text: str, span: Span) -> int:
    """The end of its last line, or of the comments below it that are indented further."""
    end = line_end(text, span.end)
    while (found := _COMMENT_BELOW.match(text, end)) and len(found[1]) > column(text, span.lead):
        end = found.end()
    return end


def comments_above(text: str, span: Span) -> list[str]:
    """The comments right above an item, without their indentation."""
    return re.findall("#.*", text[top(text, span) : span.lead]) if starts_line(text, span.lead) else []


def comments(text: str, span: Span) -> list[str]:
    """All comments that belong to an item: above it, inside it, beside it and below it."""
    start, between = span.lead, comments_above(text, span)
    for _, part in span.walk():
        between.append(text[start : part.lead])
        start = max(start, part.head)
        if part.parts is None:
            is_block = text.startswith(("|", ">"), part.start)  # its first line may have one
            between.append(text[start : line_end(text, part.start) if is_block else part.start])
            start = part.end
    rest = rest_of_line(text, span)
    end = bottom(text, span) if not in_brackets(span) else rest.end() if rest else span.end
    return re.findall("#.*", "\n".join([*between, text[start:end]]))
