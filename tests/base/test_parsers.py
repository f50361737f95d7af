"""Whatever is typed, a parser of ours gives a result or an error of its own."""

import contextlib
import json
import math
import random
from pathlib import Path

import pytest

import mendflow
from mendflow.base.errors import Failed
from mendflow.base.values import decode, encode_exactly
from mendflow.definition import units
from mendflow.definition.documents import read_document
from mendflow.definition.expressions.evaluator import compile_expression
from mendflow.definition.expressions.expression import Malformed
from mendflow.definition.expressions.filters import FILTERS, TESTS
from mendflow.definition.expressions.runtime import Missing
from mendflow.definition.expressions.syntax import parse
from mendflow.definition.expressions.template import Style, Value
from mendflow.definition.project import load_texts
from mendflow.importers.bytechef import formulas
from mendflow.importers.code import Unconvertible
from mendflow.importers.credentials import Credentials
from mendflow.importers.draft import Draft
from mendflow.importers.make import functions, mappings

ODD = [*"²٣é\0\n\t\xa0😀\\%'\"`()[]{},;:|.-@ ", "{{", "}}", "${", "9" * 30]
KEYS = [".a", ".0", ".1", ".007", ".items", ".if", ".²", ".é", "[0]", "[-1]", "[007]", "['a']", '["a"]', "['\r\n']"]
LEVEL = {"a": "xy", "0": None, "7": 1, "007": 2, "items": [5], "\n": 3, "é": 4}
NAMES = {"a": LEVEL | {"a": [LEVEL, [1, 2]]}, "my-id": [LEVEL], "not": LEVEL, "if": LEVEL, "secrets": {"a": "s"}}


@pytest.fixture
def chance():
    return random.Random(1)


def damaged(chance, text):
    for _ in range(chance.choice([0, 0, 1, 3])):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(ODD) + text[at + chance.randrange(2) :]
    return text


def test_a_plain_path_gives_what_the_full_parser_gives(chance):
    def outcome(compile, text):
        try:
            return "value", compile(text, frozenset(["my-id"])).evaluate(NAMES)
        except (Malformed, Missing) as error:
            return type(error), None

    assert Value("{{ a.a[0]['a'] }} ${a.a[0]['a']}", Style(NAMES)).render(NAMES) == "xy xy"
    found = 0
    for _ in range(1500):
        path = chance.choice([*NAMES, "a", "a"]) + "".join(chance.choices(KEYS, k=chance.randrange(4)))
        result = outcome(parse, path)
        assert result == outcome(compile_expression, path), path
        found += result[0] == "value"
    assert found > 300


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_an_expression_gives_json_or_an_expression_error(chance):
    atoms = ["a", "a.a", "0", "-1", "2.5", "٣.5", "1e308", "10**400", "null", "''", "'%d%d'", "'(a'", "'2027-01-02'"]

    def expression(depth):
        if not depth:
            return chance.choice(atoms)
        subject, arguments = expression(depth - 1), ", ".join(chance.choices(atoms, k=chance.choice([0, 0, 1, 1, 2])))
        call = chance.choice([f"| {chance.choice(list(FILTERS))}"] * 3 + [f"is {chance.choice(list(TESTS))}", "*", "%"])
        return f"({subject} {call}({arguments}))"

    results = []
    for _ in range(2500):
        source = damaged(chance, "{{ " + expression(chance.choice([1, 1, 2])) + " }}")
        try:
            results.append(Value(source, Style(NAMES)).render(NAMES))
        except Failed as error:
            assert error.failure.type == "ExpressionError", source
    assert len(results) > 300 and decode(encode_exactly(results)) == results


@pytest.mark.parametrize("read", [units.duration, units.size, units.rate, units.percentage])
def test_a_unit_gives_a_number_or_says_what_to_write(chance, read):
    words = ["0", "1", "1.5", ".", "1e9", "inf", "-", "ms", "s", "m", "PT", "D", "and", "/", "%", "KB", " "]
    for _ in range(2000):
        text = damaged(chance, "".join(chance.choices(words, k=chance.randrange(5))))
        try:
            assert 0 <= read(text) < math.inf, text
        except ValueError as error:
            assert "; write " in str(error) or "longest duration" in str(error), text


@pytest.mark.parametrize("name", ["__init__/py", "Europe", "../x", "tzdata.zi", ""])
def test_a_file_beside_the_time_zones_is_not_one(name):
    with pytest.raises(ValueError, match="is not a time zone"):
        units.time_zone(name)


def test_a_damaged_workflow_loads_or_has_findings(chance):
    def places(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    texts = [file.read_text() for file in sorted(Path(mendflow.__file__).parent.glob("demo/shop/workflows/*.yaml"))]
    junk = [None, True, -1, 1.5, 10**30, "", "x", "{{ x }}", "{{", [], [None], [{}], {}, {"": None}]
    for _ in range(300):
        document = read_document(text := chance.choice(texts), "main.yaml")[0].value
        owner, key = chance.choice(list(places(document)))
        owner[key] = chance.choice(junk)
        checked = load_texts({"workflows/main.yaml": damaged(chance, chance.choice([text, json.dumps(document)]))}, "p")
        assert (checked.project is None) == bool(checked.errors)


@pytest.mark.parametrize(
    ("convert", "frame", "names", "separator"),
    [(mappings.convert, "{{%s}}", functions.FUNCTIONS, ";"), (formulas.convert, "=%s", formulas._FUNCTIONS, ",")],
    ids=["make", "bytechef"],
)
def test_an_imported_formula_becomes_a_valid_expression_or_a_placeholder(chance, convert, frame, names, separator):
    def formula(depth):
        if not depth:
            return chance.choice(["1.a", "a.b[1]", "0", "1.5", '"a"', '""', '"YYYY [x"', '"/(a/"', "null", "-1 + 2"])
        parts = (formula(chance.randrange(depth)) for _ in range(chance.randrange(4)))
        return f"{chance.choice(list(names))}({separator.join(parts)})"

    for _ in range(800):
        with contextlib.suppress(Unconvertible):
            result = convert(damaged(chance, frame % formula(2)), Draft("flow", Credentials("flow"), ()))
            assert not hasattr(result, "text") or parse(result.text, ())
