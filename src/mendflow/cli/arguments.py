"""The kinds of value that commands take."""

import os
import sys
import time
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import Any

import click
from msgspec import UNSET

from mendflow.base.values import DEEPEST, Json, read_number


class Kind(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def given(box: tuple[Json] | None, default: Json = UNSET) -> Json:
    """The value of a `JSON` argument. It comes in a box, which tells `null` from one that was left out."""
    return default if box is None else box[0]


def _json(word: str) -> tuple[Json]:
    import json

    place = "standard input" if word == "-" else word[1:] if word.startswith("@") else None
    try:
        data = os.fsencode(word) if place is None else sys.stdin.buffer.read() if word == "-" else _read(place)
        return (json.loads(data, object_pairs_hook=_without_repeats, parse_float=read_number),)
    except OSError as error:
        raise ValueError(f"{place} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{place or 'it'}, line {line}: this is not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        where = f"{place}, " if place else ""
        cause = f"{error.msg.removesuffix(' at')}{_remedy(error.doc, error.pos, typed=place is None)}"
        raise ValueError(f"{where}line {error.lineno}, column {error.colno}: this is not valid JSON: {cause}") from None
    except RecursionError:
        raise ValueError(f"{place or 'it'} is nested more than {DEEPEST} levels deep") from None


def _read(file: str) -> bytes:
    return Path(os.path.expanduser(file)).read_bytes()  # noqa: PTH111 (that one raises for an unknown user)


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    made: dict[str, Json] = {}
    for key, value in pairs:
        if made.setdefault(key, value) is not value:
            raise ValueError(f"the key {key!r} is repeated; keep one")
    return made


def _remedy(text: str, at: int, *, typed: bool) -> str:
    found = text[at : at + 1]
    if not text.strip():
        return "; it is empty"
    if typed and os.path.isfile(text):  # noqa: PTH113 (that one raises for a long name)
        return f"; to read that file, write @{text}"
    if found in ("}", "]") and text[:at].rstrip().endswith(","):
        return "; remove the comma before it"
    if found in ("/", "#"):
        return "; JSON has no comments"
    if found.isalpha() or found in ("'", "\u201c", "\u201d", "\u2018"):
        return '; put text and keys in straight double quotes, as in {"id": "A7"}'
    return f"; found {found!r}" if found else "; it ends too early"


def _duration(word: str) -> float:
    from mendflow.definition.units import duration

    return duration(word)


def _rate(word: str) -> float:
    from mendflow.definition.units import rate

    return rate(word)


def _moment(word: str) -> float:
    try:
        return datetime.fromisoformat(word.strip()).timestamp()
    except ValueError:
        try:
            return time.time() - _duration(word.strip().removesuffix("ago"))
        except ValueError:
            raise ValueError(f"{word!r} is not a time; write how long ago, as `2h`, or `2030-05-01T09:00Z`") from None


def _last_moment(word: str) -> float:
    try:
        return datetime.combine(date.fromisoformat(word.strip()), datetime.max.time()).timestamp()
    except ValueError:
        return _moment(word)


def _text(word: str) -> str:
    if not word.isprintable():
        raise ValueError(f"{word!r} is not printable text")
    return word


JSON = Kind("JSON", _json)  # also `@FILE`, or `-` for standard input
DURATION = Kind("DURATION", _duration)
RATE = Kind("RATE", _rate)
MOMENT = Kind("TIME", _moment)  # ISO 8601, local unless it has an offset; or a duration ago
LAST_MOMENT = Kind("TIME", _last_moment)  # the same, but a plain date is the end of that day
NAME = Kind("NAME", _text)  # or an id
