"""Make's functions, as filters. A missing value is empty there, so most of them take null without complaint."""

import re
from collections.abc import Callable

from mendflow.importers.code import VARIES, Code, Key, call, code
from mendflow.importers.make.patterns import regex
from mendflow.importers.parsing import Functions, strftime, strptime

_DATE_FIELDS = {"YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%-m", "DD": "%d", "D": "%-d"}
_DATE_FIELDS |= {"dddd": "%A", "ddd": "%a", "d": "%w", "E": "%u", "HH": "%H", "H": "%-H", "hh": "%I", "h": "%-I"}
_DATE_FIELDS |= {"mm": "%M", "m": "%-M", "ss": "%S", "s": "%-S", "A": "%p", "a": "%P", "ZZ": "%z", "X": "%s"}
_DATE_FIELDS |= {"WW": "%V", "W": "%-V", "DDDD": "%j", "DDD": "%-j", "GGGG": "%G", "z": "%Z", "yyyy": "%Y"}
_DATE_TOKENS = r"\[([^\]]*)\]|[DMdQwW]o|([YMDdEeHhmsSAaZzXxWwGgQkLly])\2*"
ZONE = Code("vars.timezone", kind="setting")  # the organization's, which no blueprint holds


def value(it: Code) -> Code:
    return it.pipe("default", None) if it.may_be_missing else it


def text(it: Code) -> Code:
    """For a filter that turns what it gets into text itself."""
    if it.constant is None:
        return code("")
    return it if it.kind or it.constant is not VARIES else it.pipe("if_empty")


def items(it: Code) -> Code:
    return it.pipe("if_empty", []) if it.may_be_missing or it.constant is not VARIES else it


def index(position: Code) -> Key:
    """Make counts from 1."""
    position = position.as_number() if re.fullmatch(r"[0-9]+", str(position.constant)) else position
    if type(position.constant) is int:
        return int(position.constant) - 1 if position.constant > 0 else "0"  # there is no such item
    return position.constant if isinstance(position.constant, str) else position.as_number().op("-", 1)


def equal(left: Code, right: Code) -> Code:
    if left.constant is not VARIES and right.constant is VARIES:
        left, right = right, left
    if right.kind == "number" and left.kind != "number":
        return value(left).pipe("number", None).op("==", right)
    if right.kind == "text":
        return text(left).as_text().op("==", right)
    return value(left).op("==", value(right))


def replace_matches(subject: Code, pattern: Code, replacement: Code, every: bool) -> Code:
    if isinstance(replacement.constant, str):
        escaped = replacement.constant.replace("\\", "\\\\")
        replacement = code(re.sub(r"\$(?:(\d)|<(\w+)>|&|\$)", _reference, escaped))
    else:
        replacement = text(replacement).pipe("replace", "\\", "\\\\")
    return text(subject).as_text().pipe("regex_replace", pattern, replacement, *([] if every else [1]))


def _reference(found: re.Match[str]) -> str:
    return "$" if found[0] == "$$" else rf"\g<{found[1] or found[2] or 0}>"


def _replace(subject: Code, old: Code, new: Code | None = None) -> Code:
    if found := re.fullmatch(r"/(.+)/([gimsu]*)", old.constant if isinstance(old.constant, str) else "", re.DOTALL):
        return replace_matches(subject, regex(found[1], found[2]), new or code(""), "g" in found[2])
    return text(subject).pipe("replace", text(old), text(new or code("")))


def _switch(subject: Code, *cases: Code) -> Code:
    result = value(cases[-1]) if len(cases) % 2 else code(None)
    for key, outcome in reversed(list(zip(cases[::2], cases[1::2], strict=False))):
        result = equal(subject, key).choose(value(outcome), result)
    return result


def _get(whole: Code, path: Code) -> Code:
    if isinstance(path.constant, str):
        return whole.at(*(index(code(key)) for key in path.constant.split(".")))
    if path.kind == "number":
        return whole.at(index(path))
    return whole.at(value(whole).passes("list").choose(index(path), value(path)))


