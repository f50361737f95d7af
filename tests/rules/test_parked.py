"""Work that a `break` parked: its incidents, their redrives and their rollbacks."""

import pytest
from support.lab import do, handled

from mendflow import Refused

ONCE = ["Boom", "ok"]
BAD = "{action: x:bad, on_error: break}"
SAGA = f"""
  on_failure: rollback
  finalize: [x:last]
  steps:
    - {{action: x:a, undo: [x:undo_a]}}
    - try:
        - for_each: [1, 2]
          finalize: [x:loop]
          continue_on_error: true
          steps: [{{action: x:b, undo: [x:undo_b]}}, {{group: [{BAD}], finalize: [x:inner]}}, x:c]
      catch: [x:caught]
    - x:after"""


def paths(incidents):
    return [incident.path for incident in incidents]


def test_parked_work_sees_everything_that_it_could(make):
    lab = make(
        f"""
      - x:a
      - for_each: [p, q]
        as: outer
        steps:
          - {{id: s, set: "{{{{ outer }}}}!"}}
          - repeat:
              - for_each: [r, s]
                steps: [x:b, {BAD}, {{action: x:c, with: {{saw: "{{{{ [a, outer, s, item, b, previous] }}}}"}}}}]
            until: previous""",
        {"bad[1][1][0]": ONCE},
    )
    lab.run()
    assert (lab.redrive().status, lab.calls) == ("completed", ["bad[1][1][0]", "c[1][1][0]"])
    assert lab.args("c[1][1][0]")["saw"] == ["a", "q", "q!", "r", "b[1][1][0]", [["c[1][0][0]", "c[1][0][1]"]][0]]


def test_incidents_come_at_the_end_in_the_order_of_parking(make):
    lab = make(
        f"[{{for_each: [1, 2], concurrency: 2, steps: [{BAD}]}}, {{call: child}}, {{sleep: 1d}}]",
        {"bad[0]": do("Boom", takes=0.5), "bad": "Boom"},
        child=f"[{BAD}]",
    )
    lab.start()
    assert lab.incidents() == []
    lab.now += 90_000
    (run,) = lab.drain()
    assert (run.status, paths(lab.incidents())) == ("warning", ["bad[1]", "bad[0]", "bad"])


def test_a_childs_parked_work_is_redriven_by_itself(make):
    lab = make("[{call: child}, x:after]", {"bad[0]": ONCE}, child=f"[{{for_each: [1, 2], steps: [{BAD}, x:c]}}, x:d]")
    run = lab.run()
    assert (run.status, run.incidents[0].workflow) == ("warning", "child")
    assert (lab.redrive().status, lab.calls, lab.incidents()) == ("completed", ["bad[0]", "c[0]"], [])


@pytest.mark.parametrize(
    "parking",
    [
        "{for_each: [1], steps: [BAD, x:rest]}",
        "{call: child}",
        "{try: [{for_each: [1], steps: [BAD, x:rest]}, {fail: no}]}",
        "{try: [{call: child}, {fail: no}]}",
        "{for_each: [1, 2], steps: [{exit: loop, when: index}, BAD, x:rest]}",
    ],
)
@pytest.mark.parametrize("mended", [True, False])
def test_a_failed_run_covers_its_parked_work_and_its_redrive_tries_that_again(make, parking, mended):
    loop = f"{{for_each: [1], steps: [{BAD}, x:rest]}}"
    lab = make(
        f"[{parking.replace('BAD', BAD)}, x:end]",
        {"bad": ONCE if mended else "Boom", "end": ONCE},
        child=f"[{loop}]",
    )
    assert [incident.kind for incident in lab.run().incidents] == ["failed"]
    run = lab.redrive()
    assert (run.status, lab.calls, paths(lab.incidents())) == (
        ("completed", ["bad[0]", "rest[0]", "end"], []) if mended else ("warning", ["bad[0]", "end"], ["bad[0]"])
    )


