"""A long text that is kept in pieces, so that its earlier versions share their memory with it."""

from collections.abc import Iterable


class LongText:
    """It stands for a text in the records of a workflow in Python, and is encoded as that text."""

    __slots__ = ("pieces",)

    def __init__(self, pieces: Iterable[str]) -> None:
        self.pieces = tuple(pieces)

    def __str__(self) -> str:
        return "".join(self.pieces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | LongText) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))
