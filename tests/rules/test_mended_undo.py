"""A rollback that a person asks for takes each `undo` from the current definition."""

import pytest

from mendflow import Refused


def orders(undo, before="{id: shop, set: s1}"):
    return f"[{before}, {{for_each: [ann], steps: [{{action: x:hold{undo}}}]}}, {{fail: no}}]"


MENDED = ", undo: [{action: x:release, with: {of: '{{ [hold, item, shop, added, vars.api] }}'}}]"


@pytest.mark.parametrize("old", ["", ", undo: [x:wrong]"])
@pytest.mark.parametrize("name", ["main", "child"])
def test_it_sees_what_its_step_saw_though_nothing_stored_that_for_it(make, old, name):
    lab = make(**{"main": "[{call: child}]", name: orders(old)}, project={"vars": {"api": "v"}})
    lab.run()
    lab.put(**{name: orders(MENDED, "{id: shop, set: s2}, {id: added, set: '{{ shop }}!'}")})
    assert (lab.rollback().resolution, lab.calls) == ("rolled_back", ["release[0]"])
    assert lab.args("release[0]") == {"of": ["hold[0]", "ann", "s1", "s1!", "v"]}


@pytest.mark.parametrize(
    ("current", "options"),
    [
        ("[x:hold]", {}),
        ("[{id: hold, action: x:other, undo: [x:new]}]", {}),
        ("[{action: x:hold, undo: [x:new]}]", {"original": True}),
    ],
)
def test_otherwise_the_runs_own_is_used(make, current, options):
    lab = make("[{action: x:hold, undo: [x:own]}, {fail: no}]")
    lab.run()
    lab.put(main=current)
    assert (lab.rollback(**options).resolution, lab.calls) == ("rolled_back", ["own"])


def test_a_finished_undo_step_never_runs_again(make):
    flow = "{on_failure: rollback, steps: [{action: x:hold, undo: [%s]}, {fail: no}]}"
    lab = make(flow % "x:refund, x:tell", {"tell": "Boom"})
    lab.run()
    lab.put(main=flow % "x:refund_v2, x:tell_v2")
    with pytest.raises(Refused, match="refund is a finished step of the undo"):
        lab.rollback()
    lab.put(main=flow % "{id: refund, action: x:refund_v2}, x:tell_v2")
    assert (lab.rollback().resolution, lab.calls) == ("rolled_back", ["tell_v2"])


def test_mended_parameters_are_sent_under_a_new_key(make):
    undo = "[{id: n, set: %d}, {action: x:u, with: {n: '{{ n }}'}}]"
    flow = "{on_failure: rollback, steps: [{action: x:hold, undo: " + undo + "}, {fail: no}]}"
    lab = make(flow % 1, {"u": ["Boom", "Boom", "ok"]})
    lab.run()
    assert (lab.rollback().state, lab.keys("u")) == ("open", 1)
    lab.put(main=flow % 2)
    assert (lab.rollback().state, lab.keys("u"), lab.args("u")) == ("dismissed", 2, {"n": 2})


@pytest.mark.parametrize("original", [False, True])
def test_an_undo_whose_function_is_gone_is_refused_and_blocks_nothing(make, original):
    lab = make("[{action: x:hold, undo: [stock:release]}, {fail: no}]")
    (lab.folder / "stock.py").write_text("def release(): pass")
    lab.run()
    (lab.folder / "stock.py").write_text("def give_back(): pass")
    with pytest.raises(Refused, match="no function 'release'"):
        lab.rollback(original=original)
    lab.put(main="[{action: x:hold, undo: [stock:give_back]}, {fail: no}]")
    assert lab.rollback().resolution == "rolled_back"
