"""Undo and finalize."""

import pytest
from support.lab import chain, do, handled, statuses

from mendflow import Refused

A = "{action: x:a, undo: [x:undo_a]}"
CHILD = "steps: [{action: x:c, undo: [x:undo_c]}, x:d]"
SEES = "{action: x:end, with: {error: \"{{ error.type | default('none') }}\"}}"


def saga(steps):
    return f"{{on_failure: rollback, steps: [{steps}]}}"


def test_undo_goes_by_the_order_of_finishing_and_sees_what_its_step_saw(make):
    lab = make(
        saga("""{for_each: [p, q], concurrency: 2, steps: [
          {id: s, set: "{{ item }}!"}, {action: x:a, undo: [{action: x:u, with: {saw: "{{ [s, index, a] }}"}}]}]},
          {fail: no}"""),
        {"a[0]": do(takes=1)},
    )
    run = lab.run()
    assert (lab.calls[2:], lab.args("u[1]")) == (["u[0]", "u[1]"], {"saw": ["q!", 1, "a[1]"]})
    assert statuses(run)["a[1]"] == "undone"


def test_steps_of_abandoned_and_ignored_scopes_are_undone_but_failed_ones_are_not(make):
    lab = make(
        saga(f"""{{try: [{A}, {{fail: no}}], catch: [{{action: x:b, undo: [x:undo_b]}}]}},
          {{action: x:c, undo: [x:undo_c], on_error: resume}}, {{fail: no}}"""),
        {"c": "Boom"},
    )
    lab.run()
    assert lab.calls == ["a", "b", "c", "undo_b", "undo_a"]


def test_an_undo_has_its_own_retries_and_handlers_but_not_the_workflows(make):
    lab = make(
        """
      on_error: {steps: [x:h], then: rollback}
      steps:
        - {action: x:a, undo: [{action: x:u, retry: 2}, {action: x:v, on_error: resume}, x:w]}
        - {fail: no}""",
        {"u": ["Boom", "ok"], "v": "Boom", "w": "Boom"},
    )
    assert (chain(lab.run().error), lab.calls[1:]) == (["InconsistencyError", "WorkflowError"], list("huuvw"))


def test_rollback_tries_a_failed_undo_again_from_its_failed_step(make):
    lab = make(
        saga("{action: x:a, undo: [x:u, {for_each: [1, 2], steps: [x:v]}]}, {fail: no}"), {"v[1]": ["X", "X", "ok"]}
    )
    lab.run()
    with pytest.raises(Refused, match="undo"):
        lab.redrive()
    assert (lab.rollback().state, lab.calls) == ("open", ["v[1]"])
    assert (lab.rollback().state, lab.calls, lab.keys("v[1]")) == ("dismissed", ["v[1]"], 1)


def test_rollback_gives_a_failed_undo_all_of_its_attempts_and_handlers_again(make):
    lab = make(
        saga("{action: x:a, undo: [{try: [x:t], catch_when: 'false'}, {action: x:u, retry: 2}]}, {fail: no}"),
        {"t": ["X", "ok"], "u": ["X", "X", "X", "ok"]},
    )
    lab.run()
    assert (lab.rollback().state, lab.calls) == ("open", ["t", "u", "u"])
    assert (lab.rollback().state, lab.calls) == ("dismissed", ["u", "u"])


def test_rollback_calls_again_a_child_that_an_undo_failed_in(make):
    lab = make(saga("{action: x:a, undo: [{call: child}]}, {fail: no}"), {"d": ["X", "ok"]}, child="[x:c, x:d]")
    lab.run()
    assert (lab.rollback().state, lab.calls) == ("dismissed", ["d"])


@pytest.mark.parametrize(
    ("call", "child", "fails", "undone"),
    [
        ("{call: child}", CHILD, False, ["undo_c"]),
        ("{call: child}", CHILD, True, ["undo_c"]),
        ("{call: child}", f"on_failure: rollback\n{CHILD}", True, ["undo_c"]),
        ("{call: child, undo: [x:own]}", CHILD, False, ["own"]),
        ("{call: child, undo: [x:own]}", CHILD, True, ["undo_c"]),
        ("{call: child, on_error: resume}", CHILD, True, ["undo_c"]),
        ("{call: child, retry: 1}", "[{call: inner}]", False, ["undo_c"]),
    ],
)
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_call_is_undone_once(make, call, child, fails, undone, by_hand):
    steps = f"{A}, {call}, {{fail: no}}"
    lab = make(f"[{steps}]" if by_hand else saga(steps), {"d": "Boom" if fails else "ok"}, child=child, inner=CHILD)
    lab.run()
    if by_hand:
        assert lab.rollback().state == "dismissed"
    assert [call.label for call in lab.log] == ["a", "c", "d", *undone, "undo_a"]


