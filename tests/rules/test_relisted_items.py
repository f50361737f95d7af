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


@pytest.mark.parametrize("shape", ["loop", "Python"])
def test_an_item_that_is_parked_sooner_at_a_new_index_is_undone_with_the_later_steps_of_before(make, shape):
    lab = shop(make, FILES.get(shape), ["a"], ["b", "a"])
    if shape == "Python":
        bodies.write(lab, f"{BODIES[shape]}\nawait s.post()", ABOVE)
    else:
        lab.put(main=FILES[shape].replace("x:look", "{action: x:look, on_error: break}"))
    lab.script["look[1]"] = ["Boom"]
    lab.run()
    lab.redrive(start_from="fetch")
    assert released(lab) == ["a 1"]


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
    assert ("zip" in last.args, last.key == failed.key) == (is_same, is_same and shape == "YAML")  # `try` has changed


SEND = "{id: send, action: x:send, with: {of: '{{ item }}'}, idempotent: true, undo: [x:unsend]}"
SENDING = """
async def unsend(_): await x.unsend()
async def line(item): await step(x.send, idempotent=True, undo=unsend)(of=item)
"""
both = pytest.mark.parametrize("shape", ["YAML", "Python"])


def sending(make, shape, lists, outcomes):
    """Sends each item with these outcomes in turn, and then fails once."""
    main = f"[{FETCH}, {{for_each: '{{{{ fetch }}}}', steps: [{SEND}]}}, x:post]"
    lab, outcomes = shop(make, main if shape == "YAML" else None, *lists), iter(outcomes)
    if shape == "Python":
        bodies.write(lab, "await each(await s.fetch(), line)\nawait s.post()", SENDING)
    lab.script["send"] = [lambda _: next(outcomes, "ok")]
    lab.run()
    return lab


@both
def test_a_doubt_with_an_undo_is_settled_before_its_list_is_read_anew(make, shape):
    lab = sending(make, shape, [["a"], ["b"]], [UNKNOWN])
    with pytest.raises(Refused, match=r"send\[0\] took effect, and the new list"):
        lab.redrive(start_from="fetch")
    assert (lab.redrive(start_from="fetch", output=1).error.step, lab.keys("send[0]")) == ("post", 2)


@both
def test_an_unfinished_step_keeps_its_key_if_its_item_is_the_same(make, shape):
    lab = sending(make, shape, [["a", "b"], ["c", "b"]], ["ok", "Boom"])
    lab.redrive(start_from="fetch")
    assert (calls(lab, "send"), lab.keys("send[0]"), lab.keys("send[1]")) == (["a", "b", "c", "b"], 2, 1)


@both
@pytest.mark.parametrize(("second", "patched"), [(["a"], ["a"]), (["b", "a"], [])])
def test_a_patch_with_from_is_for_its_item_alone_and_the_preview_says_so(make, shape, second, patched):
    lab = sending(make, shape, [["a"], second], ["Boom"])
    notes = lab.preview(start_from="fetch", patch={"zip": 1}).notes
    assert "--with changes nothing if the new list has another item at send[0]" in notes
    lab.redrive(start_from="fetch", patch={"zip": 1})
    assert [call.args["of"] for call in lab.log if "zip" in call.args] == patched


@both
def test_the_preview_still_lists_the_repeats_of_a_from_that_failed_on_its_way(make, shape):
    lab = sending(make, shape, [["a", "b", "c"], ["a", "b"]], ["ok", "ok", "ok", "Boom"])
    lab.redrive(start_from="fetch")
    preview = lab.preview()
    assert (preview.repeated, preview.run) == (["send[0]", "send[1]"], ["post"])
    assert "An earlier --from read a list anew. An item that has moved in it repeats send" in preview.notes


def test_the_preview_says_that_a_child_which_was_called_anew_repeats_its_rest(make):
    lab = make("[{call: kid}, x:post]", {"post": "Boom", "first": ["ok", "Boom"]}, kid="[x:first, x:second]")
    lab.run()
    lab.redrive(start_from="kid")
    assert "An earlier --from called kid anew, so what is left of it is a repeat" in lab.preview().notes


@both
def test_a_list_that_has_become_shorter_is_read_anew_again(make, shape):
    lab = sending(make, shape, [["a", "b"], ["a"], ["a", "c"]], ["ok", "ok", "Boom"])
    lab.redrive(start_from="fetch")
    assert (lab.redrive(start_from="fetch").status, calls(lab, "send")) == ("completed", ["a", "b", "a", "a", "c"])


@pytest.mark.parametrize("start", [None, "send"])
def test_a_new_order_gives_no_doubt_to_another_item(make, start):
    lab = make(f"[{{for_each: '{{{{ input.lines }}}}', steps: [{SEND}]}}]", {"send": [UNKNOWN, "ok"]})
    lab.run(input={"lines": ["a", "b"]})
    with pytest.raises(Refused, match=r"send\[0\] took effect, and the new list"):
        lab.redrive(start_from=start, input={"lines": ["b", "a"]})


@pytest.mark.parametrize("start", [None, "look"])
def test_a_new_order_gives_a_parked_item_s_place_to_no_other(make, start):
    lab = make(f"[{LOOP % 'input.lines'}]".replace(RESERVE + ", ", ""), {"charge": "Boom"})
    lab.run(input={"lines": ["a", "b"]})
    with pytest.raises(Refused, match="the place of the parked item 0 of lines"):
        lab.redrive(start_from=start, input={"lines": ["b", "a"]})


@both
def test_an_item_takes_neither_the_uuid_nor_the_output_of_the_one_that_had_its_index(make, shape):
    steps = "{sleep: 0.5}, {id: send, action: x:send, with: {of: '{{ uuid() }}'}}"
    main = f"[{FETCH}, {{for_each: '{{{{ fetch }}}}', steps: [{steps}]}}]"
    lab = shop(make, main if shape == "YAML" else None, ["a", "b"], ["c", "d"])
    if shape == "Python":
        bodies.write(lab, "await each(await s.fetch(), lambda _: s.send(of=str(uuid())))")
    outcomes = iter(["ok", "Boom"])
    lab.script["send"] = [lambda _: next(outcomes, "ok")]
    lab.run()
    with pytest.raises(Refused, match="the list is read anew"):
        lab.redrive(start_from="fetch", output=1)
    assert (lab.redrive(start_from="fetch").status, len(set(calls(lab, "send")))) == ("completed", 4)
