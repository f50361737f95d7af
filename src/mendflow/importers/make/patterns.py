"""Make's regular expressions, which are JavaScript's, in the syntax of RE2."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mendflow.importers.code import Code, code
from mendflow.importers.parsing import checked_pattern

_TOKEN = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|\[(?:\\.|[^\]\\])*+\]?|\(\?(?:<[=!]|[:=!]|<\w+>)|.", re.DOTALL)
_SPACE = r"\s\v\pZ\x{feff}"  # RE2's own `\s` lacks the no-break space and its relatives
_LINE_END = r"\r?$"  # in RE2 only a line feed ends a line


@dataclass(slots=True, frozen=True)
class Search:
    """A pattern whose first group is the whole match. `groups` has the names of the others, or null."""

    pattern: Code
    groups: list[str | None]


def regex(pattern: str, flags: str) -> Code:
    """`flags` are JavaScript's letters."""
    return _compiled("".join(_translated(_TOKEN.findall(pattern), flags)), flags)


def search(pattern: str, flags: str) -> Search:
    """RE2 cannot look around. Where only the first match counts, it can match what stands on either side instead."""
    tokens = _TOKEN.findall(pattern)
    before: list[str] = []
    after: list[str] = []
    outer = _outermost(tokens)
    if outer and all(tokens[place] != "|" for place in outer):
        if tokens[-1] == "$" or (tokens[outer[-1]] == "(?=" and "g" not in flags):
            tokens, after = tokens[: outer[-1]], tokens[outer[-1] :]
        if tokens[:1] == ["(?<="] and "g" not in flags:
            end = outer[1] if len(outer) > 1 else len(tokens)
            if not {*"*+?{|("} & {token[0] for token in tokens[1:end]}:  # of one length, so the same match is first
                before, tokens = tokens[:end], tokens[end:]
    before, after = (["(?:", *side[1:]] if len(side) > 1 else side for side in (before, after))
    groups = [token[3:-1] or None for token in (*tokens, *after) if re.fullmatch(r"\((\?<\w+>)?", token)]
    # With one group alone, a match would be its text and not a list.
    whole = [*before, "(", *tokens, ")", *after, *([] if groups else "()")]
    return Search(_compiled("".join(_translated(whole, flags)), flags), groups)


def _outermost(tokens: list[str]) -> list[int]:
    """The places of the tokens that lie in no group."""
    places, depth = [], 0
    for place, token in enumerate(tokens):
        places += [place] * (depth == 0)
        depth += token.startswith("(") - (token == ")")
    return places


def _translated(tokens: list[str], flags: str) -> Iterator[str]:
    spellings = {r"\s": f"[{_SPACE}]", r"\S": f"[^{_SPACE}]", "[^]": r"[\s\S]", "[]": r"[^\s\S]"}
    spellings |= {".": "." if "s" in flags else r"[^\r\n]", "$": _LINE_END if "m" in flags else "$"}
    for token in tokens:
        if token in spellings:
            yield spellings[token]
        elif re.fullmatch(r"\(\?<\w+>", token):
            yield f"(?P{token[2:]}"
        else:
            yield re.sub(r"\\u[0-9a-fA-F]{4}|\\.", _escape, token)


def _escape(found: re.Match[str]) -> str:
    return rf"\x{{{found[0][2:]}}}" if len(found[0]) > 2 else _SPACE if found[0] == r"\s" else found[0]


def _compiled(pattern: str, flags: str) -> Code:
    modes = "".join(flag for flag in "ims" if flag in flags)
    return checked_pattern(code(f"(?{modes})" * bool(modes) + pattern))
