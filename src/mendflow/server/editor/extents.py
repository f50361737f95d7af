"""Which lines and comments of a text belong to a part of it."""

import re

from mendflow.definition.compile import STEP_KINDS
from mendflow.server.editor.spans import Span

_COMMENT_BELOW = re.compile(r"(?:\n[ \t]*+(?=\n))*+\n( *)#.*")
_REST_OF_LINE = re.compile(r"[ \t]*(?P<comma>,?)(?P<comment>[ \t]*#.*|)[ \t]*(?=\n)")
_COMMENTED_OUT = re.compile(rf" *#( *)- \{{?(?:id|name|when|{'|'.join(STEP_KINDS)}):.*\n(?: *#\1  .*\n)*")


def in_brackets(span: Span) -> bool:
    """Whether it is a part of a `[...]` or a `{...}`."""
    return span.parent is not None and span.parent.flow


class Extents:
    """The lines and comments of a text, which ends with a line break."""

    def __init__(self, text: str) -> None:
        self.text = text

    def line_start(self, index: int) -> int:
        """Where the line with that index starts."""
        return self.text.rfind("\n", 0, index) + 1

    def line_end(self, index: int) -> int:
        """The index of the line break that ends the line with that index."""
        return self.text.index("\n", index)

    def column(self, index: int) -> int:
        """The column of that index, counted from 0."""
        return index - self.line_start(index)

    def starts_line(self, index: int) -> bool:
        """Whether only white space stands before it."""
        return not self.text[self.line_start(index) : index].strip()

    def rest_of_line(self, span: Span) -> re.Match[str] | None:
        """The `comma` and the `comment` after it, unless anything else follows on its last line."""
        return _REST_OF_LINE.match(self.text, span.end)

    def top(self, span: Span) -> int:
        """The start of its first line or, for an item, of the comment right above it.

        A comment that is indented further is about the item before, and a step that is commented out is about itself.
        """
        start = own = self.line_start(span.lead)
        comment = re.compile(f" {{0,{self.column(span.lead)}}}#")
        while isinstance(span.key, int) and start and comment.match(self.text, above := self.line_start(start - 1)):
            start = above
        return max((found.end() for found in _COMMENTED_OUT.finditer(self.text, start, own)), default=start)

    def bottom(self, span: Span) -> int:
        """The end of its last line, or of the comments below it that are indented further."""
        end = self.line_end(span.end)
        while (found := _COMMENT_BELOW.match(self.text, end)) and len(found[1]) > self.column(span.lead):
            end = found.end()
        return end

    def comments_above(self, span: Span) -> list[str]:
        """The comments right above an item, without their indentation."""
        return re.findall("#.*", self.text[self.top(span) : span.lead]) if self.starts_line(span.lead) else []

    def comments(self, span: Span) -> list[str]:
        """All comments that belong to an item: above it, inside it, beside it and below it."""
        start, between = span.lead, self.comments_above(span)
        for _, part in span.walk():
            between.append(self.text[start : part.lead])
            start = max(start, part.head)
            if part.parts is None:
                is_block = self.text.startswith(("|", ">"), part.start)  # its first line may have one
                between.append(self.text[start : self.line_end(part.start) if is_block else part.start])
                start = part.end
        rest = self.rest_of_line(span)
        end = self.bottom(span) if not in_brackets(span) else rest.end() if rest else span.end
        return re.findall("#.*", "\n".join([*between, self.text[start:end]]))
