"""What the rollback of one piece of parked work means for the redrive of the work around, inside and beside it."""

import pytest
from support import bodies
from support.lab import UNKNOWN

from mendflow import Refused

ONCE = ["Boom", "ok"]
TWICE = ["Boom", "Boom", "ok"]
OPEN = "{action: x:open, undo: [x:close]}"
RESERVE = "{action: x:reserve, undo: [x:release]%s}"
SHIP = "{action: x:ship, on_error: break}"
ITEMS = {
    "action": f"[{RESERVE % ', on_error: break'}, x:charge]",
    "group": f"[{{group: [{RESERVE % ''}, x:charge], finalize: [x:tidy], on_error: break}}]",
    "handler": "[{group: [{fail: no, on_error: {steps: [x:reserve, x:charge]}}], on_error: break}]",
}
BODY = """
async def item(n):
    await step(x.reserve, undo=x.release)()
    await s.charge()
async def order(n):
    await each([1], item, on_error="break")
    await s.ship()
    await s.last()
await each([1], order, on_error="break")"""


def order_in_doubt(make, shape, **script):
    """Parks an item whose reservation is in doubt, and then the shipping. Gives the lab and the two incidents."""
    lab = make(None, {"reserve": [UNKNOWN, "ok"], "ship": ONCE} | script)
    if shape == "Python":
        bodies.write(lab, BODY)
    else:
        lab.put(main=f"[{{for_each: [1], steps: {ITEMS[shape]}}}, {SHIP}, x:last]")
    return lab, *lab.run().incidents


@pytest.mark.parametrize("shape", [*ITEMS, "Python"])
def test_an_item_that_was_settled_and_rolled_back_does_not_go_on_with_the_work_around_it(make, shape):
    lab, inner, outer = order_in_doubt(make, shape, last=ONCE)
    lab.rollback(inner, assume="applied")
    before = len(lab.log)
    lab.redrive(outer)
    assert (lab.redrive().status, lab.incidents()) == ("completed", [])
    assert [call.label[:4] for call in lab.log[before:]] == ["ship", "last", "last"]


@pytest.mark.parametrize("order", ["rollback", "rollback, redrive", "redrive, rollback", "redrive, dismiss"])
def test_from_runs_such_an_item_under_a_new_key(make, order):
    lab, inner, outer = order_in_doubt(make, "action", ship=TWICE)
    lab.ask("settle", inner.id, "reserve[0]", assume="applied")
    for verb in order.split(", "):
        lab.ask(verb, (outer if verb == "redrive" else inner).id)
    lab.redrive(outer, start_from="reserve[0]")
    assert (lab.calls[:3], lab.keys("reserve[0]")) == (["reserve[0]", "charge[0]", "ship"], 2)


@pytest.mark.parametrize("item", ["{call: kid, on_error: break}", "{call: parking}"])
def test_an_item_whose_redrive_was_terminated_is_refused_once_the_order_is_rolled_back(make, item):
    lab = make(
        f"[{OPEN}, {{for_each: [1], steps: [{item}]}}, {SHIP}]",
        {"check": ONCE, "ship": ONCE},
        kid="[x:check, {sleep: 1d}, x:charge]",
        parking="[{action: x:check, on_error: break}, {sleep: 1d}, x:charge]",
    )
    inner, outer = lab.run().incidents
    lab.terminate(lab.ask("redrive", inner.id, wait=False))
    lab.rollback(outer)
    with pytest.raises(Refused, match="open was undone"):
        lab.redrive(inner)
    assert (lab.rollback(inner).resolution, lab.incidents()) == ("rolled_back", [])


def branch(name):
    return f"{{group: [{{action: x:reserve{name}, undo: [x:release{name}]}}, x:charge{name}], on_error: break}}"


@pytest.mark.parametrize(
    "steps",
    [
        f"{{parallel: [{branch('A')}, {branch('B')}]}}",
        f"{branch('A')}, {branch('B')}",
        f"{branch('B')}, {{action: x:later, undo: [x:releaseA]}}, {{action: x:chargeA, on_error: break}}",
    ],
    ids=["beside", "before", "after"],
)
def test_work_that_has_failed_again_is_not_refused_for_what_it_does_not_build_on(make, steps):
    lab = make(f"[{steps}]", {"chargeA": ONCE, "chargeB": TWICE})
    a, b = sorted(lab.run().incidents, key=lambda incident: incident.path)
    lab.rollback(a)
    assert lab.calls == ["releaseA"]
    lab.redrive(b)
    assert (lab.redrive(b).status, lab.calls) == ("completed", ["chargeB"])


@pytest.mark.parametrize("later", [branch("B"), "{call: kid}"], ids=["inline", "child"])
def test_nor_is_work_that_a_redrive_has_parked(make, later):
    script = {"chargeA": ONCE, "chargeB": ONCE, "ship": ONCE}
    lab = make(f"[{branch('A')}, {SHIP}, {later}]", script, kid=f"[{branch('B')}]")
    a, outer = lab.run().incidents
    [b] = lab.redrive(outer).incidents
    lab.rollback(a)
    assert (lab.redrive(b).status, lab.calls) == ("completed", ["chargeB"])
