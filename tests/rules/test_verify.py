"""`verify`: a workflow finds out by itself whether an action happened."""

import pytest
from support.lab import UNKNOWN, do, handled, statuses

from mendflow import Refused

FOUND, NOTHING = do(returns={"id": "ch_1"}), do(returns=[])
FIND = "{action: x:find, with: {key: '{{ error.idempotency_key }}'}}"
REFUND = "{action: x:refund, with: {id: '{{ pay.id }}'}}"


def pay(more="", verify=f"[{FIND}]"):
    return f"{{action: x:pay, verify: {verify}{more}}}"


def test_what_happened_is_completed_with_the_found_output_and_owes_its_undo(make):
    lab = make(
        f"{{on_failure: rollback, steps: [{pay(f', undo: [{REFUND}]')}, {{fail: no}}]}}",
        {"pay": UNKNOWN, "find": FOUND},
    )
    run = lab.run()
    assert (lab.calls, lab.args("refund"), run.incidents[0].in_doubt) == (["pay", "find", "refund"], {"id": "ch_1"}, [])
    assert lab.args("find") == {"key": lab.of("pay")[0].key}
    assert [(step.id, step.role) for step in run.steps][:2] == [("pay", "step"), ("find", "verify")]


@pytest.mark.parametrize(("verify", "wait"), [(f"[{FIND}]", 10), (f"{{after: 3s, steps: [{FIND}]}}", 3)])
def test_it_waits_for_a_request_that_is_on_its_way(make, verify, wait):
    lab = make(f"[{pay(verify=verify)}]", {"pay": do(UNKNOWN.error, takes=2), "find": FOUND})
    lab.run()
    assert lab.of("find")[0].at - lab.of("pay")[0].at == pytest.approx(2 + wait)


def test_what_did_not_happen_is_a_plain_error_for_retry_and_the_ladder(make):
    lab = make(
        f"{{on_failure: rollback, steps: [{{action: x:a, undo: [x:undo_a]}}, {pay(', retry: 2')}]}}",
        {"pay": UNKNOWN, "find": NOTHING},
    )
    run = lab.run()
    assert (lab.calls, lab.keys("pay")) == (["a", "pay", "find", "pay", "find", "undo_a"], 1)
    assert (run.error.outcome_unknown, run.error.message, run.error.attempts) == (False, "No reply came", 2)


def test_after_a_crash_it_runs_again_without_using_an_attempt_but_not_for_ever(make):
    lab = make(f"[{pay()}]", {"pay": "crash", "find": NOTHING})
    lab.crash()
    for _ in range(2):
        lab.crash(lambda: lab.drain(20))
        assert lab.calls == ["find", "pay"]
    (run,) = lab.drain(20)
    assert (lab.calls, run.error.type, run.incidents[0].in_doubt) == (["find"], "CrashError", [])


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ("[x:bad]", "Boom"),
        ("[{action: x:bad, continue_on_error: true}]", "VerifyError"),
        ("[{action: x:bad, on_error: ignore}, {set: null}]", "VerifyError"),
        ("[{action: x:find, when: false}]", "VerifyError"),
        ("[{exit: route}, {set: null}]", "VerifyError"),
        ("[{group: [{action: x:bad, continue_on_error: true}]}]", "VerifyError"),
    ],
)
def test_a_verify_that_does_not_finish_knows_nothing(make, steps, cause):
    lab = make(f"[{pay(', retry: 3', steps)}]", {"pay": UNKNOWN, "bad": "Boom"})
    run = lab.run()
    assert (len(lab.of("pay")), run.incidents[0].in_doubt, run.error.outcome_unknown) == (1, ["pay"], True)
    assert (run.errors[-1].type, run.errors[-1].directive) == (cause, "verify")
    assert "`idempotent: true`" in run.error.message and "`verify`" in run.error.message


def test_a_lookup_that_fails_when_there_is_nothing_can_be_resumed(make):
    steps = "[{action: x:find, on_error: {errors: [NotFound], then: resume, output: null}}]"
    lab = make(f"[{pay(', retry: 2', steps)}]", {"pay": [UNKNOWN, "ok"], "find": "NotFound"})
    assert (lab.run().status, lab.calls) == ("completed", ["pay", "find", "pay"])


def test_its_steps_count_as_idempotent(make):
    lab = make(f"[{pay()}]", {"pay": UNKNOWN, "find": ["crash", FOUND]})
    lab.crash()
    assert (lab.drain(20)[0].output, lab.calls) == ({"id": "ch_1"}, ["find"])


def test_an_idempotent_action_is_verified_once_its_retries_are_spent(make):
    lab = make(f"[{pay(', idempotent: true, retry: 2')}]", {"pay": [UNKNOWN, "Boom"], "find": FOUND})
    assert (lab.run().status, lab.calls) == ("completed", ["pay", "pay", "find"])


