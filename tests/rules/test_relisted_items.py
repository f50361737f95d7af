"""After `--from` has read a list anew, the rollback of a parked item undoes that item's earlier work and no other's."""

import pytest
from support import bodies
from support.lab import UNKNOWN, do

from mendflow import Refused

FETCH = "{id: fetch, action: x:fetch}"
RELEASE = "{action: x:release, with: {of: '{{ reserve }}'}}"
RESERVE = f"{{id: reserve, action: x:reserve, with: {{of: '{{{{ item }}}}'}}, undo: [{RELEASE}]}}"
CHARGE = "{id: charge, action: x:charge, with: {of: '{{ item }}'}, on_error: break}"
LOOP = f"{{id: lines, for_each: '{{{{ %s }}}}', steps: [x:look, {RESERVE}, {CHARGE}]}}"
FETCHED = f"{FETCH}, {LOOP % 'fetch'}"
ONE = f"[{RESERVE}, {CHARGE}]".replace("item", "input.of")
CALLS = "{for_each: '{{ fetch }}', steps: [{call: one, with: {of: '{{ item }}'}}]}"
FILES = {
    "loop": f"[{FETCHED}, x:post]",
    "loop in a child": "[{id: fetch, call: kid}, x:post]",
    "children": f"[{FETCH}, {CALLS}, x:post]",
    "parked around": f"[{FETCHED}, {{action: x:post, on_error: break}}]",
}
ABOVE = """
async def release(of): await x.release(of=of)
async def line(item):
    await s.look()
    await step(x.reserve, undo=release)(of=item)
    await s.charge(of=item)
async def lines(items): await each(items, line, on_error="break")
@mendflow.workflow
async def pykid(input): await lines(await s.fetch())
"""
BODIES = {"Python": "await lines(await s.fetch())", "Python child": "await call(pykid, {})"}
SHAPES = [*FILES, *BODIES]


def shop(make, main, *lists):
    """Each item whose name has an x is parked, and the run then fails once. A reservation gives its item and number."""
    lab = make(main, kid=f"[{FETCHED}]", one=ONE)
    fetches, posts = iter(lists), iter(["Boom"])
    lab.script = {
        "fetch": [lambda _: do(returns=next(fetches), takes=1)],
        "reserve": [lambda call: do(returns=f"{call.args['of']} {len(calls(lab, 'reserve'))}", takes=1)],
        "charge": [lambda call: "Boom" if "x" in str(call.args["of"]) else "ok"],
        "look": [do(takes=1)],
        "post": [lambda _: next(posts, "ok")],
    }
    return lab


def calls(lab, name):
    return [call.args["of"] for call in lab.log if call.label.startswith(name)]


def refetched(make, shape, first, second):
    lab = shop(make, FILES.get(shape), first, second)
    if shape in BODIES:
        bodies.write(lab, f"{BODIES[shape]}\nawait s.post()", ABOVE)
    lab.run()
    lab.redrive(at(lab, "post"), start_from="pykid" if shape == "Python child" else "fetch")
    return lab


def at(lab, path):
    return next(each for each in lab.incidents() if each.path == path)


def released(lab, incident=None):
    before = len(calls(lab, "release"))
    assert lab.rollback(incident).state == "dismissed"
    return calls(lab, "release")[before:]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_item_that_has_moved_is_undone_with_its_own_earlier_work(make, shape):
    assert released(refetched(make, shape, ["y", "x"], ["x"])) == ["x 3", "x 2"]


@pytest.mark.parametrize("shape", ["loop", "loop in a child", "Python"])
@pytest.mark.parametrize(("first", "second"), [(["y"], ["x"]), (["x", "x"], ["x"]), (["x old"], ["x new"])])
def test_nothing_earlier_is_undone_for_an_item_that_cannot_be_told(make, shape, first, second):
    assert released(refetched(make, shape, first, second)) == [f"{second[0]} {len(first) + 1}"]


def test_equal_items_are_paired_in_order(make):
    lab = refetched(make, "loop", ["y", "x", "x"], ["x", "x"])
    assert released(lab, at(lab, "charge[1]")) == ["x 5", "x 3"]
    assert released(lab) == ["x 4", "x 2"]


@pytest.mark.parametrize("shape", ["loop", "loop in a child", "parked around"])
def test_the_preview_says_what_may_stay(make, shape):
    lab = shop(make, FILES[shape], ["x"])
    lab.run()
    notes = lab.ask("preview", at(lab, "post").id, start_from="fetch").notes
    assert any("stays in effect for an item that has changed" in note for note in notes)


def given(make, shape, lines):
    """Runs a loop over the lines in its input."""
    lab = shop(make, f"[{LOOP % 'input.lines'}, x:post]" if shape == "file" else None)
    if shape == "Python":
        bodies.write(lab, "await lines(input['lines'])\nawait s.post()", ABOVE)
    lab.run(input={"lines": lines})
    return lab


@pytest.mark.parametrize(("shape", "start"), [("file", "lines"), ("file", "reserve[0]"), ("Python", "reserve[0]")])
def test_input_that_reorders_the_list_takes_the_earlier_work_along(make, shape, start):
    lab = given(make, shape, ["x", "y"])
    lab.redrive(start_from=start, input={"lines": ["y", "x"]})
    assert [each.split()[0] for each in released(lab)] == ["x", "x"]


@pytest.mark.parametrize("shape", ["file", "Python"])
def test_an_item_that_replaces_another_under_from_is_not_that_item(make, shape):
    lab = given(make, shape, ["y"])
    lab.redrive(start_from="reserve[0]", input={"lines": ["x"]})
    assert released(lab) == ["x 2"]


