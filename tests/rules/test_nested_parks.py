"""Parked work inside other parked work: whoever finishes, repeats or rolls it back, each effect is undone once."""

import pytest
from support import bodies
from support.lab import UNKNOWN, do

from mendflow import Refused
from mendflow.engine.maintenance import retention

ONCE = ["Boom", "ok"]
ITEMS = """{for_each: [1, 2], steps: [x:look,
    {action: x:reserve, undo: [{action: x:release, with: {of: '{{ reserve }}'}}]},
    {action: x:charge, undo: [{action: x:refund, with: {of: '{{ charge }}'}}], on_error: break}]}"""
FILE = "{on_failure: %s, steps: [{action: x:open, undo: [x:close]}, %s, {action: x:ship, on_error: break}, x:last]}"
ABOVE = """
async def release(of): await x.release(of=of)
async def refund(of): await x.refund(of=of)
async def item(n):
    await s.look()
    await step(x.reserve, undo=release)()
    await step(x.charge, undo=refund)()
@mendflow.workflow
async def pykid(input): await each([1, 2], item, on_error="break")
"""
BODY = """
async def order(n):
    await step(x.open, undo=x.close)()
    %s
    await s.ship()
    await s.last()
await each([1], order, on_error="break")"""
SHAPES = ["loop", "child", "grandchild", "Python child", "Python", "Python caller"]
FILES = SHAPES[:4]


def order(make, shape, on_failure="stop", **script):
    """Runs an order whose second charge is parked, and then its shipping. Gives the lab and the two incidents."""
    script = {"charge[1]": ONCE, "charge[0][1]": ONCE, "ship": ONCE, "open": do(takes=1)} | script
    lab = make(None, script, kid=f"[{ITEMS}]", middle="[{call: kid}]")
    if shape in FILES:
        call = {"child": "kid", "grandchild": "middle", "Python child": "pykid"}.get(shape)
        lab.put(main=FILE % (on_failure, f"{{call: {call}}}" if call else ITEMS))
        (lab.folder / "workflows" / "kids.py").write_text(bodies.source("pass", ABOVE, "id='unused'"))
    else:
        inside = "await each([1, 2], item, on_error='break')" if shape == "Python" else "await call('kid', {})"
        bodies.write(lab, BODY % inside, ABOVE, f"on_failure={on_failure!r}")
    lab.run()
    return lab, *sorted(lab.incidents(), key=lambda incident: incident.path.startswith("ship"))


def names(labels):
    """`refund[0][1]` gives `refund1`, so that all shapes read alike."""
    plain = (label.partition("[")[0] for label in labels)
    return [
        name + label[-2] * (name not in ("open", "close", "ship", "last"))
        for name, label in zip(plain, labels, strict=True)
    ]


def standing(lab):
    """The effects that were not undone, each as often as it stands. One that was undone too often fails the test."""
    undoes, left = {"close": "open", "release": "reserve", "refund": "charge"}, []
    for name in names([call.label for call in lab.log if call.finished]):
        if (word := name.rstrip("01")) in undoes:
            left.remove(name.replace(word, undoes[word]))
        elif word in undoes.values():
            left.append(name)
    return left


ALL_UNDONE = ["refund1", "release1", "refund0", "release0", "close"]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_rollback_undoes_the_inner_work_that_a_redrive_has_finished(make, shape):
    lab, inner, outer = order(make, shape)
    assert lab.redrive(inner).status == "completed"
    assert (lab.rollback(outer).resolution, names(lab.calls)) == ("rolled_back", ALL_UNDONE)
    assert lab.log[-5].args == {"of": next(call.label for call in lab.log[::-1] if call.label.startswith("charge"))}


