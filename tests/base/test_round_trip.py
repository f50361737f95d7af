"""A value that one function returns reaches a parameter of the same type as it was, or its step fails."""

import dataclasses
import enum
import math
import uuid
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretBytes, SecretStr
from typing_extensions import TypedDict

from mendflow.actions.python import Function
from mendflow.base.errors import Failed
from mendflow.base.values import decode, encode_exactly


def signature(kind):
    def function(value): ...

    function.__annotations__ = {"value": kind, "return": kind}
    return Function("shop:pass_on", function).signature


def stored(kind, value):
    return decode(encode_exactly(signature(kind).result.stored(value)))


def received(kind, form):
    return signature(kind).bind({"value": form})["value"]


def subclass(base):
    return type(f"My{base.__name__}", (base,), {})


Text, Count, Ratio, Blob, Money, Day, Moment, Span, Id = map(
    subclass, (str, int, float, bytes, Decimal, date, datetime, timedelta, uuid.UUID)
)
Colour = enum.Enum("Colour", {"RED": "red", "BLUE": "blue"})
Size = enum.Enum("Size", {"A4": (210, 297)})
texts, floats = st.text(max_size=5), st.floats(allow_nan=False, allow_infinity=False)
decimals = st.decimals(allow_nan=False, allow_infinity=False)
zones = st.sampled_from([None, UTC, timezone(timedelta(hours=5, minutes=30))])

KEYS = [
    (str, texts),
    (int, st.integers()),
    (date, st.dates()),
    (uuid.UUID, st.uuids()),
    (Text, texts.map(Text)),
    (Count, st.integers().map(Count)),
    (Day, st.dates().map(lambda day: Day(day.year, day.month, day.day))),
]
LEAVES = [
    *KEYS,
    (bool, st.booleans()),
    (float, floats),
    (bytes, st.binary()),
    (bytearray, st.binary().map(bytearray)),
    (SecretStr, texts.map(SecretStr)),
    (SecretBytes, st.binary().map(SecretBytes)),
    (Decimal, decimals),
    (datetime, st.datetimes(timezones=zones)),
    (time, st.times(timezones=zones)),
    (timedelta, st.timedeltas(timedelta(days=-(10**6)), timedelta(days=10**6))),
    (Colour, st.sampled_from(Colour)),
    (Literal["a", 1], st.sampled_from(["a", 1])),
    (Ratio, floats.map(Ratio)),
    (Blob, st.binary().map(Blob)),
    (Money, decimals.map(Money)),
    (Moment, st.datetimes(timezones=zones).map(lambda at: Moment.combine(at.date(), at.timetz()))),
    (Span, st.integers(0, 10**9).map(lambda count: Span(milliseconds=count))),
    (Id, st.uuids().map(lambda id: Id(id.hex))),
    (NewType("Photo", bytes), st.binary()),
]


def model(a, b, field=Field(), computed=False, **config):  # noqa: B008
    body = {
        "__annotations__": {"a": a, "b": b},
        "__module__": __name__,
        "a": field,
        "model_config": config,
    }
    if computed:
        body["both"] = pydantic.computed_field(property(lambda self: self.b), return_type=b)
    try:
        return type(BaseModel)("Model", (BaseModel,), dict(body))
    except pydantic.PydanticSchemaGenerationError:
        return type(BaseModel)(
            "Model", (BaseModel,), body | {"model_config": config | {"arbitrary_types_allowed": True}}
        )


RECORDS = [
    lambda a, b: dataclasses.make_dataclass("Data", [("a", a), ("b", b)]),
    lambda a, b: msgspec.defstruct("Packed", [("a", a), ("b", b)], rename="upper"),
    lambda a, b: NamedTuple("Pair", [("a", a), ("b", b)]),
    lambda a, b: TypedDict("Row", {"a": a, "b": b}),
]
MODELS = [
    model,
    lambda a, b: model(a, b, Field(alias="theA")),
    lambda a, b: model(a, b, Field(validation_alias="in", serialization_alias="out"), serialize_by_alias=True),
    lambda a, b: model(a, b, computed=True, extra="forbid"),
    lambda a, b: model(a, b, computed=True, extra="allow", strict=True),
]