def _map(array: Code, key: Code, by: Code | None = None, wanted: Code | None = None) -> Code:
    array = items(array)
    if by and wanted:
        choices = _choices(wanted.constant) if isinstance(wanted.constant, str) else [value(wanted)]
        array = array.pipe("selectattr", by, "defined").pipe("selectattr", by, "in", choices)
    return array.pipe("map", attribute=key, default=None)


def _choices(listed: str) -> list[object]:
    words = [word.strip() for word in listed.split(",")]
    return [*words, *(int(word) for word in words if re.fullmatch(r"[0-9]{1,18}", word))]


def _numbers(reduce: Callable[[Code], Code]) -> Callable[..., Code]:
    """They take a list, or its items one by one."""

    def function(first: Code, *more: Code) -> Code:
        return reduce((code([first, *more]) if more else items(first)).pipe("map", "number")).of_kind("number")

    return function


def _sort(array: Code, order: Code | None = None, key: Code | None = None) -> Code:
    words = order.written_out().split() if order else []
    options = {"reverse": "desc" in words, "case_sensitive": "ci" not in words, "attribute": key}
    return items(array).pipe("sort", **{name: option for name, option in options.items() if option})


def _split(subject: Code, separator: Code, keep_empty: Code | None = None) -> Code:
    parts = text(subject).as_text().pipe("split", separator).pipe("map", "trim")
    return parts if keep_empty and keep_empty.constant is True else parts.pipe("select")


def _parse_number(subject: Code, separator: Code | None = None) -> Code:
    point = separator.written_out() or "." if separator else "."
    digits = text(subject).as_text().pipe("regex_replace", f"[^0-9{re.escape(point)}-]")
    return (digits if point == "." else digits.pipe("replace", point, ".")).pipe("number", None).of_kind(None)


def _format_date(moment: Code, pattern: Code, zone: Code | None = None) -> Code:
    if pattern.constant == "x":
        return moment.pipe("timestamp").op("*", 1000).pipe("round").pipe("int")
    if pattern.constant == "X":
        return moment.pipe("timestamp").pipe("floor")
    return moment.pipe("format_date", strftime(pattern, _DATE_FIELDS, _DATE_TOKENS), tz=zone or ZONE)


def _parse_date(subject: Code, pattern: Code | None = None, zone: Code | None = None) -> Code:
    if pattern and pattern.constant in ("X", "x"):
        return subject.as_number().op("/", 1000 if pattern.constant == "x" else 1).pipe("parse_date")
    format = [strptime(strftime(pattern, _DATE_FIELDS | {"Z": "%z", "SSS": "%f"}, _DATE_TOKENS))] if pattern else []
    return subject.pipe("parse_date", *format, tz=zone or ZONE).pipe("in_timezone", "UTC")


def _shift(unit: str) -> Callable[[Code, Code], Code]:
    return lambda moment, amount: moment.pipe("shift_date", **{unit: amount.as_number()})


def _set(unit: str, field: str) -> Callable[[Code, Code], Code]:
    def function(moment: Code, wanted: Code) -> Code:
        current = moment.pipe("format_date", field, tz=ZONE).pipe("int")
        shifted = moment.pipe("shift_date", **{unit: wanted.as_number().op("-", current)}, tz=ZONE)
        return shifted.pipe("in_timezone", "UTC")

    return function


def _on_text(name: str, *arguments: object) -> Callable[[Code], Code]:
    return lambda subject: text(subject).pipe(name, *arguments)


def _added(array: Code, *more: Code) -> Code:
    return items(array).op("+", list(map(value, more))).of_kind(None)


def _contains(whole: Code, part: Code) -> Code:
    return (text(whole) if whole.kind else whole.pipe("if_empty", [])).passes("contains", text(part))


