"""Turns Jinja's syntax tree into closures. Nothing here reads a Python attribute or calls anything but a filter."""

import operator
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.parser import Parser

from mendflow.base.values import Json, encode
from mendflow.definition.expressions.expression import LINK, LITERALS, STRING, Expression, Malformed
from mendflow.definition.expressions.filters import COMPARISONS, FILTERS, TESTS, Function
from mendflow.definition.expressions.runtime import (
    MOST_BITS,
    Bindings,
    Budget,
    Missing,
    as_text,
    expect,
    field,
    finite,
    fits,
    joined,
    lookup,
)
from mendflow.definition.spelling import kind_of, quoted, suggest

Code: TypeAlias = Callable[[Bindings, Budget], Json]

_ENVIRONMENT = Environment()
_MOST_LEVELS = 100
_FEW_NAMES = 16
_NUMBER = (int, float)
_HYPHEN = "ǂ"  # a letter to Jinja, which would read `-` in an id as a minus
_ARITHMETIC: dict[str, Callable[[Any, Any], Json]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}


def compile_expression(text: str, hyphenated: frozenset[str]) -> Expression:
    def respell(word: re.Match[str]) -> str:
        return word[0].replace("-", _HYPHEN) if word[0] in hyphenated else word[0]

    try:
        parser = Parser(_ENVIRONMENT, re.sub(rf"{STRING}|\.?\w[\w-]*", respell, text), state="variable")
        tree = parser.parse_expression()
        if not parser.stream.eos:
            raise Malformed(f"unexpected {quoted(str(parser.stream.current.value))}")
        compiler = _Compiler(sum(1 for _ in tree.find_all(nodes.Name)))
        code = compiler.code(tree)
    except RecursionError:
        raise Malformed(f"the expression {quoted(text)} is nested too deeply; split it over `set` steps") from None
    except SyntaxError:  # Jinja hands what looks like a number to Python's own parser
        raise Malformed(f"the expression {quoted(text)} is not valid: write numbers with the digits 0 to 9") from None
    except (TemplateSyntaxError, ValueError, OverflowError) as error:
        reason = str(error.message if isinstance(error, TemplateSyntaxError) else error) or "a number is too large"
        reason = re.sub("'?end of (template|print statement)'?", "end", reason)
        if re.search(r"&&|\|\||!(?!=)|===|\?", re.sub(STRING, "", text)):
            reason += "; write `and`, `or`, `not`, `==` and `a if b else c`"
        raise Malformed(f"the expression {quoted(text)} is not valid: {reason}") from None
    safe = isinstance(tree, nodes.Filter) and tree.name == "safe"
    return Expression(text, frozenset(compiler.names), lambda names: code(names, Budget()), safe, _optional(tree))


