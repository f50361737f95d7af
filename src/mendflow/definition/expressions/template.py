"""Values with expressions in them. Each is compiled when it is first used, so a large project loads quickly."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json
from mendflow.definition.documents import Pointer
from mendflow.definition.expressions.expression import Expression, Malformed
from mendflow.definition.expressions.runtime import Bindings, Missing, Render, as_text, fits
from mendflow.definition.expressions.syntax import parse, split
from mendflow.definition.spelling import quoted

# Joins the pieces of a text, each with whether it is data that must be escaped.
Escape: TypeAlias = Callable[[list[tuple[str, bool]]], str]
Parts: TypeAlias = list[str | Expression]

_MISTAKES = (Missing, ValueError, TypeError, ArithmeticError, LookupError, RecursionError)


@dataclass(slots=True, frozen=True)
class Style:
    """How the expressions of one value are written."""

    ids: Collection[str] = ()
    lenient: bool = False  # a missing field is `<missing>` in longer text, and no match in a condition
    hide_secrets: bool = False
    escape: Callable[[Pointer, Json], Escape | None] | None = None  # of a place in the value, and the whole value


class Value:
    """Any JSON value, with expressions in its texts. `finish` turns the result into what the step needs."""

    __slots__ = ("_names", "_parsed", "finish", "pointer", "reads_headers", "render", "source", "style")

    def __init__(
        self, source: Json, style: Style, pointer: Pointer = (), finish: Callable[[Json], Json] | None = None
    ) -> None:
        self.source = source
        self.style = style
        self.pointer = pointer
        self.finish = finish
        self.render: Render = self._first_render
        self.reads_headers = False  # known once `names` is
        self._names: frozenset[str] | None = None
        self._parsed: dict[str, Parts] = {}

    @property
    def names(self) -> frozenset[str]:
        if self._names is None:
            self.expressions()
        return self._names or frozenset()

    def expressions(self) -> list[tuple[Pointer, Expression | Malformed]]:
        """Each expression, or what is wrong with it, and its place in the document."""
        found: list[tuple[Pointer, Expression | Malformed]] = []
        for pointer, text in texts(self.source, self.pointer):
            try:
                found += [(pointer, part) for part in self._parts(text) if isinstance(part, Expression)]
            except Malformed as mistake:
                found.append((pointer, mistake))
        if self._names is None:
            self.reads_headers = any("headers" in text for _, text in texts(self.source, ()) if "{" in text)
            self._names = frozenset(name for _, each in found if isinstance(each, Expression) for name in each.names)
            with contextlib.suppress(Malformed):
                self._prepare()  # while the parsing is at hand
        self._parsed.clear()
        return found

    def _parts(self, text: str) -> Parts:
        if (parts := self._parsed.get(text)) is None:  # read once, as another thread may clear it
            parts = self._parsed[text] = self._split(text)
        return parts

    def _split(self, text: str) -> Parts:
        return split(text, self.style.ids) if "{" in text else [text]

    def _first_render(self, names: Bindings) -> Json:
        try:
            self._prepare()
        except Malformed as mistake:
            raise _failed(str(mistake)) from None
        return self.render(names)

    def _prepare(self) -> None:
        render, finish = self._compile(), self.finish
        self.render = render if finish is None else lambda names: finish(render(names))

    def _compile(self) -> Render:
        source = self.source
        return self._part(source, ()) or (lambda _: source)

    def _part(self, value: Json, pointer: Pointer) -> Render | None:
        """None for a constant."""
        if isinstance(value, str):
            return self._text(value, pointer)
        if not isinstance(value, dict | list):
            return None
        keys = value if isinstance(value, dict) else range(len(value))
        changing = [(key, render) for key in keys if (render := self._part(value[key], (*pointer, key)))]
        copy = value.copy

        def fill(names: Bindings) -> Json:
            result = copy()
            for key, render in changing:
                result[key] = render(names)
            return result

        return fill if changing else None

    def _text(self, text: str, pointer: Pointer) -> Render | None:
        parts = self._parts(text)
        if all(isinstance(part, str) for part in parts):
            return None
        if self.style.hide_secrets:
            parts = ["***" if isinstance(part, Expression) and "secrets" in part.names else part for part in parts]
        escape = self.style.escape and self.style.escape(pointer, self.source)
        if len(parts) > 1 or isinstance(parts[0], str):
            return _interpolate(parts, self.style.lenient, escape, text)
        whole = _evaluate(parts[0])
        if escape is None or parts[0].safe:
            return whole

        def escaped(names: Bindings) -> Json:
            value = whole(names)
            if isinstance(value, dict | list):
                return self._escaped_within(value, pointer)
            return None if value is None else escape([(as_text(value), True)])

        return escaped

    def _escaped_within(self, data: Json, pointer: Pointer) -> Json:
        """Each text in a list or map from an expression is escaped for the place where it comes to stand."""
        if isinstance(data, dict):
            return {key: self._escaped_within(each, (*pointer, key)) for key, each in data.items()}
        if isinstance(data, list):
            return [self._escaped_within(each, (*pointer, index)) for index, each in enumerate(data)]
        escape = self.style.escape and self.style.escape(pointer, self.source)
        return escape([(data, True)]) if escape and isinstance(data, str) else data


class Condition(Value):
    """True or false, with or without the braces."""

    __slots__ = ()

    def _split(self, text: str) -> Parts:
        parts = split(text.strip(), self.style.ids)
        if all(isinstance(part, str) for part in parts):
            return [parse(text, self.style.ids)]
        if len(parts) > 1:
            raise Malformed(
                f"the condition {quoted(text)} makes text, which always counts as true; "
                "write it as one expression, such as `a.total > 5`"
            )
        return parts

    def _compile(self) -> Render:
        source = self.source
        (expression,) = self._parts(source) if isinstance(source, str) else (None,)
        if not isinstance(expression, Expression):
            return lambda _: bool(source)
        evaluate = _evaluate(expression, False if self.style.lenient else None)
        return lambda names: bool(evaluate(names))


def texts(value: Json, pointer: Pointer = ()) -> Iterator[tuple[Pointer, str]]:
    if isinstance(value, str):
        yield pointer, value
    elif isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(part, (*pointer, key))


def _evaluate(expression: Expression, if_missing: Json = None) -> Render:
    evaluate = expression.evaluate

    def render(names: Bindings) -> Json:
        try:
            return evaluate(names)
        except _MISTAKES as error:
            # A request that goes out with `<missing>` for its credential would hide the real cause.
            if if_missing is not None and isinstance(error, Missing) and error.label != "secrets":
                return if_missing
            raise _failed(f"{quoted('{{ ' + expression.text + ' }}')}: {_reason(error, expression)}") from None

    return render


def _interpolate(parts: Parts, lenient: bool, escape: Escape | None, text: str) -> Render:
    pieces = [part if isinstance(part, str) else "" for part in parts]
    holes = [
        (place, _evaluate(part, "<missing>" if lenient else None), part.optional)
        for place, part in enumerate(parts)
        if isinstance(part, Expression)
    ]
    is_data = [isinstance(part, Expression) and not part.safe for part in parts]

    def render(names: Bindings) -> str:
        filled, length = pieces.copy(), 0
        try:
            for place, evaluate, optional in holes:
                value = evaluate(names)
                if value is not None or not optional:
                    filled[place] = piece = as_text(value)
                    fits(length := length + len(piece))
            return escape(list(zip(filled, is_data, strict=True))) if escape else "".join(filled)
        except ValueError as error:
            raise _failed(f"{quoted(text)}: {error}") from None

    return render


def _reason(error: Exception, expression: Expression) -> str:
    if "secrets" in expression.names and not (isinstance(error, Missing) and error.label == "secrets"):
        # Masking cannot recognise a secret that a filter has changed, so no value is quoted.
        if isinstance(error, Missing):
            return f"{quoted(error.label)} lacks a field that is read from it"
        return "it could not be computed; the reason is withheld, as it could show a secret"
    if isinstance(error, OverflowError):
        return "a number or date is too large for an expression's budget"
    if isinstance(error, RecursionError):
        return "the data is nested too deeply"
    return str(error)


def _failed(message: str) -> Failed:
    return Failed(Failure("ExpressionError", message.encode(errors="backslashreplace").decode(), from_code=True))