@pytest.mark.parametrize("shape", ["loop", "child"])
def test_also_if_that_redrive_is_of_format_3_and_has_left_no_note(make, shape):
    lab, inner, outer = order(make, shape)
    lab.redrive(inner)
    forget = "DELETE FROM journal WHERE run = ? AND key LIKE ?"
    lab.within(lambda engine: engine.core.store.write(lambda db: db.execute(forget, (inner.run, "%:redriven"))))
    assert (lab.rollback(outer).resolution, names(lab.calls)) == ("rolled_back", ALL_UNDONE)


@pytest.mark.parametrize(
    ("shape", "on_failure", "inner_first"), [("loop", "stop", False), ("grandchild", "rollback", True)]
)
def test_so_does_the_rollback_of_a_redrive(make, shape, on_failure, inner_first):
    lab, inner, outer = order(make, shape, on_failure, last="Boom", **{"charge[1]": ["Boom", *ONCE]})
    for incident in [inner, inner, outer] if inner_first else [outer, inner, inner]:
        lab.redrive(incident)
    if on_failure == "stop":
        lab.rollback()
    assert (names(lab.calls)[-5:], standing(lab)) == (ALL_UNDONE, [])


@pytest.mark.parametrize("shape", ["loop", "Python child"])
def test_inner_work_that_was_undone_runs_again_with_the_work_around_it(make, shape):
    lab, inner, outer = order(make, shape, "rollback", last=["Boom", "Boom", "ok"])
    lab.redrive(inner)
    lab.redrive(outer)
    assert (lab.redrive().status, standing(lab)) == ("failed", [])
    assert "charge[1]" in "".join(lab.preview().repeated)
    assert (lab.redrive().status, names(lab.calls)) == (
        "completed",
        ["open", "reserve0", "charge0", "reserve1", "charge1", "last"],
    )
    assert lab.incidents() == []


def test_undone_inner_work_with_a_step_that_the_outer_run_lacks_needs_from(make):
    lab, inner, outer = order(make, "loop", "rollback", last=ONCE)
    lab.put(main=FILE % ("rollback", ITEMS[:-2] + ", {action: x:extra, undo: [x:unextra]}]}"))
    lab.redrive(inner)
    assert (lab.redrive(outer, original=True).status, lab.calls[2:4]) == ("failed", ["unextra[1]", "refund[1]"])
    with pytest.raises(Refused, match=r"since been undone. Run it anew with --from look\[1\]"):
        lab.redrive()
    assert (lab.redrive(start_from="look[1]").status, len(standing(lab))) == ("completed", 5)


@pytest.mark.parametrize("shape", ["child", "Python child", "Python"])
def test_inner_work_that_has_failed_again_is_left_to_its_own_incident(make, shape):
    lab, inner, outer = order(make, shape, **{"charge[1]": "Boom", "charge[0][1]": "Boom"})
    lab.redrive(inner)
    lab.rollback(outer)
    assert standing(lab) == ["reserve1"]
    with pytest.raises(Refused, match="was undone by the rollback of the parked work around this"):
        lab.redrive(inner)
    assert (lab.rollback(inner).resolution, standing(lab)) == ("rolled_back", [])


@pytest.mark.parametrize(
    ("shape", "inner_redrives"), [("loop", 0), ("loop", 2), ("child", 2), ("Python", 1), ("Python caller", 2)]
)
def test_from_takes_the_inner_work_over_with_what_it_owes(make, shape, inner_redrives):
    charge = ["Boom"] * (1 + bool(inner_redrives)) + ["ok"]
    lab, inner, outer = order(make, shape, ship="Boom", **{"charge[1]": charge, "charge[0][1]": charge})
    for _ in range(inner_redrives):
        lab.redrive(inner)
    lab.redrive(outer, start_from="open")
    assert ([each.id for each in lab.incidents()], len(standing(lab))) == ([outer.id], 9 + (inner_redrives == 2))
    charges = [call for call in lab.log if names([call.label]) == ["charge1"] and call.finished]
    assert len({call.key for call in charges}) == len(charges)
    with pytest.raises(Refused, match="already resolved"):
        lab.redrive(inner)
    assert (lab.rollback(outer).resolution, names(lab.calls)[:5], standing(lab)) == ("rolled_back", ALL_UNDONE, [])


