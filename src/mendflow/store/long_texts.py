"""Keeps the long texts in a run's records in pieces. A body has all of its records in memory, and so every version."""

from collections import ChainMap
from collections.abc import Iterable, MutableMapping
from typing import Any

from mendflow.base.long_text import LongText
from mendflow.base.values import Json, decode, encode
from mendflow.store import pieces
from mendflow.store.database import Db
from mendflow.store.packing import Cipher, Large
from mendflow.store.unpacking import Unpacker

_WIDEST = 32  # entries; the store shares those of a longer list or map whole
_DEEPEST = 4


def in_pieces(value: Json, known: dict[str, str], depth: int = 0) -> Json:
    """The value with a `LongText` for each long text, or itself if it has none. `known` has the pieces so far."""
    if type(value) is str and pieces.is_long(value, len(value)):
        return LongText(known.setdefault(piece, piece) for _, piece in pieces.slices(value))
    if type(value) not in (dict, list) or len(value) > _WIDEST or depth == _DEEPEST:
        return value
    old = list(value.values() if type(value) is dict else value)
    new = [in_pieces(part, known, depth + 1) for part in old]
    if all(one is other for one, other in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if type(value) is dict else new


class PiecemealUnpacker(Unpacker):
    """Leaves the long texts in records of these `kinds` in their pieces. No other reader gets such a value."""

    def __init__(self, cipher: Cipher, db: Db, shared: MutableMapping[str, Large], kinds: tuple[type, ...]) -> None:
        super().__init__(cipher, db, ChainMap({}, shared))
        self._public, self._kinds = shared, kinds
        self._texts = 0

    def _text(self, slices: Iterable[str]) -> Json:
        self._texts += 1
        return LongText(slices)

    def _part(self, hash: str) -> Json:
        is_new, before = hash not in self._shared, self._texts
        value = super()._part(hash)
        if is_new and self._texts == before:
            self._public[hash] = self._shared[hash]
        return value

    def _fill(self, record: Any, hashes: Json) -> None:
        super()._fill(record, hashes)
        if self._texts and type(record) not in self._kinds:
            record.value = decode(encode(record.value))