def test_a_childs_failed_undo_fails_the_parents_rollback_until_it_is_mended(make):
    lab = make(saga(f"{A}, {{call: child}}, {{fail: no}}"), {"undo_c": ["Down", "ok"]}, child=CHILD)
    assert (lab.run().error.type, lab.calls[3:]) == ("InconsistencyError", ["undo_c", "undo_a"])
    assert (lab.rollback().state, lab.calls) == ("dismissed", ["undo_c"])


def test_a_child_in_flight_is_stopped_and_undone(make):
    child = "{steps: [{action: x:c, undo: [x:undo_c]}, {sleep: 1d}], finalize: [x:end]}"
    lab = make(saga("{parallel: [{call: child}, x:bad]}"), {"bad": do("Boom", takes=2)}, child=child)
    assert (lab.run().error.type, sorted(lab.calls[2:])) == ("Boom", ["end", "undo_c"])


def write(verb, key, data=1):
    return f"{{id: {verb}_{key}, action: datastore, with: {{action: {verb}, table: t, key: {key}, data: {data}}}}}"


def table(lab):
    lab.put(read="[{action: datastore, with: {action: find, table: t}}]")
    return {record["key"]: record["data"] for record in lab.run("read").output}


@pytest.mark.parametrize(("auto_commit", "left"), [("false", {"old": 0, "gone": 0}), ("true", {"old": 2, "new": 1})])
def test_datastore_writes_are_reverted_without_auto_commit(make, auto_commit, left):
    lab = make(
        f"""
      auto_commit: {auto_commit}
      on_failure: rollback
      steps:
        - {write("insert", "new")}
        - {write("update", "old")}
        - {write("upsert", "old", 2)}
        - {{id: d, action: datastore, with: {{action: delete, table: t, key: gone}}}}
        - {{try: [{{fail: no}}], catch: [{write("insert", "caught")}], finalize: [{write("insert", "final")}]}}
        - {{fail: no}}""",
        seed=f"[{write('insert', 'old', 0)}, {write('insert', 'gone', 0)}]",
    )
    lab.run("seed")
    assert lab.run().error.type == "WorkflowError"
    assert table(lab) == left | {"caught": 1, "final": 1}


def test_a_record_that_changed_since_is_not_overwritten(make):
    lab = make(
        f"{{auto_commit: false, steps: [{write('insert', 'k')}, {write('insert', 'j')}, {{fail: no}}]}}",
        other=f"[{write('upsert', 'j', 5)}]",
    )
    lab.run(), lab.run("other")
    incident = lab.rollback()
    assert (incident.state, incident.error.type, table(lab)) == ("open", "InconsistencyError", {"j": 5})


def test_a_reverted_write_is_made_again_by_a_redrive(make):
    lab = make(
        f"{{auto_commit: false, on_failure: rollback, steps: [{write('insert', 'k')}, x:b]}}", {"b": ["X", "ok"]}
    )
    lab.run()
    assert (table(lab), lab.redrive().status, table(lab)) == ({}, "completed", {"k": 1})


@pytest.mark.parametrize(
    ("how", "sees"),
    [("resume", "none"), ("ignore", "Boom"), ("break", "Boom"), ("commit", "Boom"), ("stop", "Boom")],
)
@pytest.mark.parametrize("shape", ["{steps: [STEP], finalize: [SEES]}", "[{group: [STEP], finalize: [SEES]}]"])
def test_finalize_sees_the_error_that_is_ending_it(make, shape, how, sees):
    lab = make(shape.replace("STEP", f"{{action: x:a, on_error: {how}}}").replace("SEES", SEES), {"a": "Boom"})
    lab.run()
    assert (lab.calls, lab.args("end")) == (["a", "end"], {"error": sees})


