"""The table of filters and tests, and those that work on lists, maps and numbers."""

import inspect
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal, InvalidOperation
from functools import cached_property
from itertools import groupby
from typing import Any

from mendflow.base.values import Json, LongNumber, encode, encode_sorted, read_number
from mendflow.definition.expressions import dates, markup, text
from mendflow.definition.expressions.expression import Malformed
from mendflow.definition.expressions.runtime import (
    CALL_COST,
    Budget,
    Missing,
    as_text,
    expect,
    field,
    finite,
    fits,
    joined,
)
from mendflow.definition.spelling import kind_of, quoted, suggest

_ABSENT: Any = object()
_NO_WALK = frozenset({"length", "count", "first", "last", "safe", "default", "d", "if_empty"})


class Function:
    """A filter, test or function. One whose first parameter is `budget` is given it."""

    def __init__(self, name: str, function: Callable[..., Json]) -> None:
        self.name = name
        self.function = function
        self.walks = name not in _NO_WALK
        self.metered = function.__code__.co_varnames[:1] == ("budget",)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def check(self, count: int, keywords: Iterable[str]) -> None:
        try:
            self.signature.bind(*[None] * (count + self.metered), **dict.fromkeys(keywords))
        except TypeError as error:
            raise Malformed(f"the arguments of `{self.name}` do not fit: {error}") from None

    def call(self, budget: Budget, arguments: list[Json], keywords: dict[str, Json]) -> Json:
        budget.spend(CALL_COST)
        for argument in (*arguments, *keywords.values()) if self.walks else ():
            budget.handle(argument)
        try:
            result = self.function(*((budget, *arguments) if self.metered else arguments), **keywords)
        except (ValueError, TypeError) as error:
            raise ValueError(f"`{self.name}`: {error}") from None
        if not self.walks:
            return result
        if isinstance(result, str):
            fits(len(result))
        return budget.handle(finite(result))


def _sized(value: Json) -> Json:
    if not isinstance(value, str | list | dict):
        raise ValueError(f"it needs a list, a map or text, not {kind_of(value)}")
    return value


def _items(value: Json) -> list[Json]:
    """A list's items, a map's keys or a text's characters."""
    if isinstance(_sized(value), list):
        return value  # type: ignore[no-any-return]
    fits(items=len(value))
    return list(value)


def _end(value: Json, index: int) -> Json:
    return field(value if isinstance(value, str) else _items(value), index, "the list")


def _hashable(value: Json) -> Json:
    return encode_sorted(value) if isinstance(value, list | dict) else value