@pytest.mark.parametrize(
    ("shape", "inner_redrives", "last"),
    [
        ("child", 0, "Boom"),
        ("child", 1, "ok"),
        ("grandchild", 1, "Boom"),
        ("Python child", 1, "ok"),
        ("Python caller", 0, "Boom"),
    ],
)
def test_parked_work_of_a_child_that_was_called_anew_is_undone_in_both_children(make, shape, inner_redrives, last):
    charge = ["Boom", last, "Boom"]
    lab, inner, outer = order(make, shape, ship="Boom", **{"charge[1]": charge, "charge[0][1]": charge})
    for _ in range(inner_redrives):
        lab.redrive(inner)
    lab.redrive(outer, start_from="open")
    [again] = [each for each in lab.incidents() if each.id != outer.id]
    assert lab.rollback(again).resolution == "rolled_back"
    assert standing(lab) == ["open", "reserve0", "charge0"] * 2
    assert (lab.rollback(outer).resolution, standing(lab)) == ("rolled_back", [])


def called_anew(make, call="{call: kid}", **script):
    """The first child has finished both items, and the second has parked one."""
    main = f"{{on_failure: stop, steps: [{call}, x:ship]}}"
    lab = make(main, {"charge[1]": ["ok", "Boom"], "ship": ONCE} | script, kid=f"[{ITEMS}]", middle="[{call: kid}]")
    lab.run()
    lab.redrive(start_from="middle" if "middle" in call else "kid")
    return lab


@pytest.mark.parametrize("call", ["{call: middle}", "{call: kid, undo: [x:uncall]}"])
def test_the_first_child_outlives_retention_while_parked_work_of_the_second_is_open(make, call):
    lab = called_anew(make, call)
    lab.redrive()
    lab.now += 400 * 86_400
    lab.within(lambda engine: retention.prune(engine.core))
    assert (lab.rollback().resolution, names(lab.calls)) == ("rolled_back", ["release1", "refund1", "release1"])
    lab.now += 400 * 86_400
    lab.within(lambda engine: retention.prune(engine.core))
    assert lab.ask("runs") == []


def test_an_undo_in_the_first_child_that_fails_keeps_the_incident_open(make):
    lab = called_anew(make, **{"refund[1]": [UNKNOWN, "ok"]})
    assert (lab.rollback().undo_failed, lab.incidents()[0].in_doubt) == (True, ["refund[1]"])
    assert (lab.rollback(assume="not-applied").resolution, lab.calls) == ("rolled_back", ["refund[1]"])


def test_a_child_that_the_calls_own_undo_took_back_is_not_undone_again(make):
    main = "{on_failure: rollback, steps: [{call: kid, undo: [x:uncall]}, x:ship]}"
    lab = make(main, {"charge[1]": ["ok", "Boom"], "ship": ONCE}, kid=f"[{ITEMS}]")
    lab.run()
    lab.redrive()
    assert (lab.rollback().resolution, lab.calls) == ("rolled_back", ["release[1]"])


@pytest.mark.parametrize("shape", ["Python", "Python caller"])
@pytest.mark.parametrize("is_undone", [False, True])
def test_a_parked_item_of_a_body_is_refused_only_once_what_it_builds_on_is_undone(make, shape, is_undone):
    lab, inner, outer = order(make, shape, last="Boom")
    lab.redrive(outer)
    if is_undone:
        lab.rollback(lab.incidents()[-1])
        with pytest.raises(Refused, match=r"open\[0\] was undone"):
            lab.redrive(inner)
    else:
        assert (lab.redrive(inner).status, names(lab.calls)) == ("completed", ["charge1"])


