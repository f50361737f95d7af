"""Filters and tests for text: case, cutting, encodings and regular expressions."""

import base64
import hashlib
import html
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec
from jinja2.filters import do_filesizeformat, do_title

from mendflow.base.values import Json, decode, encode
from mendflow.definition.expressions.runtime import CALL_COST, Budget, as_text, expect, fits, joined
from mendflow.definition.spelling import kind_of, quoted


def _replace(value: Json, old: Json, new: Json, count: int = -1) -> str:
    value, old, new = as_text(value), as_text(old), as_text(new)
    fits(len(value) + (value.count(old) if count < 0 else min(count, len(value) + 1)) * (len(new) - len(old)))
    return str(value.replace(old, new, count))


def _split(value: Json, separator: str | None = None, maxsplit: int = -1) -> list[str]:
    parts: list[str] = expect(value, "text").split(separator, maxsplit if 0 <= maxsplit < 10**6 else 10**6)
    fits(items=len(parts))
    return parts


def _slow(convert: Callable[[Json], str]) -> Callable[[Budget, Json], str]:
    """For a library function that loops over characters in Python, and so is paid for in advance."""

    def paid(budget: Budget, value: Json) -> str:
        budget.spend(len(as_text(value)) * CALL_COST // 4)
        return convert(value)

    return paid


def _lines(value: Json) -> list[str]:
    lines = _split(expect(value, "text").replace("\r\n", "\n"), "\n")
    return lines if lines[-1] else lines[:-1]


def _truncate(value: Json, length: int = 255, killwords: bool = False, end: str = "...", leeway: int = 5) -> str:
    text = as_text(value)
    if len(text) <= length + leeway:
        return text
    kept = text[: max(length - len(end), 0)]
    return (kept if killwords else kept.rsplit(" ", 1)[0]) + end


def _indent(value: Json, width: int | str = 4, first: bool = False, blank: bool = False) -> str:
    margin = width if isinstance(width, str) else _padded(str.ljust)("", width)
    lines = enumerate(_split(as_text(value), "\n"))
    return joined((margin + line if (line or blank) and (index or first) else line for index, line in lines), "\n")


def _padded(pad: Callable[[str, int], str]) -> Callable[..., str]:
    def padded(value: Json, width: int = 80) -> str:
        fits(width)
        return pad(as_text(value), width)

    return padded


def _format(value: Json, *arguments: Json, **keywords: Json) -> str:
    """Python's `%`, once it is certain that the result is not too large."""
    pattern = expect(value, "text")
    given = {
        key: item if kind_of(item) == "a number" else as_text(item)
        for key, item in (keywords.items() or enumerate(arguments))
    }
    longest = max((len(as_text(item)) for item in given.values()), default=0)
    length = len(pattern) + pattern.count("%") * (longest + 400)
    fits(length)
    for name, widths in re.findall(r"%(?:%|(\([^()]*\)|\()?([-+ #\d.*]*))", pattern):
        if "*" in widths or name == "(":
            raise ValueError("write widths as numbers, and names without brackets in them")
        fits(length := length + sum(map(int, re.findall(r"\d+", widths))))
    return str(pattern % (given if keywords else tuple(given.values()))).encode().decode()  # `%c` can make a surrogate


def _to_json(budget: Budget, value: Json, indent: int | None = None) -> str:
    width = max(0, min(indent or 0, 16))
    level, depth, margins = [value], 0, 0
    while width and level:  # the margins of deep data can be far larger than the data
        budget.spend(len(level) * CALL_COST // 4)
        fits(margins := margins + len(level) * depth * width)
        holders = (part.values() if isinstance(part, dict) else part for part in level if isinstance(part, dict | list))
        level, depth = list(chain.from_iterable(holders)), depth + 1
    return msgspec.json.format(encode(value), indent=width).decode()


def _urlencode(value: Json) -> str:
    if not isinstance(value, dict | list):
        return quote(as_text(value), safe="")
    pairs = value.items() if isinstance(value, dict) else value
    return joined(
        (
            urlencode({as_text(key): as_text(part)})
            for key, item in pairs
            for part in (item if isinstance(item, list) else [item])
        ),
        "&",
    )


def _from_base64(value: Json) -> str:
    """Takes both alphabets, with or without padding and line breaks."""
    digits = re.sub(r"\s", "", expect(value, "text")).rstrip("=")
    return base64.b64decode(digits + "=" * (-len(digits) % 4), altchars=b"-_", validate=True).decode()


def _hash(value: Json, algorithm: str = "sha256") -> str:
    if algorithm not in ("md5", "sha1", "sha256", "sha512"):
        raise ValueError("the algorithm is `md5`, `sha1`, `sha256` or `sha512`")
    return hashlib.new(algorithm, as_text(value).encode()).hexdigest()


@lru_cache(maxsize=64)
def compiled_pattern(pattern: str) -> Any:
    """RE2 never backtracks, so no pattern and no text can make one search slow."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    options.max_mem = 1 << 20
    try:
        return re2.compile(expect(pattern, "text"), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"{quoted(pattern)} is not an RE2 regular expression: {reason}") from None


def _matches(budget: Budget, value: Json, pattern: str) -> Iterator[Any]:
    regex = compiled_pattern(pattern)
    budget.spend(len(expect(value, "text")) * (1 + regex.programsize // 16))
    for match in regex.finditer(value):
        budget.spend(10 * CALL_COST)
        yield match


def _captured(match: Any) -> Json:
    groups = list(match.groups()) or [match.group()]
    return groups[0] if len(groups) == 1 else groups


def _regex_replace(budget: Budget, value: Json, pattern: str, replacement: str = "", count: int = 0) -> str:
    def pieces() -> Iterator[str]:
        done = 0
        for match in islice(_matches(budget, value, pattern), count or None):
            fits(replacement.count("\\") * len(match.group()))
            yield from (value[done : match.start()], match.expand(replacement))
            done = match.end()
        yield value[done:]

    expect(replacement, "text")
    return joined(pieces())


def _regex_split(budget: Budget, value: Json, pattern: str) -> list[str]:
    edges = [0, *(edge for match in _matches(budget, value, pattern) for edge in match.span()), len(value)]
    return [value[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


FILTERS: dict[str, Callable[..., Json]] = {
    "string": as_text,
    "upper": lambda value: as_text(value).upper(),
    "lower": lambda value: as_text(value).lower(),
    "capitalize": lambda value: as_text(value).capitalize(),
    "title": _slow(lambda value: do_title(as_text(value))),
    "trim": lambda value, chars=None: as_text(value).strip(chars and "".join(set(chars))),
    "replace": _replace,
    "split": _split,
    "lines": _lines,
    "wordcount": lambda value: len(_split(as_text(value))),
    "truncate": _truncate,
    "indent": _indent,
    "center": _padded(str.center),
    "zfill": _padded(str.zfill),
    "format": _format,
    "filesizeformat": lambda value, binary=False: do_filesizeformat(value, binary),
    "escape e": lambda value: html.escape(as_text(value)),
    "striptags": _slow(lambda value: " ".join(html.unescape(re.sub(r"<[^<>]*+>", "", as_text(value))).split())),
    "tojson to_json": _to_json,
    "fromjson from_json": lambda value: decode(expect(value, "text")),
    "urlencode": _slow(_urlencode),
    "urldecode": _slow(lambda value: unquote(expect(value, "text"))),
    "b64encode": lambda value: base64.b64encode(as_text(value).encode()).decode(),
    "b64decode": _from_base64,
    "hash": _hash,
    "regex_search": lambda budget, value, pattern: next(map(_captured, _matches(budget, value, pattern)), None),
    "regex_findall": lambda budget, value, pattern: list(map(_captured, _matches(budget, value, pattern))),
    "regex_replace": _regex_replace,
    "regex_split": _regex_split,
}

TESTS: dict[str, Callable[..., Json]] = {
    "lower": lambda value: as_text(value).islower(),
    "upper": lambda value: as_text(value).isupper(),
    "startingwith startswith": lambda value, prefix: expect(value, "text").startswith(prefix),
    "endingwith endswith": lambda value, suffix: expect(value, "text").endswith(suffix),
    "matching": lambda budget, value, pattern: any(True for _ in _matches(budget, value, pattern)),
}
