"""A redrive under a definition whose calls and loops were edited."""

import pytest

from mendflow import Refused

ONCE = ["Boom", "ok"]
KID = "{on_failure: %s, steps: [{action: x:charge, undo: [x:refund]}, x:ship]}"
EDITED_CALLS = {
    "another id": "[{id: fulfil, call: kid}]",
    "a renamed child": "[{id: kid, call: renamed}]",
    "inlined": "[x:charge, x:ship]",
    "in a loop": "[{for_each: [1], steps: [{call: kid}]}]",
    "removed": "[x:other]",
}


@pytest.mark.parametrize("edit", EDITED_CALLS)
@pytest.mark.parametrize("kid", [KID % "stop", "[{call: renamed}]"], ids=["child", "grandchild"])
def test_a_half_done_child_is_not_left_behind(make, edit, kid):
    lab = make("[{call: kid}]", {"ship": ONCE}, kid=kid, renamed=KID % "stop")
    lab.run()
    lab.put(main=EDITED_CALLS[edit])
    with pytest.raises(Refused, match=r"kid/(renamed/)?charge is finished"):
        lab.redrive()
    assert (lab.redrive(original=True).status, lab.calls) == ("completed", ["ship"])


@pytest.mark.parametrize(
    ("on_failure", "script", "options"),
    [("rollback", {"ship": ONCE}, {}), ("stop", {"charge": ONCE}, {}), ("stop", {"ship": ONCE}, {"start_from": "kid"})],
    ids=["undone", "nothing finished", "asked for"],
)
def test_a_child_whose_work_does_not_stand_may_be_left(make, on_failure, script, options):
    lab = make("[{call: kid}]", script, kid=KID % on_failure, renamed=KID % "stop")
    lab.run()
    lab.put(main=EDITED_CALLS["a renamed child"])
    assert (lab.redrive(**options).status, lab.calls) == ("completed", ["charge", "ship"])


def test_a_loop_with_another_list_and_other_steps_has_its_own_list(make):
    loop = "[{for_each: %s, steps: [{action: 'x:%s', with: {to: '{{ item }}'}}]}]"
    lab = make(loop % (["ann", "bob"], "mail"), {"mail": "Boom"})
    lab.run()
    lab.put(main=loop % (["sku"], "order"))
    assert (lab.redrive().status, lab.calls, lab.args("order[0]")) == ("completed", ["order[0]"], {"to": "sku"})


@pytest.mark.parametrize("failing", ["sync[0][0]", "sync[1][0]"])
def test_loops_that_were_turned_inside_out_do_not_swap_their_lists(make, failing):
    shops, skus = "for_each: [s1, s2], as: shop", "for_each: [a], as: sku"
    nested = "[{%s, steps: [{%s, steps: [{action: x:sync, with: {shop: '{{ shop }}', sku: '{{ sku }}'}}]}]}]"
    lab = make(nested % (shops, skus), {failing: ONCE})
    lab.run()
    lab.put(main=nested % (skus, shops))
    if failing == "sync[1][0]":
        with pytest.raises(Refused, match="now lies in other loops"):
            lab.redrive()
    else:
        assert lab.redrive().status == "completed"
        assert [lab.args(each) for each in lab.calls] == [{"shop": "s1", "sku": "a"}, {"shop": "s2", "sku": "a"}]


def test_a_computed_call_that_now_names_another_workflow_does_not_repeat_its_child(make):
    main = "[{id: which, set: %s}, {id: k, call: '{{ which }}'}]"
    lab = make(main % "v1", {"ship": ONCE}, v1=KID % "stop", v2=KID % "stop")
    lab.run()
    lab.put(main=main % "v2")
    assert (lab.redrive().error.type, lab.calls) == ("InconsistencyError", [])
    assert (lab.redrive(start_from="k").status, lab.calls) == ("completed", ["charge", "ship"])


SHIP = "{action: x:ship, on_error: break}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[{for_each: [1], steps: [x:pack, %s]}]", "[{for_each: [1], steps: [x:pack]}, {for_each: [1], steps: [%s]}]"),
        ("[{parallel: [{group: [x:pack, %s]}]}]", "[{parallel: [{group: [x:pack]}]}, %s]"),
    ],
)
def test_a_step_that_has_left_its_parked_work_is_not_dropped(make, before, after):
    lab = make(before % SHIP, {"ship": ONCE})
    lab.run()
    lab.put(main=after % SHIP)
    with pytest.raises(Refused, match="ship is part of this parked work"):
        lab.redrive()


def test_an_item_whose_action_was_replaced_is_run_by_its_own_incident_alone(make):
    main = "[{for_each: [1], steps: [{action: 'x:%s', on_error: break}, x:pack]}, %s]"
    lab = make(main % ("old_charge", SHIP), {"old_charge": "Boom", "ship": ONCE})
    inner, outer = lab.run().incidents
    lab.put(main=main % ("charge", SHIP))
    assert (lab.redrive(outer).status, lab.calls) == ("completed", ["ship"])
    assert (lab.redrive(inner).status, lab.calls) == ("completed", ["charge[0]", "pack[0]"])


def test_a_parked_branch_whose_action_was_replaced_is_not_run_by_the_work_around_it(make):
    main = "[{parallel: [{action: 'x:%s', on_error: break}]}, %s]"
    lab = make(main % ("old_charge", SHIP), {"old_charge": "Boom", "ship": ONCE})
    _, outer = lab.run().incidents
    lab.put(main=main % ("charge", SHIP))
    with pytest.raises(Refused, match="old_charge was parked under an incident of its own"):
        lab.redrive(outer)


FINALIZED, IN_LINE = "[{action: x:a, finalize: [x:mail]}, x:bad]", "[x:a, x:mail, x:bad]"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (FINALIZED, "[{action: x:a, finalize: [{id: tell, action: x:mail}]}, x:bad]"),
        (FINALIZED, IN_LINE),
        (IN_LINE, FINALIZED),
        ("[{action: x:other, on_error: {steps: [x:mail], then: resume}}, x:bad]", "[x:other, x:mail, x:bad]"),
    ],
)
def test_a_finished_step_that_changes_its_role_is_not_run_again(make, before, after):
    lab = make(before, {"bad": ONCE, "other": "Boom"})
    lab.run()
    lab.put(main=after)
    with pytest.raises(Refused, match="mail is finished, but was renamed, or moved"):
        lab.redrive()


def test_an_undo_is_not_given_null_for_a_name_that_is_new(make):
    loop = "{for_each: [s1], as: NAME, steps: [{action: x:hold, undo: [{action: x:free, with: {sku: '{{ NAME }}'}}]}]}"
    main = f"{{on_failure: stop, steps: [{loop}, x:bad]}}"
    lab = make(main.replace("NAME", "s"), {"bad": "Boom"})
    lab.run()
    lab.put(main=main.replace("NAME", "sku"))
    with pytest.raises(Refused, match="now reads `sku`"):
        lab.rollback()
    assert (lab.rollback(original=True).resolution, lab.args("free[0]")) == ("rolled_back", {"sku": "s1"})


def test_a_half_done_call_in_an_undo_keeps_its_id(make):
    main = "{on_failure: stop, steps: [{action: x:pay, undo: [{id: %s, call: kid}]}, x:bad]}"
    lab = make(main % "one", {"bad": "Boom", "ship": ONCE}, kid=KID % "stop")
    lab.run()
    lab.rollback()
    lab.put(main=main % "other")
    with pytest.raises(Refused, match="one is a finished step of the undo"):
        lab.rollback()