class _Compiler:
    def __init__(self, references: int) -> None:
        self.names: set[str] = set()
        self.level = 0
        # A literal list can hold one large value once for each time that it is named.
        self.weigh_literals = references > _FEW_NAMES

    def code(self, node: Any) -> Code:
        self.level += 1
        if self.level > _MOST_LEVELS:
            raise RecursionError
        code = self.translate(node)
        self.level -= 1
        return code

    def translate(self, node: Any) -> Code:
        match node:
            case nodes.Const():
                value = finite(node.value)
                encode(value)
                return lambda names, budget: value
            case nodes.Name():
                return self.name(node.name.replace(_HYPHEN, "-"))
            case nodes.Getitem(arg=nodes.Slice()):
                return self.slice(node)
            case nodes.Getattr() | nodes.Getitem():
                return self.field(node)
            case nodes.List() | nodes.Tuple():
                items = [self.member(item) for item in node.items]
                return lambda names, budget: [item(names, budget) for item in items]
            case nodes.Dict():
                pairs = [(self.member(pair.key), self.member(pair.value)) for pair in node.items]
                return lambda names, budget: {as_text(key(names, budget)): item(names, budget) for key, item in pairs}
            case nodes.Concat():
                parts = [self.text(part) for part in node.nodes]
                return lambda names, budget: budget.handle(joined(part(names, budget) for part in parts))
            case nodes.CondExpr():
                test, yes, no = self.code(node.test), self.code(node.expr1), self.code(node.expr2 or nodes.Const(None))
                return lambda names, budget: yes(names, budget) if test(names, budget) else no(names, budget)
            case nodes.BinExpr():
                return self.binary(node.operator, self.code(node.left), self.code(node.right))
            case nodes.UnaryExpr():
                operand, sign = self.code(node.node), -1 if node.operator == "-" else 1
                if node.operator == "not":
                    return lambda names, budget: not operand(names, budget)
                return lambda names, budget: sign * expect(operand(names, budget), "a number")
            case nodes.Compare():
                return self.comparison(node)
            case nodes.Filter(name="default" | "d" | "if_empty"):
                return self.default(node)
            case nodes.Test(name="defined" | "undefined"):
                return _defined(self.code(node.node), node.name == "defined")
            case nodes.Filter():
                return self.apply(_find("filter", node.name, FILTERS), node, node.node)
            case nodes.Test():
                return self.apply(_find("test", node.name, TESTS), node, node.node)
            case nodes.Call():
                return self.call(node)
        raise Malformed("this syntax is not supported")

    def name(self, name: str) -> Code:
        if name in LITERALS:
            return lambda names, budget: LITERALS[name]
        if name in ("now", "uuid"):
            raise Malformed(f"`{name}` is a function; write `{name}()`")
        if name == "secrets":
            raise Malformed("secrets are read one at a time; write `secrets.NAME`")
        self.names.add(name)
        return lambda names, budget: lookup(names, name)

    def owner(self, node: Any) -> Code:
        """The only place where `secrets` may stand: as what a key is looked up in."""
        if isinstance(node, nodes.Name) and node.name == "secrets":
            self.names.add("secrets")
            return lambda names, budget: lookup(names, "secrets")
        return self.code(node)

    def field(self, node: Any) -> Code:
        owner, label = self.owner(node.node), _label(node.node)
        if isinstance(node, nodes.Getattr):
            name = node.attr
            return lambda names, budget: field(owner(names, budget), name, label)
        key = self.code(node.arg)
        return lambda names, budget: field(owner(names, budget), key(names, budget), label)

    def slice(self, node: Any) -> Code:
        owner = self.code(node.node)
        bounds = [self.code(bound or nodes.Const(None)) for bound in (node.arg.start, node.arg.stop, node.arg.step)]

        def cut(names: Bindings, budget: Budget) -> Json:
            value = owner(names, budget)
            if not isinstance(value, str | list):
                raise ValueError(f"only text or a list can be sliced, not {kind_of(value)}")
            return budget.handle(value[slice(*(bound(names, budget) for bound in bounds))])

        return cut

    def member(self, node: Any) -> Code:
        code = self.code(node)

        def weighed(names: Bindings, budget: Budget) -> Json:
            budget.copies(value := code(names, budget), 1)
            return value

        return weighed if self.weigh_literals else code

    def text(self, node: Any) -> Code:
        return self.code(nodes.CondExpr(node.test, node.expr1, nodes.Const("")) if _optional(node) else node)

    def binary(self, symbol: str, left: Code, right: Code) -> Code:
        if symbol == "and":
            return lambda names, budget: left(names, budget) and right(names, budget)
        if symbol == "or":
            return lambda names, budget: left(names, budget) or right(names, budget)
        return lambda names, budget: _calculate(symbol, left(names, budget), right(names, budget), budget)

    def comparison(self, node: Any) -> Code:
        first = self.code(node.expr)
        links = [
            (COMPARISONS[link.op], (self.owner if link.op in ("in", "notin") else self.code)(link.expr))
            for link in node.ops
        ]

        def compare(names: Bindings, budget: Budget) -> bool:
            left = first(names, budget)
            for holds, operand in links:
                right = budget.handle(operand(names, budget))
                if not holds(left, right):
                    return False
                left = right
            return True

        return compare

    def default(self, node: Any) -> Code:
        FILTERS[node.name].check(1 + len(node.args), [keyword.key for keyword in node.kwargs])
        given = dict(zip(("default_value", "boolean"), node.args, strict=False))
        given |= {keyword.key: keyword.value for keyword in node.kwargs}
        value, optional = self.code(node.node), _optional(node.node)
        fallback = self.code(given.get("default_value", nodes.Const("")))
        if_false = self.code(given.get("boolean", nodes.Const(False)))
        empties = (None, "") if node.name == "if_empty" else (None,) if optional else ()

        def guarded(names: Bindings, budget: Budget) -> Json:
            try:
                found = value(names, budget)
            except Missing:
                return fallback(names, budget)
            if not found and (if_false(names, budget) or found in empties):
                return fallback(names, budget)
            return found

        return guarded

    def call(self, node: Any) -> Code:
        if isinstance(node.node, nodes.Getattr):
            method = node.node.attr
            hint = f"write `| {method}`" if method in FILTERS else "use a filter, or `| default(...)` for a missing key"
            raise Malformed(f"values have no methods, so `.{method}()` cannot be called; {hint}")
        name = _label(node.node)
        if name == "link":
            self.names.add(LINK)
            for pair in node.find_all(nodes.Pair):  # a body is written as in YAML: `{approved: true}`
                if isinstance(pair.key, nodes.Name):
                    pair.key = nodes.Const(pair.key.name.replace(_HYPHEN, "-"))
            message = self.apply(_LINK, node)
            return lambda names, budget: (lookup(names, LINK) or _no_link)(*message(names, budget))
        if name not in ("now", "uuid"):
            if name in FILTERS:
                raise Malformed(f"`{name}` is a filter; write `value | {name}`")
            return self.apply(_find("function", name, _FUNCTIONS), node)
        if node.args or node.kwargs:
            raise Malformed(f"`{name}()` takes no arguments")
        self.names.add(name)
        return lambda names, budget: lookup(names, name)()

    def apply(self, function: Function, node: Any, *subject: Any) -> Code:
        if node.dyn_args or node.dyn_kwargs:
            raise Malformed("`*` and `**` are not supported in arguments; write each one out")
        arguments = [self.code(argument) for argument in (*subject, *node.args)]
        keywords = {keyword.key: self.member(keyword.value) for keyword in node.kwargs}
        function.check(len(arguments), keywords)
        return lambda names, budget: function.call(
            budget,
            [argument(names, budget) for argument in arguments],
            {key: keyword(names, budget) for key, keyword in keywords.items()},
        )