@st.composite
def types(draw, depth=3):
    """A type, and a strategy for its values."""
    shape = draw(st.sampled_from(["leaf", "list", "tuple", "set", "map", "optional", "record", "model"]))
    if shape == "leaf" or not depth:
        return draw(st.sampled_from(LEAVES))
    (a, some), (b, other), (key, keys) = draw(types(depth - 1)), draw(types(depth - 1)), draw(st.sampled_from(KEYS))
    if shape == "record":
        kind = draw(st.sampled_from(RECORDS))(a, b)
        return kind, st.builds(lambda a, b: kind(a=a, b=b), some, other)
    if shape == "model":
        kind = draw(st.sampled_from(MODELS))(a, b)
        return kind, st.builds(lambda a, b: kind.model_construct(a=a, b=b), some, other)
    return {
        "list": (list[a], st.lists(some, max_size=2)),
        "tuple": (tuple[a, b], st.tuples(some, other)),
        "set": (frozenset[key], st.frozensets(keys, max_size=2)),
        "map": (dict[key, a], st.dictionaries(keys, some, max_size=2)),
        "optional": (a | None, st.none() | some),
    }[shape]


def anatomy(value):
    """The value with the exact type of each part, which `==` alone does not look at."""
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return type(value), anatomy(vars(value) | (getattr(value, "model_extra", None) or {}))
    if isinstance(value, msgspec.Struct):
        return type(value), anatomy(msgspec.structs.asdict(value))
    if isinstance(value, Mapping):
        return type(value), {anatomy(key): anatomy(part) for key, part in value.items()}
    if isinstance(value, list | tuple | frozenset | deque):
        return type(value), (set if isinstance(value, frozenset) else list)(map(anatomy, value))
    return type(value), value


seeded = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@seeded
@given(st.data())
@pytest.mark.filterwarnings("ignore")
def test_a_value_of_any_type_arrives_as_it_was(data):
    kind, values = data.draw(types())
    value = data.draw(values)
    assert anatomy(received(kind, stored(kind, value))) == anatomy(value)


@seeded
@given(st.data())
def test_a_value_of_a_union_arrives_as_it_was_or_its_step_fails(data):
    (a, some), (b, other) = data.draw(types(1)), data.draw(types(0))
    kind, value = dict[str, a | b], {"field": data.draw(some | other)}
    try:
        form = stored(kind, value)
    except Failed as failed:
        assert failed.failure.type == "SerializationError" and "JSON: field" in failed.failure.message
    else:
        assert received(kind, form) == value


T = TypeVar("T")


@dataclasses.dataclass
class Box(Generic[T]):
    content: list[T]


@dataclasses.dataclass
class Ticket:
    later: "Unknown"  # noqa: F821
    id: uuid.UUID = dataclasses.field(init=False, default_factory=uuid.uuid4)


@dataclasses.dataclass
class Note:
    text: str = None


class Line(msgspec.Struct, array_like=True, tag=True):
    count: int
    data: bytes


class Tags(list[bytes]): ...


class Animal(BaseModel):
    name: str = ""


class Dog(Animal):
    tricks: int = 0


class Twin(BaseModel):
    name: str = ""


class Folder(BaseModel):
    icon: Annotated[bytes, Field(max_length=3)] = b""
    encoded: pydantic.Base64Bytes = b""
    inside: "list[Folder]" = []
    path: PurePosixPath = PurePosixPath("/a")


class Tidied(BaseModel):
    day: date
    pair: tuple[int, int] = (1, 2)

    @pydantic.model_validator(mode="before")
    @classmethod
    def tidy(cls, given):
        return {key.lower(): part for key, part in given.items()}


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Box[bytes], Box([b"\xff"])),
        (Ticket, Ticket(1)),
        (list[Size], [Size.A4]),
        (Note, Note()),
        (Unset := model(int, Note, Field(None)), Unset(b=Note())),
        (Line, Line(1, b"\xff")),
        (Tags, Tags([b"\xff"])),
        (deque[bytes], deque([b"\xff"])),
        (Sequence[bytes], [b"\xff"]),
        (OrderedDict[str, bytes], OrderedDict(a=b"\xff")),
        (defaultdict[int, bytes], defaultdict(None, {1: b"\xff"})),
        (pydantic.RootModel[list[bytes]], pydantic.RootModel[list[bytes]]([b"\xff"])),
        (Folder, Folder(inside=[Folder(icon=b"\xff", encoded="/w==")])),
        (Tidied, Tidied(DAY=date(2027, 1, 2))),
        (Dog, Dog(tricks=3)),
        (Literal[Size.A4], Size.A4),
        (list[Literal[Size.A4, b"\xff", 1]], [Size.A4, b"\xff", 1]),
        (Sized := model(Literal[Size.A4], int), Sized(a=Size.A4, b=1)),
        (bytes | str, "aGk="),
        (dict | bytes, b"hi"),
        (Annotated[bytes, Field(max_length=3)], b"\xff"),
    ],
)
def test_a_value_of_an_unusual_type_arrives_as_it_was(kind, value):
    assert anatomy(received(kind, stored(kind, value))) == anatomy(value)


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None
    photo: bytes | None = None


