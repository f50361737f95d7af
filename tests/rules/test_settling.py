"""A person's answers about actions in doubt, and what a redrive or a rollback makes of them."""

import pytest
from support.lab import UNKNOWN, do, statuses

from mendflow import Refused

PAY = "{action: x:pay, undo: [{action: x:refund, with: {id: '{{ pay.id }}'}}]}"
SLOW = {"pay": [do(UNKNOWN.error, takes=1), "ok"]}


def settle(lab, path, assume="applied", **output):
    return lab.ask("settle", lab.incidents()[0].id, path, assume=assume, **output)


@pytest.mark.parametrize(
    ("method", "calls"),
    [("redrive", ["pay[1]", "ship[0]", "ship[1]", "ship[2]"]), ("rollback", ["refund[0]", "refund[2]"])],
)
def test_each_action_gets_its_own_answer(make, method, calls):
    in_turn = {f"pay[{n}]": [do(UNKNOWN.error, takes=1 + n), "ok"] for n in range(3)}
    lab = make(f"[{{for_each: [1, 2, 3], concurrency: 3, steps: [{PAY}, x:ship]}}]", in_turn)
    (incident,) = lab.run().incidents
    assert [each.idempotency_key for each in incident.doubts] == [lab.of(f"pay[{n}]")[0].key for n in range(3)]
    settle(lab, "pay[0]", "not-applied")
    settle(lab, "pay[0]", output={"id": 0})
    assert (settle(lab, "pay[1]", "not-applied").in_doubt, lab.calls) == (["pay[2]"], [])
    with pytest.raises(Refused, match=r"whether pay\[2\] took"):
        getattr(lab, method)()
    getattr(lab, method)(output={"id": 2})
    assert (sorted(lab.calls), lab.incidents(), lab.keys("pay[1]")) == (calls, [], 1)
    assert [call.args["id"] for call in lab.log if "refund" in call.label] == [2, 0] * (method == "rollback")


def test_actions_of_the_same_path_in_several_children_are_told_apart(make):
    lab = make(
        "[{for_each: [1, 2], concurrency: 2, steps: [{call: child}]}]", {"pay": SLOW["pay"][0]}, child=f"[{PAY}]"
    )
    assert lab.run().incidents[0].in_doubt == ["child[0]/pay", "child[1]/pay"]
    with pytest.raises(Refused, match=r"say which: child\[0\]/pay"):
        settle(lab, "pay")
    settle(lab, "child[1]/pay", output={"id": 1})
    lab.rollback(assume="not-applied")
    assert (lab.calls, lab.args("refund")) == (["refund"], {"id": 1})


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("a", {}, "a is not in doubt; these are: pay"),
        ("pay", {"assume": "not-applied", "output": 1}, "has no output"),
        ("pay", {"assume": "maybe"}, "not 'maybe'"),
    ],
)
def test_an_answer_that_fits_nothing_is_refused(make, path, options, message):
    lab = make("[x:a, x:pay]", SLOW)
    lab.run()
    with pytest.raises(Refused, match=message):
        settle(lab, path, **options)


@pytest.mark.parametrize(
    ("main", "is_read"),
    [
        ("[x:pay, x:ship]", False),
        ("[x:pay, {action: x:ship, with: {of: '{{ pay.id }}'}}]", True),
        ("[{id: all, for_each: [1], steps: [x:pay]}, {set: '{{ all }}'}]", True),
        ("[{id: all, for_each: [1], steps: [x:pay, x:ship]}, {set: '{{ all }}'}]", False),
        ("{steps: [x:pay], output: '{{ pay }}'}", True),
        ("[{call: child}, {set: '{{ child }}'}]", True),
        ("[{call: child}, x:ship]", False),
    ],
)
def test_applied_needs_an_output_if_what_will_run_reads_it(make, main, is_read):
    lab = make(main, SLOW, child="[x:pay]")
    lab.run()
    if is_read:
        with pytest.raises(Refused, match="has no output"):
            lab.redrive(assume="applied")
        assert lab.incidents()[0].in_doubt
    run = lab.redrive(assume="applied", **({"output": {"id": 1}} if is_read else {}))
    assert (run.status, [call for call in lab.calls if "pay" in call]) == ("completed", [])


