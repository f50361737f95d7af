import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow.definition.documents import read_document
from mendflow.definition.units import duration, rate, size


def read(content, file="a.yaml"):
    document, mistakes = read_document(content, file)
    assert mistakes == []
    return document


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            "[no, on, y, 2027-01-02, 12:30, 1_000, '7', !!str 7]",
            ["no", "on", "y", "2027-01-02", "12:30", "1_000", "7", "7"],
        ),
        ("[~, Null, TRUE, 010, 0o10, 0x10, 1e3, -.5]", [None, None, True, 10, 8, 16, 1000.0, -0.5]),
        ("{404: a, true: b}", {"404": "a", "true": "b"}),
        ("{action: shop:pay, url: http://a.example/b?c=d}", {"action": "shop:pay", "url": "http://a.example/b?c=d"}),
        ("a: &base {x: 1, y: 1}\nb: {y: 2, <<: *base}", {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}),
        ("%YAML 1.2\n---\na: 1\n---\n", {"a": 1}),
        ("\ufeffa: |\r\n  ü\r\n", {"a": "ü\n"}),
        ("# nothing yet\n", None),
    ],
)
def test_yaml_is_read_as_version_1_2(text, value):
    assert read(text.encode()).value == value


def test_a_pointer_gives_its_line_or_the_nearest_around_it():
    document = read("# orders\nsteps:\n  - a\n\n  - set: 1\n    when:\n      x\n")
    pointers = [("steps",), ("steps", 0), ("steps", 1, "when"), ("steps", 1, "id"), ("steps", 0, "id")]
    assert [document.line(pointer) for pointer in pointers] == [2, 3, 6, 5, 3]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3", 3, "`a` is repeated (first on line 1)"),
        ("a:\n\t- b", 2, "not tabs"),
        ("a: 1\nb: {{ input.x }}", 2, "quote it"),
        ("a: 1\nb: {{ input.x }}/y", 2, "put quotes"),
        ('a: "open\nb: 2\n', 1, "not valid YAML"),
        ("a: 1\nb: .nan", 2, "no JSON form"),
        ("a: !!python/name:os.getcwd ''", 1, "tag"),
        ("a: 1\n---\nb: 2", 3, "one document"),
        ("a: &a [*a]", 1, "anchor"),
        ("é: 1\nb: \x00", 2, "U+0000"),
        ("a: 1\nb: Zürich".encode("cp1252"), 2, "UTF-8"),
        ("a: 1".encode("utf-16"), 1, "UTF-8"),
        ("a: " + "x" * 5_000_000, 1, "5 MB"),
        ("[" * 65 + "]" * 65, 1, "64 levels"),
        ('{"a": ' + "[" * 100_000, 1, "64 levels"),
        ("a: &a " + "[" * 40 + "]" * 40 + "\nb: " + "[" * 40 + "*a" + "]" * 40, 2, "64 levels"),
        (LAUGHS, 18, "aliases expand"),
    ],
    ids=lambda value: str(value)[:20].encode("unicode_escape").decode(),
)
def test_a_mistake_is_named_with_its_line(content, line, words):
    (mistake,) = read_document(content, "a.yaml")[1]
    assert (mistake.file, mistake.line) == ("a.yaml", line)
    assert words in mistake.message


def test_64_levels_are_allowed():
    assert json.dumps(read("[" * 64 + "]" * 64).value) == "[" * 64 + "]" * 64


@pytest.mark.parametrize("text", ['{\n"a": 1,\n"a": 2}', '{\n"a": 1,\nb: 2}', '{\n"a": 1,\n"b": NaN}'])
def test_a_json_file_gets_lines_too(text):
    assert [mistake.line for mistake in read_document(text, "a.json")[1]] == [3]


@settings(derandomize=True, max_examples=150)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.just("<<"), inner),
        max_leaves=8,
    ),
    st.sampled_from([None, 2, "\t"]),
    st.booleans(),
)
def test_any_json_reads_as_itself(value, indent, ensure_ascii):
    assert read(json.dumps(value, indent=indent, ensure_ascii=ensure_ascii), "a.json").value == value


@pytest.mark.parametrize(
    "text", ['{"%s": 1}' % ("é" * 300), '{"a": 0, "%s": [1]}' % ("k" * 2000), '{"a"\n: 1}'], ids=len
)
def test_a_json_key_may_be_long_or_end_its_line(text):
    assert read(text, "a.json").value == json.loads(text)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from([*"a1:-,[]{}\"'\t\r\n ?|!\x85\u2028", "&a ", "*a", "<<: ", "---", ": "]), max_size=12))
def test_any_text_gives_a_document_or_a_mistake(pieces):
    document, mistakes = read_document("".join(pieces), "a.yaml")
    assert document or mistakes[-1].line >= 1


@pytest.mark.parametrize(
    ("unit", "written", "value"),
    [
        (duration, "250ms", 0.25),
        (duration, "1H30M", 5400),
        (duration, "1 hour, 5 Minutes", 3900),
        (duration, "pt5m", 300),
        (duration, "P1DT0.5S", 86_400.5),
        (duration, "2d", 172_800),
        (duration, "90", 90),
        (duration, 0, 0),
        (size, "500kB", 500_000),
        (size, "1.5 GB", 1_500_000_000),
        (size, 12, 12),
        (rate, "100/s", 100),
        (rate, "30 / minute", 0.5),
        (rate, "900/15m", 1),
    ],
)
def test_units_are_read_as_people_write_them(unit, written, value):
    assert unit(written) == value


@pytest.mark.parametrize(
    ("unit", "written"),
    [
        *(
            (duration, bad)
            for bad in ("", "soon", "-1s", -1, True, None, "P", "PT", "P1M", "1h30", "1,5s", float("nan"))
        ),
        *((size, bad) for bad in ("5 parsecs", "1MiB", -1)),
        *((rate, bad) for bad in ("0/s", "5/0s", "fast")),
    ],
)
def test_what_is_no_unit_is_refused_with_examples(unit, written):
    with pytest.raises(ValueError, match="; write "):
        unit(written)
