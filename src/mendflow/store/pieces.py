"""Cuts a long list, map or text into pieces, so that a longer version of it has most of the same pieces.

A piece holds a power of 8 of entries or characters, the longest first: 83 entries are cut as 64, 8, 8, 1, 1, 1. A value
that grows is therefore stored about once for each power, and any version is read from a few dozen blobs, with no chain.
A piece is cut again if its entries are long, which finds the list inside a model.

The pieces are listed in an index, `[EMPTY, PARTS]`. `EMPTY` is `[]`, `{}` or `""`, and each part is one of:

- `["inline", SLICE]` for a few short entries;
- `["slice", HASH]` for a blob with some entries;
- `["entry", HASH, KEY]` for a blob with one entry's value, where `KEY` is its key or its place.

An index is a blob too. Its hash ends in `+` and the size of the value that it stands for.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from mendflow.base.long_text import LongText
from mendflow.base.values import Json

_LONG = 16_384  # bytes; a shorter value is not worth the rows
_SMALLEST = 512  # bytes of a piece that has a blob
_FACTOR = 8
_MOST_ENTRIES = _FACTOR**5  # of one piece, as copying a slice holds the interpreter lock
_MOST_CHARACTERS = _FACTOR**6  # of one piece, as SQLite copies a blob several times on the event loop
_FEW = 32  # so many entries are each a piece, as each of them may grow
_DEEPEST = 6  # each level encodes the value once more


def is_long(value: object, size: int) -> bool:
    """Whether a value with this many bytes of JSON is stored in pieces."""
    return size > _LONG and type(value) in (list, dict, str, LongText)


def index_suffix(size: int) -> str:
    """What follows the hash of the index of a value with this many bytes of JSON."""
    return f"+{size}"


def indexed_size(hash: str) -> int:
    """The size of the value if this is the hash of an index, and otherwise 0."""
    return int(hash.partition("+")[2] or 0)


def uncut(value: Json) -> Json:
    """An index that holds the whole value itself."""
    return ["" if type(value) is LongText else type(value)(), [["inline", value]]]


def hashes_in(index: Json) -> list[str]:
    """The blobs that an index names."""
    return [part[1] for part in index[1] if part[0] != "inline"]


def join(index: Json, piece: Callable[[str], Json], text: Callable[[list[str]], Json] = "".join) -> Json:
    """The value that an index stands for. `piece` gives the value of a hash, and `text` joins a text."""
    whole = type(index[0])
    parts: list[Json] = []
    for form, content, *key in index[1]:
        found = content if form == "inline" else piece(content)
        parts.append(found if form != "entry" else {key[0]: found} if whole is dict else [found])
    if whole is str:
        return text(parts)
    joined = whole()
    for each in parts:
        (joined.update if whole is dict else joined.extend)(each)
    return joined


class Cutter:
    """Cuts one value. `keep` stores a blob's JSON under its hash and a suffix, and returns both.

    Entries that equal a piece in `earlier` are replaced by that piece's, in place. A run that keeps every version of a
    list in memory then holds its entries only a few times.
    """

    def __init__(
        self, keep: Callable[[bytes, str], str], earlier: Mapping[str, Json], encode: Callable[[Json], bytes]
    ) -> None:
        self.pieces: dict[str, Json] = {}  # by hash
        self._keep, self._earlier, self._encode = keep, earlier, encode

    def index(self, value: Json, depth: int = 1) -> Json:
        """Stores the pieces of the value, and returns its index."""
        value = str(value) if type(value) is LongText else value
        return [type(value)(), [self._part(value, start, cut, depth) for start, cut in slices(value)]]

    def _part(self, whole: Json, start: int, cut: Json, depth: int) -> Json:
        encode = self._encode
        key = next(iter(cut)) if type(cut) is dict else start
        is_entry = len(cut) == 1 and type(key) is (str if type(cut) is dict else int) and type(cut) is not str
        if len(data := encode(whole[key] if is_entry else cut)) < _SMALLEST:
            return ["inline", cut]
        if len(cut) > 1 and is_long(cut, len(data) // len(cut)):  # such as every version of a transcript
            return ["slice", self._keep(encode(self.index(cut, depth)), index_suffix(len(data)))]
        if not is_entry:
            hash = self._keep(data, "")
            if type(cut) is list:
                whole[start : start + len(cut)] = self._shared(hash, cut)
            elif type(cut) is dict:
                whole.update(zip(cut, self._shared(hash, cut).values(), strict=True))
            return ["slice", hash]
        if depth < _DEEPEST and is_long(whole[key], len(data)):
            hash = self._keep(encode(self.index(whole[key], depth + 1)), index_suffix(len(data)))
        else:
            hash = self._keep(data, "")
            whole[key] = self._shared(hash, whole[key])
        return ["entry", hash, key]

    def _shared(self, hash: str, piece: Json) -> Json:
        if hash in self.pieces:  # two places in one value must not become one object
            return piece
        earlier = self._earlier.get(hash)
        return self.pieces.setdefault(hash, earlier if type(earlier) is type(piece) else piece)


def slices(value: Json) -> Iterator[tuple[int, Json]]:
    """Each slice with its start."""
    start, length = 0, 1
    while len(value) > _FEW and length * _FACTOR < len(value):
        length *= _FACTOR
    length = min(length, _MOST_CHARACTERS if type(value) is str else _MOST_ENTRIES)
    entries = iter(value.items()) if type(value) is dict else None
    while start < len(value):
        while start + length > len(value):
            length //= _FACTOR
        yield start, dict(islice(entries, length)) if entries else value[start : start + length]
        start += length
