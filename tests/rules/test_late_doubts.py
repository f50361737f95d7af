"""Doubts that arise while a run cleans up, in a `finalize` or an `undo`."""

from support.lab import UNKNOWN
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
