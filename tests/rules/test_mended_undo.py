"""A rollback that a person asks for takes each `undo` from the current definition."""

import pytest
from support import bodies
from support.lab import do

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


HOLD = "{action: x:hold, undo: [{action: x:release, with: {of: '{{ hold }}'}}]}"
RELEASE = "async def release(of, sku): await x.release(of=of, sku=sku)"
TWO_FAILURES = {"b": ["Boom", "Boom", "ok"], "c": "Boom", "hold": [do(returns=1), do(returns=2), do(returns=3)]}


@pytest.mark.parametrize(
    ("kind", "on_failure"), [("file", "stop"), ("child", "rollback"), ("call", "stop"), ("Python", "rollback")]
)
def test_an_undo_that_was_deleted_is_still_owed_after_redrives(make, kind, on_failure):
    lab = make(None, TWO_FAILURES, kid="[{set: 1}]")

    def write(has_undo, on_failure):
        first = HOLD if has_undo else "x:hold"
        if kind == "Python":
            body = f"await step(x.hold, undo={'release' if has_undo else None})(sku=7); await s.b(); await s.c()"
            bodies.write(lab, body, RELEASE, f"on_failure={on_failure!r}")
        elif kind == "child":
            lab.put(main=f"{{on_failure: {on_failure}, steps: [{{call: kid}}]}}", kid=f"[{first}, x:b, x:c]")
        else:
            first = (
                first
                if kind == "file"
                else (HOLD if has_undo else "{action: x:hold}").replace("action: x:hold", "id: hold, call: kid")
            )
            lab.put(main=f"{{on_failure: {on_failure}, steps: [{first}, x:b, x:c]}}")

    write(True, "stop")
    lab.run()
    write(False, "stop")
    lab.redrive()
    write(False, on_failure)
    lab.redrive()
    assert lab.rollback().resolution == "rolled_back"
    assert [call.args["of"] for call in lab.of("release")] == [1]


@pytest.mark.parametrize("kind", ["file", "child", "Python"])
def test_each_effect_of_a_step_that_from_repeats_is_undone(make, kind):
    lab = make(None, TWO_FAILURES, kid=f"[{HOLD}]")
    if kind == "Python":
        bodies.write(lab, "await step(x.hold, undo=release)(sku=7); await s.b(); await s.c()", RELEASE)
    else:
        lab.put(main=f"[{HOLD if kind == 'file' else '{id: hold, call: kid}'}, x:b, x:c]")
    lab.run()
    for options in ({"start_from": "hold"}, {"start_from": "hold"}, {}):
        assert lab.redrive(**options).status == "failed"
    assert lab.rollback().resolution == "rolled_back"
    assert ([call.args["of"] for call in lab.of("release")], lab.keys("release")) == ([3, 2, 1], 3)


@pytest.mark.parametrize(("now", "options"), [(HOLD, {"start_from": "a"}), ("{id: hold, action: x:other}", {})])
def test_an_effect_is_undone_if_its_step_is_not_reached_again_or_does_other_work(make, now, options):
    lab = make(f"[x:a, {HOLD}, {{fail: no}}]", {"a": ["ok", "Boom"]})
    lab.run()
    lab.put(main=f"{{on_failure: rollback, steps: [x:a, {now}, {{fail: no}}]}}")
    run = lab.redrive(**options)
    assert (lab.calls[1:], run.steps[-1].role) == (["release"], "undo")
    lab.redrive()
    assert (lab.rollback().resolution, len(lab.of("release"))) == ("rolled_back", 1)
