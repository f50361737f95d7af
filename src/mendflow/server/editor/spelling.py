"""How the editor writes a new value."""

import json
import re
from dataclasses import dataclass

from mendflow.base.values import Json, LongNumber

_BARE = re.compile(r"(?!(?:true|false|null)\Z|0[xo])(?:[^\W\d]|\d+ ?[a-df-z])[^\n#{}\[\]]*(?<![:\s])", re.IGNORECASE)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(slots=True, frozen=True)
class Spelling:
    is_json: bool
    text_blocks: bool  # text of several lines is written after `|`

    def inline(self, value: Json, in_brackets: bool = True) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.inline(key)}: {self.inline(each)}" for key, each in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self.inline, value)) + "]"
        if isinstance(value, str) and not self.is_json and _may_be_bare(value, in_brackets):
            return value
        if type(value) is LongNumber:
            return value.text
        return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))

    def entry(self, key: str | int | None, value: Json) -> list[str]:
        """The lines of a key or an item with its value, from the key's or the dash's column."""
        first, *rest = self.after_lead(key, value)
        return [(f"{self.inline(key)}:" if isinstance(key, str) else "-") + first, *rest]

    def after_lead(self, key: str | int | None, value: Json) -> list[str]:
        if isinstance(value, dict | list) and value:
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            lines = indented([line for name, each in parts for line in self.entry(name, each)], 2)
            return ["", *lines] if isinstance(key, str) else [lines[0][1:], *lines[1:]]
        if self.text_blocks and isinstance(value, str) and "\n" in value.strip():
            return [" |" if value.endswith("\n") else " |-", *indented(value.removesuffix("\n").split("\n"), 2)]
        return [f" {self.inline(value, in_brackets=False)}"]


def _may_be_bare(text: str, in_brackets: bool) -> bool:
    return bool(_BARE.fullmatch(text)) and text.isprintable() and not re.search("[,:?]" if in_brackets else ": ", text)


def indented(lines: list[str], by: int) -> list[str]:
    return [line and " " * by + line for line in lines]
