"""`check`, `explain`, `test` and `drill` know of concurrency keys and debounce."""

import pytest

from mendflow.base.errors import Refused
from mendflow.definition.project import load_project
from mendflow.explain import explain
from mendflow.testing.drill import drill
from mendflow.testing.running import run_tests

KEYED = """
sequential: {key: "{{ input.customer }}"}
debounce: {key: "{{ input.doc }}", period: 1h}
steps: [{id: sync, action: http, with: {url: "https://api.test/sync"}}]
"""


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ("concurrency: {key: '{{ input.a }}'}", "needs `limit`"),
        ("sequential: {key: input.a}", "the same text for every run"),
        ("sequential: {key: '{{ uuid() }}'}", "cannot call `uuid()`"),
        ("sequential: {key: '{{ run.id }}'}", "not known yet"),
        ("sequential: {key: '{{ input. }}'}", "input."),
        ("sequential: true, concurrency: {limit: 2, key: '{{ input.a }}'}", "beside `sequential`"),
        ("debounce: {key: '{{ secrets.A }}', period: 1s}", "in scope only"),
        ("debounce: {key: a, period: 1m, max: 1s}", "`max` is shorter than `period`"),
        ("debounce: {key: a, period: 0s}", "above zero"),
    ],
)
def test_check_names_the_mistake(folder, keys, says):
    [error] = load_project(folder.workflow(f"{{{keys}, steps: [{{set: 1}}]}}").path).errors
    assert says in error.message


def test_explain_says_what_holds_a_run_back(folder):
    quiet, order = explain(folder.workflow(KEYED).path, "main").holds
    assert ("3600s of quiet" in quiet, "{{ input.customer }}" in order) == (True, True)


def test_a_test_does_not_wait_out_the_period_and_one_without_a_key_is_refused(folder):
    case = {"mocks": {"sync": {"output": 1}}, "expect": {"status": "completed"}}
    folder.workflow(KEYED).tests({"tests": [case | {"name": "whole", "input": {"customer": 1, "doc": 2}}]})
    assert (run_tests(folder.path).passed, run_tests(folder.path).failed) == (1, 0)
    folder.tests({"tests": [case | {"name": "keyless", "input": {"customer": 1}}]})
    with pytest.raises(Refused, match=r"tests/main.yaml.*no key for `debounce`"):
        run_tests(folder.path)


def test_the_drill_makes_up_the_fields_that_only_a_key_reads(folder):
    result = drill(folder.workflow(KEYED).path, "main")
    assert (result.assumed["input"].keys(), bool(result.rows)) == ({"customer", "doc"}, True)
