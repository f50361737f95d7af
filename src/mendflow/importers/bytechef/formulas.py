"""ByteChef's `${path}` in text, and its `=` formulas, which are a part of Spring's expression language."""

import re

from mendflow.base.values import Json
from mendflow.importers.code import (
    FILTER,
    POWER,
    VARIES,
    Code,
    Key,
    Text,
    Unconvertible,
    call,
    code,
    text_of,
)
from mendflow.importers.credentials import is_credential
from mendflow.importers.draft import Draft
from mendflow.importers.parsing import Functions, Parser, checked_pattern, strftime, strptime

_PATH = re.compile(r"\$\{([^{}]*)\}")
_NUMBER = r"[0-9]{1,40}(?:\.[0-9]{1,40})?(?:[eE][-+]?[0-9]{1,2})?"
_WORDS = {"true": True, "false": False, "null": None}
_SYMBOLS = {"||": "or", "&&": "and", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_SYMBOLS |= {"div": "/", "mod": "%", "^": "**"}
_DATE_FIELDS = {"yyyy": "%Y", "uuuu": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%-m"}
_DATE_FIELDS |= {"dd": "%d", "d": "%-d", "EEEE": "%A", "EEE": "%a", "E": "%a", "HH": "%H", "H": "%-H", "hh": "%I"}
_DATE_FIELDS |= {"h": "%-I", "mm": "%M", "m": "%-M", "ss": "%S", "s": "%-S", "a": "%p", "Z": "%z", "z": "%Z"}


def _date_format(pattern: Code) -> str:
    return strftime(pattern, _DATE_FIELDS, r"'([^']*)'|([A-Za-z])\2*")


def _format(subject: Code, *values: Code) -> Code:
    if not isinstance(subject.constant, str):
        return subject.pipe("format_date", _date_format(values[0])) if values else subject
    if not re.fullmatch(r"(?:[^%]|%%|%[-+ 0]?\d*(?:\.\d+)?[sdfxXe])*+", subject.constant):
        raise Unconvertible("its pattern has a field that only Java knows")
    return subject.pipe("format", *values)


def _parse(value: Code, pattern: Code | None = None) -> Code:
    return value.pipe("parse_date", *([strptime(_date_format(pattern))] if pattern else []))


def _split(value: Code, pattern: Code) -> Code:
    """Java leaves out the empty parts at the end."""
    plain = isinstance(pattern.constant, str) and re.fullmatch(r"[^\\^$.|?*+()\[\]{}]+", pattern.constant)
    kept = value.pipe("regex_replace", code(text_of(("(?:", checked_pattern(pattern), ")+$"))))
    return value.op("and", kept.negated()).choose([], kept.pipe("split" if plain else "regex_split", pattern))


def _shifts(unit: str, per: int = 1, to: str = "") -> Functions:
    def shift(moment: Code, amount: Code) -> Code:
        return moment.pipe("shift_date", **{to or unit.lower(): amount if per == 1 else amount.op("/", per)})

    return {f"plus{unit}": shift, f"minus{unit}": lambda moment, amount: shift(moment, _negative(amount))}


def _negative(number: Code) -> Code:
    is_written = number.kind == "number" and number.constant is not VARIES
    return code(-number.constant) if is_written else Code(f"-{number.within(FILTER + 1)}", POWER, "number")


def _remove(whole: Code, part: Code) -> Code:
    """Of a list, only the first match goes."""
    place = whole.pipe("index_of", part)
    shorter = whole.cut(None, place).op("+", whole.cut(place.op("+", 1))).of_kind(None)
    return whole.passes("list").op("and", part.op("in", whole)).choose(shorter, whole.pipe("without", part))


def _joined_lists(left: Code, right: Code) -> Code:
    return left.op("+", right).of_kind(left.kind if left.kind == right.kind else None)


def _range(first: Code, last: Code) -> Code:
    return call("range", first, last.constant + 1 if type(last.constant) is int else last.op("+", 1)).of_kind("numbers")


_FUNCTIONS: Functions = {
    **dict.fromkeys(("byte", "short", "int", "long"), lambda value: value.pipe("int")),
    **dict.fromkeys(("float", "double"), lambda value: value.pipe("float")),
    "boolean": Code.as_bool,
    "char": Code.as_text,
    "concat": _joined_lists,
    "addAll": _joined_lists,
    "add": lambda items, item: _joined_lists(items, code([item])),
    "contains": lambda whole, part: part.op("in", whole.op("or", []).of_kind(None)),
    "equalsIgnoreCase": lambda one, other: one.pipe("lower").op("==", other.pipe("lower")),
    "format": _format,
    "indexOf": lambda text, part: text.pipe("index_of", part),
    "lastIndexOf": lambda text, part: text.pipe("index_of", part, last=True),
    "join": lambda separator, items: items.pipe("join", separator),
    "length": lambda text: text.pipe("length"),
    "size": lambda items: items.passes("null").choose(-1, items.pipe("length")),
    "split": _split,
    "substring": lambda text, start, end=None: text.cut(start, end).of_kind("text"),
    "flatten": lambda lists: lists.pipe("flatten", 1),
    "put": lambda map, key, value: map.pipe("combine", {key: value}),
    "putAll": lambda map, other: map.pipe("combine", other),
    "range": _range,
    "remove": _remove,
    "set": lambda items, at, item: items.cut(None, at).op("+", [item]).op("+", items.cut(at.op("+", 1))).of_kind(None),
    "sort": lambda items: items.pipe("sort", case_sensitive=True),
    "toMap": lambda pairs: (
        pairs.pipe("map", attribute="key").pipe("zip", pairs.pipe("map", attribute="value")).pipe("from_items")
    ),
    "now": lambda: call("now"),
    "uuid": lambda: call("uuid").of_kind("text"),
    "timestamp": lambda: call("now").pipe("timestamp").op("*", 1000).pipe("round").pipe("int"),
    "atZone": lambda moment, zone: moment.pipe("in_timezone", zone),
    "parseDate": lambda value, pattern=None: _parse(value, pattern) if pattern else value.pipe("format_date"),
    "parseDateTime": _parse,
    **_shifts("Micros", 1_000_000, "seconds"),
    **_shifts("Millis", 1000, "seconds"),
}
for _unit in ("Seconds", "Minutes", "Hours", "Days", "Weeks", "Months", "Years"):
    _FUNCTIONS = {**_FUNCTIONS, **_shifts(_unit)}


def convert(value: Json, draft: Draft) -> Json:
    """Any parameter, with its expressions translated."""
    if isinstance(value, dict):
        return {key: convert(item, draft) for key, item in value.items()}
    if isinstance(value, list):
        return [convert(item, draft) for item in value]
    if not isinstance(value, str):
        return value
    if value.strip().startswith("=") and value.strip() != "=":
        return _Formula(draft).or_literal(_PATH.sub(r"\1", value.strip()[1:]), value)
    return _template(value, draft)


def raw_condition(value: Json, draft: Draft) -> Code:
    """Without `=`, ByteChef puts the values into the text and then reads that as a formula."""
    if not isinstance(value, str) or value.strip().startswith("="):
        return code(convert(value, draft)).as_bool()
    return _RawCondition(draft).read(value).as_bool()


def _template(text: str, draft: Draft) -> str | Text | Code:
    parts = [
        _Formula(draft).or_literal(piece, "${" + piece + "}") if place % 2 else piece
        for place, piece in enumerate(_PATH.split(text))
    ]
    return parts[1] if len(parts) == 3 and parts[0] == parts[2] == "" else text_of(parts)


class _Formula(Parser):
    tokens = re.compile(
        rf"""'(?:[^']|'')*+'|"(?:[^"]|"")*+"|{_NUMBER}[lLfFdD]?|\$\{{[^{{}}]*\}}|[\w$]+|\?[.:]|[<>=!]=|&&|\|\||\S"""
    )
    operators = (
        ("or", "||"),
        ("and", "&&"),
        ("==", "!=", "<", "<=", ">", ">=", "eq", "ne", "lt", "le", "gt", "ge", "matches"),
        ("+", "-"),
        ("*", "/", "%", "div", "mod"),
        ("^",),
    )
    functions = _FUNCTIONS
    reads_unknown = False

    def or_literal(self, source: str, literal: str) -> Code:
        result = self.read(source)
        return result.pipe("default", literal) if self.reads_unknown else result

    def expression(self) -> Code:
        value = self.binary(0)
        if self.take("?:"):
            return value.pipe("if_empty", self.nested(self.expression))
        if not self.take("?"):
            return value
        yes = self.nested(self.expression)
        self.expect(":")
        return value.choose(yes, self.nested(self.expression))

    def combine(self, symbol: str, left: Code, right: Code) -> Code:
        symbol = _SYMBOLS.get(symbol, symbol)
        if symbol == "+":
            return left.plus(right)
        if symbol == "matches":
            return matches(left, right)
        if symbol == "%":
            return left.remainder(right)
        result = left.op(symbol, right)
        if symbol != "/" or float in (type(left.constant), type(right.constant)):
            return result
        # Java divides whole numbers without a fraction.
        whole = [each.passes("integer") for each in (left, right) if type(each.constant) is not int]
        condition = whole[0].op("and", whole[1]) if len(whole) == 2 else next(iter(whole), None)
        return condition.choose(result.pipe("int"), result) if condition else result.pipe("int")

    def operand(self) -> Code:
        if self.peek().lower() in ("!", "not", "-", "+"):
            sign, value = self.next(), self.nested(self.operand)
            return value if sign == "+" else _negative(value) if sign == "-" else value.negated()
        value = self.primary(self.next())
        while True:
            if self.take("?."):
                value = value.at(self.word()).pipe("default", None)
            elif keys := self.keys():
                value = value.at(*keys)
            else:
                return value

    def primary(self, token: str) -> Code:
        if token[0] in "'\"" and len(token) > 1:
            return self.string(token[1:-1].replace(token[0] * 2, token[0]))
        if number := re.fullmatch(rf"({_NUMBER})([lLfFdD]?)", token):
            return code(int(number[1]) if number[1].isdecimal() and number[2] in "lL" else float(number[1]))
        if token.lower() in _WORDS:
            return code(_WORDS[token.lower()])
        if token == "(":
            return self.parenthesized()
        if token == "{":
            return self.collection()
        if not token.isidentifier() or token in ("T", "new"):
            raise self.unexpected(token)
        if not self.take("("):
            return self.named(token, self.keys())
        arguments = self.arguments(",", self.expression)
        if token == "config" and len(arguments) == 1 and isinstance(name := arguments[0].constant, str):
            return self.setting(name)
        return self.apply(token, arguments)

    def string(self, text: str) -> Code:
        return code(text)

    def setting(self, name: str) -> Code:
        if is_credential(name):
            return code(self.draft.credentials.outside(name, f"ByteChef's setting `{name}`"))
        self.draft.settings[name] = "ByteChef's setting of that name"
        return Code("vars").at(name)

    def named(self, name: str, keys: list[Key]) -> Code:
        if name in self.draft.names:
            return self.draft.names[name](keys)
        self.reads_unknown = True
        self.draft.differs(
            f"`{name}` is no required input or earlier task; unless the input has it, the expression stays as text"
        )
        return Code("input").at(name, *keys)

    def keys(self) -> list[Key]:
        keys: list[Key] = []
        while self.peek() in (".", "["):
            if self.take(".") and self.peek() != "[":
                keys.append(self.word())
            else:
                self.expect("[")
                key = self.expression()
                keys.append(key.constant if type(key.constant) in (str, int) else key)
                self.expect("]")
        return keys

    def word(self) -> str:
        if not (word := self.next()).isidentifier():
            raise self.unexpected(word)
        return word

    def collection(self) -> Code:
        if self.take(":"):
            self.expect("}")
            return code({})
        items: list[Code] = []
        pairs: dict[Code, Code] = {}
        while not self.take("}"):
            if items or pairs:
                self.expect(",")
            is_bare_key = self._left[-2:-1] == [":"] and self.peek().isidentifier()
            first = code(self.next()) if is_bare_key else self.expression()
            if self.take(":"):
                pairs[first] = self.expression()
            else:
                items.append(first)
        if items and pairs:
            raise Unconvertible("it mixes a list and a map")
        return code(pairs or items)


class _RawCondition(_Formula):
    def string(self, text: str) -> Code:
        return code(_template(text, self.draft)).as_text()

    def primary(self, token: str) -> Code:
        return _Formula(self.draft).read(token[2:-1]) if token.startswith("${") else super().primary(token)

    def combine(self, symbol: str, left: Code, right: Code) -> Code:
        kinds = {left.kind, right.kind}
        if kinds == {None, "number"} or (kinds == {None} and _SYMBOLS.get(symbol, symbol)[0] in "<>"):
            left, right = left.as_number(), right.as_number()
        elif kinds == {None, "bool"}:
            left, right = left.as_bool(), right.as_bool()
        return super().combine(symbol, left, right)


def matches(text: Code, pattern: Code) -> Code:
    """Java's patterns match the whole text."""
    return text.passes("matching", checked_pattern(code(text_of(("^(?:", pattern, ")$")))))
