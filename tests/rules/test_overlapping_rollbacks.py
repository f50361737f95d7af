"""Rollbacks and redrives that reach one child run at once. Each effect is undone once, and no failure is hidden."""

import asyncio
import contextlib
from functools import partial
from itertools import count

import pytest
from support.lab import UNKNOWN, Crashed, Lab, do

from mendflow import Refused
from mendflow.api.requests import Redrive
from mendflow.engine.redrive import requests, rollback

KID = """[{for_each: [1, 2], steps: [
    {action: x:reserve, undo: [{action: x:release, idempotent: true}]},
    {action: x:charge, undo: [x:refund], on_error: break}]}]"""
OPEN = "{action: x:open, undo: [x:close]}, "
ALL_UNDONE = ["close", "refund[1]", "release[0]", "release[1]"]


def order(make, *, redriven=False, call="kid", first=OPEN, **script):
    """Parks the child's first charge and the caller's shipping. Gives the lab and the two incidents."""
    script = {"charge[0]": ["Boom", "ok"], "ship": "Boom", "release": do(takes=3)} | script
    main = f"[{first}{{call: {call}}}, {{action: x:ship, on_error: break}}]"
    lab = make(main, script, kid=KID, middle="[{call: kid}]")
    lab.run()
    inner, outer = lab.incidents()
    if redriven:  # the run that asks the child is then not its parent
        lab.redrive(outer)
    return lab, inner.id, outer.id


def undone(lab):
    undos = ("close", "refund", "release")
    return sorted(call.label for call in lab.log if call.finished and call.label.startswith(undos))


def meanwhile(monkeypatch, other):
    """Lets `other` happen once the next rollback is planned, and before it is stored."""
    plan = rollback.make_due

    async def planned(*args):
        monkeypatch.setattr(rollback, "make_due", plan)
        due = await plan(*args)
        await other()
        return due

    monkeypatch.setattr(rollback, "make_due", planned)


@pytest.mark.parametrize(("call", "redriven"), [("kid", False), ("kid", True), ("middle", True)])
def test_a_bulk_rollback_undoes_the_whole_child(make, call, redriven):
    lab, _, _ = order(make, call=call, redriven=redriven)
    assert [each.resolution for each in lab.ask("rollback_all")] == ["rolled_back"] * 2
    assert (undone(lab), lab.calls[-1]) == (ALL_UNDONE, "close")


def test_in_bulk_an_item_waits_for_its_callers_rollback(make):
    lab, inner, outer = order(make, first="")

    async def both(engine):
        first = asyncio.create_task(engine.rollback(outer))
        await asyncio.sleep(1)
        with pytest.raises(Refused, match="is being verified or rolled back"):
            await engine.rollback(inner)
        with pytest.raises(Refused, match=r"The rollback of a caller has reached reserve\[0\]"):
            await engine.redrive(inner)
        await engine.rollback_all()
        await first

    lab.within(both)
    assert (undone(lab), lab.incidents()) == (ALL_UNDONE[1:], [])


def test_a_caller_never_takes_anothers_success_for_its_own(make):
    lab, _, outer = order(make, refund=do("Boom", takes=2))

    async def both(engine):
        first = asyncio.create_task(engine.rollback(outer))
        await asyncio.sleep(1)
        await asyncio.gather(first, engine.rollback_all())

    lab.within(both)
    assert [(each.id, each.undo_failed) for each in lab.incidents()] == [(outer, True)]


def test_a_caller_carries_on_the_rollback_that_a_dead_process_left(make):
    lab, inner, outer = order(make, redriven=True, **{"release[0]": ["crash", "ok"]})
    lab.crash(lambda: lab.ask("rollback", inner))
    assert lab.ask("rollback", outer).resolution == "rolled_back"
    assert (undone(lab), lab.incidents()) == (ALL_UNDONE, [])


def test_one_bulk_rollback_settles_a_doubt_that_two_incidents_list(make):
    lab, _, outer = order(make, **{"release[0]": [UNKNOWN, "ok"]})
    lab.put(kid=KID.replace(", idempotent: true", ""))
    assert lab.ask("rollback", outer).in_doubt
    lab.ask("rollback_all", assume="not-applied")
    assert (undone(lab), lab.incidents()) == (ALL_UNDONE, [])


def test_a_rollback_that_was_overtaken_does_not_repeat_a_mended_undo(make, monkeypatch):
    lab, inner, outer = order(make, **{"release[0]": ["Boom", "ok"]})
    assert lab.ask("rollback", inner).undo_failed

    async def both(engine):
        meanwhile(monkeypatch, lambda: engine.rollback(outer))
        await engine.rollback(inner)

    lab.within(both)
    assert (undone(lab), lab.incidents()) == (ALL_UNDONE, [])


def test_a_rollback_is_refused_if_a_redrive_inside_has_just_begun(make, monkeypatch):
    lab, inner, outer = order(make, **{"charge[0]": ["Boom", do(takes=3)]})

    async def both(engine):
        meanwhile(monkeypatch, lambda: engine.redrive(inner, wait=False))
        with pytest.raises(Refused, match="is being redriven"):
            await engine.rollback(outer)
        await engine.idle()

    lab.within(both)
    assert undone(lab) == []


@pytest.mark.parametrize(("first", "reason"), [(OPEN, "open was undone"), ("", r"has reached reserve\[0\]")])
def test_a_redrive_is_refused_if_a_rollback_has_just_undone_what_it_keeps(make, first, reason):
    lab, inner, outer = order(make, first=first)

    async def both(engine):
        ready = await requests.prepare(engine.core, inner, Redrive())
        await engine.rollback(outer)
        with pytest.raises(Refused, match=reason):
            await requests.submit(engine.core, ready, "someone")

    lab.within(both)
    assert len(lab.of("charge[0]")) == 1


@pytest.mark.parametrize("inside", ["{call: kid}", KID[1:-1]], ids=["child", "loop"])
def test_no_redrive_begins_inside_a_redrive_that_is_rolling_itself_back(make, inside):
    main = f"{{on_failure: rollback, steps: [{OPEN}{inside}, {{action: x:ship, on_error: break}}, x:last]}}"
    script = {"charge[0]": ["Boom", "ok"], "ship": ["Boom", "ok"], "last": "Boom", "close": do(takes=3)}
    lab = make(main, script, kid=KID)
    lab.run()
    inner, outer = lab.incidents()

    async def both(engine):
        await engine.redrive(outer.id, wait=False)
        await asyncio.sleep(1)
        with pytest.raises(Refused, match="open was undone"):
            await engine.redrive(inner.id)
        await engine.idle()

    lab.within(both)
    assert (len(lab.of("charge[0]")), lab.calls[-1]) == (1, "close")


def test_overlapping_rollbacks_survive_a_crash_after_any_write(make, tmp_path):
    for write in count(1):
        lab, _, _ = order(partial(Lab, tmp_path / str(write)), redriven=True)
        lab.faults["after", lab.writes + write] = "crash"
        with contextlib.suppress(Crashed):
            lab.ask("rollback_all")
            break
        lab.drain(60)
        lab.ask("rollback_all", assume="not-applied")
        assert (undone(lab), lab.incidents()) == (ALL_UNDONE, []), write
    assert write > 10
