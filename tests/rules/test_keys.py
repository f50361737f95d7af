"""When an action's idempotency key changes, and when it must not."""

import pytest
from support.lab import UNKNOWN, do

ONCE = ["Boom", "ok"]
PAY = "{action: x:pay, with: {n: '{{ input.n }}', api: '{{ vars.api }}'}}"


def test_a_kept_output_that_holds_the_runs_id_is_no_change(make):
    lab = make(
        "[{action: x:ref, with: {id: '{{ run.id }}'}}, {action: x:pay, with: {of: '{{ [ref, run.id, input.n] }}'}}]",
        {"ref": lambda call: do(returns=call.args["id"]), "pay": ["Boom", "Boom", "ok"]},
    )
    lab.run(input={"n": 1})
    lab.redrive()
    assert (lab.redrive(input={"other": 1}).status, lab.keys("pay")) == ("completed", 1)


def test_a_step_that_was_undone_and_gives_another_output_is_no_persons_change(make):
    lab = make(
        "{on_failure: rollback, steps: [{action: x:hold, undo: [x:u]}, {action: x:pay, with: {of: '{{ hold }}'}}]}",
        {"hold": [do(returns=1), do(returns=2)], "pay": ONCE},
    )
    lab.run()
    lab.redrive()
    assert (lab.args("pay"), lab.keys("pay"), lab.keys("hold")) == ({"of": 2}, 1, 2)


@pytest.mark.parametrize("name", ["main", "child"])
@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({}, 1),
        ({"input": {"other": 2}}, 1),
        ({"patch": {"n": 1}}, 1),
        ({"input": {"n": 2}}, 2),
        ({"patch": {"n": 2}}, 2),
    ],
)
def test_it_changes_when_a_person_changes_the_parameters(make, name, options, keys):
    flows = {"main": "[{call: child, with: '{{ input }}'}]", name: f"[{PAY}]"}
    lab = make(script={"pay": ONCE}, project={"vars": {"api": "a"}}, **flows)
    assert lab.run(input={"n": 1}).incidents[0].error.idempotency_key == (
        lab.of("pay")[0].key if name == "main" else None
    )
    assert (lab.redrive(**options).status, lab.keys("pay")) == ("completed", keys)


@pytest.mark.parametrize(("first", "keys"), [("Boom", 2), (UNKNOWN, 1)])
def test_an_edit_of_the_file_changes_it_unless_it_alone_keeps_a_repeat_harmless(make, first, keys):
    flow = "[{action: x:pay, idempotent: true, with: {n: %d}}]"
    lab = make(flow % 1, {"pay": [first, "ok"]})
    lab.run()
    lab.put(main=flow % 2)
    assert (lab.redrive().status, lab.keys("pay")) == ("completed", keys)
