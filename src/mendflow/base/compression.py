"""Undoes the `Content-Encoding` of a request or a reply."""

import zlib

CODINGS = ("gzip", "x-gzip", "deflate")

_MOST_MEMBERS = 10_000
_SLICE = 65_536  # at a member's end, zlib copies the rest of what it was given


class TooLarge(ValueError):
    """The data passes a limit once it is decompressed."""


class TooManyMembers(ValueError):
    """The data is joined from more compressed streams than are worth reading."""


def decompress(data: bytes, coding: str, limit: int) -> bytes:
    """Decompresses the data, or raises `ValueError`. Raises `TooLarge` as soon as the output passes `limit` bytes."""
    # Some send deflate without its header, whose first four bits are an 8.
    bare = coding == "deflate" and data[:1] != b"\x1f" and int.from_bytes(data[:1]) & 0x0F != 8
    pieces: list[bytes] = []
    left, at = limit, 0
    for _ in range(_MOST_MEMBERS):
        if at == len(data):
            return b"".join(pieces)
        stream = zlib.decompressobj(-zlib.MAX_WBITS if bare else zlib.MAX_WBITS | 32)  # 32: with either header
        while not stream.eof:
            if not (given := data[at : at + _SLICE]):
                raise ValueError("it is cut off")
            try:
                pieces.append(stream.decompress(given, left + 1))
            except zlib.error as error:
                raise ValueError(str(error)) from None
            if (left := left - len(pieces[-1])) < 0:
                raise TooLarge(f"over the limit of {limit:,} bytes (limits.payload)")
            at += len(given) - len(stream.unused_data)
    raise TooManyMembers(f"it has {_MOST_MEMBERS:,} members or more")
