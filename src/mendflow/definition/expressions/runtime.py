"""What every part of an expression shares: reading a field, writing text, and the budget."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import msgspec

from mendflow.base.json_forms import SECRET
from mendflow.base.values import Json, encode
from mendflow.definition.spelling import kind_of, quoted, suggest

Bindings: TypeAlias = Mapping[str, Any]
Render: TypeAlias = Callable[[Bindings], Json]

MOST_CHARACTERS = 64_000_000
MOST_ITEMS = 1_000_000
MOST_BITS = 4096
ITEM_COST = 10  # a character costs 1
CALL_COST = 100
_FUEL = 400_000_000
_MOST_SECONDS = 2


class Missing(Exception):
    """A field is not there. Guards catch this, so the message is worked out only when someone reads it."""

    def __init__(self, label: str, owner: Json, key: Json) -> None:
        self.label, self.owner, self.key = label, owner, key

    def __str__(self) -> str:
        key = quoted(as_text(self.key))
        if not self.label:
            return f"{key} is not set here"
        if self.label == "secrets":
            return (
                f"the secret {key} is not set; run `mendflow secrets set {self.key}`, or set MENDFLOW_SECRET_{self.key}"
            )
        if isinstance(self.owner, dict):
            instead = suggest(as_text(self.key), self.owner, "it has") or "; it is empty"
            return f"{quoted(self.label)} has no field {key}{instead}"
        if isinstance(self.owner, list) and isinstance(self.key, int):
            return f"{quoted(self.label)} has no item {key}; its length is {len(self.owner):,}"
        return f"{quoted(self.label)} is {kind_of(self.owner)}, so it has no field {key}"


class Budget(msgspec.Struct, gc=False):
    """The work that one evaluation may still do. Fuel gives the same verdict each time; the clock is a backstop."""

    spent: int = 0
    checkpoint: int = 100_000
    deadline: float = 0

    def spend(self, fuel: int) -> None:
        self.spent += fuel
        if self.spent > self.checkpoint:
            self.checkpoint = self.spent + 10_000
            self.deadline = self.deadline or time.thread_time() + _MOST_SECONDS
            if self.spent > _FUEL or time.thread_time() > self.deadline:
                raise ValueError("it is over an expression's budget of work; do this in a Python action")

    def handle(self, value: Json) -> Json:
        """Pays for going through a value once."""
        if isinstance(value, str):
            self.spend(len(value))
        elif isinstance(value, list | dict):
            self.spend(len(value) * ITEM_COST)
        return value

    def copies(self, value: Json, count: int) -> None:
        """Pays for holding a value many times, which is free until someone writes it out."""
        characters = len(encode(value)) * max(count, 0)
        fits(characters)
        self.spend(characters)


def fits(characters: int = 0, items: int = 0) -> None:
    """Refuses a result before it is made."""
    if characters > MOST_CHARACTERS:
        raise ValueError(f"the result is over an expression's budget: the limit is {MOST_CHARACTERS:,} characters")
    if items > MOST_ITEMS:
        raise ValueError(f"the result is over an expression's budget: the limit is {MOST_ITEMS:,} items")


def finite(value: Json) -> Json:
    if isinstance(value, int):
        if value.bit_length() > MOST_BITS:
            raise OverflowError
    elif isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("the result is not a finite number")
    return value


def field(owner: Json, key: Json, label: str) -> Json:
    if isinstance(owner, dict) or label == "secrets":
        if (name := key if type(key) is str else as_text(key)) in owner:
            return owner[name]
    elif isinstance(owner, list | str) and type(key) is int and -len(owner) <= key < len(owner):
        return owner[key]
    raise Missing(label, owner, key)


def lookup(names: Bindings, name: str) -> Json:
    try:
        return names[name]
    except KeyError:
        raise Missing("", None, name) from None


def as_text(value: Json) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        if isinstance(value, dict) and SECRET in value:
            raise ValueError(
                f"it is a secret, and as text it would not stay hidden; pass it whole, or add `['{SECRET}']`"
            )
        return msgspec.json.format(encode(value), indent=0).decode()
    return encode(value).decode()


def joined(values: Iterable[Json], separator: str = "") -> str:
    texts, length = [], 0
    for value in values:
        texts.append(text := as_text(value))
        length += len(text) + len(separator)
        if length > MOST_CHARACTERS:
            fits(length)
    return separator.join(texts)


def expect(value: Json, wanted: str) -> Json:
    if kind_of(value) != wanted:
        raise ValueError(f"it needs {wanted}, not {kind_of(value)}")
    return value