def test_parked_work_of_a_child_whose_failure_stays_handled_becomes_an_incident(make):
    child = f"[{{for_each: [1], steps: [{BAD}]}}, {{fail: no}}]"
    lab = make("[{call: child, on_error: resume}, x:end]", {"bad": ONCE, "end": ONCE}, child=child)
    lab.run()
    assert (lab.redrive().status, lab.calls) == ("warning", ["end"])
    assert (lab.redrive().status, lab.calls) == ("completed", ["bad[0]"])


def test_a_cancel_drops_parked_work(make):
    lab = make(f"[{{for_each: [1], steps: [{BAD}]}}, {{sleep: 1d}}]", {"bad": "Boom"})
    assert (lab.cancel(lab.start()).status, lab.incidents()) == ("cancelled", [])


def test_outside_the_scope_nothing_catches_finalizes_or_is_undone(make):
    lab = make(SAGA, {"bad[0]": ONCE, "c[0]": ONCE})
    lab.run()
    assert (lab.redrive().status, lab.calls) == ("failed", ["bad[0]", "inner[0]", "c[0]", "undo_b[0]"])
    assert [(each.kind, each.state) for each in lab.incidents(all=True)] == [
        ("incomplete", "resolved"),
        ("failed", "open"),
    ]
    assert (lab.redrive().status, lab.calls) == ("completed", ["b[0]", "c[0]"])


def test_handlers_outside_the_scope_apply(make):
    lab = make(
        f"[{{for_each: [1, 2], steps: [{BAD}, x:c, x:d], on_error: {{steps: [x:h]}}}}]", {"bad[0]": ONCE, "c[0]": "X"}
    )
    lab.run()
    assert (handled(lab.redrive()), lab.calls) == ([("c[0]", "ignore")], ["bad[0]", "c[0]", "h[0]"])


def test_the_workflows_finalize_runs_if_the_workflow_is_the_scope(make):
    lab = make(f"{{steps: [x:a, {BAD}], finalize: [x:last], output: '{{{{ a }}}}'}}", {"bad": ONCE})
    assert lab.run().output is None
    assert (lab.redrive().output, lab.calls) == ("a", ["bad", "last"])


def test_a_rollback_of_parked_work_undoes_only_its_scope(make):
    lab = make(SAGA, {"bad": "Boom", "undo_b[0]": ONCE})
    first, second = lab.run().incidents
    assert (lab.rollback(first).state, lab.calls) == ("open", ["undo_b[0]"])
    assert (lab.rollback(second).state, lab.calls) == ("dismissed", ["undo_b[1]"])
    assert (lab.rollback(first).state, lab.calls) == ("dismissed", ["undo_b[0]"])


def test_parked_work_inside_parked_work_keeps_its_own_incident(make):
    lab = make(
        f"[{{for_each: [1], steps: [{{for_each: [1], steps: [{BAD}, x:b]}}, {{action: x:c, on_error: break}}, x:d]}}]",
        {"bad": ONCE, "c": ONCE},
    )
    inner, outer = lab.run().incidents
    assert (lab.redrive(outer).status, lab.calls) == ("completed", ["c[0]", "d[0]"])
    assert (lab.redrive(inner).status, lab.calls, lab.incidents()) == ("completed", ["bad[0][0]", "b[0][0]"], [])


def test_parking_further_on_opens_another_incident(make):
    lab = make("[{for_each: [1], steps: [x:a, x:b], on_error: break}]", {"a": ["X", "X", "ok"], "b": ONCE})
    (first,) = lab.run().incidents
    assert (lab.redrive().status, [each.id for each in lab.incidents()]) == ("warning", [first.id])
    assert (lab.redrive().status, paths(lab.incidents())) == ("warning", ["b[0]"])
    assert (lab.redrive().status, lab.calls) == ("completed", ["b[0]"])


