import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.telegram import read_markdown

from mendflow.base.values import encode
from mendflow.definition.inputs import input_mistakes, schema_mistakes
from mendflow.definition.project import load_texts


def workflow(**document):
    return load_texts({"workflows/a.json": encode({"steps": []} | document)}, "p").project.workflows["a"]


def in_markdown(text, data):
    [step] = workflow(steps=[{"action": "telegram", "with": {"text": text, "parse_mode": "Markdown"}}]).steps
    return read_markdown(step.params.render({"input": data})["text"])


@pytest.mark.parametrize("place", ["X", "*X*", "_X_", "`X`", "```\nX```", "[X](http://a)", "[a](http://a/X)", "\\*X"])
@settings(max_examples=60, derandomize=True, deadline=None)
@given(data=st.text("a_*`[]()\\", min_size=1))
def test_data_is_shown_as_it_is_anywhere_in_telegrams_markdown(place, data):
    text = f"{place} X*end*".replace("X", "{{ input }}")
    (shown, entities), (plain, usual) = in_markdown(text, data), in_markdown(text, "X")
    assert shown.replace("\u200b", "").replace("\uff3d", "]") == plain.replace("X", data)
    assert entities[-1] == ("*", "end") and dict(entities).keys() <= dict(usual).keys()


BACKTRACKS, NEARLY = "^(a+)+$", "a" * 100 + "!"


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": BACKTRACKS}, "aa", NEARLY),
        ({"pattern": r"^[\u0041-\u005a]\\u0041$"}, r"B\u0041", "BA"),
        ({"patternProperties": {BACKTRACKS: {"const": 1}}}, {NEARLY: 2}, {"a": 2}),
        ({"patternProperties": {BACKTRACKS: {}}, "additionalProperties": False}, {"a": 1}, {NEARLY: 1}),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": BACKTRACKS, "items": {"$ref": "#"}},
            ["a"],
            [NEARLY],
        ),
        ({"uniqueItems": True}, [1, True, [False, 1], *({"n": n} for n in range(30_000))], [{"n": 1}, {"n": 1.0}]),
    ],
)
def test_no_input_keeps_a_schema_busy(schema, good, bad):
    checked = workflow(input=schema)
    assert (input_mistakes(checked, good), len(input_mistakes(checked, bad))) == ([], 1)


def test_a_pattern_that_needs_backtracking_is_a_mistake():
    [(place, message)] = schema_mistakes({"properties": {"a": {"pattern": "(?=a)"}}})
    assert place == ("properties", "a", "pattern") and "RE2" in message