def test_parked_work_is_refused_if_the_work_around_it_was_parked_in_a_round(make):
    ship = "{repeat: [{action: x:ship, on_error: break}], until: 'true'}"
    lab = make(
        f"[{{action: x:open, undo: [x:close]}}, {ITEMS}, {ship}, {{fail: no}}]", {"ship": ONCE, "charge[1]": ONCE}
    )
    inner, outer = lab.run().incidents
    lab.rollback(*lab.redrive(outer).incidents)
    with pytest.raises(Refused, match="open was undone"):
        lab.redrive(inner)


@pytest.mark.parametrize("second", ["ok", UNKNOWN])
def test_from_in_a_child_repeats_its_finished_inner_work_openly_and_under_a_new_key(make, second):
    kid = "[x:open, {group: [x:charge], on_error: break}, {action: x:ship, on_error: break}]"
    lab = make("[{call: kid}]", {"charge": ["Boom", second, "ok"], "ship": ONCE}, kid=kid)
    inner, _ = lab.run().incidents
    lab.redrive(inner)
    if second is UNKNOWN:
        lab.ask("settle", inner.id, "charge", assume="applied")
        lab.ask("dismiss", inner.id)
    assert lab.preview(start_from="open").repeated == ["open", "charge"]
    assert (lab.redrive(start_from="open").status, lab.keys("charge")) == ("completed", 2)


def test_a_child_that_is_done_again_takes_over_its_open_parked_work(make):
    lab, _, outer = order(make, "child", "rollback", last=ONCE)
    [failed] = lab.redrive(outer).incidents
    assert (lab.redrive(failed).status, lab.incidents(), len(standing(lab))) == ("completed", [], 5)


def test_from_is_refused_for_a_part_of_the_inner_work_and_for_a_doubt_in_it(make):
    lab, inner, outer = order(make, "loop", **{"charge[1]": [UNKNOWN, "ok"]})
    with pytest.raises(Refused, match=r"only a part .* --from look\[1\]"):
        lab.redrive(outer, start_from="reserve[1]")
    with pytest.raises(Refused, match=f"Settle it under incident {inner.id} first"):
        lab.redrive(outer, start_from="look[1]")
    lab.ask("settle", inner.id, "charge[1]", assume="not-applied")
    assert (lab.redrive(outer, start_from="look[1]").status, lab.incidents()) == ("completed", [])


def test_an_inner_undo_that_fails_keeps_the_outer_incident_open_and_can_be_mended(make):
    lab, inner, outer = order(make, "loop", **{"refund[1]": "Boom"})
    lab.redrive(inner)
    assert (lab.rollback(outer).undo_failed, standing(lab)) == (True, ["charge1"])
    with pytest.raises(Refused, match=r"undo of charge\[1\] failed"):
        lab.redrive(outer)
    lab.put(
        main=FILE % ("stop", ITEMS.replace("x:refund, with: {of: '{{ charge", "x:back, with: {of: '{{ [look, item]"))
    )
    assert (lab.rollback(outer).resolution, lab.calls) == ("rolled_back", ["back[1]"])
    assert lab.args("back[1]") == {"of": ["look[1]", 2]}


def test_a_rollback_waits_for_inner_work_that_is_being_redriven(make):
    lab, inner, outer = order(make, "loop", "rollback", last="Boom")
    lab.put(main=FILE % ("rollback", ITEMS[:-2] + ", {sleep: 30s}]}"))
    lab.ask("redrive", inner.id, wait=False)
    with pytest.raises(Refused, match="is being redriven by run"):
        lab.rollback(outer)
    lab.ask("redrive", outer.id, wait=False, original=True)
    assert len(standing(lab)) == 5
    lab.drain(60)
    assert (names(lab.calls), [each.kind for each in lab.incidents()]) == (ALL_UNDONE, ["failed"])


