"""Actions of which nobody knows whether they took effect."""

import pytest
from support.lab import UNKNOWN, do, handled

from mendflow import Refused

A = "{action: x:a, undo: [x:undo_a]}"
PAY = "{action: x:pay, undo: [{action: x:refund, with: {of: '{{ pay }}'}}]}"
PLACES = {
    "step": PAY,
    "branch": f"{{parallel: [{PAY}, x:bad]}}",
    "child": "{call: child}",
    "grandchild": "{call: middle}",
    "child in a branch": "{parallel: [{call: child}, x:bad]}",
}


@pytest.fixture(params=PLACES)
def lab(make, request):
    lab = make(
        f"{{on_failure: rollback, steps: [{A}, {PLACES[request.param]}, x:ship]}}",
        {"pay": [do(UNKNOWN.error, takes=2), "ok"], "bad": [do("Boom", takes=1), "ok"]},
        child=f"{{on_failure: rollback, steps: [{PAY}, {{action: x:note, with: {{of: '{{{{ pay }}}}'}}}}]}}",
        middle="[{call: child}]",
    )
    assert (lab.run().incidents[0].in_doubt, "undo_a" in lab.calls) == (["pay"], False)
    return lab


def test_a_redrive_runs_it_again_under_its_key(lab):
    assert [path.rpartition("/")[2] for path in lab.preview().repeated] == ["pay"]
    assert (lab.redrive(assume="not-applied").status, len(lab.of("pay")), lab.keys("pay"), len(lab.of("a"))) == (
        "completed",
        2,
        1,
        1,
    )


def test_a_supplied_output_finishes_it_and_its_undo_is_then_owed(lab):
    lab.script["ship"] = ["Boom"]
    run = lab.redrive(output="receipt")
    assert (run.incidents[0].in_doubt, lab.calls[-3:]) == ([], ["ship", "refund", "undo_a"])
    assert (len(lab.of("pay")), lab.args("refund")) == (1, {"of": "receipt"})


@pytest.mark.parametrize(("assume", "calls"), [("applied", ["refund", "undo_a"]), ("not-applied", ["undo_a"])])
def test_a_rollback_needs_an_assumption(lab, assume, calls):
    with pytest.raises(Refused, match="--assume"):
        lab.rollback()
    output = {"output": "receipt"} if assume == "applied" else {}
    assert (lab.rollback(assume=assume, **output).resolution, lab.calls) == ("rolled_back", calls)


def test_only_a_person_repeats_it(lab):
    (skipped,) = lab.ask("redrive_all")
    assert ("pay" in skipped.reason, lab.calls) == (True, [])
    lab.put(mend="[{action: redrive, with: {incident: '{{ input.id }}'}}]")
    assert (lab.run("mend", {"id": skipped.incident}).error.type, lab.calls) == ("DataError", [])


@pytest.mark.parametrize(
    "step",
    [
        "{action: x:pay, on_error: resume}",
        "{action: x:pay, continue_on_error: true}",
        "{group: [x:pay], on_error: ignore}",
        "{try: [x:pay]}",
        "{call: child, on_error: resume}",
        "{action: x:pay, idempotent: true, retry: 2, undo: [{set: 1}]}",
    ],
)
def test_going_on_from_the_error_ends_the_doubt(make, step):
    lab = make(
        f"{{on_failure: rollback, steps: [{A}, {step}, {{fail: no}}]}}", {"pay": [UNKNOWN, "ok"]}, child="[x:pay]"
    )
    assert (lab.run().incidents[0].in_doubt, lab.calls[-1]) == ([], "undo_a")


@pytest.mark.parametrize(("undo", "in_doubt"), [("", []), (", undo: [x:refund]", ["pay"])])
def test_an_idempotent_action_is_in_doubt_only_if_it_has_an_undo(make, undo, in_doubt):
    lab = make(f"[{{action: x:pay, idempotent: true, retry: 2{undo}}}]", {"pay": [UNKNOWN, "Boom", "ok"]})
    assert lab.run().incidents[0].in_doubt == in_doubt
    assert [run.status for run in lab.ask("redrive_all")] == ["completed"]


