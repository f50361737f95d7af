"""Edits a YAML or JSON text in place. Whatever an edit is not about keeps its every character."""

import re

from mendflow.base.values import Json, encode
from mendflow.definition.documents import Pointer
from mendflow.server.editor.spans import Span, spans_of
from mendflow.server.editor.spelling import Spelling, indented

# A new key is written before these, or among them in this order.
_LATE = "triggers group try router parallel repeat steps then else catch output verify undo on_error finalize"
_RANKS = {key: rank for rank, key in enumerate(_LATE.split(), 1)}
_COMMA = re.compile(r"(?:\s|#.*)*+,")


class Splicer:
    """The text ends with a line break. Each method raises `LookupError` if its place is not written out."""

    def __init__(self, text: str, spelling: Spelling) -> None:
        self.text = text
        self._spelling = spelling
        self._spans: Span | None = None  # of the text as it is now

    def rewrite(self, at: Pointer, old: Json, new: Json) -> None:
        """Changes only the parts that differ."""
        if encode(old) == encode(new):
            return
        if isinstance(old, dict) and isinstance(new, dict) and old and self._find(at).parts:
            written = {part.key for part in self._find(at).parts or ()}
            for key, value in new.items():
                if key in written:
                    self.rewrite((*at, key), old[key], value)
                elif key not in old or encode(old[key]) != encode(value):  # `<<` may have given it
                    self._add_key(at, key, value)
            for key in old.keys() - new.keys():
                self.remove((*at, key))
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and self._find(at).parts:
            for index, pair in enumerate(zip(old, new, strict=True)):
                self.rewrite((*at, index), *pair)
        else:
            self._replace(self._find(at), new)

    def insert(self, at: Pointer, index: int, value: Json, source: Pointer | None = None) -> None:
        """Into a list. An item that is moved from `source` brings its spelling and its comments."""
        holder, origin = self._find(at), self._find(source) if source else None
        if holder.parts is None:
            raise LookupError(at)
        in_brackets = holder.flow and bool(holder.parts or _in_brackets(holder))
        if origin and not in_brackets and not _in_brackets(origin) and self._starts_line(origin.lead):
            column, own = self._column(origin.lead), self.text[self._top(origin) : self._line_end(origin.end)]
            lines = [re.sub(f"^ {{0,{column}}}", "", line) for line in own.split("\n")]
            return self._add(holder, index, lines)
        comments = self._comments(origin) if origin else []
        if not in_brackets:
            return self._add(holder, index, [*comments, *self._spelling.entry(index, value)])
        line = self._line_start(holder.lead)
        self._add_in_brackets(holder, index, self._spelling.inline(value))
        margin = len(self.text) - line - len(self.text[line:].lstrip(" "))
        return self._splice(line, line, "".join(f"{each}\n" for each in indented(comments, margin)))

    def remove(self, at: Pointer) -> None:
        """An item takes the comment right above it along. A comment beside a key stays."""
        span = self._find(at)
        holder = span.parent
        assert holder is not None
        assert holder.parts is not None
        if holder.flow:
            return self._remove_in_brackets(span, holder.parts)
        empty: Json = [] if isinstance(span.key, int) else {}
        if self._starts_line(span.lead):
            end = self._line_end(span.end)
            beside = self.text[span.end : end].lstrip()
            if beside and isinstance(span.key, str) and "\n" not in self.text[span.lead : span.end]:
                self._splice(span.lead, end, beside)
            else:
                self._splice(self._top(span), end + 1, "")
            if len(holder.parts) == 1:
                self._splice(holder.head, holder.head, f" {empty}")
        elif len(holder.parts) == 1:
            self._replace(holder, empty)
        else:  # it shares its line with a dash, which the next one takes over
            end, following = self._line_end(span.end), holder.parts[1].lead
            self._splice(span.lead, end if self.text[end:following].strip() else following, "")
        return None

    def wrap(self, at: Pointer, value: Json) -> None:
        """Makes a key's value the one item of a list."""
        span = self._find(at)
        if not span.parts:
            self._replace(span, [value])
        elif _in_brackets(span):
            self._splice(span.start, span.end, f"[{self.text[span.start : span.end]}]")
        elif span.flow:
            self._splice(span.head, span.start, f"\n{' ' * self._column(span.lead)}  - ")
        else:
            first, *rest = self.text[span.parts[0].lead : span.end].split("\n")
            self._splice(span.parts[0].lead, span.end, "\n".join([f"- {first}", *indented(rest, 2)]))

    def nest(self, at: Pointer, key: str) -> None:
        """Makes a key's list the one value of a map."""
        span = self._find(at)
        if span.parts is None:
            raise LookupError(at)
        if span.flow:
            self._splice(span.start, span.end, f"{{{self._spelling.inline(key)}: {self.text[span.start : span.end]}}}")
        else:
            top, head = self._top(span.parts[0]), f"{' ' * self._column(span.lead)}{key}:"
            self._splice(top, span.end, "\n".join(indented([head, *self.text[top : span.end].split("\n")], 2)))

    def _replace(self, span: Span, value: Json) -> None:
        if _in_brackets(span) or (span.flow and (span.parts or self._spelling.is_json)):
            space = " " * (span.start == span.end)
            self._splice(span.start, span.end, space + self._spelling.inline(value))
        elif span.parent is None:
            lines = [line for key, each in value.items() for line in self._spelling.entry(key, each)]
            self._splice(span.start, span.end, "\n".join(lines) + "\n" * (span.end == len(self.text)))
        else:
            self._put(span, self._spelling.after_lead(span.key, value))

    def _put(self, span: Span, lines: list[str]) -> None:
        """The first line goes after the colon or dash, and a comment on that line stays there."""
        below = "".join(f"\n{line}" for line in indented(lines[1:], self._column(span.lead)))
        end = self._line_end(span.end)
        if "\n" in self.text[span.head : span.start]:
            self._splice(self._line_start(span.start) - 1, end, below)
            self._splice(span.head, span.head, lines[0])
        else:
            beside = self.text[span.end : end]
            if header := re.match(r"[|>]\S*(.*)", self.text[span.start : span.end]):
                beside = header[1]
            aligned = self.text[span.head : span.start - 1] if lines[0] and not below else ""
            self._splice(span.head, end, aligned * aligned.isspace() + lines[0] + beside + below)

    def _add_key(self, at: Pointer, key: str, value: Json) -> None:
        holder = self._find(at)
        ranks = [_RANKS.get(str(part.key), 0) for part in holder.parts or ()]
        index = next((index for index, rank in enumerate(ranks) if rank > _RANKS.get(key, 0)), len(ranks))
        if holder.flow:
            self._add_in_brackets(holder, index, self._spelling.inline({key: value})[1:-1])
        else:
            self._add(holder, index, self._spelling.entry(key, value))

    def _add(self, holder: Span, index: int, lines: list[str]) -> None:
        if not holder.parts:
            return self._put(holder, ["", *indented(lines, 2)])
        first = holder.parts[0]
        column = self._column(first.lead)
        block = "\n".join(indented(lines, column)) + "\n"
        if index == 0 and not self._starts_line(first.lead):
            return self._splice(first.lead, first.lead, block[column:] + " " * column)
        place = self._line_end(holder.parts[index - 1].end) + 1 if index else self._top(first)
        return self._splice(place, place, block)

    def _add_in_brackets(self, holder: Span, index: int, written: str) -> None:
        if not holder.parts:
            return self._splice(holder.end - 1, holder.end - 1, written)
        beside = holder.parts[min(index, len(holder.parts) - 1)]
        space = f"\n{self.text[self._line_start(beside.lead) : beside.lead]}" if self._starts_line(beside.lead) else " "
        if index < len(holder.parts):
            return self._splice(beside.lead, beside.lead, f"{written},{space}")
        return self._splice(beside.end, beside.end, f",{space}{written}")

    def _remove_in_brackets(self, span: Span, siblings: list[Span]) -> None:
        index = next(index for index, each in enumerate(siblings) if each is span)
        comma = _COMMA.match(self.text, span.end)
        end = comma.end() if comma else span.end
        if self._starts_line(span.lead) and not self.text[end : self._line_end(end)].strip():
            self._splice(self._line_start(span.lead), self._line_end(end) + 1, "")
        elif comma:
            self._splice(span.lead, end + bool(re.match(" [^ #]", self.text[end : end + 2])), "")
        else:
            self._splice(
                span.lead if self._starts_line(span.lead) else len(self.text[: span.lead].rstrip(" ")), end, ""
            )
        if index and not comma and (before := _COMMA.match(self.text, siblings[index - 1].end)):
            self._splice(before.end() - 1, before.end(), "")

    def _comments(self, span: Span) -> list[str]:
        start, end = (span.lead, span.end) if _in_brackets(span) else (self._top(span), self._line_end(span.end))
        between = []
        for _, part in span.walk():
            between.append(self.text[start : part.lead])
            start = max(start, part.head)
            if part.parts is None:
                is_block = self.text.startswith(("|", ">"), part.start)  # its first line may have one
                between.append(self.text[start : self._line_end(part.start) if is_block else part.start])
                start = part.end
        return re.findall("#.*", "\n".join([*between, self.text[start:end]]))

    def _top(self, span: Span) -> int:
        """The start of its first line or, for an item, of the comment right above it."""
        top, comment = self._line_start(span.lead), " " * self._column(span.lead) + "#"
        while isinstance(span.key, int) and top and self.text.startswith(comment, above := self._line_start(top - 1)):
            top = above
        return top

    def _find(self, at: Pointer) -> Span:
        self._spans = self._spans or spans_of(self.text)
        return self._spans.find(at)

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text, self._spans = self.text[:start] + new + self.text[end:], None

    def _line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        return self.text.index("\n", index)

    def _column(self, index: int) -> int:
        return index - self._line_start(index)

    def _starts_line(self, index: int) -> bool:
        return not self.text[self._line_start(index) : index].strip()


def _in_brackets(span: Span) -> bool:
    return span.parent is not None and span.parent.flow
