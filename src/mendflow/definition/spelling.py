"""Wording that several kinds of message share."""

from collections.abc import Collection, Iterable
from itertools import islice

from mendflow.base.values import Json, LongNumber

_MOST_COMPARED = 2000


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_lower_case = {choice[:100].lower(): choice for choice in islice(choices, _MOST_COMPARED)}
    found = get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[found[0]] if found else None


def suggest(word: str, choices: Collection[str], intro: str = "choose from") -> str:
    """The end of a message: the nearest choice, or else some of them."""
    if match := nearest(word, choices):
        return f"; did you mean {quoted(match)}?"
    return f"; {intro} {listed(choices)}" if choices else ""


def listed(words: Collection[str], most: int = 24) -> str:
    shown = ", ".join(map(quoted, islice(words, most)))
    return f"{shown} and {len(words) - most:,} more" if len(words) > most else shown


def quoted(text: str, most: int = 120) -> str:
    return f"`{text[:most]}…`" if len(text) > most else f"`{text}`"


def kind_of(value: Json) -> str:
    kinds = {type(None): "null", bool: "a boolean", str: "text", list: "a list", int: "a number", float: "a number"}
    return "a number" if type(value) is LongNumber else kinds.get(type(value), "a map")