def test_an_item_that_is_mended_in_place_keeps_its_earlier_work(make):
    lab = given(make, "file", ["y", "x"])
    lab.redrive(start_from="lines", input={"lines": ["x"]})
    lab.redrive(input={"lines": ["x mended"]})
    assert released(lab) == ["x 3", "x 2"]


def test_input_cannot_give_the_place_of_a_half_done_item_to_another(make):
    lab = given(make, "file", ["x", "xx"])
    with pytest.raises(Refused, match="half done"):
        lab.redrive(input={"lines": ["xx", "x"]})


def test_items_are_matched_at_each_depth(make):
    pages = "{for_each: '{{ fetch }}', steps: [{id: read, action: x:fetch}, %s]}" % (LOOP % "read")
    lab = shop(make, f"[{FETCH}, {pages}, x:post]", ["a", "b"], ["x"], ["y", "x"], ["b"], ["x"])
    lab.run()
    lab.redrive(start_from="fetch")
    assert released(lab) == ["x 4", "x 3"]


@pytest.mark.parametrize(
    ("start", "undone"), [("rounds", ["x 2"]), ("fetch[0]", ["x 2"]), ("reserve[0]", ["y 2", "y 1"])]
)
def test_a_round_is_the_same_only_if_it_goes_on(make, start, undone):
    steps = f"{{parallel: [{{group: [{FETCH}, {RESERVE}, {CHARGE}]}}]}}".replace("item", "fetch")
    lab = shop(make, f"[{{id: rounds, until: '{{{{ true }}}}', repeat: [{steps}]}}, x:post]", "y", "x")
    lab.script["charge"] = ["Boom"]
    lab.run()
    lab.redrive(start_from=start)
    assert released(lab) == undone


def test_work_that_is_not_an_item_s_is_undone_with_the_work_around_it(make):
    lab = shop(make, FILES["parked around"], ["y", "x"], ["x"])
    lab.script["post"] = ["Boom"]
    lab.run()
    lab.redrive(at(lab, "post"), start_from="fetch")
    assert released(lab, at(lab, "post")) == ["y 1"]
    assert released(lab) == ["x 3", "x 2"]


def test_earlier_work_is_undone_with_the_work_around_an_item_that_a_redrive_has_finished(make):
    lab = shop(make, FILES["parked around"], ["y", "z"], ["z"])
    lab.script |= {"post": ["Boom"], "charge[0]": ["ok", "Boom", "ok"]}
    lab.run()
    lab.redrive(start_from="fetch")
    lab.redrive(at(lab, "charge[0]"))
    assert released(lab) == ["z 3", "z 2", "y 1"]


@pytest.mark.parametrize("shape", ["YAML", "Python"])
@pytest.mark.parametrize(("second", "is_same"), [(["a", "b"], True), (["b", "c"], False)])
def test_an_item_takes_neither_the_key_nor_the_patch_of_the_one_that_had_its_index(make, shape, second, is_same):
    send = "{id: send, action: x:send, with: {of: '{{ item }}', try: '{{ reserve }}'}}"
    main = f"[{FETCH}, {{for_each: '{{{{ fetch }}}}', steps: [{RESERVE}, {send}]}}]"
    lab = shop(make, main if shape == "YAML" else None, ["a", "b"], second)
    if shape == "Python":
        line = "async def line(item): await s.send(of=item, **{'try': await s.reserve(of=item)})"
        bodies.write(lab, "await each(await s.fetch(), line)", line)
    outcomes = iter(["ok", "Boom", "Boom"])
    lab.script["send"] = [lambda _: next(outcomes, "ok")]
    lab.run()
    lab.redrive(patch={"zip": 1})
    assert lab.redrive(start_from="fetch").status == "completed"
    *_, failed, _, last = [call for call in lab.log if call.label.startswith("send")]
    assert (failed.args["of"], failed.args["zip"], last.args["of"]) == ("b", 1, second[1])
    assert (last.key == failed.key, "zip" in last.args) == (is_same and shape == "YAML",) * 2


def test_a_doubt_with_an_undo_is_settled_before_its_list_is_read_anew(make):
    send = "{id: send, action: x:send, idempotent: true, undo: [x:unsend]}"
    lab = shop(make, f"[{FETCH}, {{for_each: '{{{{ fetch }}}}', steps: [{send}]}}]", ["a"], ["b"])
    lab.script["send"] = [UNKNOWN, "ok"]
    lab.run()
    with pytest.raises(Refused, match=r"send\[0\] took effect, and the new list"):
        lab.redrive(start_from="fetch")
    assert (lab.redrive(start_from="fetch", assume="applied").status, lab.keys("send[0]")) == ("completed", 2)


def test_an_item_takes_neither_the_uuid_nor_the_output_of_the_one_that_had_its_index(make):
    steps = "{sleep: 0.5}, {id: send, action: x:send, with: {of: '{{ uuid() }}'}}"
    lab = shop(make, f"[{FETCH}, {{for_each: '{{{{ fetch }}}}', steps: [{steps}]}}]", ["a", "b"], ["c", "d"])
    outcomes = iter(["ok", "Boom"])
    lab.script["send"] = [lambda _: next(outcomes, "ok")]
    lab.run()
    with pytest.raises(Refused, match="the list is read anew"):
        lab.redrive(start_from="fetch", output=1)
    assert (lab.redrive(start_from="fetch").status, len(set(calls(lab, "send")))) == ("completed", 4)
