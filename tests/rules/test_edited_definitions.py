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
