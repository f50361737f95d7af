"""Edits a YAML or JSON text in place. Whatever an edit is not about keeps its every character."""

import re
import textwrap

from mendflow.base.values import Json, encode
from mendflow.definition.documents import Pointer
from mendflow.server.editor.extents import Extents, in_brackets
from mendflow.server.editor.spans import Span, spans_of
from mendflow.server.editor.spelling import Spelling, indented

# A new key is written before these, or among them in this order.
_LATE = "triggers group try router parallel repeat steps then else catch output verify undo on_error finalize"
_RANKS = {key: rank for rank, key in enumerate(_LATE.split(), 1)}
_COMMA = re.compile(r"(?:\s|#.*)*+,")


class Splicer(Extents):
    """A text that is being edited. Each method raises `LookupError` if its place is not written out."""

    def __init__(self, text: str, spelling: Spelling) -> None:
        super().__init__(text)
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
        """Inserts an item into a list. One that is moved from `source` brings its spelling and its comments."""
        if source and self.comments(self._find(source)):
            self._unfold_down_to(at)  # on one line with others, it could not keep them
        holder = self._find(at)
        if holder.parts is None:
            raise LookupError(at)
        if holder.flow and (holder.parts or in_brackets(holder)):
            self._add_in_brackets(holder, index, self._spelling.inline(value))
        else:
            lines = self._lines_of(self._find(source), value) if source else self._spelling.entry(index, value)
            self._add(holder, index, lines)

    def remove(self, at: Pointer) -> None:
        """Removes a key or an item. An item takes its comments along; a comment beside a key stays."""
        span = self._find(at)
        holder = span.parent
        assert holder is not None
        assert holder.parts is not None
        if holder.flow:
            return self._remove_in_brackets(span, holder.parts)
        empty: Json = [] if isinstance(span.key, int) else {}
        if self.starts_line(span.lead):
            end = self.line_end(span.end)
            beside = self.text[span.end : end].lstrip()
            if beside and isinstance(span.key, str) and "\n" not in self.text[span.lead : span.end]:
                self._splice(span.lead, end, beside)
            else:
                is_whole = isinstance(span.key, int) or span.parts
                self._splice(self.top(span), (self.bottom(span) if is_whole else end) + 1, "")
            if len(holder.parts) == 1:
                self._splice(holder.head, holder.head, f" {empty}")
        elif len(holder.parts) == 1:
            self._replace(holder, empty)
        else:  # it shares its line with a dash, which the next one takes over
            end, following = self.line_end(span.end), holder.parts[1].lead
            self._splice(span.lead, end if self.text[end:following].strip() else following, "")
        return None

    def wrap(self, at: Pointer, value: Json) -> None:
        """Makes a key's value the one item of a list."""
        span = self._find(at)
        if not span.parts:
            self._replace(span, [value])
        elif in_brackets(span):
            self._splice(span.start, span.end, f"[{self.text[span.start : span.end]}]")
        elif span.flow:
            self._splice(span.head, span.start, f"\n{' ' * self.column(span.lead)}  - ")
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
            top, head = self.top(span.parts[0]), f"{' ' * self.column(span.lead)}{key}:"
            self._splice(top, span.end, "\n".join(indented([head, *self.text[top : span.end].split("\n")], 2)))

    def _replace(self, span: Span, value: Json) -> None:
        if in_brackets(span) or (span.flow and (span.parts or self._spelling.is_json)):
            space = " " * (span.start == span.end)
            self._splice(span.start, span.end, space + self._spelling.inline(value))
        elif span.parent is None:
            lines = [line for key, each in value.items() for line in self._spelling.entry(key, each)]
            self._splice(span.start, span.end, "\n".join(lines) + "\n" * (span.end == len(self.text)))
        else:
            self._put(span, self._spelling.after_lead(span.key, value))

    def _put(self, span: Span, lines: list[str]) -> None:
        """The first line goes after the colon or dash, and a comment on that line stays there."""
        below = "".join(f"\n{line}" for line in indented(lines[1:], self.column(span.lead)))
        end = self.line_end(span.end)
        if "\n" in self.text[span.head : span.start]:
            self._splice(self.line_start(span.start) - 1, end, below)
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
        column = self.column(first.lead)
        block = "\n".join(indented(lines, column)) + "\n"
        if index == 0 and not self.starts_line(first.lead):
            return self._splice(first.lead, first.lead, block[column:] + " " * column)
        place = self.bottom(holder.parts[index - 1]) + 1 if index else self.top(first)
        return self._splice(place, place, block)

    def _add_in_brackets(self, holder: Span, index: int, written: str) -> None:
        if not holder.parts:
            return self._splice(holder.end - 1, holder.end - 1, written)
        beside = holder.parts[max(index - 1, 0)]
        has_own_line = self.starts_line(beside.lead)
        margin = re.sub(r"\S", " ", self.text[self.line_start(beside.lead) : beside.lead])
        if index == 0:
            place = self.top(beside) if has_own_line else beside.lead
            return self._splice(place, place, f"{margin}{written},\n" if has_own_line else f"{written}, ")
        if rest := self.rest_of_line(beside):  # a comment there stays with its own part
            self._splice(rest.end(), rest.end(), f"\n{margin}{written}{rest['comma']}")
            return self._splice(beside.end, beside.end, "" if rest["comma"] else ",")
        return self._splice(beside.end, beside.end, f", {written}")

    def _remove_in_brackets(self, span: Span, siblings: list[Span]) -> None:
        index = next(index for index, each in enumerate(siblings) if each is span)
        if comma := _COMMA.match(self.text, span.end):
            self._splice(comma.end() - 1, comma.end() + bool(re.match(" [^ #]", self.text[comma.end() :][:2])), "")
        rest = self.rest_of_line(span)
        end = rest.end() if rest and isinstance(span.key, int) else span.end
        if self.starts_line(span.lead) and not self.text[end : self.line_end(end)].strip():
            self._splice(self.top(span), self.line_end(end) + 1, "")
        elif self.starts_line(span.lead):
            self._splice(span.lead, end, "")
            self._splice(self.top(span), self.line_start(span.lead), "")
        else:
            self._splice(span.lead if comma and not rest else len(self.text[: span.lead].rstrip(" ")), end, "")
        if index and not comma and (before := _COMMA.match(self.text, siblings[index - 1].end)):
            self._splice(before.end() - 1, before.end(), "")

    def _lines_of(self, item: Span, value: Json) -> list[str]:
        """An item with its comments, as it stands in a list without brackets, from the dash's column."""
        above = self.comments_above(item)
        if in_brackets(item):
            rest = self.rest_of_line(item)
            return [*above, *self._out_of_brackets(item, rest["comment"] if rest else "")]
        if not self.starts_line(item.lead):
            return [*self.comments(item), *self._spelling.entry(item.key, value)]
        margin, own = re.compile(f"^ {{0,{self.column(item.lead)}}}"), self.text[item.lead : self.bottom(item)]
        return [*above, *(margin.sub("", line) for line in own.split("\n"))]

    def _out_of_brackets(self, part: Span, beside: str) -> list[str]:
        first, _, rest = (self.text[part.lead : part.end] + beside).partition("\n")
        return ["- " * isinstance(part.key, int) + first, *indented(textwrap.dedent(rest).splitlines(), 2)]

    def _unfold_down_to(self, at: Pointer) -> None:
        for depth in range(len(at) + 1):
            if (span := self._find(at[:depth])).flow and span.parts:
                self._unfold(span, span.parts)

    def _unfold(self, span: Span, parts: list[Span]) -> None:
        """Takes the outermost brackets away, and gives each part a line of its own."""
        if not self.text.startswith(("[", "{"), span.start):
            raise LookupError(span.key)
        opened, end = min(self.line_end(span.start), parts[0].lead), self.line_end(span.end)
        own = re.findall("#.*", f"{self.text[span.head : opened]}\n{self.text[span.end : end]}")
        lines, done = list[str](), opened
        for part in parts:
            rest = self.rest_of_line(part)
            lines += re.findall("#.*", self.text[done : part.lead])
            lines += self._out_of_brackets(part, rest["comment"] if rest else "")
            done = rest.end() if rest else part.end
        lines += re.findall("#.*", self.text[done : span.end])
        below = f"\n{' ' * self.column(span.lead)}"
        if span.key is None:
            self._splice(span.start, end, "\n".join([*own, *lines]))
        elif isinstance(span.key, int):
            self._splice(span.lead, end, below.join([*own, f"- {lines[0]}", *indented(lines[1:], 2)]))
        else:
            self._splice(span.head, end, below.join(["".join(f"  {each}" for each in own), *indented(lines, 2)]))

    def _find(self, at: Pointer) -> Span:
        self._spans = self._spans or spans_of(self.text)
        return self._spans.find(at)

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text, self._spans = self.text[:start] + new + self.text[end:], None
