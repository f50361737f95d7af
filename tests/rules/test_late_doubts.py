"""Doubts that arise while a run cleans up, or in work that it has abandoned."""

import pytest
from support.lab import UNKNOWN, do
from support.on_call import OnCall
from support.service import post


def test_parked_work_lists_a_doubt_of_its_finalize(make):
    step = "{action: x:pay, on_error: break, finalize: [x:tidy]}"
    lab = make(f"[{{for_each: [1, 2], steps: [{step}]}}]", {"pay": "Boom", "tidy[1]": UNKNOWN})
    assert [incident.in_doubt for incident in lab.run().incidents] == [[], ["tidy[1]"]]


def test_a_failed_rollback_of_parked_work_lists_only_its_own_doubts(make):
    steps = "[{action: x:hold, undo: [x:free]}, {action: x:pay, on_error: break}]"
    lab = make(f"[{{for_each: [1, 2], steps: {steps}}}]", {"pay": "Boom", "free": UNKNOWN})
    assert [lab.rollback(incident).in_doubt for incident in lab.run().incidents] == [["free[0]"], ["free[1]"]]


def test_a_rollback_repeats_an_idempotent_undo_whose_outcome_is_unknown(tmp_path):
    moods = iter(["well", "applies, then hangs up"])
    hold = post("hold", {"where": "here"}, undo=[post("undo_hold", {"where": "here"}, idempotent=True)])
    main = {"on_failure": "rollback", "steps": [hold, {"fail": "no"}]}
    lab = OnCall(tmp_path, lambda *_: next(moods, "well"), main=main)
    assert lab.run().error.type == "InconsistencyError"
    assert lab.rollback().resolution == "rolled_back"
    assert (lab.service.seen["replay"], lab.service.standing(), lab.service.wrongs) == (1, [], [])


def test_a_redrive_that_never_reached_a_repeat_still_knows_what_its_rounds_saw(make):
    def steps(before, undo):
        return f"[{before}{{id: loop, repeat: [{{action: x:hold, undo: [{undo}]}}], until: index == 1}}, x:end]"

    lab = make(steps("", "x:free"), {"end": "Boom", "first": "Boom"})
    lab.run()
    lab.put(main=steps("x:first, ", "x:free"))
    lab.redrive()
    lab.put(main=steps("x:first, ", "{action: x:free, with: {after: '{{ previous }}'}}"))
    assert lab.rollback().resolution == "rolled_back"
    assert [lab.args(f"free[{index}]") for index in range(2)] == [{"after": None}, {"after": "hold[0]"}]


def test_parked_work_waits_for_a_doubt_that_its_child_parked_until_that_is_rolled_back(make):
    child = "[{action: x:pay, on_error: break, undo: [x:refund]}]"
    lab = make(
        "[{call: child}, {action: x:ship, on_error: break}]", {"pay": UNKNOWN, "ship": ["Boom", "ok"]}, child=child
    )
    lab.run()
    inner, outer = lab.incidents()
    assert (inner.in_doubt, outer.in_doubt) == (["pay"], ["pay"])
    lab.rollback(inner, assume="applied")
    assert (lab.redrive(outer).status, lab.calls) == ("completed", ["ship"])


FINALIZING = {
    "step": "[{action: x:bad, finalize: STEPS}]",
    "group": "[{group: [x:bad], finalize: STEPS}]",
    "workflow": "{steps: [x:bad], finalize: STEPS}",
    "parked": "[{parallel: [{action: x:bad, on_error: break, finalize: STEPS}]}]",
}


@pytest.mark.parametrize("main", FINALIZING.values(), ids=FINALIZING)
@pytest.mark.parametrize(
    ("bill", "label", "before"),
    [
        ("x:bill", "bill", []),
        ("{for_each: [1, 2], steps: [x:bill]}", "bill[1]", ["bill[0]"]),
        ("{call: child}", "bill", []),
    ],
)
@pytest.mark.parametrize("assume", ["applied", "not-applied"])
def test_a_finalize_that_runs_again_keeps_an_action_that_was_in_doubt_and_happened(
    make, main, bill, label, before, assume
):
    script = {"bad": ["Boom", "ok"], label: [UNKNOWN, "ok"]}
    lab = make(main.replace("STEPS", f"[x:tidy, {bill}, x:last]"), script, child="[x:bill]")
    assert lab.run().incidents[0].in_doubt == [label]
    assert lab.preview(assume=assume).repeated == ["tidy", *before]
    assert (lab.redrive(assume=assume).status, lab.keys(label)) == ("completed", 1)
    assert lab.calls == ["bad", "tidy", *before, *[label] * (assume == "not-applied"), "last"]


RACE = "{parallel: [x:pay, x:bad]}"
LEFT_BEHIND = {
    "try": f"[{{try: [{RACE}]}}]",
    "continue": f"[{{group: [{RACE}], continue_on_error: true}}]",
    "commit": "[{parallel: [x:pay, {action: x:bad, on_error: commit}]}]",
    "exit": "[{parallel: [x:pay, {group: [{sleep: 1s}, {exit: workflow}]}]}]",
    "beside parked work": f"[{{parallel: [{{set: '{{{{ input.fine }}}}', on_error: break}}]}}, {{try: [{RACE}]}}]",
    "finalize after a caught error": "[{try: [{action: x:bad, finalize: [x:pay]}]}]",
    "workflow's finalize": f"{{steps: [{{set: 1}}], finalize: [{{try: [{RACE}]}}]}}",
    "handler": f"[{{fail: no, on_error: {{steps: [{{try: [{RACE}]}}], then: resume}}}}]",
    "child": "[{try: [{parallel: [{call: child}, x:bad]}]}]",
}


