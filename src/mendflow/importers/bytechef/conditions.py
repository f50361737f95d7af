"""The comparisons of a `condition` task."""

from collections.abc import Callable

from mendflow.importers.bytechef import formulas
from mendflow.importers.code import Code, Unconvertible, chain, code
from mendflow.importers.draft import Draft
from mendflow.importers.source import Source

_OPERANDS: dict[str, Callable[[Code], Code]] = {
    "boolean": Code.as_bool,
    "number": Code.as_number,
    "string": lambda value: (value if value.kind else value.pipe("if_empty")).as_text(),
    "datetime": lambda value: value.pipe("timestamp"),
}
_SYMBOLS = {"EQUALS": "==", "NOT_EQUALS": "!=", "GREATER": ">", "LESS": "<", "AFTER": ">", "BEFORE": "<"}
_SYMBOLS |= {"GREATER_EQUALS": ">=", "LESS_EQUALS": "<="}
_OF_TEXT: dict[str, Callable[[Code, Code], Code]] = {
    "EQUALS_IGNORE_CASE": lambda one, other: one.pipe("lower").op("==", other.pipe("lower")),
    "CONTAINS": lambda whole, part: part.op("in", whole),
    "NOT_CONTAINS": lambda whole, part: part.op("not in", whole),
    "STARTS_WITH": lambda whole, part: whole.passes("startswith", part),
    "ENDS_WITH": lambda whole, part: whole.passes("endswith", part),
    "EMPTY": lambda text, _: text.op("==", ""),
    "REGEX": formulas.matches,
}


def convert(parameters: Source, draft: Draft) -> Code:
    expression, rows = parameters.get("expression"), parameters.rows("conditions")
    if parameters.flag("rawExpression") or (expression is not None and not rows):
        return formulas.raw_condition(expression, draft)
    return chain("or", (chain("and", (_comparison(each, draft) for each in row)) for row in rows))


def _comparison(condition: Source, draft: Draft) -> Code:
    kind, operation = condition.text("type"), condition.text("operation").upper()
    values = {key: formulas.convert(condition.get(key, default=""), draft) for key in ("value1", "value2")}
    try:
        if kind.lower() not in _OPERANDS or operation not in (*_SYMBOLS, *_OF_TEXT):
            raise Unconvertible("ByteChef has no such comparison")
        left, right = (_OPERANDS[kind.lower()](code(value)) for value in values.values())
        if operation == "REGEX":
            left, right = _encoded(left), _encoded(right)
        return left.op(_SYMBOLS[operation], right) if operation in _SYMBOLS else _OF_TEXT[operation](left, right)
    except Unconvertible as reason:
        return draft.stand_in(operation, values, f"the comparison `{kind} {operation}`: {reason}")


def _encoded(text: Code) -> Code:
    """ByteChef URL-encodes a pattern and its subject as Java does, which leaves only `.` and `*` special."""
    return text.pipe("urlencode").pipe("replace", "%20", "+").pipe("replace", "%2A", "*").pipe("replace", "~", "%7E")
