"""The filters between modules, as conditions."""

import re

from mendflow.importers.code import VARIES, Code, Unconvertible, chain, code
from mendflow.importers.draft import Draft
from mendflow.importers.make import functions, mappings, patterns
from mendflow.importers.source import Source

_SYMBOLS = {"equal": "==", "less": "<", "greater": ">", "lessorequal": "<=", "greaterorequal": ">="}
_SYMBOLS |= {"before": "<", "after": ">"}
_SHARED_TYPES = r"(RateLimit|Connection|InvalidAccessToken|DuplicateData|Data)(Error)?"


def convert(filter: Source, draft: Draft) -> Code | None:
    """None for a filter that is only a label."""
    if not (rows := [row for row in filter.rows("conditions") if row]):
        return None
    return chain("or", (chain("and", (_condition(each, draft) for each in row)) for row in rows))


def _condition(condition: Source, draft: Draft) -> Code:
    operator = condition.text("o")
    left, right = (code(mappings.bare(condition.get(key, default=""), draft)) for key in "ab")
    kind, negated, test, folded = re.findall(r"(?s)^(?:(\w+):)?(not)?(.*?)(:ci)?$", operator.lower())[0]
    try:
        _refuse_wording(left, right, test)
        holds = mappings.zoned(_test(kind, test, left, right, bool(folded)), draft)
    except Unconvertible as reason:
        operands = {"a": functions.value(left), "b": functions.value(right)}
        return draft.stand_in(operator, operands, f"the filter's operator `{operator}`: {reason}")
    return holds.negated() if negated else holds


def _refuse_wording(left: Code, right: Code, test: str) -> None:
    """Of an error, only a status and some types read the same here."""
    wanted = str(right.constant) if right.constant is not VARIES else "?"
    if test.startswith("exist") or not re.search(r"(?<![\w.'])error\.(message|details|type)", left.text):
        return
    if not re.fullmatch(_SHARED_TYPES if "error.type" in left.text else r"(HTTP )?[45]\d\d", wanted, re.IGNORECASE):
        raise Unconvertible("it tests an error, which is worded and typed differently here")


def _test(kind: str, test: str, left: Code, right: Code, folded: bool) -> Code:
    if test in ("exist", "exists"):
        return left.pipe("if_empty").op("!=", "")
    if kind == "text":
        return _of_text(test, functions.text(left).as_text(), functions.text(right).as_text(), folded)
    if kind == "boolean" and test == "equal":
        return functions.text(left).pipe("lower").op("==", _lowered(functions.text(right).as_text()))
    if kind == "array" and test == "contain":
        texts = functions.items(left).pipe("map", "lower" if folded else "string")
        wanted = functions.text(right).as_text()
        return (_lowered(wanted) if folded else wanted).op("in", texts)
    if test not in _SYMBOLS or kind not in ("array", "number", "date", "time"):
        raise Unconvertible("it has no equivalent")
    if kind == "array":
        kind, left = "number", functions.items(left).pipe("length")
    if kind == "time":
        return _time(left).op(_SYMBOLS[test], _time(right))
    # An empty value, which passes no comparison, must not raise an error either.
    if kind == "date":
        guards = [each.pipe("if_empty").op("!=", "") for each in (left, right) if each.may_be_missing]
        return chain("and", [*guards, _instant(left).op(_SYMBOLS[test], _instant(right))])
    unsure = [each for each in (left, right) if each.kind != "number" and each.as_number().constant is VARIES]
    guards = [functions.value(each).passes("numeric") for each in unsure]
    return chain("and", [*guards, left.as_number().op(_SYMBOLS[test], right.as_number())])


def _of_text(test: str, whole: Code, part: Code, folded: bool) -> Code:
    if test == "pattern":
        if isinstance(part.constant, str):
            return whole.passes("matching", patterns.regex(part.constant, "i" * folded))
        return whole.passes("matching", code("(?i)").op("~", part) if folded else part)
    if folded:
        whole, part = _lowered(whole), _lowered(part)
    if test == "equal":
        return whole.op("==", part)
    if test in ("contain", "contains"):
        return part.op("in", whole)
    if test in ("startwith", "startswith", "endwith", "endswith"):
        return whole.passes("startswith" if test[0] == "s" else "endswith", part)
    raise Unconvertible("it has no equivalent")


def _lowered(text: Code) -> Code:
    return code(text.constant.lower()) if isinstance(text.constant, str) else text.pipe("lower")


def _instant(moment: Code) -> Code:
    """A date without an offset is in the organization's time zone."""
    has_offset = moment.text.startswith("now()") or re.search(r":\d\d(\.\d+)?(Z|[-+][\d:]+)$", str(moment.constant))
    return moment.pipe("timestamp") if has_offset else moment.pipe("timestamp", functions.ZONE)


def _time(moment: Code) -> Code:
    """Hours and minutes, of a time of day or of a date."""
    if isinstance(moment.constant, str) and not re.fullmatch(r"\d\d?:\d\d(:\d\d)?", moment.constant):
        raise Unconvertible("its time is not written as hours and minutes")
    text = functions.text(moment).as_text()
    if moment.constant is VARIES:
        text = text.passes("matching", "^[0-9]{4}-").choose(text.pipe("in_timezone", functions.ZONE), text)
    return text.pipe("regex_search", "[0-9]{1,2}:[0-9]{2}").pipe("zfill", 5)
