import pytest
import yaml

from mendflow.server.editor.changes import AddStep, MoveItem, SetValue, changed

FILE, AT = "main.yaml", ("steps", 0, "verify")
SPELLINGS = [
    "steps:\n  - action: a:one\n    verify:\n      # why\n      - a:find  # how\n  - a:two\n",
    "steps:\n- action: a:one\n  verify:\n  # why\n  - a:find  # how\n- a:two\n",
    'steps:\n  # why\n  - {action: "a:one", verify: ["a:find"]}  # how\n  - a:two\n',
]


def first_step(text):
    return yaml.safe_load(text)["steps"][0]


def with_after(text, file=FILE):
    return changed(text, file, SetValue((*AT, "after"), "30s"))[0]


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_wait_turns_the_list_into_a_map_and_keeps_its_comments(text):
    result = with_after(text)
    assert first_step(result)["verify"] == {"after": "30s", "steps": ["a:find"]}
    assert ("# why" in result, "# how" in result) == (True, True)


def test_a_wait_is_added_in_json_too():
    result = with_after('{"steps": [{"action": "a:one", "verify": ["a:find"]}]}', "main.json")
    assert result == '{"steps": [{"action": "a:one", "verify": {"after": "30s", "steps": ["a:find"]}}]}'


@pytest.mark.parametrize("text", SPELLINGS)
@pytest.mark.parametrize("is_map", [False, True])
def test_the_steps_of_a_verify_are_added_and_edited_and_it_goes_with_the_last(text, is_map):
    text, steps = (with_after(text), (*AT, "steps")) if is_map else (text, AT)
    for change in (SetValue((*steps, 0)), MoveItem((*steps, 0), ("steps",))):
        assert first_step(changed(text, FILE, change)[0]) == {"action": "a:one"}
    text, _ = changed(text, FILE, SetValue((*steps, 0, "with", "id"), 7))
    text, _ = changed(text, FILE, AddStep(into=steps, kind="action", name="a:more"))
    verify = first_step(text)["verify"]
    assert (verify["steps"] if is_map else verify) == [{"action": "a:find", "with": {"id": 7}}, {"action": "a:more"}]


def test_a_parameter_named_verify_is_plain_data():
    text = "steps: [{action: log, with: {verify: {steps: [1], after: 2}}}]"
    result, _ = changed(text, FILE, SetValue(("steps", 0, "with", "verify", "steps", 0)))
    assert first_step(result)["with"] == {"verify": {"steps": [], "after": 2}}
