import contextlib
import difflib
import json
import re
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow.base.errors import Refused
from mendflow.definition.documents import read_document
from mendflow.server.editor.changes import AddStep, InsertItem, MoveItem, SetValue, changed
from mendflow.server.editor.merging import merged
from mendflow.server.editor.spans import spans_of
from mendflow.server.editor.values import value_at, with_value

BLOCK = """\
# Grüße 🎉 at the top
name:   'Orders'   # beside the name

steps:  # beside a list
  # above reserve
  - action: shop:reserve  # beside reserve
    with: {sku: "{{ input.sku }}",   tags: [a,b]}

  - shop:pack
  - id: note
    set: |  # beside a text block
      two
      # lines
    on_error:
      errors: [DataError, ServiceError]  # beside the filter
      # inside the handler
      steps:
        - log
  # above the router
  - router:
      - when:
        steps: []  # beside an empty list
      - steps: [{set: 1}, {set: 2}]
# at the end
"""
UNINDENTED = """\
steps:
# above the first
- set:
    a: 1  # beside a
    b:
    - x
    - - y
      - z
-
  # below a dash
  set: [
    1,  # beside one
    2
  ]
output: "done\""""
JSON = json.dumps({"name": "🎉", "steps": [{"set": {"a": [1, 2], "b": {}}}, {"group": ["log", "log"]}]}, indent="\t")
TEXTS = [("a.yaml", BLOCK), ("a.yaml", BLOCK.replace("\n", "\r\n")), ("a.yaml", UNINDENTED), ("a.json", JSON + "\n")]

tricky = st.sampled_from(
    ["", "007", "1e3", "0x1f", "no", "null", "a: b", "a #b", "{{ x }}", "a\nb", "a\n b\n", "-", "<<"]
)
texts = tricky | st.text(max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)


def read(text, file="a.yaml"):
    document, mistakes = read_document(text, file)
    assert mistakes == []
    return document.value


def lines_of(text, span):
    return range(text.count("\n", 0, span.lead), text.count("\n", 0, span.end) + 1)


def assert_only_these_lines_changed(before, after, touched):
    """Every other line is still there, in its order."""
    remaining = iter(after.split("\n"))
    kept = [line for number, line in enumerate(before.split("\n")) if number not in touched]
    assert all(line in remaining for line in kept), "".join(difflib.ndiff(before.splitlines(1), after.splitlines(1)))


def parts(text, holding=None, file="a.yaml"):
    value = read(text, file)
    spans = dict(spans_of(text).walk())
    chosen = [at for at in spans if (type(value_at(value, at)) is holding if holding else at)]
    return st.sampled_from(chosen).map(lambda at: (at, spans[at]))


def shared_lines(text, span):
    """In brackets, a neighbour's line gets or loses a comma."""
    return set(lines_of(text, span)) if span.flow else set()


quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@quick
@given(st.sampled_from(TEXTS), values, st.data())
def test_setting_a_value_touches_only_its_own_lines(sample, value, data):
    file, text = sample
    at, span = data.draw(parts(text, file=file))
    after, _ = changed(text, file, SetValue(at=at, value=value))
    assert read(after, file) == with_value(read(text, file), at, value)
    assert_only_these_lines_changed(text, after, lines_of(text, span))


@quick
@given(st.sampled_from(TEXTS), values, st.data())
def test_adding_a_key_or_an_item_changes_no_line_outside_brackets(sample, value, data):
    file, text = sample
    at, span = data.draw(parts(text, dict, file) | parts(text, list, file))
    old = value_at(read(text, file), at)
    if isinstance(old, dict):
        change, new = SetValue(at=(*at, "new"), value=value), old | {"new": value}
    else:
        index = data.draw(st.integers(0, len(old)))
        change, new = InsertItem(into=at, index=index, value=value), [*old[:index], value, *old[index:]]
    after, _ = changed(text, file, change)
    assert read(after, file) == with_value(read(text, file), at, new)
    after_a_dash = {lines_of(text, span)[0]} if at and isinstance(at[-1], int) else set()
    assert_only_these_lines_changed(text, after, shared_lines(text, span) | after_a_dash)
    assert all(comment in after for comment in re.findall("#.*", text))


@quick
@given(st.sampled_from(TEXTS), st.data())
def test_removing_a_part_touches_only_its_lines_and_its_comment(sample, data):
    file, text = sample
    at, span = data.draw(parts(text, file=file))
    after, _ = changed(text, file, SetValue(at=at))
    holder = value_at(read(text, file), at[:-1])
    del holder[at[-1]]
    assert read(after, file) == with_value(read(text, file), at[:-1], holder)
    own = lines_of(text, span)
    touched = {*own, *shared_lines(text, span.parent)}
    touched |= {own[0] - 1} if isinstance(at[-1], int) and "# above" in text.split("\n")[own[0] - 1] else set()
    touched |= (
        {own[-1] + 1} if span is span.parent.parts[0] and at[1:] and isinstance(at[-2], int) else set()
    )  # takes the dash
    touched |= set() if holder else {lines_of(text, span.parent)[0]}
    assert_only_these_lines_changed(text, after, touched)


