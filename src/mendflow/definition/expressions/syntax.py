"""Finds the expressions in a text, and compiles each: a plain path by itself, all others through Jinja's parser."""

import re
from collections.abc import Collection
from functools import lru_cache

from mendflow.base.values import Json
from mendflow.definition.expressions.expression import LITERALS, STRING, Expression, Malformed
from mendflow.definition.expressions.runtime import Bindings, Render, field, lookup
from mendflow.definition.spelling import quoted

MOST_LENGTH = 10_000

_KEY = r"""\.([^\W\d]\w*+)|\.([0-9]{1,9})\b|\[(-?[0-9]{1,9})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]"""
# The keys repeat with `*`: `*+` around a capturing group raises SystemError in early releases of Python 3.11.
_PATH = rf"([^\W\d][\w-]*+)((?:{_KEY})*)"
_path = re.compile(_PATH)
_opening = re.compile(rf"\{{\{{|\$\{{ *{_PATH} *\}}")
_token = re.compile(rf"{STRING}|[{{}}]", re.DOTALL)


def split(text: str, ids: Collection[str]) -> list[str | Expression]:
    """The text's literal parts and expressions, in order. `ids` are the steps and triggers that `${...}` may name."""
    parts: list[str | Expression] = []
    done = position = 0
    while found := _opening.search(text, position):
        position = found.end()
        before = text[done : found.start()] if found[0] == "{{" or found[1] in ids else None
        if before is None:
            continue
        if found[0] == "{{":
            end = _closing(text, position)
            inside, position = text[position:end], end + 2
            if re.match(r"-\s", inside):
                inside, before = inside[1:], before.rstrip()
            if inside.endswith("-"):
                inside, position = inside[:-1], len(text) - len(text[position:].lstrip())
        else:
            inside = found[1] + found[2]
        parts += [before, parse(inside, ids)]
        done = position
    return [part for part in (*parts, text[done:]) if part]


def _closing(text: str, start: int) -> int:
    depth = 0
    for token in _token.finditer(text, start, start + 2 * MOST_LENGTH):
        if token[0] == "}" and depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += (token[0] == "{") - (token[0] == "}")
    if len(text) - start > 2 * MOST_LENGTH and "}}" in text[start:]:
        raise _too_long(text[start:])
    raise Malformed(
        f"the expression {quoted(text[start - 2 :], 40)} is not closed; end it with `}}}}`, "
        "or write `{{ '{{' }}` for the braces themselves"
    )


def _too_long(text: str) -> Malformed:
    return Malformed(f"the expression {quoted(text, 40)} is over the limit of {MOST_LENGTH:,} characters; split it")


def parse(text: str, ids: Collection[str]) -> Expression:
    text = text.strip().removeprefix("@").strip()
    if len(text) > MOST_LENGTH:
        raise _too_long(text)
    hyphenated = (word for word in re.findall(r"\b\w++-[\w-]*", text) if word in ids) if "-" in text else ()
    return _compile(text, frozenset(hyphenated))


@lru_cache(maxsize=4096)
def _compile(text: str, hyphenated: frozenset[str]) -> Expression:
    if text in LITERALS:
        return Expression(text, frozenset(), lambda _: LITERALS[text])
    if (path := _path.fullmatch(text)) and ("-" not in path[1] or path[1] in hyphenated) and _is_ordinary(text):
        head = path[1]
        if head not in ("now", "uuid", "not", *LITERALS) and text != "secrets":
            return Expression(text, frozenset([head]), _follow(head, path[2]))
    from mendflow.definition.expressions.evaluator import compile_expression

    return compile_expression(text, hyphenated)


def _is_ordinary(path: str) -> bool:
    """False where Jinja has rules of its own: for leading zeros, line breaks, and characters such as `²` in a name."""
    if not path.isascii() and not all(f"_{word}".isidentifier() for word in re.findall(r"\w+", path)):
        return False
    return not re.search(r"[.\[-]0[0-9]|\r", path)


def _follow(head: str, rest: str) -> Render:
    found = list(re.finditer(_KEY, rest))
    keys = [int(key[2] or key[3]) if key.lastindex in (2, 3) else key[key.lastindex or 0] for key in found]

    def carefully(names: Bindings) -> Json:
        value = lookup(names, head)
        for key, place in zip(keys, found, strict=True):
            value = field(value, key, head + rest[: place.start()])
        return value

    def quickly(names: Bindings) -> Json:
        try:
            value = names[head]
            for key in keys:
                value = value[key]
        except (LookupError, TypeError):
            return carefully(names)
        return value

    return carefully if head == "secrets" else quickly
