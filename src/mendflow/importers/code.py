"""Builds Mendflow expressions. In a draft a `str` is always literal text; only a `Code` is ever evaluated."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from mendflow.base.values import Json
from mendflow.definition.expressions.runtime import as_text
from mendflow.definition.expressions.syntax import MOST_LENGTH

# How tightly each form binds, as in Jinja.
CHOICE, OR, AND, NOT, COMPARISON, SUM, JOIN, PRODUCT, POWER, FILTER, ATOM = range(11)
_BINDING = {"or": OR, "and": AND, "+": SUM, "-": SUM, "~": JOIN, "*": PRODUCT, "/": PRODUCT, "%": PRODUCT, "**": POWER}
_KINDS = {OR: "bool", AND: "bool", COMPARISON: "bool", JOIN: "text"}
_OPPOSITES = {"==": "!=", "!=": "==", "in": "not in", "not in": "in"}
_RESULTS = {
    name: kind
    for kind, names in {
        "text": "string lower upper trim capitalize title replace regex_replace join format format_date tojson hash "
        "urlencode urldecode b64encode b64decode striptags escape html_to_text",
        "number": "number int float length round ceil floor abs sum timestamp index_of",
        "bool": "bool",
    }.items()
    for name in names.split()
}
VARIES: Any = object()

# Stands in a file's text where a credential was. No file can hold these characters, so none can forge it.
SECRET = re.compile("\ud800(\\w+)\ud801")


def secret_mark(name: str) -> str:
    return f"\ud800{name}\ud801"


class Unconvertible(Exception):
    """Says why there is no equivalent, so that a placeholder takes its place."""


@dataclass(slots=True, frozen=True)
class Code:
    text: str
    binding: int = ATOM
    kind: str | None = None  # "text", "number", "bool", "numbers" or "setting", where that is certain
    constant: Json = VARIES
    may_be_missing: bool = False
    opposite: "Code | None" = None  # a tidier way to say `not` this
    origin: tuple[object, ...] = field(default=(), repr=False, compare=False)  # its operator or filter, then operands

    def __post_init__(self) -> None:
        if len(self.text) > MOST_LENGTH - 100:
            raise Unconvertible(f"it would be longer than {MOST_LENGTH:,} characters")

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    def at(self, *keys: "Key") -> "Code":
        if not keys:
            return self
        plain = re.compile(r"[A-Za-z_]\w*", re.ASCII).fullmatch
        path = "".join(f".{key}" if isinstance(key, str) and plain(key) else f"[{code(key).text}]" for key in keys)
        return Code(self.within(ATOM) + path, may_be_missing=True)

    def cut(self, start: object = None, stop: object = None) -> "Code":
        bounds = ":".join("" if bound is None else code(bound).within(SUM) for bound in (start, stop))
        return Code(f"{self.within(ATOM)}[{bounds}]", kind=self.kind)

    def pipe(self, name: str, *arguments: object, **keywords: object) -> "Code":
        text = f"{self.within(FILTER)} | {name}{_arguments(arguments, keywords)}"
        return Code(text, FILTER, _RESULTS.get(name), origin=(name, self, *arguments, *keywords.values()))

    def passes(self, test: str, *arguments: object) -> "Code":
        return Code(f"{self.within(FILTER)} is {test}{_arguments(arguments, {})}", COMPARISON, "bool")

    def op(self, symbol: str, other: object) -> "Code":
        binding = _BINDING.get(symbol, COMPARISON)
        left = self.within(binding + (binding == COMPARISON))
        right = code(other).within(binding + 1)
        opposite = Code(f"{left} {_OPPOSITES[symbol]} {right}", binding, "bool") if symbol in _OPPOSITES else None
        kind, origin = _KINDS.get(binding, "number"), (symbol, self, code(other))
        return Code(f"{left} {symbol} {right}", binding, kind, opposite=opposite, origin=origin)

    def negated(self) -> "Code":
        opposite = self.opposite or Code(f"not {self.within(FILTER)}", NOT, "bool")
        return replace(opposite, opposite=self if self.kind == "bool" else None)

    def choose(self, yes: object, no: object) -> "Code":
        first, second = code(yes), code(no)
        text = f"{first.within(SUM)} if {self.within(OR)} else {second.text}"
        return Code(text, CHOICE, first.kind if first.kind == second.kind else None, origin=("if", self, first, second))

    def unguarded(self) -> "Code":
        """The value before it was made into text, or into empty text where it is missing."""
        match self.origin:
            case ("if_empty" | "string", Code() as subject):
                return subject.unguarded()
        return self

    def as_text(self) -> "Code":
        if self.constant is not VARIES:
            return code(as_text(self.constant))
        return self if self.kind == "text" else self.pipe("string")

    def as_number(self) -> "Code":
        if isinstance(self.constant, str) and re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]{1,30})?", self.constant.strip()):
            return code(float(self.constant) if "." in self.constant else int(self.constant))
        return self if self.kind == "number" else self.pipe("number")

    def as_bool(self) -> "Code":
        if isinstance(self.constant, str) and self.constant.lower() in ("true", "false"):
            return code(self.constant.lower() == "true")
        return self if self.kind == "bool" else self.pipe("bool")

    def plus(self, other: "Code") -> "Code":
        """Adds numbers, and joins if either is text."""
        if "text" in (self.kind, other.kind):
            return self.op("~", other)
        return self.op("+", other) if self.kind == other.kind == "number" else self.pipe("plus", other)

    def remainder(self, divisor: "Code") -> "Code":
        """In Java and JavaScript it has the sign of the dividend, where `%` here has that of the divisor."""
        size = self.pipe("abs").op("%", divisor.pipe("abs"))
        return self.op("<", 0).choose(code(0).op("-", size), size)

    def of_kind(self, kind: str | None) -> "Code":
        return replace(self, kind=kind)

    def written_out(self) -> str:
        """The text of a constant, for an argument that has to be translated."""
        if not isinstance(self.constant, str):
            raise Unconvertible("its argument is computed")
        return self.constant


Key: TypeAlias = str | int | Code


@dataclass(slots=True, frozen=True)
class Text:
    """Literal text with expressions in it."""

    parts: tuple[str | Code, ...]


def text_of(parts: Iterable[str | Code]) -> str | Text:
    merged: list[list[str] | Code] = []
    for part in parts:
        piece = part.constant if isinstance(part, Code) and isinstance(part.constant, str) else part
        if isinstance(piece, Code):
            merged.append(piece)
        elif merged and isinstance(merged[-1], list):
            merged[-1].append(piece)
        elif piece:
            merged.append([piece])
    whole = tuple(each if isinstance(each, Code) else "".join(each) for each in merged)
    return Text(whole) if any(isinstance(each, Code) for each in whole) else "".join(map(str, whole))


def pieces(value: str | Text | Code) -> Iterator[str | Code]:
    """The literal parts and the expressions, secrets among them."""
    for part in value.parts if isinstance(value, Text) else (value,):
        if isinstance(part, Code):
            yield part
            continue
        for place, piece in enumerate(SECRET.split(part)):
            if piece:
                yield Code(f"secrets.{piece}", kind="text") if place % 2 else piece


def code(value: object) -> Code:
    """The expression that gives any value of a draft."""
    if isinstance(value, Code):
        return value
    if isinstance(value, Text) or (isinstance(value, str) and SECRET.search(value)):
        first, *rest = map(code, pieces(value))
        return chain("~", [first, *rest]) if rest else first.as_text()
    if isinstance(value, str):
        return Code(_quoted(value), kind="text", constant=value)
    if isinstance(value, list | tuple):
        return Code(f"[{', '.join(code(item).text for item in value)}]")
    if isinstance(value, dict):
        return Code("{" + ", ".join(f"{code(key).within(SUM)}: {code(item).text}" for key, item in value.items()) + "}")
    kind = None if value is None else "bool" if isinstance(value, bool) else "number"
    return Code(text := json.dumps(value), POWER if text.startswith("-") else ATOM, kind, value)


def call(function: str, *arguments: object) -> Code:
    return Code(function + (_arguments(arguments, {}) or "()"))


def chain(symbol: str, operands: Iterable[Code]) -> Code:
    """`and` of nothing is true, and `or` of nothing is false."""
    first, *rest = list(operands) or [code(symbol == "and")]
    for operand in rest:
        first = first.op(symbol, operand)
    return first


def first_set(candidates: Iterable[Code]) -> Code:
    """The first that is not null."""
    *earlier, result = candidates
    for candidate in reversed(earlier):
        result = candidate.passes("not null").choose(candidate, result)
    return result


def _arguments(arguments: Iterable[object], keywords: dict[str, object]) -> str:
    given = [code(each).text for each in arguments] + [f"{key}={code(each).text}" for key, each in keywords.items()]
    return f"({', '.join(given)})" if given else ""


def _quoted(text: str) -> str:
    """A condition has no braces around it, so a brace that could open an expression is spelt as an escape."""
    body = json.dumps(text, ensure_ascii=False)[1:-1].replace('\\"', '"').replace("'", "\\'")
    return "'" + re.sub(r"(?<=[{$])\{", r"\\x7b", body) + "'"
