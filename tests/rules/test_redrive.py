"""Redrives of failed runs: what is kept, the options, and edited definitions."""

import asyncio

import pytest
from support.lab import do, handled

from mendflow import Refused

ONCE = ["Boom", "ok"]


def failed(make, main, script=None, **more):
    lab = make(main, {"bad": ONCE} | (script or {}), **more)
    assert lab.run().status == "failed"
    return lab


def test_handled_errors_stay_handled_and_generated_values_stay(make):
    lab = failed(
        make,
        """
      - {id: ref, set: "{{ uuid() }} {{ now() }}"}
      - {action: x:a, with: {ref: "{{ ref }}"}, on_error: {steps: [x:h], then: resume}, finalize: [x:end]}
      - {for_each: [1, 2], steps: [{action: x:b, on_error: ignore}, x:c]}
      - {try: [x:d, x:never], catch: [x:caught]}
      - {action: x:bad, with: {ref: "{{ ref }}", saw: "{{ [a, caught] }}", own: "{{ uuid() }}"}}""",
        {"a": ONCE, "b[0]": ONCE, "d": ONCE},
    )
    lab.now += 60
    run = lab.redrive()
    first, second = lab.of("bad")
    assert (run.status, lab.calls, second.args, second.key) == ("completed", ["bad"], first.args, first.key)
    assert handled(run) == [("a", "resume"), ("b[0]", "ignore"), ("d", "catch")]


def test_lists_and_choices_are_kept_and_a_set_is_computed_again(make):
    lab = make(
        """
      - {id: s, set: "{{ input.v }}"}
      - if: input.v == 1
        then: [{for_each: "{{ input.list }}", steps: [{action: x:bad, with: {saw: "{{ [s, item] }}"}}]}]
        else: [x:other]""",
        {"bad[1]": ONCE},
    )
    lab.run(input={"v": 1, "list": ["p", "q"], "kept": 0})
    run = lab.redrive(input={"v": 2})
    assert (lab.calls, lab.args("bad[1]")) == (["bad[1]"], {"saw": [2, "q"]})
    assert (run.input, run.edits) == ({"v": 2, "list": ["p", "q"], "kept": 0}, {"input": {"v": 2}})


def test_a_repeat_goes_on_with_its_previous_round(make):
    lab = make("[{repeat: [x:bad, {id: n, set: '{{ (previous or 0) + 1 }}'}], until: n == 4}]", {"bad[2]": ONCE})
    lab.run()
    assert (lab.redrive().output, lab.calls) == ([1, 2, 3, 4], ["bad[2]", "bad[3]"])


def test_finished_waits_are_not_waited_again(make):
    lab = make("[{sleep: 2s}, {id: m, wait_for: go}, {action: x:bad, with: {m: '{{ m }}'}}]", {"bad": ONCE})
    lab.ask("signal", lab.start().id, "go", 7)
    lab.drain(3)
    run = lab.redrive()
    assert (lab.args("bad"), (run.ended_at - run.started_at).total_seconds() < 1) == ({"m": 7}, True)


def test_max_errors_counts_afresh(make):
    lab = failed(
        make, "[{for_each: [1, 2, 3, 4], max_errors: 1, on_error: ignore, steps: [x:a]}]", {"a": "X", "a[3]": "ok"}
    )
    assert (lab.redrive().output, lab.calls) == (["a[3]"], ["a[2]", "a[3]"])


def test_finalize_runs_for_what_is_entered_again(make):
    lab = failed(
        make,
        """
      finalize: [x:last]
      steps:
        - {group: [x:a], finalize: [x:done]}
        - for_each: [1, 2]
          finalize: [x:loop]
          steps: [{action: x:b, finalize: [x:each]}]""",
        {"b[1]": ONCE},
    )
    lab.redrive()
    assert (lab.calls, lab.keys("last")) == (["b[1]", "each[1]", "loop", "last"], 2)


