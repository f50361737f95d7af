"""Lines of styled text. They are lists of pieces and never markup, so no data can style or move anything."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

Line: TypeAlias = list[tuple[str, str]]  # each piece of text with its style
Rows: TypeAlias = Iterable[Sequence[str | Line]]

_LOOKS = {
    "completed": ("✓", "green"),
    "resolved": ("✓", "green"),
    "warning": ("!", "yellow"),
    "failed": ("✗", "red"),
    "open": ("✗", "red"),
    "running": ("▸", "cyan"),
    "retrying": ("↻", "yellow"),
    "queued": ("…", "cyan"),
    "waiting": ("…", "cyan"),
    "undone": ("↶", "magenta"),
    "skipped": ("-", "dim"),
    "dismissed": ("-", "dim"),
    "cancelled": ("■", "yellow"),
    "terminated": ("■", "red"),
}


def line(text: str = "", style: str = "") -> Line:
    return [(text, style)]


def marked(status: str, text: str) -> Line:
    """The text behind the status's own sign, since colour may not be seen."""
    sign, style = _LOOKS[status]
    return [(f"{sign} ", style), (text, "bold")]


def status(word: str) -> Line:
    return line(" ".join((_LOOKS[word][0], word)), _LOOKS[word][1])


def colour(status: str) -> str:
    return _LOOKS[status][1]


def indented(text: str, style: str = "") -> list[Line]:
    return [line(f"  {each}", style) for each in text.rstrip().split("\n")]


def table(rows: Rows, *, heads: Sequence[str] = (), if_none: str = "") -> list[Line]:
    cells = [[line(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    if if_none and not cells:
        return [line(if_none)]
    if heads:
        cells.insert(0, [line(head, "dim") for head in heads])
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def joined(row: list[Line]) -> Line:
        padded = ([*cell, (" " * (width - _width(cell) + 2), "")] for cell, width in zip(row, widths, strict=True))
        return [piece for cell in padded for piece in cell][:-1]

    return list(map(joined, cells))


def _width(cell: Line) -> int:
    return sum(len(text) for text, _ in cell)


@dataclass(slots=True)
class Node:
    label: Line
    notes: list[Line] = field(default_factory=list)
    children: list["Node"] = field(default_factory=list)

    def lines(self, first: str = "", rest: str = "") -> Iterator[Line]:
        yield [(first, "dim"), *self.label]
        for note in self.notes:
            yield [(rest + ("│ " if self.children else "  "), "dim"), *note]
        for child in self.children:
            last = child is self.children[-1]
            yield from child.lines(rest + ("└─ " if last else "├─ "), rest + ("   " if last else "│  "))