def _range(start: int, stop: int | None = None, step: int = 1) -> list[int]:
    numbers = range(start) if stop is None else range(start, stop, step)
    fits(items=len(numbers))
    fits(len(numbers) * len(str(start)))
    return list(numbers)


def _message(name: str, body: Json = None) -> list[Json]:
    if not isinstance(name, str):
        raise TypeError("a message's name must be text")
    return [name, body]


def _no_link(*_: Json) -> str:
    """Outside a run, as in a preview, there is no link to make."""
    raise Missing("", None, LINK)


_LINK = Function("link", _message)
_FUNCTIONS = {"range": Function("range", _range), "dict": Function("dict", lambda **fields: fields)}


def _find(kind: str, name: str, table: dict[str, Function]) -> Function:
    if name not in table:
        choices = [*table, "now", "uuid", "link"] if kind == "function" else list(table)
        raise Malformed(f"there is no {kind} {quoted(name)}{suggest(name, choices)}")
    return table[name]


def _defined(value: Code, wanted: bool) -> Code:
    def test(names: Bindings, budget: Budget) -> bool:
        try:
            value(names, budget)
        except Missing:
            return not wanted
        return wanted

    return test


def _calculate(symbol: str, left: Json, right: Json, budget: Budget) -> Json:
    calculate = _ARITHMETIC[symbol]
    if isinstance(left, _NUMBER) and isinstance(right, _NUMBER):
        if symbol == "**" and isinstance(left, int) and (abs(left).bit_length() - 1) * right > MOST_BITS:
            raise OverflowError
        return finite(calculate(left, right))
    if symbol == "+" and type(left) is type(right) and isinstance(left, str | list):
        fits(len(left) + len(right))
        return budget.handle(calculate(left, right))
    repeated, count = (right, left) if isinstance(left, int) else (left, right)
    if symbol == "*" and isinstance(repeated, str | list) and isinstance(count, int):
        if isinstance(repeated, list):
            fits(items=len(repeated) * count)
        budget.copies(repeated, count)
        return calculate(left, right)
    hint = "; convert text with `| int` or `| float`, or join it with `~`" if str in (type(left), type(right)) else ""
    raise ValueError(f"`{symbol}` does not work on {kind_of(left)} and {kind_of(right)}{hint}")


def _optional(node: Any) -> bool:
    return isinstance(node, nodes.CondExpr) and node.expr2 is None


def _label(node: Any) -> str:
    """What to call a part of the expression in a message."""
    match node:
        case nodes.Name():
            return node.name.replace(_HYPHEN, "-")
        case nodes.Const():
            return repr(node.value)
        case nodes.Getattr():
            return f"{_label(node.node)}.{node.attr}"
        case nodes.Getitem():
            return f"{_label(node.node)}[{_label(node.arg)}]"
        case nodes.Filter():
            return f"({_label(node.node)} | {node.name})"
    return "…"
