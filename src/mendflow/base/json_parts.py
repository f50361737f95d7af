"""Decodes and encodes bulky JSON in many short calls, between which other threads get the interpreter lock."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec

from mendflow.base import bulky

WINDOW = 1 << 16  # bytes for one call

_DEEPEST = 250
_MOST_SEARCHED = 10_000  # entries; those of a longer list or map are taken to be of about one size
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_CLOSING = bytes.maketrans(b"[{", b"]}")
_LIST = ord("[")

Decode = Callable[[bytes], Any]
Encode = Callable[[Any, int], bytes]  # takes a value, and the number of lists and maps around it


def decoded(data: bytes, decode: Decode) -> Any:
    """What `decode` gives, or raises, for the whole of `data`."""
    try:
        return _Reader(decode).read(data)
    except (ValueError, LookupError, TypeError, RecursionError):
        msgspec.json.decode(data, type=msgspec.Raw)  # names the place of a mistake, and builds nothing
    return decode(data)


class _Reader:
    """Cuts JSON at commas. Each window is made whole JSON, decoded, and added to the lists and maps that are open.

    `{"a": [1, 2` and `, 3], "b": 4}` are read as `{"a": [1, 2, TAIL]}` and `{HEAD: [HEAD, 3], "b": 4}`.
    """

    def __init__(self, decode: Decode) -> None:
        self._decode = decode
        self._head, self._tail = os.urandom(16).hex(), os.urandom(16).hex()
        self._open: list[Any] = []  # the lists and maps around the latest cut, from the outermost
        self._brackets = b""  # the same, as their opening brackets

    def read(self, data: bytes) -> Any:
        start, root = 0, None
        while start < len(data):
            end, plain = _window(data, start)
            before, self._brackets = self._brackets, _left_open(self._brackets, plain)
            part = self._decode(self._opening(before) + data[start:end] + self._closing(end == len(data)))
            if start:
                self._add(part)
            else:
                root = part
            self._open = self._around_tail(root) if end < len(data) else []
            bulky.hold(root, *self._open)
            start = end
        return root

    def _opening(self, brackets: bytes) -> bytes:
        head = b'"%b"' % self._head.encode()
        if not brackets:
            return b""
        return brackets.replace(b"{", b"{%b:" % head) + (head if brackets[-1] == _LIST else b"0")

    def _closing(self, is_last: bool) -> bytes:
        if is_last:
            return b""
        value = b"" if self._brackets[-1] == _LIST else b":0"
        return b',"%b"%b%b' % (self._tail.encode(), value, self._brackets[::-1].translate(_CLOSING))

    def _add(self, part: Any) -> None:
        for whole in self._open:
            inner = part.pop(0 if type(whole) is list else self._head)
            (whole.extend if type(whole) is list else whole.update)(part)
            part = inner

    def _around_tail(self, root: Any) -> list[Any]:
        found = [root]
        for _ in self._brackets[1:]:
            whole = found[-1]
            found.append(whole[next(reversed(whole))] if type(whole) is dict else whole[-1])
        # A key that occurs twice keeps its first place, so the last entries may lead elsewhere.
        last = found[-1]
        if type(last) not in (list, dict) or (last.pop() if type(last) is list else last.popitem()[0]) != self._tail:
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
    if depth > _DEEPEST or not bulky.is_bulky(value):
        yield encode(value, depth)
    elif type(value) is list or type(value) is dict:
        brackets = encode(type(value)(), depth)
        yield brackets[:1]
        yield from islice(_entries(value, encode, depth), 1, None)
        yield brackets[1:]
    elif isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value).items()
        large = {name: msgspec.Raw(encoded(part, encode)) for name, part in fields if bulky.is_bulky(part)}
        yield encode(_with(value, large), depth)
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