FUNCTIONS: Functions = {
    "if": lambda test, yes, no=None: value(test).choose(value(yes), no and value(no)),
    "ifempty": lambda first, other=None: first.pipe("if_empty", other and value(other)),
    "switch": _switch,
    "get": _get,
    "pick": lambda whole, *keys: whole.pipe("pick", *keys),
    "omit": lambda whole, *keys: whole.pipe("without", *keys),
    "length": lambda whole: text(whole).pipe("length"),
    **{name: _on_text(name) for name in ("lower", "upper", "trim")},
    "capitalize": lambda subject: (
        text(subject).as_text().cut(None, 1).pipe("upper").op("~", text(subject).as_text().cut(1))
    ),
    "startcase": _on_text("title"),
    "toString": lambda subject: text(subject).as_text(),
    "stripHTML": _on_text("striptags"),
    "escapeHTML": _on_text("escape"),
    "encodeURL": _on_text("urlencode"),
    "decodeURL": _on_text("urldecode"),
    "base64": _on_text("b64encode"),
    **{name: _on_text("hash", name) for name in ("md5", "sha1", "sha256", "sha512")},
    "replace": _replace,
    "split": _split,
    "substring": lambda subject, start, end=None: (
        text(subject).as_text().cut(start.as_number(), end and end.as_number())
    ),
    "indexOf": lambda subject, part: text(subject).as_text().pipe("index_of", part),
    "contains": _contains,
    "join": lambda array, separator=None: items(array).pipe("join", text(separator) if separator else ","),
    "first": lambda array: array.at(0),
    "last": lambda array: array.at(-1),
    "keys": lambda whole: whole.pipe("if_empty", {}).pipe("keys"),
    "map": _map,
    "add": _added,
    "remove": lambda array, *unwanted: items(array).pipe("without", *map(value, unwanted)),
    "merge": lambda *arrays: code(list(map(items, arrays))).pipe("flatten", 1),
    "flatten": lambda array, depth=None: items(array).pipe("flatten", depth.as_number() if depth else 1),
    "reverse": lambda array: items(array).pipe("reverse"),
    "slice": lambda array, start, end=None: items(array).cut(start.as_number(), end and end.as_number()),
    "sort": _sort,
    "deduplicate": lambda array: items(array).pipe("unique", True),
    "distinct": lambda array, key=None: items(array).pipe("unique", True, *([key] if key else [])),
    "sum": _numbers(lambda numbers: numbers.pipe("sum")),
    "min": _numbers(lambda numbers: numbers.pipe("min")),
    "max": _numbers(lambda numbers: numbers.pipe("max")),
    "average": _numbers(lambda numbers: numbers.pipe("sum").op("/", numbers.pipe("length"))),
    "round": lambda number: number.as_number().op("+", 0.5).pipe("floor"),  # a half goes up, also below zero
    "ceil": lambda number: number.as_number().pipe("ceil"),
    "floor": lambda number: number.as_number().pipe("floor"),
    "trunc": lambda number: number.as_number().pipe("int"),
    "abs": lambda number: number.as_number().pipe("abs"),
    "parseNumber": _parse_number,
    "formatDate": _format_date,
    "parseDate": _parse_date,
    **{f"add{unit.title()}": _shift(unit) for unit in ("seconds", "minutes", "hours", "days", "months", "years")},
    "setSecond": _set("seconds", "%S"),
    "setMinute": _set("minutes", "%M"),
    "setHour": _set("hours", "%H"),
    "setDate": _set("days", "%d"),
}

WORDS = {
    "true": code(True),
    "false": code(False),
    **dict.fromkeys(("null", "ignore", "erase"), code(None)),
    "emptystring": code(""),
    "emptyarray": code([]),
    "space": code(" "),
    "tab": code("\t"),
    "newline": code("\n"),
    "carriagereturn": code("\r"),
    "nbsp": code("\xa0"),
    "pi": code(3.141592653589793),
    "now": call("now"),
    "timestamp": call("now").pipe("timestamp").pipe("floor"),
    "uuid": call("uuid").of_kind("text"),
    "executionId": Code("run.id", kind="text"),
    "random": call("uuid").cut(-12).pipe("int", base=16).op("/", 16**12),
}