def test_the_same_path_keeps_the_incident_and_another_opens_a_new_one(make):
    lab = failed(make, "[x:a, x:bad, x:c]", {"bad": ["Boom", "Other", "ok"], "c": ONCE})
    (first,) = lab.incidents()
    run = lab.redrive()
    (kept,) = lab.incidents()
    assert (kept.id, kept.run, kept.error.type, run.redrive_of) == (first.id, run.id, "Other", first.run)
    lab.redrive()
    assert [(each.path, each.state) for each in lab.incidents(all=True)] == [("bad", "resolved"), ("c", "open")]
    assert (lab.redrive().status, lab.calls, lab.keys("bad"), len(lab.of("a"))) == ("completed", ["c"], 1, 1)


def test_a_patch_merges_lasts_and_changes_the_key_once(make):
    lab = failed(make, "[{action: x:bad, with: {to: {zip: 0, city: Ulm}, drop: 1}}]", {"bad": ["X", "X", "ok"]})
    lab.redrive(patch={"to": {"zip": 1}, "drop": None})
    lab.redrive()
    assert (lab.args("bad"), lab.keys("bad")) == ({"to": {"zip": 1, "city": "Ulm"}}, 2)


def test_a_patch_reaches_the_failed_item_of_a_child_and_no_other(make):
    child = "[{for_each: [1, 2], steps: [{action: x:a, with: {v: 0}}]}]"
    lab = failed(make, "[{call: child}]", {"a[0]": ONCE}, child=child)
    lab.redrive(patch={"v": 1})
    assert (lab.args("a[0]"), lab.args("a[1]")) == ({"v": 1}, {"v": 0})


@pytest.mark.parametrize(
    "step", ["action: x:bad", "fail: no", "set: '{{ input.no }}'", "call: child", "for_each: '{{ 1 }}', steps: [x:a]"]
)
@pytest.mark.parametrize("output", [None, {"v": 1}])
def test_a_supplied_output_stands_in_for_the_failed_step(make, step, output):
    lab = failed(make, f"[{{id: it, {step}}}, {{set: ['{{{{ it }}}}']}}]", child="[x:bad]")
    assert (lab.redrive(output=output).output, lab.calls) == ([output], [])


@pytest.mark.parametrize(
    ("start", "calls"),
    [
        ("a", ["a", "b[0]", "c[0]", "b[1]", "c[1]", "d", "e", "bad"]),
        ("loop", ["b[0]", "c[0]", "b[1]", "c[1]", "d", "e", "bad"]),
        ("c[1]", ["c[1]", "d", "e", "bad"]),
        ("d", ["d", "e", "bad"]),
    ],
)
def test_from_runs_that_step_and_all_after_it_anew(make, start, calls):
    lab = failed(
        make, "[x:a, {id: loop, for_each: [1, 2], steps: [x:b, x:c]}, x:d, {call: child}]", child="[x:e, x:bad]"
    )
    assert lab.preview(start_from=start).repeated == [*calls[:-2], "child"]
    lab.redrive(start_from=start)
    assert (lab.calls, lab.keys("d")) == (calls, 2)


def test_from_judges_conditions_and_handled_errors_anew(make):
    lab = failed(make, "[{action: x:a, on_error: resume}, {if: a, then: [x:yes], else: [x:no]}, x:bad]", {"a": ONCE})
    assert (lab.redrive(start_from="a").errors, lab.calls) == ([], ["a", "yes", "bad"])


def test_a_dry_run_changes_nothing(make):
    lab = failed(make, "{on_failure: rollback, steps: [{action: x:a, undo: [x:u]}, x:b, x:bad, x:c]}")
    preview = lab.preview()
    assert (preview.kept, preview.repeated, preview.run, lab.calls) == (["b"], ["a"], ["bad", "c"], [])
    assert len(lab.ask("runs")) == 1


