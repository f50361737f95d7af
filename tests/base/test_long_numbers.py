import copy
import pickle
from decimal import Decimal

import pytest
from definition.support import render, workflow
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow.base.values import LongNumber, decode, encode, encode_exactly

LONG = "12345678901234567890.125"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.from_regex(r"-?(0|[1-9][0-9]{0,24})\.[0-9]{1,25}(e-?[0-9]{1,2})?", fullmatch=True), st.sampled_from([0, 600]))
def test_a_number_is_written_with_the_value_that_it_was_read_with(text, padding):
    (number,) = decode(f"[{text}{' ' * padding}]".encode())
    assert number == float(text) and Decimal(encode_exactly(number).decode()) == Decimal(text)


def test_a_long_number_is_found_wherever_it_lies():
    for padding in range(2**18 - 30, 2**18 + 2):
        assert encode(decode(b" " * padding + b"99999999999999.99")) == b"99999999999999.99"


@pytest.mark.parametrize("text", ["1.5", "0.30000000000000004", "1.50000000000000000000", repr(1e-6 / 7)])
def test_a_number_that_a_float_holds_is_a_float(text):
    assert type(decode(text)) is float


@pytest.mark.parametrize("padding", ["", " " * 600])
def test_a_number_beyond_every_float_is_refused(padding):
    with pytest.raises(ValueError, match="out of range"):
        decode(f"[1e999{padding}]".encode())


def test_a_workflow_file_keeps_the_digits():
    (step,) = workflow(
        f"steps: [{{action: 'shop:pay', with: {{amount: {LONG}}}, timeout: 1.00000000000000000001}}]"
    ).steps
    assert str(step.params.render({})["amount"]) == LONG and step.timeout.attempt == 1


@pytest.mark.parametrize("last", ["0.5", LONG])
def test_many_computed_floats_hide_no_long_number(last):
    data = encode([number / 7 for number in range(100)])[:-1] + f",{last}]".encode()
    assert encode(decode(data)) == data


def test_a_copy_keeps_the_digits():
    number = LongNumber(LONG)
    assert str(copy.deepcopy(number)) == str(pickle.loads(pickle.dumps(number))) == LONG


@pytest.mark.parametrize(
    ("source", "written"),
    [
        ("n", LONG),
        ("n ~ ''", f'"{LONG}"'),
        ("[n] | tojson", f'"[{LONG}]"'),
        ("[n] | tojson(1) | fromjson", f"[{LONG}]"),
        ("n | string | number", LONG),
        ("'%s' | format(n)", f'"{LONG}"'),
        ("n | round(2)", "12345678901234567890.13"),
        ("n | int", "12345678901234567890"),
        ("[[n], [n]] | unique", f"[[{LONG}]]"),
        ("[n is number, n > 1, [n, 1] | max]", f"[true,true,{LONG}]"),
    ],
)
def test_an_expression_passes_it_on_whole(source, written):
    assert encode(render("{{ " + source + " }}", n=decode(LONG))).decode() == written


@pytest.mark.parametrize(
    ("name", "expected"), [("floor", "-12345678901234567891"), ("ceil", "-12345678901234567890"), ("abs", LONG)]
)
def test_a_filter_that_calculates_nothing_keeps_the_digits(name, expected):
    assert str(render(f"{{{{ input | {name} }}}}", input=decode(f"-{LONG}"))) == expected
