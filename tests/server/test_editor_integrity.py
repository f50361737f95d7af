"""No change from the graph or a form loses or misplaces a comment, or changes what an expression reads."""

import contextlib
import re
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mendflow.base.errors import Refused
from mendflow.server.editor.changes import AddStep, MoveItem, SetValue
from mendflow.server.editor.spans import spans_of
from mendflow.server.editor.step_ids import Named, changed
from mendflow.server.editor.values import value_at

FILE = "a.yaml"
# Each step has a letter as its `name`, and each comment says whose it is and where it stands.
COMMENTED = """\
steps:  # nobody's 1
  # A above
  - set: 1  # A beside
    name: A
    # A below

  # nobody's 2

# B above
  - name: B
    group:
      # C above
      - {name: C, set: "{{ set_1 }}"}  # C beside
      - name: D
        set: |
          ${set_2} {{@set_1}}
        # D below
    # B below
  # - set: nobody's 3
  #   name: nobody's 4
  # E above
  - name: E
    if: set_3 == set_1
    then: [
      # F above
      {name: F, set: 2},  # F beside
      # G above
      {name: G, sleep: 1s}  # G beside
    ]
    else: [{name: H, set: "{{ group_1 }}"}]  # E beside
  - {name: I, group: [{name: J, set: 3}], finalize: []}  # I beside
  - name: K
    action: log
    verify:  # K inside
      # L above
      - {name: L, set: "{{ [set_4, sleep_1, if_1] }}"}
output: "{{ [set_1, set_2, set_5, set_6, group_2, log] }}"
"""
quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)


def letters(named):
    return {step.pointer: step.name for step in named.steps}


def comments_by_owner(text):
    """Found without the editor's rules: by the nearest step that has the comment on its lines, or just around them."""
    named, spans, lines = Named(text, FILE), dict(spans_of(text).walk()), text.split("\n")
    reach = {
        letter: (text.count("\n", 0, spans[at].lead), text.count("\n", 0, spans[at].end))
        for at, letter in letters(named).items()
    }
    found = set()
    for number, line in enumerate(lines):
        for letter, where in re.findall(r"# ([A-Z]) (above|beside|inside|below)", line):
            first, last = reach[letter]
            between = lines[number + 1 : first] if number < first else lines[last + 1 : number]
            assert all(each.lstrip().startswith("#") for each in between), text
            assert all(f"# {letter} " in each for each in between if number < first), text
            is_right = {"above": number < first, "beside": number <= last, "below": number > last}
            assert is_right.get(where, number >= first), text
            found.add((letter, where))
    return found | {("", each) for each in re.findall(r"nobody's \d", text)}


def read_by(text):
    """For each step and the output, the letters of the steps that it reads. A name that no step has is `?`."""
    named = Named(text, FILE)
    by_id, at = {step.id: step.name for step in named.steps}, letters(named)
    assert len(by_id) == len(named.steps), text
    found = {}
    for place, names in named.reads.items():
        words = re.findall(r"[\w-]+", value_at(named.value, place))
        found[at.get(place[:-1], "output")] = [by_id.get(word, "?") for word in words if word in names]
    return found


def some_change(data, named):
    step = data.draw(st.sampled_from(named.steps)).pointer
    lists = sorted({each.pointer[:-1] for each in named.steps} | {(*step, "finalize")}, key=str)
    into = data.draw(st.sampled_from(lists))
    index = data.draw(st.integers(0, len(value_at(named.value, into) or ())))
    changes = [
        SetValue(at=step),
        SetValue(at=(*step, "id"), value=f"new_{data.draw(st.integers(0, 10**6))}_{step[-1]}_{len(named.text)}"),
        SetValue(at=(*step, "id")),
        AddStep(into=into, index=index, kind="flow", name="set"),
    ]
    return data.draw(
        st.sampled_from([MoveItem(at=step, into=into, index=index)] * 4 * (into[: len(step)] != step) + changes)
    )


@quick
@given(st.data())
def test_after_any_changes_each_step_has_its_comments_and_reads_the_same_steps(data):
    text = COMMENTED
    for _ in range(3):
        change = some_change(data, Named(text, FILE))
        try:
            after, _ = changed(text, FILE, change)
        except Refused as refusal:
            assert "With no id it would be" in str(refusal)
            continue
        left = {*letters(Named(after, FILE)).values(), "", "output"}
        assert comments_by_owner(after) == {each for each in comments_by_owner(text) if each[0] in left}, after
        meant = {
            reader: [letter if letter in left else "?" for letter in read]
            for reader, read in read_by(text).items()
            if reader in left
        }
        assert read_by(after) == meant, after
        text = after


