"""A compiled expression, and what both ways of compiling one share."""

from dataclasses import dataclass

from mendflow.definition.expressions.runtime import Render

LINK = "link()"  # the name by which an expression asks for that function; no step can have it as its id
LITERALS = {"true": True, "false": False, "none": None, "null": None, "True": True, "False": False, "None": None}
STRING = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""


class Malformed(ValueError):
    """An expression that can never work."""


@dataclass(slots=True, frozen=True)
class Expression:
    text: str
    names: frozenset[str]
    evaluate: Render
    safe: bool = False  # it ends in `| safe`
    optional: bool = False  # `a if b` with no `else`, which adds nothing to a text