def test_parked_work_in_doubt_is_not_redriven_automatically(make):
    lab = make("[{action: x:pay, on_error: {then: break, redrive: {attempts: 3}}}]", {"pay": UNKNOWN})
    (incident,) = lab.run().incidents
    assert (incident.state, incident.in_doubt, lab.drain(10)) == ("open", ["pay"], [])


def test_with_several_in_doubt_a_person_says_which(make):
    lab = make("[{for_each: [1, 2], concurrency: 2, steps: [x:pay]}]", {"pay": [do(UNKNOWN.error, takes=1), "ok"]})
    assert lab.run().incidents[0].in_doubt == ["pay[0]", "pay[1]"]
    with pytest.raises(Refused, match="--step"):
        lab.redrive(output=7)
    with pytest.raises(Refused, match=r"whether pay\[0\] took"):
        lab.redrive(output=7, step="pay[1]")
    run = lab.redrive(output=7, step="pay[1]", assume="not-applied")
    assert (run.output, lab.calls) == (["pay[0]", 7], ["pay[0]"])


def test_a_cancel_undoes_nothing_anywhere_while_an_action_is_in_doubt(make):
    lab = make(
        "[{parallel: [{call: child}, {action: x:pay, on_error: break}]}]",
        {"pay": UNKNOWN},
        child=f"[{A}, {{sleep: 1d}}]",
    )
    run = lab.cancel(lab.start())
    assert (run.status, run.incidents[0].in_doubt, lab.calls) == ("failed", ["pay"], [])
    assert (lab.rollback(assume="not-applied").state, lab.calls) == ("dismissed", ["undo_a"])


def test_a_handlers_action_that_a_crash_cut_off_is_in_doubt_though_the_run_was_stopping(make):
    lab = make(
        f"{{on_failure: rollback, steps: [{A}, {{parallel: [{{fail: no, on_error: {{steps: [x:pay]}}}}, x:bad]}}]}}",
        {"pay": do(takes=2, crash=True), "bad": do("Boom", takes=1)},
    )
    lab.crash()
    assert (lab.drain()[0].incidents[0].in_doubt, lab.calls) == (["pay"], [])


def test_a_redrive_ends_the_doubt_of_a_late_attempt_in_an_abandoned_try(make):
    lab = make(
        f"{{on_failure: rollback, steps: [{A}, {{try: [{{parallel: [x:pay, x:bad]}}]}}, x:ship]}}",
        {"pay": [do(UNKNOWN.error, takes=2), "ok"], "bad": do("Boom", takes=1), "ship": "Boom"},
    )
    run = lab.run()
    assert (handled(run), run.incidents[0].in_doubt) == ([("bad", "catch"), ("pay", "late")], ["pay"])
    assert (lab.redrive(assume="not-applied").incidents[0].in_doubt, lab.calls) == ([], ["pay", "ship", "undo_a"])


@pytest.mark.parametrize("steps", [A, "{call: child}"])
@pytest.mark.parametrize(("assume", "calls"), [("applied", []), ("not-applied", ["undo_a"])])
def test_an_undo_in_doubt_is_repeated_only_on_a_persons_word(make, steps, assume, calls):
    lab = make(f"{{on_failure: rollback, steps: [{steps}, {{fail: no}}]}}", {"undo_a": [UNKNOWN, "ok"]}, child=f"[{A}]")
    assert lab.run().incidents[0].in_doubt == ["undo_a"]
    with pytest.raises(Refused, match="--assume"):
        lab.rollback()
    assert (lab.rollback(assume=assume).state, lab.calls) == ("dismissed", calls)


def test_a_parents_rollback_does_not_repeat_a_childs_undo_in_doubt(make):
    lab = make(
        "{on_failure: rollback, steps: [{call: child, on_error: resume}, {fail: no}]}",
        {"undo_a": [UNKNOWN, "ok"]},
        child=f"{{on_failure: rollback, steps: [{A}, {{fail: no}}]}}",
    )
    assert (lab.run().incidents[0].in_doubt, lab.calls) == (["undo_a"], ["a", "undo_a"])
    assert (lab.rollback(assume="not-applied").state, lab.calls) == ("dismissed", ["undo_a"])