@pytest.mark.parametrize("main", LEFT_BEHIND.values(), ids=LEFT_BEHIND)
def test_a_run_that_would_end_with_a_doubt_that_nobody_handled_fails_with_it(make, main):
    lab = make(main, {"pay": do(UNKNOWN.error, takes=2), "bad": do("Boom", takes=1)}, child="[x:pay]")
    run = lab.run()
    assert (run.status, run.error.type, [each.in_doubt for each in run.incidents]) == ("failed", "Lost", [["pay"]])
    assert lab.redrive(assume="applied", input={"fine": True}).status == "completed"
    assert (len(lab.of("pay")), lab.incidents()) == (1, [])


def test_a_doubt_under_a_rejected_message_fails_the_run_when_it_ends(make):
    lab = make("[{wait_for: go, timeout: 1m, steps: [x:pay], continue_on_error: true}]", {"pay": UNKNOWN})
    run = lab.start()
    lab.ask("signal", run.id, "go")
    lab.drain(100)
    assert (lab.show(run).status, lab.incidents()[0].in_doubt) == ("failed", ["pay"])
    assert (lab.redrive(assume="applied").status, lab.calls) == ("completed", [])


WAIT = "{wait_for: go, steps: [%s, {action: x:mail, with: {of: '{{ message }}'}}], continue_on_error: true}"
SENT_AGAIN = {
    "action": f"[{WAIT % 'x:pay'}]",
    "child": f"[{WAIT % '{call: child}'}]",
    "loop": f"[{WAIT % '{for_each: [1], steps: [x:pay]}'}]",
    "in a child": "[{call: waiter}]",
    "in a finalize": f"{{steps: [{{set: 1}}], finalize: [{WAIT % 'x:pay'}]}}",
}


@pytest.mark.parametrize("main", SENT_AGAIN.values(), ids=SENT_AGAIN)
@pytest.mark.parametrize(("assume", "pays", "goes_on_with"), [("applied", 1, "first"), ("not-applied", 2, "second")])
def test_a_message_that_is_sent_again_repeats_no_action_in_doubt(make, main, assume, pays, goes_on_with):
    lab = make(main, {"pay": [UNKNOWN, "ok"]}, child="[x:pay]", waiter=SENT_AGAIN["action"])
    lab.start()
    waiter = max(run.id for run in lab.ask("runs"))
    for body in ("first", "second"):
        lab.ask("signal", waiter, "go", body)
        lab.drain(100)
    [incident] = lab.incidents()
    assert (incident.kind, len(incident.in_doubt), len(lab.log)) == ("failed", 1, 1)
    assert lab.redrive(assume=assume).status == "completed"
    assert (len(lab.log), lab.args("mail")) == (pays + 1, {"of": goes_on_with})


def test_an_idempotent_action_in_doubt_under_a_rejected_message_goes_on_under_its_key(make):
    lab = make(f"[{WAIT % '{action: x:pay, idempotent: true, undo: [x:refund]}'}]", {"pay": [UNKNOWN, "ok"]})
    run = lab.start()
    assert [lab.ask("update", run.id, "go", body).error.cause.type for body in (1, 2)] == ["Lost", "WorkflowError"]
    assert (lab.redrive().status, lab.calls, lab.keys("pay")) == ("completed", ["pay", "mail"], 1)


WAITING_ON = {
    "message": "[{wait_for: go, steps: [x:pay]}]",
    "message's child": "[{wait_for: go, steps: [{call: child}]}]",
    "try": f"[{{try: [{RACE}]}}, {{wait_for: never}}]",
    "finalize": "[{try: [{action: x:bad, finalize: [x:pay]}]}, {sleep: 30d}]",
}
ALERT = "{triggers: [{error: {watch: all}}], steps: [{action: x:alert, with: {of: '{{ input.error.type }}'}}]}"


@pytest.mark.parametrize("main", WAITING_ON.values(), ids=WAITING_ON)
def test_a_run_that_waits_on_tells_once_of_a_doubt_that_it_left_behind(make, main):
    lab = make(main, {"pay": do(UNKNOWN.error, takes=2), "bad": do("Boom", takes=1)}, child="[x:pay]", alert=ALERT)
    run = lab.start()
    for name in ("go", "another"):
        lab.ask("signal", run.id, name)
        lab.drain(100)
    (told,) = lab.incidents()
    assert (lab.show(run).status, told.kind, told.run, told.path) == ("waiting", "stuck", run.id, "pay")
    assert (len(lab.of("alert")), lab.args("alert")) == (1, {"of": "InDoubtError"})
    lab.cancel(run)
    assert [(each.kind, each.in_doubt) for each in lab.incidents()] == [("failed", ["pay"])]


def test_a_doubt_that_a_handler_is_waiting_to_decide_opens_no_incident(make):
    lab = make("[{action: x:pay, on_error: {steps: [{wait_for: word}], then: resume}}]", {"pay": UNKNOWN})
    run = lab.start()
    lab.drain(100)
    assert (lab.show(run).status, lab.incidents()) == ("waiting", [])


def test_a_cancelled_run_fails_if_its_finalize_leaves_a_doubt(make):
    lab = make("{steps: [{wait_for: go}], finalize: [x:bill]}", {"bill": UNKNOWN})
    run = lab.cancel(lab.start())
    assert (run.status, run.incidents[0].in_doubt) == ("failed", ["bill"])
