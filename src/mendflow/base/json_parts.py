"""Decodes and encodes bulky JSON in many short calls, between which other threads get the interpreter lock."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec

from mendflow.base import bulky
from mendflow.base.thread_turns import give_way

WINDOW = 1 << 13  # bytes for one call. Another thread may wait for one each time that it has called the store

_DEEPEST = 250
_MOST_SEARCHED = 10_000  # entries; those of a longer list or map are taken to be of about one size
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_CLOSING = bytes.maketrans(b"[{", b"]}")
_LIST = ord("[")
_GAP = b"\0"  # stands for a struct's large field, as no JSON holds it

Decode = Callable[[bytes], Any]
Encode = Callable[[Any, int], bytes]  # takes a value, and the number of lists and maps around it


def decoded(data: bytes, decode: Decode) -> Any:
    """What `decode` gives, or raises, for the whole of `data`."""
    try:
        return _Reader(decode).read(data)
    except (ValueError, LookupError, TypeError, RecursionError):
        msgspec.json.decode(data, type=msgspec.Raw)  # names the place of a mistake, and builds nothing
    return decode(data)


def compacted(data: bytes) -> bytes:
    """This JSON without white space. It builds no value, and raises what a check of the whole would."""
    try:
        return b"".join(
            msgspec.json.format(opening + window + closing, indent=-1)[len(opening) : -len(closing) or None]
            for opening, window, closing in _Windows().of(data)
        )
    except (ValueError, LookupError, RecursionError):
        msgspec.json.decode(data, type=msgspec.Raw)
    return msgspec.json.format(data, indent=-1)


class _Windows:
    """Cuts JSON at commas, and gives what makes each window whole JSON.

    `{"a": [1, 2` and `, 3], "b": 4}` become `{"a": [1, 2, TAIL]}` and `{HEAD: [HEAD, 3], "b": 4}`.
    """

    def __init__(self) -> None:
        self.head, self.tail = os.urandom(16).hex(), os.urandom(16).hex()
        self.brackets = b""  # those that are open at the latest cut

    def of(self, data: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
        """Each window, between what opens and what closes it. Nothing closes the last."""
        start = 0
        while True:
            give_way()
            end, plain = _window(data, start)
            opening, self.brackets = self._opening(), _left_open(self.brackets, plain)
            yield opening, data[start:end], b"" if end == len(data) else self._closing()
            if (start := end) == len(data):
                return

    def _opening(self) -> bytes:
        head = b'"%b"' % self.head.encode()
        if not self.brackets:
            return b""
        return self.brackets.replace(b"{", b"{%b:" % head) + (head if self.brackets[-1] == _LIST else b"0")

    def _closing(self) -> bytes:
        value = b"" if self.brackets[-1] == _LIST else b":0"
        return b',"%b"%b%b' % (self.tail.encode(), value, self.brackets[::-1].translate(_CLOSING))


class _Reader:
    """Decodes each window, and adds it to the lists and maps that are open."""

    def __init__(self, decode: Decode) -> None:
        self._decode = decode
        self._windows = _Windows()
        self._open: list[Any] = []  # the lists and maps around the latest cut, from the outermost

    def read(self, data: bytes) -> Any:
        root = None
        for opening, window, closing in self._windows.of(data):
            part = self._decode(opening + window + closing)
            if opening:
                self._add(part)
            else:
                root = part
            self._open = self._around_tail(root) if closing else []
            bulky.hold(root, *self._open)
        return root

    def _add(self, part: Any) -> None:
        for whole in self._open:
            inner = part.pop(0 if type(whole) is list else self._windows.head)
            (whole.extend if type(whole) is list else whole.update)(part)
            part = inner

    def _around_tail(self, root: Any) -> list[Any]:
        found = [root]
        for _ in self._windows.brackets[1:]:
            whole = found[-1]
            found.append(whole[next(reversed(whole))] if type(whole) is dict else whole[-1])
        # A key that occurs twice keeps its first place, so the last entries may lead elsewhere.
        last, tail = found[-1], self._windows.tail
        if type(last) not in (list, dict) or (last.pop() if type(last) is list else last.popitem()[0]) != tail:
            raise LookupError
        return found


def _window(data: bytes, start: int) -> tuple[int, bytes]:
    """Where the next window ends, which is at a comma outside any text, and its bytes with no escaped quote."""
    size = WINDOW
    while True:
        plain = data[start : start + size]
        if b"\\" in plain:
            plain = plain.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        if start + size >= len(data):
            return len(data), plain
        cut, quotes = len(plain), plain.count(b'"')
        while (comma := plain.rfind(b",", 0, cut)) > 0:
            quotes -= plain.count(b'"', comma, cut)
            if quotes % 2 == 0:
                return start + comma, plain[:comma]
            cut, quotes = plain.rfind(b'"', 0, comma), quotes - 1
        # A long text: the window grows to its end, but not far beyond, where small values may follow.
        size = max(data.find(b'"', start + size) - start, size) + min(size, bulky.BYTES)


def _left_open(before: bytes, plain: bytes) -> bytes:
    """The brackets that are open after a window, given those that were open before it."""
    structure = plain.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = before + b"".join(structure.split(b'"')[::2])
    for _ in range(_DEEPEST):
        if (fewer := brackets.replace(b"[]", b"").replace(b"{}", b"")) == brackets:
            break
        brackets = fewer
    if len(brackets) > _DEEPEST or brackets.strip(b"[{"):
        raise ValueError
    return brackets


def encoded(value: Any, encode: Encode) -> bytes:
    """What `encode` gives for the whole value."""
    return b"".join(_parts(value, encode, 0))


def _parts(value: Any, encode: Encode, depth: int) -> Iterator[bytes]:
    give_way()
    if depth > _DEEPEST or not bulky.is_bulky(value):
        yield encode(value, depth)
    elif type(value) is list or type(value) is dict:
        brackets = encode(type(value)(), depth)
        yield brackets[:1]
        yield from islice(_entries(value, encode, depth), 1, None)
        yield brackets[1:]
    elif isinstance(value, msgspec.Struct):
        large = {name: part for name, part in msgspec.structs.asdict(value).items() if bulky.is_bulky(part)}
        first, *rest = encode(_with(value, dict.fromkeys(large, msgspec.Raw(_GAP))), depth).split(_GAP)
        yield first
        for part, after in zip(large.values(), rest, strict=True):
            yield from _parts(part, encode, 0)
            yield after
    elif type(value) is str:
        yield b'"'
        yield from (encode(value[at : at + WINDOW], depth)[1:-1] for at in range(0, len(value), WINDOW))
        yield b'"'
    else:
        yield encode(value, depth)


def _with(struct: msgspec.Struct, fields: dict[str, msgspec.Raw]) -> msgspec.Struct:
    """A copy that skips `__post_init__`, which expects the fields' own types."""
    copy = struct.__copy__()  # type: ignore[attr-defined]
    for name, part in fields.items():
        msgspec.structs.force_setattr(copy, name, part)
    return copy  # type: ignore[no-any-return]


def _entries(whole: Any, encode: Encode, depth: int) -> Iterator[bytes]:
    """The entries in batches of about a window, each after a comma."""
    kind, count = type(whole), 1
    entries = iter(whole.items() if kind is dict else whole)
    while batch := kind(islice(entries, count)):
        give_way()
        if (count > 1 and len(whole) > _MOST_SEARCHED) or not bulky.is_bulky(batch):
            yield b","
            yield (data := encode(batch, depth)[1:-1])
            count = max(1, min(count * 8, count * WINDOW // len(data)))
            continue
        for key, part in batch.items() if kind is dict else enumerate(batch):
            yield b","
            yield encode({key: 0}, depth)[1:-2] if kind is dict else b""
            yield from _parts(part, encode, depth + 1)
        count = 1