@pytest.mark.parametrize("more", ["", ", idempotent: true, retry: {attempts: 2, delay: 1h}"])
@pytest.mark.parametrize(("found", "undone"), [(FOUND, ["refund"]), (NOTHING, [])])
def test_a_run_that_is_stopping_verifies_so_that_it_can_roll_back(make, more, found, undone):
    step = pay(f", undo: [{REFUND}]{more}")
    lab = make(
        f"{{on_failure: rollback, steps: [{{action: x:a, undo: [x:undo_a]}}, {{parallel: [{step}, x:bad]}}]}}",
        {"pay": UNKNOWN, "find": found, "bad": do("Boom", takes=1)},
    )
    assert (lab.run().incidents[0].in_doubt, lab.calls[3:]) == ([], ["find", *undone, "undo_a"])


def test_an_undo_step_can_have_one(make):
    undo = f"[{{action: x:refund, verify: [{FIND}]}}]"
    lab = make(
        f"{{on_failure: rollback, steps: [{{action: x:a, undo: {undo}}}, {{fail: no}}]}}",
        {"refund": UNKNOWN, "find": FOUND},
    )
    run = lab.run()
    assert (run.error.type, statuses(run)["a"], lab.calls) == ("WorkflowError", "undone", ["a", "refund", "find"])


LOOP = """
on_failure: stop
steps:
  - {id: batch, set: b7}
  - for_each: [ann, bob, cy]
    as: who
    concurrency: 3
    steps:
      - {action: x:pay, undo: [{action: x:refund, with: {id: "{{ pay.id }}"}}]%s}
      - {action: x:ship, with: {receipt: "{{ pay }}"}}
"""
ADDED = ", verify: [{action: x:find, with: {of: '{{ [batch, who, index, input.shop] }}'}}]"
THREE = {"pay": [do(UNKNOWN.error, takes=1), "ok"], "find": FOUND, "find[1]": NOTHING}


@pytest.mark.parametrize("in_child", [False, True])
@pytest.mark.parametrize(
    ("method", "calls"),
    [("redrive", ["pay[1]", "ship[0]", "ship[1]", "ship[2]"]), ("rollback", ["refund[0]", "refund[2]"])],
)
@pytest.mark.parametrize("in_bulk", [False, True])
def test_one_that_is_added_afterwards_sees_what_the_action_saw(make, in_child, method, calls, in_bulk):
    name = "child" if in_child else "main"
    lab = make(**{"main": "[{call: child, with: '{{ input }}'}]", name: LOOP % ""}, script=THREE)
    lab.run(input={"shop": "s"})
    lab.put(**{name: LOOP % ADDED})
    assert (lab.preview().to_verify, lab.calls) == (["pay[0]", "pay[1]", "pay[2]"], [])
    lab.ask(f"{method}_all") if in_bulk else getattr(lab, method)()
    assert (sorted(lab.calls), lab.incidents()) == (["find[0]", "find[1]", "find[2]", *calls], [])
    assert lab.args("find[2]") == {"of": ["b7", "cy", 2, "s"]}
    assert lab.of("find[0]")[0].at - lab.of("pay[0]")[0].at >= 11


def test_a_redrive_goes_no_further_while_one_is_left_and_keeps_what_was_found(make):
    lab = make(LOOP % "", THREE | {"find[2]": "Boom"})
    run = lab.run(input={"shop": "s"})
    lab.put(main=LOOP % ADDED)
    with pytest.raises(Refused, match=r"whether pay\[2\] took"):
        lab.redrive()
    assert sorted(lab.calls) == ["find[0]", "find[1]", "find[2]"]
    assert [(each.answer, each.answered_by) for each in lab.incidents()[0].doubts] == [
        ("applied", "verify"),
        ("not-applied", "verify"),
        (None, None),
    ]
    assert handled(lab.show(run))[-1] == ("find[2]", "verify")
    assert lab.redrive(assume="not-applied").status == "completed"
    assert sorted(lab.calls) == ["find[2]", "pay[1]", "pay[2]", "ship[0]", "ship[1]", "ship[2]"]


def test_parked_items_are_verified_in_bulk(make):
    loop = "[{for_each: [1, 2, 3], steps: [{action: x:pay, on_error: break%s}, x:ship]}]"
    lab = make(loop % "", THREE)
    lab.run()
    lab.put(main=loop % ", verify: [x:find]")
    assert [run.status for run in lab.ask("redrive_all")] == ["completed"] * 3
    assert sorted(lab.calls) == ["find[0]", "find[1]", "find[2]", "pay[1]", "ship[0]", "ship[1]", "ship[2]"]


@pytest.mark.parametrize(
    ("verify", "message"),
    [
        ("[{action: http, with: {url: 'https://example.com'}}]", "always true"),
        ("[{if: input.a, then: [{action: shell, with: {command: [ls]}}]}]", "always true"),
        ("[{action: x:find, on_error: break}]", "not allowed inside `verify`"),
        ("[{set: '{{ pay }}'}]", "has not run yet"),
        ("[]", "verify"),
    ],
)
def test_one_that_cannot_work_is_refused(make, verify, message):
    with pytest.raises(Refused, match=message):
        make(f"[{pay(verify=verify)}]").run()