@quick
@given(st.sampled_from(TEXTS), st.data())
def test_moving_an_item_anywhere_keeps_every_comment(sample, data):
    file, text = sample
    at, _ = data.draw(parts(text, file=file).filter(lambda pair: isinstance(pair[0][-1], int)))
    into, holder = data.draw(parts(text, list, file).filter(lambda pair: pair[0][: len(at)] != at))
    index = data.draw(st.integers(0, len(holder.parts)))
    after, now_at = changed(text, file, MoveItem(at=at, into=into, index=index))
    assert value_at(read(after, file), now_at) == value_at(read(text, file), at)
    comments = r"# (?!lines).*"  # that one is text
    assert sorted(re.findall(comments, after)) == sorted(re.findall(comments, text))


pointers = st.lists(st.sampled_from(["steps", "set", "with", "on_error", "name", 0, 1, 2, -1]), max_size=4).map(tuple)


@quick
@given(
    st.sampled_from([*TEXTS, ("a.yaml", ""), ("a.yaml", "- 1\n"), ("a.yaml", "text")]),
    st.builds(SetValue, at=pointers)
    | st.builds(SetValue, at=pointers, value=values)
    | st.builds(InsertItem, into=pointers, index=st.integers(-1, 5), value=values)
    | st.builds(MoveItem, at=pointers, into=pointers),
)
def test_a_change_aimed_anywhere_gives_a_readable_text_or_a_refusal(sample, change):
    file, text = sample
    with contextlib.suppress(Refused):
        read(changed(text, file, change)[0], file)


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        (
            "steps:\n  - shop:pack  # why\n",
            SetValue(at=("steps", 0, "with", "size"), value=2),
            "steps:\n  - action: shop:pack  # why\n    with:\n      size: 2\n",
        ),
        (
            "steps:\n  - {action: log, retry: 3}\n",
            SetValue(at=("steps", 0, "retry", "attempts"), value=5),
            "steps:\n  - {action: log, retry: 5}\n",
        ),
        (
            "steps:\n  - action: log\n    retry: 3\n",
            SetValue(at=("steps", 0, "retry", "delay"), value="2s"),
            "steps:\n  - action: log\n    retry:\n      attempts: 3\n      delay: 2s\n",
        ),
        (
            "steps:\n  - action: log\n    retry: {attempts: 3}\n",
            SetValue(at=("steps", 0, "retry", "attempts")),
            "steps:\n  - action: log\n",
        ),
        (
            "steps: []\non_error:\n  # why\n  then: stop  # here\n  errors: A\n",
            InsertItem(into=("on_error",), value={"then": "commit"}),
            "steps: []\non_error:\n  # why\n  - then: stop  # here\n    errors: A\n  - then: commit\n",
        ),
        (
            "# top\nname: A\n\n# the work\nsteps: []\n",
            InsertItem(into=("triggers",), value={"error": {}}),
            "# top\nname: A\ntriggers:\n  - error: {}\n\n# the work\nsteps: []\n",
        ),
        (
            "triggers: [{error: {watch: [a]}}]\n",
            SetValue(at=("triggers", 0, "error", "watch", 0)),
            "triggers: [{error: {}}]\n",
        ),
        ("output: {retry: {a: 1}}\n", SetValue(at=("output", "retry", "a")), "output: {retry: {}}\n"),
        ("# empty\n", AddStep(into=("steps",), kind="action", name="http"), "# empty\nsteps:\n  - action: http\n"),
        (
            "steps: [log]\n",
            AddStep(into=("steps",), kind="action", name="log"),
            "steps: [log, {id: log_2, action: log}]\n",
        ),
    ],
)
def test_a_change_is_written_as_a_person_would_write_it(before, change, after):
    assert changed(before, "a.yaml", change, frozenset({"log"}))[0] == after


def test_a_moved_step_keeps_its_spelling_and_takes_its_comment_along():
    text = dedent("""\
        steps:
          # pays
          - {action:   'shop:pay'}  # beside
          - group: []
    """)
    after, at = changed(text, "a.yaml", MoveItem(at=("steps", 0), into=("steps", 1, "group")))
    assert after == "steps:\n  - group:\n      # pays\n      - {action:   'shop:pay'}  # beside\n"
    assert at == ("steps", 0, "group", 0)


@pytest.mark.parametrize("step", [0, 1])
def test_a_change_that_an_anchor_would_spread_is_refused(step):
    text = "steps:\n  - set: &shared {a: 1}\n  - set: *shared\n"
    change = SetValue(at=("steps", step, "set", "a"), value=2) if step == 0 else SetValue(at=("steps", 1, "set", "a"))
    with pytest.raises(Refused, match="anchor"):
        changed(text, "a.yaml", change)


def test_a_step_cannot_be_moved_into_itself():
    with pytest.raises(Refused, match="not into itself"):
        changed("steps:\n  - group: []\n", "a.yaml", MoveItem(at=("steps", 0), into=("steps", 0, "group")))


def test_edits_of_different_lines_merge_and_those_of_the_same_line_do_not():
    base = "a\nb\nc\nd\n"
    assert merged(base, "A\nb\nc\nd\n", "a\nb\nc\nd\ne\n") == "A\nb\nc\nd\ne\n"
    assert merged(base, "A\nb\nc\nd\n", "A\nb\nc\nd\n") == "A\nb\nc\nd\n"
    assert merged(base, "A\nb\nc\nd\n", "1\nb\nc\nd\n") is None