def _getter(budget: Budget, attribute: Json, default: Json = _ABSENT, fold: bool = False) -> Callable[[Json], Json]:
    keys = [] if attribute is None else [int(key) if key.isdecimal() else key for key in as_text(attribute).split(".")]

    def get(item: Json) -> Json:
        budget.spend(CALL_COST // 2)
        try:
            for key in keys:
                item = field(item, key, "item")
        except Missing:
            if default is _ABSENT:
                raise
            budget.copies(default, 1)
            return default
        return item.lower() if fold and isinstance(item, str) else item

    return get


def _named(kind: str, table: dict[str, Function], name: Json) -> Function:
    if as_text(name) not in table:
        raise ValueError(f"there is no {kind} {quoted(as_text(name))}{suggest(as_text(name), table)}")
    return table[name]


def _map(budget: Budget, value: Json, *arguments: Json, **keywords: Json) -> list[Json]:
    if not arguments:
        if "attribute" not in keywords or keywords.keys() - {"attribute", "default"}:
            raise ValueError("it takes a filter's name, or `attribute=` and perhaps `default=`")
        return list(map(_getter(budget, **keywords), _items(value)))
    function, rest = _named("filter", FILTERS, arguments[0]), arguments[1:]
    if rest or keywords:
        budget.spend(len(encode([rest, keywords])) * len(_sized(value)))
    return [function.call(budget, [item, *rest], keywords) for item in _items(value)]


def _chosen(budget: Budget, value: Json, attribute: Json, test: tuple[Json, ...], keep: bool) -> list[Json]:
    get = _getter(budget, attribute)
    name, *arguments = test or ("truthy",)
    function = _named("test", TESTS, name)
    if name == "in" and len(arguments) == 1 and isinstance(arguments[0], list):
        known = set(map(_hashable, arguments[0]))  # so that two long lists cost their sum, not their product
        return [item for item in _items(value) if (_hashable(get(item)) in known) == keep]

    def passes(item: Json) -> bool:
        try:
            return bool(function.call(budget, [get(item), *arguments], {}))
        except Missing:
            if name not in ("defined", "undefined"):
                raise
            return bool(name == "undefined")

    return [item for item in _items(value) if passes(item) == keep]


def _sort(
    budget: Budget, value: Json, reverse: bool = False, case_sensitive: bool = False, attribute: Json = None
) -> list[Json]:
    paths = attribute.split(",") if isinstance(attribute, str) else [attribute]
    getters = [_getter(budget, path, fold=not case_sensitive) for path in paths]
    return sorted(_items(value), key=lambda item: [get(item) for get in getters], reverse=bool(reverse))


def _unique(budget: Budget, value: Json, case_sensitive: bool = False, attribute: Json = None) -> list[Json]:
    get = _getter(budget, attribute, fold=not case_sensitive)
    firsts: dict[Json, Json] = {}
    for item in _items(value):
        firsts.setdefault(_hashable(get(item)), item)
    return list(firsts.values())


def _extreme(choose: Callable[..., Json]) -> Callable[..., Json]:
    def extreme(budget: Budget, value: Json, case_sensitive: bool = False, attribute: Json = None) -> Json:
        _end(value, 0)
        return choose(_items(value), key=_getter(budget, attribute, fold=not case_sensitive))

    return extreme


def _sum(budget: Budget, value: Json, attribute: Json = None, start: Json = 0) -> Json:
    items = map(_getter(budget, attribute), _items(value))
    if isinstance(start, list):
        return [*start, *(part for item in items for part in budget.handle(expect(item, "a list")))]
    return sum((expect(item, "a number") for item in items), expect(start, "a number"))


def _groupby(
    budget: Budget, value: Json, attribute: Json, default: Json = _ABSENT, case_sensitive: bool = False
) -> list[Json]:
    key, shown = _getter(budget, attribute, default, not case_sensitive), _getter(budget, attribute, default)
    groups = (list(items) for _, items in groupby(sorted(_items(value), key=key), key))
    return [{"grouper": shown(items[0]), "list": items} for items in groups]


def _batch(budget: Budget, value: Json, linecount: int, fill_with: Json = None) -> list[Json]:
    if linecount < 1:
        raise ValueError("a batch holds at least 1 item")
    items = _items(value)
    batches = [items[start : start + linecount] for start in range(0, len(items), linecount)]
    if batches and fill_with is not None:
        fits(items=linecount)
        budget.copies(fill_with, linecount)
        batches[-1] += [fill_with] * (linecount - len(batches[-1]))
    return batches


def _flatten(budget: Budget, value: Json, levels: int = -1) -> list[Json]:
    def parts(items: list[Json], left: int) -> Iterator[Json]:
        for item in budget.handle(items):
            yield from parts(item, left - 1) if left and isinstance(item, list) else (item,)

    return list(parts(expect(value, "a list"), levels))


def _pairs(value: Json) -> list[Json]:
    return [[key, item] for key, item in expect(value, "a map").items()]


def _dictsort(
    budget: Budget, value: Json, case_sensitive: bool = False, by: str = "key", reverse: bool = False
) -> Json:
    return _sort(budget, _pairs(value), reverse, case_sensitive, ("key", "value").index(by))


def _number(value: Json, default: Json, convert: Callable[[Json], Json]) -> Json:
    """Unlike Jinja's, these filters do not turn what is no number into 0 unless asked to."""
    try:
        return finite(convert(value))
    except (ValueError, TypeError, OverflowError, InvalidOperation):
        if default is not _ABSENT:
            return default
        shown = quoted(value) if isinstance(value, str) else kind_of(value)
        raise ValueError(f"{shown} is not a number; give a default as the argument") from None


def _int(value: Json, default: Json = _ABSENT, base: int = 10) -> Json:
    def convert(value: Json) -> int:
        if isinstance(value, str) and (base != 10 or value.strip().lstrip("+-").isdecimal()):
            return int(value, base)
        return int(read_number(value) if isinstance(value, str) else value)

    return _number(value, default, convert)


def _exact(value: Json) -> Json:
    """A whole number stays whole, however long it is."""
    if isinstance(value, str) and "_" not in value:
        return int(value) if value.strip().lstrip("+-").isdecimal() else read_number(value)
    return expect(value, "a number")


def _plus(value: Json, other: Json) -> Json:
    if isinstance(value, str) or isinstance(other, str):
        return joined((value, other))
    return expect(value, "a number") + expect(other, "a number")


def _index_of(value: Json, part: Json, last: bool = False) -> int:
    if isinstance(value, str):
        return value.rfind(as_text(part)) if last else value.find(as_text(part))
    places = [place for place, item in enumerate(expect(value, "a list")) if item == part] or [-1]
    return places[-1 if last else 0]


def _without(value: Json, *unwanted: Json) -> Json:
    if isinstance(value, dict):
        names = set(map(as_text, unwanted))
        return {key: item for key, item in value.items() if key not in names}
    known = set(map(_hashable, unwanted))
    return [item for item in expect(value, "a list") if _hashable(item) not in known]


def _as_written(value: Json) -> Decimal:
    return Decimal(repr(expect(value, "a number")))


def _abs(value: Json) -> Json:
    if isinstance(value, LongNumber):
        return LongNumber(value.text.removeprefix("-"))
    return abs(expect(value, "a number"))


def _round(value: Json, precision: int = 0, method: str = "common") -> Json:
    """Rounds the number as it is written, so 2.675 gives 2.68 and 2.5 gives 3."""
    modes = {"common": ROUND_HALF_UP, "ceil": ROUND_CEILING, "floor": ROUND_FLOOR}
    if method not in modes or abs(precision) > 300:
        raise ValueError("it takes a precision of at most 300, and the method `common`, `ceil` or `floor`")
    number = _as_written(value)
    rounded = number.quantize(Decimal(1).scaleb(-precision), modes[method], Context(prec=2000))
    return int(rounded) if isinstance(value, int) else read_number(f"{rounded:f}")


def _bool(value: Json) -> bool:
    if not isinstance(value, str):
        return bool(value)
    word = value.strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0", ""):
        raise ValueError(f"{quoted(value)} is neither true nor false")
    return word in ("true", "yes", "on", "1")


def _ordered(compare: Callable[[Json, Json], Json]) -> Callable[[Json, Json], bool]:
    def ordered(left: Json, right: Json) -> bool:
        try:
            return bool(compare(left, right))
        except TypeError:
            raise ValueError(f"{kind_of(left)} cannot be compared with {kind_of(right)}") from None

    return ordered


def _within(part: Json, whole: Json) -> bool:
    if isinstance(whole, Mapping):
        return as_text(part) in whole
    if isinstance(whole, list) or (isinstance(whole, str) and isinstance(part, str)):
        return part in whole
    raise ValueError(f"`in` cannot look for {kind_of(part)} in {kind_of(whole)}")


COMPARISONS: dict[str, Callable[[Json, Json], bool]] = {
    "eq": lambda value, other: value == other,
    "ne": lambda value, other: value != other,
    "lt": _ordered(operator.lt),
    "lteq": _ordered(operator.le),
    "gt": _ordered(operator.gt),
    "gteq": _ordered(operator.ge),
    "in": _within,
    "notin": lambda value, other: not _within(value, other),
}


def _table(functions: dict[str, Callable[..., Json]]) -> dict[str, Function]:
    return {name: Function(name, function) for names, function in functions.items() for name in names.split()}


FILTERS = _table(
    {
        "default d": lambda value, default_value="", boolean=False: default_value if boolean and not value else value,
        "if_empty": lambda value, default_value="": default_value if value in (None, "") else value,
        "safe": lambda value: value,
        "length count": lambda value: len(_sized(value)),
        "first": lambda value: _end(value, 0),
        "last": lambda value: _end(value, -1),
        "list": _items,
        "reverse": lambda value: (value if isinstance(value, str) else _items(value))[::-1],
        "join": lambda budget, value, d="", attribute=None: joined(
            map(_getter(budget, attribute), _items(value)), as_text(d)
        ),
        "map": _map,
        "select": lambda budget, value, *test: _chosen(budget, value, None, test, True),
        "reject": lambda budget, value, *test: _chosen(budget, value, None, test, False),
        "selectattr": lambda budget, value, attribute, *test: _chosen(budget, value, attribute, test, True),
        "rejectattr": lambda budget, value, attribute, *test: _chosen(budget, value, attribute, test, False),
        "sort": _sort,
        "unique": _unique,
        "min": _extreme(min),
        "max": _extreme(max),
        "sum": _sum,
        "groupby": _groupby,
        "batch": _batch,
        "flatten": _flatten,
        "zip": lambda value, other: [list(pair) for pair in zip(_items(value), _items(other), strict=False)],
        "attr": lambda value, name: field(value, name, "the value"),
        "items": _pairs,
        "keys": lambda value: list(expect(value, "a map")),
        "values": lambda value: list(expect(value, "a map").values()),
        "dictsort": _dictsort,
        "from_items": lambda value: {as_text(key): item for key, item in expect(value, "a list")},
        "combine": lambda value, other: expect(value, "a map") | expect(other, "a map"),
        "pick": lambda value, *keys: {key: value[key] for key in map(as_text, keys) if key in expect(value, "a map")},
        "without": _without,
        "index_of": _index_of,
        "plus": _plus,
        "number": lambda value, default=_ABSENT: _number(value, default, _exact),
        "int": _int,
        "float": lambda value, default=_ABSENT: _number(value, default, float),
        "bool": _bool,
        "abs": _abs,
        "round": _round,
        "ceil": lambda value: math.ceil(_as_written(value)),
        "floor": lambda value: math.floor(_as_written(value)),
        "html_to_text": markup.html_to_text,
        **text.FILTERS,
        **dates.FILTERS,
    }
)

TESTS = _table(
    {
        "defined": lambda value: True,
        "undefined": lambda value: False,
        "none null": lambda value: value is None,
        "true": lambda value: value is True,
        "false": lambda value: value is False,
        "truthy": lambda value: bool(value),
        "boolean": lambda value: isinstance(value, bool),
        "number": lambda value: kind_of(value) == "a number",
        "numeric": lambda value: _number(value, None, _exact) is not None,
        "integer": lambda value: type(value) is int,
        "float": lambda value: isinstance(value, float),
        "string": lambda value: isinstance(value, str),
        "list": lambda value: isinstance(value, list),
        "mapping": lambda value: isinstance(value, dict),
        "sequence iterable": lambda value: isinstance(value, str | list | dict),
        "odd": lambda value: expect(value, "a number") % 2 == 1,
        "even": lambda value: expect(value, "a number") % 2 == 0,
        "divisibleby": lambda value, num: expect(value, "a number") % num == 0,
        "sameas": lambda value, other: type(value) is type(other) and value == other,
        "eq equalto ==": COMPARISONS["eq"],
        "ne !=": COMPARISONS["ne"],
        "lt lessthan <": COMPARISONS["lt"],
        "le <=": COMPARISONS["lteq"],
        "gt greaterthan >": COMPARISONS["gt"],
        "ge >=": COMPARISONS["gteq"],
        "in": _within,
        "contains": lambda value, part: _within(part, value),
        **text.TESTS,
    }
)
