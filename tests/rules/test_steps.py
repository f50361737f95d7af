"""What each kind of step does and gives."""

import pytest
from support.lab import chain, do, handled, statuses

from mendflow import Refused


@pytest.mark.parametrize(
    ("step", "output"),
    [
        ("{set: {a: '{{ 1 + 1 }}'}}", {"a": 2}),
        ("{if: 'true', then: [x:a, x:b], else: [x:c]}", "b"),
        ("{if: 'false', then: [x:a], else: [x:c]}", "c"),
        ("{if: 'false', then: [x:a]}", None),
        ("{group: [x:a, x:b]}", "b"),
        ("{group: [x:a, {action: x:b, when: 'false'}]}", None),
        ("{try: [x:a], catch: [x:b]}", "a"),
        ("{try: [x:a, {fail: no}], catch: [x:b]}", "b"),
        ("{try: [x:a, {fail: no}]}", None),
        ("{router: [{steps: [x:a]}, {when: 'false', steps: [x:b]}, {when: 'true', steps: [x:c]}]}", ["a", "c"]),
        ("{router: [{fallback: true, steps: [x:a]}, {steps: [x:b]}]}", ["b"]),
        ("{router: [{fallback: true, steps: [x:a]}, {when: 'false', steps: [x:b]}]}", ["a"]),
        ("{router: [{steps: [{exit: route}, x:a]}, {fallback: true, steps: [x:b]}]}", []),
        ("{for_each: [], steps: [x:a]}", []),
        ("{for_each: [5, 6], as: n, steps: [{set: '{{ [n, index] }}'}]}", [[5, 0], [6, 1]]),
        ("{for_each: [1, 2, 3], steps: [{exit: route, when: 'item == 2'}, {set: '{{ item }}'}]}", [1, 3]),
        ("{for_each: [1, 2, 3], steps: [{exit: loop, when: 'item == 2'}, {set: '{{ item }}'}]}", [1]),
        ("{for_each: [1, 2], steps: [{for_each: [1, 2], steps: [{exit: loop, when: index}, x:a]}]}", [["a[0][0]"], ["a[1][0]"]]),  # noqa: E501
        ("{parallel: [x:a, {group: [{exit: route}, x:b]}, x:c]}", ["a", None, "c"]),
        ("{repeat: [{id: n, set: '{{ (previous or 0) + 1 }}'}], until: 'n == 3'}", [1, 2, 3]),
        ("{repeat: [{id: n, set: '{{ (previous or 0) + 1 }}'}], until: 'n == 2', max: 2}", [1, 2]),
        ("{repeat: [{exit: loop, when: 'previous == 2'}, {set: '{{ (previous or 0) + 1 }}'}], until: 'false'}", [1, 2]),
        ("{sleep: 5s}", None),
        ("{call: child, with: {n: 4}}", 5),
        ("{call: \"{{ 'chi' ~ 'ld' }}\", id: named, with: {n: 1}}", 2),
    ],
)  # fmt: skip
def test_output(make, step, output):
    run = make(f"[{step}]", child="[{set: '{{ input.n + 1 }}'}]").run()
    assert (run.status, run.output) == ("completed", output)


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("{fail: no}", "WorkflowError"),
        ("{fail: {type: Mine, message: no}}", "Mine"),
        ("{for_each: '{{ input }}', steps: [x:a]}", "DataError"),
        ("{for_each: '{{ input.nothing }}', steps: [x:a]}", "ExpressionError"),
        ("{repeat: [{set: 1}], until: 'false', max: 3}", "LimitExceededError"),
        ("{repeat: [{set: 1}], until: input.nothing}", "ExpressionError"),
        ("{router: [{when: input.nothing, steps: [x:a]}]}", "ExpressionError"),
        ("{action: x:a, when: input.nothing}", "ExpressionError"),
        ("{action: x:a, with: {v: '{{ input.nothing }}'}, retry: {errors: [ExpressionError]}}", "ExpressionError"),
        ("{sleep: '{{ input }}'}", "DataError"),
        ("{call: \"{{ 'gone' }}\"}", "DataError"),
    ],
)
def test_a_failure_names_its_step_and_its_handler_takes_it(make, step, error):
    lab = make(f"[{{id: it, on_error: {{then: resume, output: spare}}, {step[1:]}]")
    run = lab.run()
    assert (run.output, run.errors[0].type, handled(run), lab.calls) == ("spare", error, [("it", "resume")], [])


def test_steps_that_did_not_finish_read_as_null(make):
    run = make("""
      - {action: x:a, when: 'false'}
      - {if: 'false', then: [x:b], else: [x:c]}
      - {parallel: [x:d]}
      - {set: "{{ [a, b, c, d] }}"}""").run()
    assert run.output == [None, None, "c", "d"]
    assert statuses(run)["a"] == "skipped"