def test_parked_work_takes_edits(make):
    loop = "{for_each: [1, 2], steps: [x:a, {action: x:bad, with: {v: 0}, on_error: break}, REST]}"
    lab = make(f"[{loop.replace('REST', 'x:old')}]", {"bad": ONCE})
    first, second = lab.run().incidents
    lab.put(main=f"[{{for_each: [1], steps: [x:outside]}}, {loop.replace('REST', 'x:new')}]")
    lab.redrive(first, patch={"v": 1}, start_from="a")
    assert (lab.calls, lab.args("bad[0]")) == (["a[0]", "bad[0]", "new[0]"], {"v": 1})
    lab.redrive(second, output=1)
    assert lab.calls == ["new[1]"]


AUTOMATIC = "[{action: x:bad, on_error: {then: break, redrive: {attempts: 3, delay: 2s}}}, x:old]"
TOLD = "{triggers: [{error: {watch: all, kinds: [incomplete]}}], steps: [x:told]}"


def test_automatic_redrives_back_off_and_tell_only_when_none_is_left(make):
    lab = make(AUTOMATIC, {"bad": "Boom"}, alert=TOLD)
    assert lab.run().incidents[0].state == "retrying"
    lab.drain(20)
    assert (lab.calls, [each.state for each in lab.incidents(all=True)]) == (["bad"] * 3 + ["told"], ["open"])
    assert all(wait <= gap <= wait * 1.11 for wait, gap in zip((2, 4, 8), lab.gaps("bad"), strict=True))


def test_an_automatic_redrive_uses_the_version_that_ran(make):
    lab = make(AUTOMATIC, {"bad": ONCE}, alert=TOLD)
    lab.run()
    lab.put(main=AUTOMATIC.replace("old", "new"))
    lab.drain(5)
    assert (lab.calls, lab.incidents(), lab.keys("bad")) == (["bad", "old"], [], 1)


@pytest.mark.parametrize("command", ["redrive", "dismiss", "rollback"])
def test_a_person_may_come_before_an_automatic_redrive(make, command):
    lab = make(AUTOMATIC, {"bad": ONCE})
    lab.ask(command, lab.run().incidents[0].id)
    assert (lab.drain(20), lab.incidents()) == ([], [])


def test_parked_work_is_not_redriven_on_a_step_that_the_work_around_it_has_undone(make):
    steps = """[{action: x:reserve, undo: [x:release]}, {for_each: [1], steps: [{action: x:ship, on_error: break}]},
        {action: x:invoice, on_error: break}]"""
    lab = make(steps, {"ship": ["Boom", "ok"], "invoice": "Boom"})
    inner, outer = lab.run().incidents
    assert (lab.rollback(outer).resolution, lab.calls) == ("rolled_back", ["release"])
    with pytest.raises(Refused, match="reserve was undone"):
        lab.redrive(inner)


RESERVE = "{action: x:reserve, undo: [x:release]}"
SHIP = "{action: x:ship, on_error: break}"
AROUND = {
    "a loop": (f"{RESERVE}, {{for_each: [1], steps: [{SHIP}]}}", "reserve"),
    "a child": (f"{RESERVE}, {{call: kid}}", "reserve"),
    "a grandchild": (f"{RESERVE}, {{call: middle}}", "reserve"),
    "the call's own undo": ("{call: kid, undo: [x:release]}", "kid"),
}


def nested(make, steps, on_failure="stop", **script):
    rest = "{action: x:invoice, on_error: break}, x:last"
    main = f"{{on_failure: {on_failure}, steps: [{steps}, {rest}]}}"
    return make(main, {"ship": ONCE, "invoice": ONCE} | script, kid=f"[{SHIP}]", middle="[{call: kid}]")