@pytest.mark.parametrize(("on_failure", "undo", "again"), [("stop", [], []), ("rollback", ["u"], ["a"])])
@pytest.mark.parametrize(("options", "calls"), [({"start_from": "b"}, ["b", "bad"]), ({"output": 1}, ["bad"])])
def test_a_finished_action_whose_parameters_an_undone_step_changes_needs_a_person(
    make, options, calls, on_failure, undo, again
):
    lab = failed(
        make,
        f"on_failure: {on_failure}\n"
        """steps:
        - {action: x:a, undo: [x:u]}
        - {id: s, set: "{{ a }}"}
        - {action: x:b, with: {hold: "{{ s }}"}, on_error: ignore}
        - {action: x:bad, on_error: rollback}""",
        {"a": [do(returns=1), do(returns=2)]},
    )
    error = lab.redrive().error
    assert (error.type, error.step, lab.calls) == ("InconsistencyError", "b", ["a", *undo])
    assert lab.redrive().error.type == "InconsistencyError"
    assert (lab.redrive(**options).status, lab.calls) == ("completed", again + calls)


@pytest.mark.parametrize("callee", ["child", "middle"])
@pytest.mark.parametrize(("options", "calls"), [({"start_from": "b"}, ["b", "bad"]), ({"output": 1}, ["bad"])])
def test_an_outdated_action_in_a_child_is_settled_as_its_message_says(make, callee, options, calls):
    child = """steps:
      - {action: x:a, undo: [x:u]}
      - {action: x:b, with: {hold: "{{ a }}"}}
      - {action: x:bad, on_error: rollback}"""
    script = {"a": [do(returns=1), do(returns=2)], "bad": ["Boom", "ok"]}
    lab = make([{"call": callee}, "x:after"], script, child=child, middle="[{call: child}]")
    lab.run()
    assert "--from b, or keep it with --output" in lab.redrive().error.message
    assert (lab.redrive(**options).status, lab.calls) == ("completed", [*calls, "after"])


def test_an_undone_step_that_gives_the_same_output_changes_nothing(make):
    lab = failed(
        make, "{on_failure: rollback, steps: [{action: x:a, undo: [x:u]}, {action: x:b, with: {v: '{{ a }}'}}, x:bad]}"
    )
    assert (lab.redrive().status, lab.calls) == ("completed", ["a", "bad"])


def test_a_redrives_rollback_undoes_the_kept_steps_with_the_current_undo(make):
    lab = failed(make, "[x:a, {call: child}, x:bad]", {"bad": "Boom"}, child="[{action: x:c, undo: [x:undo_c]}]")
    lab.put(main="{on_failure: rollback, steps: [{action: x:a, undo: [x:undo_a]}, {call: child}, x:bad]}")
    lab.redrive()
    assert lab.calls == ["bad", "undo_c", "undo_a"]


@pytest.mark.parametrize(
    ("before", "after", "calls"),
    [
        ("{if: 'true', then: [x:a]}", "{if: 'false', then: [x:new]}, {if: 'true', then: [x:a]}", []),
        ("{if: 'false', then: [x:a]}, {if: 'true', then: [x:b]}", "{if: 'true', then: [x:b]}", []),
        ("{if: 'false', then: [x:a]}", "{if: 'true', then: [x:a]}", ["a"]),
        ("{action: x:a, when: 'false'}", "{action: x:a, when: 'true'}", ["a"]),
        ("{for_each: [1], steps: [x:a]}", "{for_each: [1, 2], steps: [x:new]}, {for_each: [1], steps: [x:a]}", ["new[0]", "new[1]"]),  # noqa: E501
        ("{id: it, action: x:a}", "{id: it, action: x:b}", ["b"]),
        ("{id: it, set: 1}", "{id: it, action: x:b}", ["b"]),
        ("x:a", "{group: [x:a]}", []),
        ("{router: [{when: 'false', steps: [x:a]}, {when: 'true', steps: [x:b]}]}", "{router: [{when: 'true', steps: [x:b]}, {when: 'false', steps: [x:a]}]}", []),  # noqa: E501
        ("{router: [{when: 'false', steps: [x:a]}]}", "{router: [{when: '1 == 1', steps: [x:new]}, {when: 'false', steps: [x:a]}]}", ["new"]),  # noqa: E501
        ("{try: [{fail: no}, x:a]}", "{try: [x:new]}, {try: [{fail: no}, x:a]}", ["new"]),
    ],
)  # fmt: skip
def test_records_follow_their_steps_through_an_edit(make, before, after, calls):
    lab = failed(make, f"[{before}, x:bad]")
    lab.put(main=f"[{after}, x:bad]")
    assert (lab.redrive().status, lab.calls) == ("completed", [*calls, "bad"])