def test_concurrent_items_keep_their_order_and_their_limit(make):
    lab = make("[{for_each: [1, 2, 3, 4], concurrency: 2, steps: [x:a]}]", {"a[0]": do(takes=2.5), "a": do(takes=1)})
    assert lab.run().output == ["a[0]", "a[1]", "a[2]", "a[3]"]
    assert [round(call.at - lab.log[0].at) for call in lab.log] == [0, 0, 1, 2]


def test_a_run_that_exits_has_no_output_and_finalizes(make):
    lab = make("""
      steps: [x:a, {for_each: [1, 2], steps: [{exit: workflow}]}, x:b]
      output: done
      finalize: [{action: x:end, with: {error: "{{ error }}"}}]""")
    run = lab.run()
    assert (run.status, run.output, lab.calls, lab.args("end")) == ("completed", None, ["a", "end"], {"error": None})


def test_an_error_in_output_meets_no_handler_and_undoes_nothing(make):
    lab = make("""
      steps: [{action: x:a, undo: [x:undo_a]}]
      output: "{{ input.nothing }}"
      on_error: {steps: [x:h], then: ignore}
      on_failure: rollback""")
    run = lab.run()
    assert (run.status, run.error.type, lab.calls) == ("failed", "ExpressionError", ["a"])
    assert (lab.redrive(input={"nothing": 1}).output, lab.calls) == (1, [])


@pytest.mark.parametrize(("limit", "stops"), [("2", False), ("1", True), ("50%", False), ("25%", True), ("0", True)])
@pytest.mark.parametrize("directive", ["ignore", "break"])
def test_max_errors_counts_ignored_and_parked_items(make, limit, stops, directive):
    lab = make(
        f"[{{for_each: [1, 2, 3, 4], max_errors: {limit}, on_error: {directive}, steps: [x:a]}}]",
        {"a[0]": "Boom", "a[2]": "Boom"},
    )
    run = lab.run()
    assert (chain(run.error)[:1], "a[3]" in lab.calls) == ((["LimitExceededError"], False) if stops else ([], True))


def test_resumed_and_filtered_items_are_no_errors_to_max_errors(make):
    lab = make(
        "[{for_each: [1, 2], max_errors: 0, steps: [{action: x:a, on_error: resume}, {exit: route}]}]", {"a": "Boom"}
    )
    assert lab.run().status == "completed"


def test_too_many_errors_reach_the_handlers_outside_the_loop(make):
    lab = make(
        """
      - try: [{id: loop, for_each: [1, 2], max_errors: 0, on_error: ignore, steps: [x:a]}]
        catch: [{set: "{{ error.type }}"}]""",
        {"a": "Boom"},
    )
    run = lab.run()
    assert (run.output, handled(run)) == ("LimitExceededError", [("a[0]", "ignore"), ("loop", "catch")])


def test_a_sleep_outlives_its_process(make):
    lab = make("[x:a, {sleep: 1d}, x:b]")
    run = lab.start()
    lab.now += 86_000
    assert (lab.drain(), lab.show(run).status) == ([], "waiting")
    lab.now += 401
    assert ([run.status for run in lab.drain()], lab.calls) == (["completed"], ["b"])


def test_a_child_that_is_not_awaited_fails_by_itself(make):
    lab = make("[{call: child, wait: false}]", {"c": "Boom"}, child="[x:c]")
    run = lab.run()
    (incident,) = lab.incidents()
    assert (run.status, run.output, incident.workflow) == ("completed", {"run": incident.run}, "child")


def test_calls_nest_32_deep(make):
    lab = make("[x:a, {id: again, call: \"{{ 'main' }}\"}]")
    assert (chain(lab.run().error)[-1], len(lab.calls), len(lab.incidents())) == ("LimitExceededError", 33, 1)


def test_input_that_fails_its_schema_starts_no_run(make):
    lab = make("{input: {type: object, required: [id]}, steps: [x:a]}", parent="[{call: main}]")
    with pytest.raises(Refused, match="id"):
        lab.run()
    assert lab.ask("runs") == []
    assert lab.run("parent").error.type == "DataError"


def test_the_error_count_grows_with_each_handled_error(make):
    lab = make(
        "[{set: '{{ run.error_count }}', id: n}, {fail: no, on_error: resume}, {set: '{{ [n, run.error_count] }}'}]"
    )
    assert lab.run().output == [0, 1]


def test_a_changed_argument_changes_nothing_else(make):
    def spoil(call):
        call.args["list"].clear()
        return "Boom"

    lab = make(
        "[{id: s, set: [1]}, {action: x:a, with: {list: '{{ s }}'}, retry: 2}, {set: '{{ s }}'}]", {"a": [spoil, "ok"]}
    )
    assert (lab.run().output, lab.args("a")) == ([1], {"list": [1]})


def test_a_wide_loop_of_pure_steps_lets_other_work_go_on(make):
    lab = make("[{for_each: '{{ input.items }}', concurrency: 100, steps: [{set: 1}]}]")
    assert len(lab.ask("run", "main", {"items": [0] * 10_000}).output) == 10_000
    assert lab.writes > 10
