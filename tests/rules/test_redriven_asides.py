"""What a redrive keeps of handlers and of steps that now call something else, and what its preview owns up to."""

import pytest
from support.lab import UNKNOWN, do

from mendflow import Refused

FALLBACK = "{steps: [x:pay, x:ship], then: resume}"
PLACES = {
    "step": f"[{{action: x:first, on_error: {FALLBACK}}}]",
    "group": f"[{{group: [x:first], on_error: {FALLBACK}}}]",
    "workflow": f"{{steps: [x:first], on_error: {FALLBACK}}}",
    "parked": f"{{steps: [{{action: x:first, on_error: {FALLBACK}}}], on_error: {{then: break}}}}",
}
everywhere = pytest.mark.parametrize("main", PLACES.values(), ids=PLACES)


@everywhere
def test_an_action_in_a_handler_that_happened_is_kept(make, main):
    lab = make(main, {"first": "Boom", "pay": UNKNOWN})
    lab.run()
    assert (lab.redrive(output="paid").status, lab.calls) == ("completed", ["first", "ship"])


@everywhere
def test_a_handler_that_was_broken_off_goes_on_under_its_keys(make, main):
    lab = make(main, {"first": "Boom", "ship": ["Boom", "Boom", "ok"]})
    lab.run()
    assert lab.preview().kept == ["pay"]
    lab.redrive()
    assert (lab.redrive().status, len(lab.of("pay")), lab.keys("ship")) == ("completed", 1, 1)


def test_a_handler_that_was_broken_off_is_left_when_its_step_succeeds(make):
    lab = make(PLACES["step"], {"first": ["Boom", "ok"], "pay": UNKNOWN})
    lab.run()
    assert (lab.redrive(assume="not-applied").status, lab.calls, lab.incidents()) == ("completed", ["first"], [])


def test_each_item_keeps_its_own_part_of_a_handler(make):
    main = f"{{steps: [{{for_each: [1, 2], steps: [x:first]}}], on_error: {FALLBACK}}}"
    lab = make(main, {"first": "Boom", "ship[1]": [do("Boom"), "ok"]})
    lab.run()
    assert (lab.redrive().status, lab.calls) == ("completed", ["first[1]", "ship[1]"])


def test_a_preview_names_what_finalize_and_handlers_repeat(make):
    step = "{action: x:bad, on_error: {steps: [x:tell], then: stop}, finalize: [x:tidy]}"
    lab = make(f"{{steps: [{{action: x:a, finalize: [x:done]}}, {step}], finalize: [x:last]}}", {"bad": "Boom"})
    lab.run()
    preview = lab.preview()
    assert (preview.repeated, preview.notes[0].endswith("repeats tell")) == (["tidy", "last"], True)
    lab.redrive()
    assert lab.calls == ["bad", "tell", "tidy", "last"]


@pytest.mark.parametrize(("script", "answer"), [({}, {}), ({"charge": UNKNOWN}, {"assume": "applied"})])
def test_a_finished_action_whose_function_was_renamed_is_not_run_unasked(make, script, answer):
    lab = make("[{id: pay, action: x:charge}, x:bad]", {"bad": ["Boom", "ok"]} | script)
    lab.run()
    lab.put(main="[{id: pay, action: x:charge_card}, x:bad]")
    with pytest.raises(Refused, match="now calls something else"):
        lab.redrive(**answer)
    assert lab.preview(start_from="pay", **answer).repeated[0] == "pay"
    lab.redrive(start_from="pay", **answer)
    assert lab.calls == ["charge_card", "bad"]


def test_a_preview_counts_a_failed_call_of_another_workflow_as_a_repeat(make):
    lab = make("[{id: order, call: old}]", {"bad": "Boom"}, old="[x:pay, x:bad]", new="[x:invoice]")
    lab.run()
    lab.put(main="[{id: order, call: new}]")
    assert lab.preview().repeated == ["order"]


def test_a_preview_warns_that_a_patch_changes_the_key_of_an_unknown_outcome(make):
    lab = make("[{action: x:pay, idempotent: true, with: {sum: 1}}]", {"pay": UNKNOWN})
    lab.run()
    assert (lab.preview().notes, "new idempotency key" in lab.preview(patch={"sum": 2}).notes[0]) == ([], True)


def test_a_handler_that_a_terminate_cut_off_goes_on(make):
    lab = make("[x:first]", {"first": "Boom"})
    (incident,) = lab.run().incidents
    lab.put(main="[{action: x:first, on_error: {steps: [x:pay, {wait_for: go}], then: resume}}]")
    lab.terminate(lab.ask("redrive", incident.id, wait=False))
    lab.ask("redrive", incident.id, wait=False)
    assert (lab.calls, len(lab.of("pay"))) == (["first"], 1)


def test_a_handler_goes_on_in_a_child_and_in_its_own_loop(make):
    route = "{steps: [{for_each: [1, 2], steps: [x:pay]}], then: resume}"
    lab = make(
        "[{call: child}]", {"first": "Boom", "pay[1]": UNKNOWN}, child=f"[{{action: x:first, on_error: {route}}}]"
    )
    lab.run()
    assert (lab.redrive(assume="applied").status, lab.calls) == ("completed", ["first"])