def test_a_mended_condition_takes_the_other_way(make):
    lab = failed(make, "[x:a, {if: 'true', then: [{fail: no}], else: [x:b]}]")
    lab.put(main="[x:a, {if: 'false', then: [{fail: no}], else: [x:b]}]")
    assert (lab.redrive(original=True).status, lab.redrive().status, lab.calls) == ("failed", "completed", ["b"])


def test_a_new_handler_takes_the_failure(make):
    lab = failed(make, "[x:bad, x:b]", {"bad": "Boom"})
    lab.put(main="[{action: x:bad, on_error: resume}, x:b]")
    assert (lab.redrive().status, lab.calls) == ("completed", ["bad", "b"])


@pytest.mark.parametrize(
    "edit", [{"child": "[x:bad]"}, {"main": "[{call: child}]"}, {"main": "[{for_each: [1], steps: [x:a]}, {call: child}]"}]  # noqa: E501
)  # fmt: skip
def test_a_redrive_is_refused_if_it_would_lose_sight_of_a_finished_action(make, edit):
    lab = failed(make, "[x:a, {call: child}]", child="[x:c, x:bad]")
    lab.put(**edit)
    with pytest.raises(Refused, match="is finished"):
        lab.redrive()
    assert (lab.redrive(original=True).status, lab.calls) == ("completed", ["bad"])


@pytest.mark.parametrize("options", [{"start_from": "later"}, {"start_from": "typo"}, {"step": "bad"}])
def test_options_that_mean_nothing_are_refused(make, options):
    lab = failed(make, "[x:bad, x:later]")
    with pytest.raises(Refused):
        lab.redrive(**options)


def test_an_incident_is_redriven_by_one_at_a_time_and_not_once_closed(make):
    lab = failed(make, "[x:bad]", {"bad": ["Boom", do("Boom", takes=1)]})
    (incident,) = lab.incidents()

    async def race(engine):
        return await asyncio.gather(*(engine.redrive(incident.id) for _ in range(3)), return_exceptions=True)

    assert (sum(isinstance(result, Refused) for result in lab.within(race)), lab.calls) == (2, ["bad"])
    assert lab.ask("dismiss", incident.id).state == "dismissed"
    for command in (lab.redrive, lab.rollback):
        with pytest.raises(Refused, match="dismissed"):
            command(incident)


def test_a_bulk_redrive_keeps_its_rate(make):
    lab = make("[x:bad]", {"bad": ["X", "X", "X", "ok"]})
    lab.run(), lab.run(), lab.run()
    assert [run.status for run in lab.ask("redrive_all", workflow="main", rate=2)] == ["completed"] * 3
    assert lab.gaps("bad")[-2:] == [0.5, 0.5]


def test_the_redrive_action_gives_the_new_run_and_cannot_loop(make):
    mend = "{triggers: [{error: {watch: all}}], steps: [{action: redrive, with: {incident: '{{ input.incident.id }}', with: {v: 1}}}]}"  # noqa: E501
    lab = make("[x:bad]", {"bad": "Boom"}, mend=mend)
    run = lab.run()
    (handler,) = run.handlers
    assert (handler.status, handler.output["status"], lab.calls) == ("completed", "failed", ["bad", "bad"])
    assert (handler.output["error_handler_for"], lab.args("bad")) == (run.id, {"v": 1})


def test_a_preview_says_that_the_first_effect_of_a_repeated_step_is_not_undone_first(make):
    lab = make("[{action: x:reserve, undo: [x:release]}, x:bad]", {"bad": "Boom"})
    lab.run()
    assert lab.preview().notes == []
    [note] = lab.preview(start_from="reserve").notes
    assert note.startswith("reserve runs again and has not been undone")