@pytest.mark.parametrize("shape", AROUND)
@pytest.mark.parametrize("undone_by", ["rollback", "rollback of its redrive", "on_failure of its redrive"])
@pytest.mark.parametrize("was_tried", [False, True])
def test_parked_work_is_not_redriven_on_a_step_that_another_run_has_undone(make, shape, undone_by, was_tried):
    steps, undone = AROUND[shape]
    on_failure = "rollback" if undone_by.startswith("on_failure") else "stop"
    lab = nested(make, steps, on_failure, last="Boom", ship=["Boom", "Boom", "ok"])
    lab.run()
    inner, outer = sorted(lab.incidents(), key=lambda incident: incident.path == "invoice")
    if was_tried:
        assert lab.redrive(inner).status == "warning"
    if undone_by != "rollback":
        [outer] = lab.redrive(outer).incidents
    if on_failure == "stop":
        lab.rollback(outer)
    assert len(lab.of("release")) == 1
    with pytest.raises(Refused, match=f"{undone} was undone"):
        lab.redrive(inner)
    assert lab.rollback(inner).resolution == "rolled_back"


@pytest.mark.parametrize("shape", AROUND)
def test_parked_work_is_redriven_when_the_work_around_it_failed_and_undid_nothing(make, shape):
    lab = nested(make, AROUND[shape][0], last="Boom")
    lab.run()
    inner, outer = sorted(lab.incidents(), key=lambda incident: incident.path == "invoice")
    assert lab.redrive(outer).status == "failed"
    assert (lab.redrive(inner).status, lab.calls) == ("completed", ["ship[0]" if shape == "a loop" else "ship"])


@pytest.mark.parametrize("inside", [f"{{for_each: [1], steps: [{SHIP}]}}", "{call: kid}"])
def test_parked_work_is_redriven_on_a_step_that_was_done_anew_after_its_undo(make, inside):
    lab = nested(make, f"{RESERVE}, x:check, {inside}", "rollback", check=ONCE, reserve=[do(takes=1)])
    assert lab.run().status == "failed"
    assert lab.redrive().status == "warning"
    inner, _ = sorted(lab.incidents(), key=lambda incident: incident.path == "invoice")
    assert lab.redrive(inner).status == "completed"


def test_a_parked_branch_is_redriven_after_the_one_beside_it_was_rolled_back(make):
    first = "{group: [{action: x:reserve, undo: [x:release]}, {action: x:ship, on_error: break}]}"
    script = {"ship": "Boom", "invoice": [do("Boom", takes=0.5), "ok"]}
    lab = make(f"[{{parallel: [{first}, {{action: x:invoice, on_error: break}}]}}]", script)
    one, other = lab.run().incidents
    assert (lab.rollback(one).resolution, lab.calls) == ("rolled_back", ["release"])
    assert (lab.redrive(other).status, lab.calls) == ("completed", ["invoice"])


def test_an_early_message_goes_to_the_redrive_of_the_item_that_waits_for_it(make):
    loop = "{for_each: [ann, bob], steps: [{action: x:gate, on_error: break}, {wait_for: 'ok {{ item }}'}]}"
    lab = make(f"[{{wait_for: go}}, {loop}]", {"gate[0]": ONCE, "gate[1]": ["Boom", *ONCE]})
    run = lab.start()
    for name in ("ok bob", "ok ann", "go"):
        lab.ask("signal", run.id, name, name)
    lab.drain()
    assert [lab.redrive().status for _ in range(3)] == ["completed", "warning", "completed"]
    assert lab.ask("runs")[0].output == "ok bob"


def test_a_parked_call_covers_the_parked_work_of_its_failed_child(make):
    kid = "[{parallel: [{action: x:charge, on_error: break}]}, x:ship]"
    lab = make("[{call: kid, on_error: break}]", {"charge": ONCE, "ship": ONCE}, kid=kid)
    assert [each.path for each in lab.run().incidents] == ["kid"]
    assert (lab.redrive().status, lab.calls, lab.incidents()) == ("completed", ["charge", "ship"], [])