@pytest.mark.parametrize("fields", [{}, {"name": "Ann"}, {"email": None, "photo": b"\xff"}])
@pytest.mark.parametrize("holder", [*(record(int, list[Patch]) for record in RECORDS), model(int, list[Patch])])
def test_the_unset_fields_of_a_partial_model_arrive_unset(holder, fields):
    patch = Patch(**fields)
    alone, within = received(Patch, stored(Patch, patch)), received(holder, stored(holder, holder(a=1, b=[patch])))
    (inner,) = within["b"] if isinstance(within, dict) else within.b
    assert [each.model_dump(exclude_unset=True) for each in (alone, inner)] == [fields, fields]


def test_a_time_keeps_its_offset_in_the_hour_that_clocks_repeat():
    value = model(datetime, int)(a=datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")), b=0)
    assert received(type(value), stored(type(value), value)).a.isoformat() == "2027-10-31T02:30:00+01:00"


def test_where_no_type_is_declared_a_value_becomes_its_json_form():
    value = model(dict[str, Any], list)(a={"day": date(2027, 1, 2), "data": b"hi"}, b=[(1, 2), {3: Decimal("1.10")}])
    assert stored(dict, value) == {"a": {"day": "2027-01-02", "data": {"base64": "aGk="}}, "b": [[1, 2], {"3": "1.10"}]}
    assert stored(list[BaseModel], [Dog(tricks=1)]) == [{"name": "", "tricks": 1}]


def test_expressions_see_field_names_and_computed_fields():
    kind = model(int, int, Field(alias="theA"), computed=True)
    assert stored(kind, kind(theA=1, b=2)) == {"a": 1, "b": 2, "both": 2}
    assert received(kind, {"theA": 1, "b": 2}) == kind(theA=1, b=2)


@dataclasses.dataclass
class Cents:
    amount: int

    def __post_init__(self):
        self.amount *= 100


@pytest.mark.parametrize(
    ("kind", "value", "reason"),
    [
        (Any, {"rows": [Cents(1)]}, "rows.0.amount: it would arrive with another value"),
        (Any, model(int, int, Field(0, exclude=True))(a=5, b=1), "a: it would arrive with another value"),
        (Any, model(int, Animal)(a=1, b=Dog()), "b: this Dog would arrive as Animal"),
        (Any, model(int, str | date)(a=1, b=date(2027, 1, 2)), "b: this date would arrive as str"),
        (Animal, Dog(), "tricks: it would be lost, as this Dog would arrive as Animal"),
        (dict[str, list[Animal | None]], {"pets": [None, Dog()]}, "pets.1.tricks: it would be lost"),
        (list[date], [datetime(2027, 1, 2, 5)], "0: this datetime would arrive as date"),
        (list[Animal | Twin], [Twin()], "0: this Twin would arrive as Animal"),
        (Any, RECORDS[0](int, int)(1, "2"), "b: Data would not take it back"),
        (Any, model(float, int)(a=math.nan, b=1), "a: "),
        (dict[int | str, int], {1: 2}, "1: it would be lost"),
        (Any, {"a": {1: 0, "1": 0}}, "a.1: two keys"),
        (Any, {"a": [b"", object()]}, "a.1: a value of type object"),
        (Any, {"at": datetime(1890, 1, 1, tzinfo=ZoneInfo("Europe/Berlin"))}, "at: its offset"),
    ],
)
def test_a_value_that_would_change_fails_its_step_and_names_the_field(kind, value, reason):
    with pytest.raises(Failed) as raised:
        stored(kind, value)
    failure = raised.value.failure
    assert (failure.type, failure.outcome_unknown) == ("SerializationError", True)
    assert f"JSON: {reason}" in failure.message


def test_a_plain_value_without_a_json_form_names_its_field():
    with pytest.raises(ValueError, match=r"^rows\.1\.ratio: NaN"):
        encode_exactly({"rows": [None, {"ratio": math.nan}]})


@pytest.mark.parametrize(
    ("kind", "given", "reason"),
    [
        (bytes, "YWJjZA==", "text is not a file"),
        (Folder, {"inside": [{"icon": "abc"}]}, "inside.0.icon: text is not a file"),
        (Folder, {"icon": {"base64": "YWJjZA=="}}, "icon: Data should have at most 3 bytes"),
        (model(bytes, int), {"a": {"base64": ""}, "b": "7"}, "b: Expected `int`"),
        (Tidied, {"day": 86400}, "day: "),
        (Count, "7", "Expected `int`"),
        (str, {"$secret": "hunter2"}, "Expected `str`"),
    ],
)
def test_an_argument_of_another_type_is_refused(kind, given, reason):
    with pytest.raises(Failed) as raised:
        received(kind, given)
    assert raised.value.failure.type == "DataError" and reason in raised.value.failure.message
