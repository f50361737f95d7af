"""A map in the file being imported. It remembers which keys were read, so that none is dropped silently."""

from collections.abc import Iterator
from typing import Self

from mendflow.base.errors import Finding, Refused
from mendflow.base.values import Json
from mendflow.definition.documents import Document, Pointer
from mendflow.definition.spelling import kind_of


def is_blank(value: Json) -> bool:
    """What an editor writes for a field that nobody filled in."""
    return value is None or value is False or value in ("", [], {})


def _spelt(value: Json) -> str:
    """Some tools write the id 2 as `2.0`."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


class Source:
    def __init__(self, value: Json, file: str, document: Document, pointer: Pointer = ()) -> None:
        self.file, self.document, self.pointer = file, document, pointer
        if not isinstance(value, dict) and not is_blank(value):
            raise self.refusal(f"a map is needed here, not {kind_of(value)}")
        self.value: dict[str, Json] = value or {}
        self._read: set[str] = set()

    @property
    def line(self) -> int:
        return self.document.line(self.pointer)

    def get(self, *keys: str, default: Json = None) -> Json:
        """The value of the first of these spellings that is filled in."""
        self._read.update(keys)
        return next((self.value[key] for key in keys if self.value.get(key) not in (None, "")), default)

    def text(self, *keys: str) -> str:
        value = self.get(*keys, default="")
        if isinstance(value, dict | list):
            raise self.refusal(f"`{keys[0]}` must be text, not {kind_of(value)}", keys[0])
        return _spelt(value)

    def flag(self, key: str, default: bool = False) -> bool:
        return self.get(key, default=default) in (True, "true")

    def whole(self, key: str) -> int | None:
        """None unless it is written out as a whole number."""
        digits = _spelt(self.get(key)).strip()
        return int(digits) if digits.isdecimal() and len(digits) < 10 else None

    def child(self, key: str) -> Self:
        return self._at(self.get(key), key)

    def children(self, key: str) -> list[Self]:
        return list(self._maps(self.get(key), key))

    def entries(self, key: str) -> list[Json]:
        """A list of any values."""
        return self._list(self.get(key), key)

    def rows(self, key: str) -> list[list[Self]]:
        """A list of lists of maps."""
        return [list(self._maps(row, key, place)) for place, row in enumerate(self._list(self.get(key), key))]

    def rest(self) -> dict[str, Json]:
        """What is filled in and was not read yet."""
        unread = {key: value for key, value in self.value.items() if key not in self._read and not is_blank(value)}
        self._read.update(unread)
        return unread

    def refusal(self, message: str, *keys: str | int) -> Refused:
        pointer = (*self.pointer, *keys)
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in pointer[-6:]).lstrip(".")
        return Refused(Finding(f"{place}: {message}" if place else message, self.file, self.document.line(pointer)))

    def _at(self, value: Json, *keys: str | int) -> Self:
        return type(self)(value, self.file, self.document, (*self.pointer, *keys))

    def _maps(self, value: Json, *keys: str | int) -> Iterator[Self]:
        if isinstance(value, dict) and value:  # one entry, written without its list
            yield self._at(value, *keys)
        else:
            yield from (self._at(item, *keys, place) for place, item in enumerate(self._list(value, *keys)))

    def _list(self, value: Json, *keys: str | int) -> list[Json]:
        if not isinstance(value, list) and not is_blank(value):
            raise self.refusal(f"a list is needed here, not {kind_of(value)}", *keys)
        return value or []