@pytest.mark.parametrize(("first", "options"), [("x:a", {"start_from": "kid"}), ("{action: x:a, undo: [x:una]}", None)])
def test_a_child_is_undone_once_whatever_it_owed_and_parked_around_the_finished_work(make, first, options):
    branch = f"{{group: [{first}, {{action: x:b, undo: [x:unb], on_error: break}}]}}"
    kid = f"[{{parallel: [{branch}]}}, {{action: x:c, on_error: break}}]"
    lab = make("[{call: kid}, {action: x:d, on_error: break}]", {"b": ONCE, "c": ONCE, "d": "Boom"}, kid=kid)
    inner, _, outer = lab.run().incidents
    lab.redrive(inner)
    if options:
        lab.redrive(outer, **options)
    for incident in lab.incidents()[::-1]:
        lab.rollback(incident)
    times = 2 if options else 1
    assert (len(lab.of("una")), len(lab.of("unb"))) == (times * ("una" in first), times)


def test_a_cancelled_redrive_of_a_body_undoes_the_finished_work_of_a_child_that_owed_nothing(make):
    body = "async def order(n): await call('kid', {}); await s.ship(); await sleep('1d')\n"
    lab = make(None, {"a": ONCE, "ship": ONCE}, kid="[{action: x:a, undo: [x:una], on_error: break}]")
    inner, outer = bodies.write(lab, body + "await each([1], order, on_error='break')").run().incidents
    lab.redrive(inner)
    assert (lab.cancel(lab.ask("redrive", outer.id, wait=False)).status, lab.calls) == ("cancelled", ["una"])


def test_three_levels_are_undone_once_and_latest_first(make):
    step = "{action: x:%s, undo: [x:un%s], on_error: break}"
    a, b, c = (step % (name, name) for name in "abc")
    script = dict.fromkeys("abc", ("Boom", do(takes=1)))
    lab = make(
        f"[{{for_each: [1], steps: [{{for_each: [1], steps: [{a}]}}, {b}]}}, {c}, {{fail: no}}]",
        {k: [*v] for k, v in script.items()},
    )
    inner, middle, outer = lab.run().incidents
    for incident in (middle, outer, inner):
        lab.redrive(incident)
    assert (lab.rollback().resolution, lab.calls) == ("rolled_back", ["una[0][0]", "unc", "unb[0]"])


def test_a_finished_item_outlives_retention_while_the_work_around_it_is_open(make):
    lab, inner, outer = order(make, "child")
    lab.redrive(inner)
    lab.now += 400 * 86_400
    lab.within(lambda engine: retention.prune(engine.core))
    assert (lab.rollback(outer).resolution, standing(lab)) == ("rolled_back", [])
    lab.now += 400 * 86_400
    lab.within(lambda engine: retention.prune(engine.core))
    assert lab.ask("runs") == []


def test_a_cancelled_redrive_of_an_item_undoes_it_in_each_earlier_child(make):
    lab = called_anew(make, ship=["Boom", *ONCE], **{"charge[1]": ["ok", "ok", *ONCE]})
    lab.redrive(start_from="kid")
    lab.put(kid=f"[{{set: 1}}, {ITEMS[:-2]}, {{sleep: 1d}}]}}]")
    assert lab.cancel(lab.ask("redrive", lab.incidents()[0].id, wait=False)).status == "cancelled"
    assert (names(lab.calls), standing(lab)) == (["refund1", "release1"] * 3, ["reserve0", "charge0"] * 3)


def test_a_step_that_only_a_redrive_of_the_first_childs_item_had_reached_is_undone_too(make):
    script = {"reserve[0]": ["Boom", "ok", "Boom"], "reserve[1]": "Boom", "ship": "Boom"}
    lab = make("[{call: pykid}, {action: x:ship, on_error: break}]", script)
    (lab.folder / "workflows" / "kids.py").write_text(bodies.source("pass", ABOVE, "id='unused'"))
    first, _, outer = lab.run().incidents
    lab.redrive(first)
    lab.redrive(outer, start_from="pykid")
    [again] = [each for each in lab.incidents() if each.path == "reserve[0]"]
    assert (lab.rollback(again).resolution, lab.calls) == ("rolled_back", ["refund[0]", "release[0]"])