places = st.lists(st.sampled_from(["steps", "id", "set", "action", "group", "triggers", 0, 1]), max_size=4).map(tuple)


@settings(quick, max_examples=300)
@given(
    st.sampled_from(
        ["", "- 1\n", "steps: [5, {}, log, {group: [{set: '${log} {{'}]}]\ntriggers: [{id: a}, 1]\n", "steps: [log]"]
    ),
    st.builds(SetValue, at=places)
    | st.builds(SetValue, at=places, value=st.sampled_from(["a", "log", 1, None, [], {"set": 1}]))
    | st.builds(MoveItem, at=places, into=places)
    | st.builds(AddStep, into=places, kind=st.just("flow"), name=st.just("set")),
)
def test_a_change_aimed_anywhere_in_a_wrong_text_is_made_or_refused(text, change):
    with contextlib.suppress(Refused):
        after, at = changed(text, FILE, change)
        if isinstance(change, AddStep):
            assert "set" in value_at(Named(after, FILE).value, at)


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("", AddStep(into=("steps",), kind="action", name="log"), "steps:\n  - action: log\n"),
        (
            "steps:\n  - set: a\n  - set: b  # why\noutput: '{{ set_2 }}'\n",
            SetValue(at=("steps", 0)),
            "steps:\n  - id: set_2\n    set: b  # why\noutput: '{{ set_2 }}'\n",
        ),
        (
            "steps: [{set: a}, {set: b}]\n",
            MoveItem(at=("steps", 0), into=("steps",)),
            "steps: [{set: b}, {set: a}]\n",
        ),
        (
            "steps: [shop:pack]\noutput: '{{ pack }}'\n",
            SetValue(at=("steps", 0, "action"), value="shop:wrap"),
            "steps: [{id: pack, action: \"shop:wrap\"}]\noutput: '{{ pack }}'\n",
        ),
        (
            "steps: [{id: a, set: 1}]\noutput: is ${a.b} in ${HOME}\n",
            SetValue(at=("steps", 0)),
            'steps: []\noutput: "is {{ a.b }} in ${HOME}"\n',
        ),
        (
            "triggers: [{id: order, error: {}}]\nsteps: []\noutput: '{{ order.id }}'\n",
            SetValue(at=("triggers", 0, "id")),
            "triggers: [{error: {}}]\nsteps: []\noutput: '{{ input.id }}'\n",
        ),
        (
            "steps:\n  # why\n  - set: 1\n  - {id: g, group: [log]}  # of g\n",
            MoveItem(at=("steps", 0), into=("steps", 1, "group")),
            "steps:\n  # of g\n  - id: g\n    group:\n      - log\n      # why\n      - set: 1\n",
        ),
    ],
)
def test_only_as_much_is_written_as_readers_and_comments_need(before, change, after):
    assert changed(before, FILE, change)[0] == after


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_new_id_reaches_every_reader_and_nothing_else(ending):
    template = dedent("""\
        defaults: {retry: {when: "ID.again"}}
        steps:
          - {id: ID, set: 1}  # the first
          - {id: first-2, set: 'first {{ ID }} ${ID.first} {{@ID[0]}} {{ "first" }}'}
          - when: >
              ID.first | first
              and first-2 and input.first
            set: &shared {first: "{{ ID-1 }}"}
          - set: *shared
          - action: log
            with:
              message: |
                first
                {{- {'first': ID}.first }}
            on_error: {when: ID, then: resume, output: "{{ ID }}"}
    """).replace("\n", ending)
    after, _ = changed(template.replace("ID", "first"), FILE, SetValue(at=("steps", 0, "id"), value="total"))
    assert after == template.replace("ID", "total")


@pytest.mark.parametrize(
    ("id", "why"),
    [
        ("b", "already in use"),
        ("set_1", "already in use"),
        ("input", "expressions use"),
        ("line", "expressions use"),
        ("two words", "letters"),
        (5, "letters"),
        ("HOME", "meaning of"),
        ("not", "meaning of"),
    ],
)
def test_an_id_that_would_mix_readers_up_is_refused(id, why):
    text = dedent("""\
        steps:
          - {id: a, set: 1}
          - {id: b, set: "{{ a }}"}
          - {for_each: [1], as: line, steps: [{set: "${HOME}"}]}
    """)
    with pytest.raises(Refused, match=why):
        changed(text, FILE, SetValue(at=("steps", 0, "id"), value=id))


def test_one_of_two_steps_with_the_same_id_is_renamed_without_the_readers():
    text = "steps: [{id: a, set: 1}, {id: a, set: 2}]\noutput: '{{ a }}'\n"
    assert changed(text, FILE, SetValue(at=("steps", 1, "id"), value="b"))[0] == text.replace("a, set: 2", "b, set: 2")
