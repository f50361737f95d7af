"""Bulky JSON is decoded and encoded in short calls, with the result of one long call."""

import sys
import threading
import time
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow.base import bulky, json_parts, values
from mendflow.base.json_forms import is_json

TEXTS = st.text('ab,"\\[]{}: é', max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 10**18) | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(TEXTS, inner, max_size=6),
    max_leaves=40,
)
QUICK = settings(derandomize=True, deadline=None, max_examples=150)


@pytest.fixture(scope="module", autouse=True)
def all_is_bulky():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_parts, "WINDOW", 8)
        patch.setattr(bulky, "_VALUES", 3)
        bulky.hold(meanwhile := [])
        yield meanwhile


def outcome(decode, data):
    try:
        return repr(decode(data))
    except ValueError as error:
        return str(error)


def at_once(data):
    return msgspec.json.format(msgspec.json.decode(data, type=msgspec.Raw), indent=-1)


def in_windows(data):
    return json_parts.decoded(data, msgspec.json.decode)


@QUICK
@given(st.lists(VALUES), st.sampled_from([0, 2]))
def test_windows_give_the_value_with_no_call_for_the_whole(value, indent):
    data = msgspec.json.format(values.encode([1, *value]), indent=indent)
    assert repr(json_parts._Reader(msgspec.json.decode).read(data)) == repr([1, *value])
    assert json_parts.compacted(data) == values.encode([1, *value])


@QUICK
@given(st.lists(VALUES, min_size=2), st.integers(0), st.sampled_from([b"", b",", b'"', b"]", b"}", b"[", b"\\"]))
def test_broken_json_gets_the_same_error(value, at, stray):
    data = values.encode(value)
    at %= len(data)
    data = data[:at] + stray + data[at + 1 :]
    whole, skimmed = outcome(msgspec.json.decode, data), outcome(msgspec.json.Decoder(msgspec.Raw).decode, data)
    assert outcome(in_windows, data) in (whole, skimmed)  # the two differ on which byte of a word they name
    assert outcome(json_parts.compacted, data) == outcome(at_once, data)


@pytest.mark.parametrize(
    "data",
    [b'{"a":1,"b":[0],"a":[1,2,3,4,5,6,7,8,9]}', b'{"a":[1,2,3,4,5,6],"b":2,"a":3}', b"[1,2,3,4,5,]", b"[1],[2,3,4]"],
)
def test_repeated_keys_and_stray_commas(data):
    assert outcome(in_windows, data) == outcome(msgspec.json.decode, data)
    assert outcome(json_parts.compacted, data) == outcome(at_once, data)


class View(msgspec.Struct, rename={"value": "shown"}):
    value: object
    other: object = None


@QUICK
@given(VALUES)
def test_parts_give_the_same_bytes(value):
    assert values.encode_exactly(value) == values.encode(value)
    for view in (View(value), View(value, View([value, "\0"], value))):
        assert values.encode_in_parts([view]) == values.encode([view])


def test_a_long_text_is_encoded_in_slices():
    text = 'é"\\\n😀x' * 100
    assert values.encode_exactly({"text": text}) == values.encode({"text": text})


def test_parts_refuse_what_the_whole_does():
    deep = [1, 2, 3, 4, 5]
    for _ in range(values.DEEPEST - 1):
        deep = [deep]
    assert values.encode_exactly(deep)
    with pytest.raises(ValueError, match="nested more than"):
        values.encode_exactly([deep])
    with pytest.raises(ValueError, match=r"rows\.5: NaN"):
        values.encode_exactly({"rows": [1, 2, 3, 4, 5, float("nan")]})


def test_the_last_of_many_values_is_looked_at():
    assert is_json([0] * 50_001)
    assert not is_json([0] * 50_000 + [b"bytes"])
    wide = dict.fromkeys(map(str, range(50_000)), 0)
    assert [is_json(wide | last) for last in ({"a": 1}, {1: 1}, {"a": b""})] == [True, False, False]


def test_only_what_nothing_refers_to_is_taken_apart():
    freed = threading.Event()

    class Last:
        def __del__(self):
            freed.set()

    used = [1, 2, 3]
    bulky.hold(used, {"rows": used, "other": [Last()]})
    assert freed.wait(30)
    assert used == [1, 2, 3]


def test_a_bulky_part_is_taken_apart_too_unless_it_is_in_use():
    calls, freed_after = [], set()

    class Row:
        def __del__(self):
            freed_after.add(calls.count("c_call"))

    used = [1, 2, 3, 4, 5]
    unused = [[{"used": used, "inner": {"rows": [Row() for _ in range(20)]}}]]
    sys.setprofile(lambda frame, event, _: frame.f_code.co_name == "_take_apart" and calls.append(event))
    try:
        list(bulky._take_apart(unused))
    finally:
        sys.setprofile(None)
    assert len(freed_after) > 15  # and not all in one call
    assert used == [1, 2, 3, 4, 5]


def test_freeing_rests_between_its_turns(monkeypatch):
    rows, left = [[] for _ in range(1100)], []
    monkeypatch.setattr(bulky, "_TURN", -1)
    monkeypatch.setattr(
        bulky, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: left.append(len(rows)))
    )
    bulky._with_rests(bulky._take_apart([rows]))
    assert {1036, 972, 0} <= set(left)


def test_a_value_that_was_given_away_has_one_taker():
    value = bulky.give_away([1, 2])
    assert [bulky.take(each) for each in ([1, 2], value, value)] == [False, True, False]