@pytest.mark.parametrize("main", [f"[{PAY}]", "[{call: child}]"])
def test_an_output_that_proves_wrong_can_be_replaced(make, main):
    lab = make(main, SLOW, child=f"[{PAY}]")
    lab.run()
    with pytest.raises(Refused, match="its undo reads"):
        lab.rollback(assume="applied")
    assert (lab.rollback(assume="applied", output={}).state, lab.calls) == ("open", [])
    settle(lab, "pay", output={"id": 7})
    assert (lab.rollback().resolution, lab.args("refund")) == ("rolled_back", {"id": 7})


def test_an_answer_can_be_taken_back_until_its_undo_has_run(make):
    lab = make(f"[{{action: x:a, undo: [x:undo_a]}}, {PAY}]", SLOW)
    lab.run()
    lab.rollback(output={})
    settle(lab, "pay", "not-applied")
    assert (lab.rollback().resolution, lab.of("refund")) == ("rolled_back", [])


def test_a_wrong_output_can_be_replaced_after_the_redrive_has_failed_on_it(make):
    lab = make("[x:pay, {action: x:ship, with: {of: '{{ pay.id }}'}}]", SLOW)
    lab.run()
    assert lab.redrive(output={}).error.step == "ship"
    settle(lab, "pay", output={"id": 7})
    assert (lab.redrive().status, lab.calls, lab.args("ship")) == ("completed", ["ship"], {"of": 7})


def test_a_parked_item_that_happened_goes_on_after_the_action(make):
    lab = make("[{for_each: [1], steps: [{action: x:pay, on_error: break, finalize: [x:tidy]}, x:ship]}]", SLOW)
    lab.run()
    settle(lab, "pay[0]", output=7)
    run = lab.redrive()
    assert (run.status, lab.calls, statuses(run)["pay[0]"]) == ("completed", ["tidy[0]", "ship[0]"], "completed")


def test_an_outcome_stays_unknown_whatever_later_attempts_raise(make):
    lab = make("[{action: x:pay, idempotent: true, retry: 2}]", {"pay": [UNKNOWN, "Boom"]})
    assert (lab.run().error.outcome_unknown, lab.redrive().error.outcome_unknown) == (True, True)


def test_a_redrive_that_rests_on_an_old_preview_is_refused(make):
    lab = make("[x:pay]", {"pay": ["Boom", UNKNOWN, "ok"]})
    lab.run()
    first = lab.preview()
    lab.redrive(preview=first.id)
    with pytest.raises(Refused, match="changed since that preview"):
        lab.redrive(preview=first.id, assume="not-applied")
    second = lab.preview()
    assert (second.in_doubt, second.repeated) == (["pay"], ["pay"])
    lab.put(main="[x:pay, x:ship]")
    with pytest.raises(Refused, match="changed since that preview"):
        lab.redrive(preview=second.id, assume="not-applied")
    assert lab.redrive(preview=lab.preview().id, assume="not-applied").status == "completed"


def test_a_bulk_rollback_and_dismissal_skip_what_they_cannot_do(make):
    steps = "[{action: x:a, undo: [x:undo_a]}, {action: x:pay, on_error: break}]"
    lab = make(f"[{{for_each: [1, 2, 3], steps: {steps}}}]", {"pay": "Boom", "pay[1]": UNKNOWN})
    lab.run()
    first, skipped, third = lab.ask("rollback_all")
    assert (first.resolution, third.resolution, lab.calls) == ("rolled_back", "rolled_back", ["undo_a[0]", "undo_a[2]"])
    assert "whether pay[1] took" in skipped.reason
    assert [(each.id, each.resolution) for each in lab.ask("dismiss_all")] == [(skipped.incident, "dismissed")]


def test_a_parked_call_lists_the_doubts_of_its_childs_parked_work_too(make):
    parks = "on_error: [{then: break}]"
    child = f"[{{for_each: [1], steps: [{{action: x:pay, {parks}}}]}}, x:ship]"
    lab = make(f"[{{call: child, {parks}}}]", {"pay": UNKNOWN, "ship": UNKNOWN}, child=child)
    [incident] = lab.run().incidents
    assert incident.in_doubt == ["pay[0]", "ship"]
    lab.ask("settle", incident.id, "pay[0]", assume="applied")
    assert [doubt.answer for doubt in lab.incidents()[0].doubts] == ["applied", None]
