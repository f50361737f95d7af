"""Remembers the files that passed their own checks, so that an unchanged one is not read and checked again."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mendflow.base.values import decoder, encode
from mendflow.definition.compile import fingerprint
from mendflow.definition.documents import Document


class Entry(msgspec.Struct):
    document: Document
    warnings: list[tuple[int | None, str]]


class Passed(NamedTuple):
    entry: Entry
    compiled: Any
    under: object  # the content of the settings file that it was compiled with


_decode_entry: Callable[[msgspec.Raw], Entry] = decoder(Entry).decode


class Memory:
    """What passed in a process's last load of a project, by file name and content. Threads may share it."""

    def __init__(self) -> None:
        self.passed: dict[str, Passed] = {}  # replaced whole, never changed
        self.in_python: dict[str, str] = {}  # the file of each workflow in Python, for when it no longer imports


class Cache:
    """Without a file it remembers nothing, and without `cacheable` it only reads."""

    def __init__(self, file: Path | None = None, cacheable: Callable[[bytes], bool] | None = None) -> None:
        self.file = file
        self.cacheable = cacheable
        self.old: dict[str, msgspec.Raw] = {}
        self.new: dict[str, Entry | msgspec.Raw] = {}
        self.stale = False
        if file is not None and file.exists():
            self.stale = True
            with suppress(OSError, ValueError, RecursionError):
                seal, _, body = file.read_bytes().removeprefix(b"[").removesuffix(b"]").partition(b",")
                if seal == _seal(body):
                    self.old, self.stale = msgspec.json.decode(body, type=dict[str, msgspec.Raw]), False

    def get(self, key: str) -> Entry | None:
        with suppress(KeyError, ValueError, RecursionError):
            return _decode_entry(self.old[key])
        return None

    def keep(self, key: str, entry: Entry) -> None:
        if self.file is not None and self.cacheable is not None and self.cacheable(encode(entry.document.value)):
            self.new[key] = self.old.get(key, entry)

    def save(self) -> None:
        if self.file is None or self.cacheable is None or (self.new.keys() == self.old.keys() and not self.stale):
            return
        body = encode(self.new)
        draft = self.file.with_suffix(f".{os.urandom(6).hex()}.tmp")
        with suppress(OSError):
            try:
                draft.touch(mode=0o600)
                draft.write_bytes(b"[%b,%b]" % (_seal(body), body))
                draft.replace(self.file)
            finally:
                draft.unlink(missing_ok=True)


def _seal(body: bytes) -> bytes:
    """Breaks if the entries are damaged, or were made under other rules."""
    return encode(fingerprint(_rules() + body))


@cache
def _rules() -> bytes:
    return b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