def test_finalize_runs_from_the_inside_out_before_catch(make):
    lab = make(
        """
      - try:
          - for_each: [1]
            steps: [{action: x:a, retry: 2, finalize: [x:f1]}, {action: x:never, finalize: [x:nor]}]
            finalize: [x:f2]
        catch: [x:caught]
        finalize: [x:f3]
      - {action: x:skipped, when: 'false', finalize: [x:neither]}""",
        {"a": "Boom"},
    )
    lab.run()
    assert lab.calls == ["a[0]", "a[0]", "f1[0]", "f2", "caught", "f3"]


def test_finalize_waits_for_the_real_end_of_a_long_wait(make):
    lab = make("[{sleep: 1d, finalize: [x:end]}]")
    lab.start()
    assert lab.calls == []
    lab.now += 86_401
    lab.drain()
    assert lab.calls == ["end"]


def test_a_steps_failed_finalize_never_hides_an_earlier_error(make):
    lab = make("[{group: [{action: x:a, finalize: [x:f]}], finalize: [x:g]}]", {"a": "Boom", "f": "X", "g": "Y"})
    run = lab.run()
    assert (chain(run.error), handled(run)) == (["Boom"], [("f", "finalize"), ("g", "finalize")])


@pytest.mark.parametrize("body", ["x:b", "{exit: workflow}", "{exit: loop}", "{exit: route}"])
def test_a_steps_failed_finalize_climbs_if_it_is_the_first_error(make, body):
    lab = make(
        f"""
      on_error: {{steps: [x:h], then: rollback}}
      steps: [{A}, {{for_each: [1, 2], steps: [{{group: [{body}], finalize: [x:e, x:f]}}]}}]""",
        {"f[0]": ["Boom", "ok"]},
    )
    assert (chain(lab.run().error), lab.calls[-3:]) == (["Boom"], ["f[0]", "h[0]", "undo_a"])
    assert (lab.redrive().status, lab.calls[:2]) == ("completed", ["a", "f[0]"])


@pytest.mark.parametrize("last", ["x:b", "{exit: workflow}"])
def test_the_workflows_failed_finalize_fails_the_run_and_undoes_nothing(make, last):
    lab = make(f"{{on_failure: rollback, on_error: ignore, steps: [{A}, {last}], finalize: [x:f]}}", {"f": ["X", "ok"]})
    run = lab.run()
    assert (run.status, run.output, run.error.step, lab.calls[-1]) == ("failed", None, "f", "f")
    assert (lab.redrive().status, lab.calls) == ("completed", ["f"])


def test_a_child_cleans_up_before_its_parent_hears(make):
    child = f"on_failure: rollback\nfinalize: [x:end]\n{CHILD}"
    lab = make("[{call: child, on_error: {steps: [x:h]}}]", {"d": "Boom"}, child=child)
    assert (lab.run().status, lab.calls) == ("completed", ["c", "d", "undo_c", "end", "h"])


UNDONE = "on_failure: rollback, steps: [{action: x:a, undo: [x:u]}, x:bad]"
PARKED = "steps: [{parallel: [{group: [{action: x:a, undo: [x:u]}, x:bad], on_error: break}]}]"


@pytest.mark.parametrize("undo", ["Down", "ok"])
@pytest.mark.parametrize("confidential", ["true", "false"])
@pytest.mark.parametrize(
    ("work", "caller"),
    [(UNDONE, None), (PARKED, None), (UNDONE, "[{call: work}]"), (UNDONE, "[{call: work, on_error: break}]")],
    ids=["own", "parked", "child", "parked child"],
)
def test_an_incident_says_that_an_undo_has_failed_while_that_bars_its_redrive(make, work, caller, confidential, undo):
    lab = make(caller, {"bad": ["Boom", "ok"], "u": undo}, work=f"{{confidential: {confidential}, {work}}}")
    lab.run("main" if caller else "work")
    if (work, undo) == (PARKED, "Down"):
        lab.rollback()
    (incident,) = lab.incidents()
    assert incident.undo_failed == (undo == "Down")
    if incident.undo_failed:
        assert ("u failed" in str(incident)) == (confidential == "false")
        with pytest.raises(Refused, match="still owed"):
            lab.redrive()
        lab.script["u"] = ["ok"]
        assert lab.rollback().resolution == "rolled_back"
    else:
        assert lab.redrive().status == "completed"
