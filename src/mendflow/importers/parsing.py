"""What the readers of both expression languages share: tokens, operators by precedence, and function tables."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, TypeAlias

from mendflow.definition.expressions.expression import Malformed
from mendflow.definition.expressions.syntax import MOST_LENGTH, parse
from mendflow.definition.spelling import quoted
from mendflow.importers.code import Code, Unconvertible
from mendflow.importers.draft import Draft

Functions: TypeAlias = Mapping[str, Callable[..., Code]]

_MOST_LEVELS = 30


class Parser:
    tokens: ClassVar[re.Pattern[str]]
    operators: ClassVar[Sequence[Sequence[str]]]  # the loosest first
    functions: ClassVar[Functions]

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._left: list[str] = []
        self._level = 0

    def read(self, source: str) -> Code:
        """What cannot be read becomes a placeholder."""
        hoisted = len(self.draft.hoisted)
        try:
            if len(source) > MOST_LENGTH:
                raise Unconvertible(f"it is longer than {MOST_LENGTH:,} characters")
            self._left = self.tokens.findall(source)[::-1]
            result = self.expression()
            if self._left:
                raise self.unexpected()
            parse(result.text, ())
        except (Unconvertible, Malformed) as reason:
            del self.draft.hoisted[hoisted:]
            return self.draft.stand_in("expression", {"text": source}, f"the expression {quoted(source)}: {reason}")
        return result

    def expression(self) -> Code:
        return self.binary(0)

    def binary(self, rank: int) -> Code:
        if rank == len(self.operators):
            return self.nested(self.operand)
        left = self.binary(rank + 1)
        while self.peek().lower() in self.operators[rank]:
            symbol = self.next().lower()
            left = self.combine(symbol, left, self.binary(rank + 1))
        return left

    def nested(self, read: Callable[[], Code]) -> Code:
        self._level += 1
        if self._level > _MOST_LEVELS:
            raise Unconvertible(f"it is nested more than {_MOST_LEVELS} levels deep")
        result = read()
        self._level -= 1
        return result

    def operand(self) -> Code:
        raise NotImplementedError

    def combine(self, symbol: str, left: Code, right: Code) -> Code:
        raise NotImplementedError

    def parenthesized(self) -> Code:
        """Reads on from an opening bracket."""
        value = self.expression()
        self.expect(")")
        return value

    def arguments(self, separator: str, read: Callable[[], Code]) -> list[Code]:
        """Reads on from the opening bracket of a call."""
        arguments: list[Code] = []
        while not self.take(")"):
            if arguments:
                self.expect(separator)
            arguments.append(read())
        return arguments

    def apply(self, name: str, arguments: list[Code]) -> Code:
        try:
            if name not in self.functions:
                raise Unconvertible("Mendflow has no such filter")
            try:
                inspect.signature(self.functions[name]).bind(*arguments)
            except TypeError:
                raise Unconvertible(f"it is not known with {len(arguments)} arguments") from None
            return self.functions[name](*arguments)
        except Unconvertible as reason:
            return self.draft.stand_in(name, {"arguments": arguments}, f"the function `{name}`: {reason}")

    def peek(self) -> str:
        return self._left[-1] if self._left else ""

    def next(self) -> str:
        if not self._left:
            raise self.unexpected()
        return self._left.pop()

    def take(self, token: str) -> bool:
        if found := self.peek() == token:
            self._left.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected()

    def unexpected(self, token: str = "") -> Unconvertible:
        token = token or self.peek()
        return Unconvertible(f"{quoted(token)} is not understood there" if token else "it ends too early")


def strftime(pattern: Code, fields: Mapping[str, str], tokens: str) -> str:
    """Translates a date format. Of `tokens`, the first group is quoted text, and any other match is a field."""

    def translate(token: re.Match[str]) -> str:
        if token[0] == "%" or token[1] is not None:
            return (token[1] or token[0][:1]).replace("%", "%%")
        if token[0] not in fields:
            raise Unconvertible(f"the date field `{token[0]}` has no equivalent")
        return fields[token[0]]

    return re.sub(f"{tokens}|%", translate, pattern.written_out())


def strptime(format: str) -> str:
    """Reading takes a number with or without its leading zero."""
    return re.sub("%%|%-", lambda found: found[0].rstrip("-"), format)


def checked_pattern(pattern: Code) -> Code:
    """Refuses a written regular expression that RE2 cannot run, such as one that looks behind."""
    if isinstance(pattern.constant, str):
        try:
            parse(Code("''").passes("matching", pattern).text, ()).evaluate({})
        except ValueError as error:
            raise Unconvertible(str(error).removeprefix("`matching`: ")) from None
    return pattern
