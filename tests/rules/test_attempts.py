"""Retries, timeouts, crashes and idempotency keys."""

import pytest
from support.lab import FATAL, UNKNOWN, chain, do, handled

from mendflow import StepError


def action(make, keys, script):
    return make(f"[{{action: x:a, {keys}}}]", {"a": script})


@pytest.mark.parametrize(
    ("retry", "gaps"),
    [
        ("{jitter: 0}", [1, 2]),
        ("{attempts: 5, delay: 2s, backoff: 3, max_delay: 10s, jitter: 0}", [2, 6, 10, 10]),
        ("{attempts: 4, delay: 10ms, backoff: 50, jitter: 0}", [0.01, 0.5, 1]),
        ("1", []),
    ],
)
def test_backoff(make, retry, gaps):
    lab = action(make, f"retry: {retry}", "Boom")
    run = lab.run()
    assert (lab.gaps("a"), run.error.attempts, len(run.steps[0].attempts)) == (gaps, len(gaps) + 1, len(gaps) + 1)


def test_jitter_is_only_added(make):
    lab = action(make, "retry: {attempts: 20, delay: 100ms, backoff: 1, jitter: 0.5}", "Boom")
    lab.run()
    assert 0.1 <= min(lab.gaps("a")) < max(lab.gaps("a")) <= 0.15


@pytest.mark.parametrize(("asked", "gap"), [(7, 7), (0.5, 2)])
def test_retry_after_only_lengthens_the_wait(make, asked, gap):
    lab = action(make, "retry: {delay: 2s, max_delay: 2s, jitter: 0}", [do(StepError("Slow", retry_after=asked)), "ok"])
    lab.run()
    assert lab.gaps("a") == [gap]


def caused(error, cause):
    error.__cause__ = cause
    return do(error)


@pytest.mark.parametrize(
    ("policy", "does", "calls"),
    [
        ("attempts: 3", FATAL, 1),
        ("errors: [Fatal]", FATAL, 3),
        ("errors: [Other]", "Boom", 1),
        ("errors: [LookupError]", do(KeyError("k")), 3),
        ("errors: [LookupError]", caused(ValueError("v"), KeyError("k")), 3),
        ("except: [LookupError]", caused(ValueError("v"), KeyError("k")), 1),
        ("errors: [Boom], except: [Boom]", "Boom", 1),
        ("when: error.attempts < 2", "Boom", 2),
        ("when: error.details.status == 503", "Boom", 1),
        ("when: 'true'", FATAL, 1),
        ("errors: [Lost]", UNKNOWN, 1),
        ("attempts: 3", do(SystemExit(3)), 3),
    ],
)
def test_which_errors_are_retried(make, policy, does, calls):
    lab = action(make, f"retry: {{delay: 0, {policy}}}", does)
    run = lab.run()
    assert (len(lab.calls), run.status) == (calls, "failed")
    assert run.error.type != "ExpressionError"


def test_a_step_beats_its_workflows_defaults_which_beat_the_projects(make):
    lab = make(
        "{defaults: {retry: 2}, steps: [{action: x:a, on_error: resume}, {action: x:b, retry: 1}]}",
        {"a": "Boom", "b": "Boom"},
        {"defaults": {"retry": 3}},
    )
    lab.run()
    assert lab.calls == ["a", "a", "b"]


def test_a_backoff_outlives_its_process(make):
    lab = action(make, "retry: {delay: 1h}", ["Boom", "ok"])
    run = lab.start()
    assert run.status == "waiting"
    lab.now += 4000
    lab.drain()
    assert (lab.show(run).status, lab.keys("a"), lab.log[-1].attempt) == ("completed", 1, 2)


@pytest.mark.parametrize(
    ("timeout", "kind", "calls"),
    [("2s", "start_to_close", 3), ("{heartbeat: 2s}", "heartbeat", 3), ("{total: 2s}", "schedule_to_close", 1)],
)
@pytest.mark.parametrize("idempotent", [True, False])
def test_an_attempt_that_times_out_has_an_unknown_outcome(make, timeout, kind, calls, idempotent):
    lab = action(make, f"timeout: {timeout}, retry: 3, idempotent: {str(idempotent).lower()}", do(takes=9, beat=4))
    run = lab.run()
    assert (run.error.type, run.error.kind, run.error.outcome_unknown) == ("TimeoutError", "timeout", True)
    assert run.error.details == {"timeout_type": kind, "last_heartbeat": 4}
    assert len(lab.calls) == (calls if idempotent else 1)
    assert ("idempotent: true" in run.error.message) != idempotent
    assert run.incidents[0].in_doubt == ([] if idempotent else ["a"])


def test_the_total_timeout_ends_as_soon_as_no_attempt_could_start(make):
    lab = action(make, "timeout: {total: 5s}, retry: {attempts: 9, delay: 2s, jitter: 0}", "Boom")
    run = lab.run()
    assert (chain(run.error), run.error.outcome_unknown, run.error.attempts) == (["TimeoutError", "Boom"], False, 2)
    assert (run.ended_at - run.started_at).total_seconds() == pytest.approx(2, abs=0.01)


def test_no_attempt_starts_after_the_total_timeout(make):
    lab = action(make, "timeout: {total: 1m}, retry: {delay: 30s}", ["Boom", "ok"])
    lab.start()
    lab.now += 100
    assert (chain(lab.drain()[0].error), lab.calls) == (["TimeoutError", "Boom"], [])


@pytest.mark.parametrize(("on_failure", "undone"), [("stop", []), ("rollback", ["undo_slow", "undo_a"])])
def test_the_runs_timeout_awaits_the_attempt_and_passes_every_handler(make, on_failure, undone):
    lab = make(
        f"""
      timeout: 2s
      on_failure: {on_failure}
      on_error: ignore
      finalize: [{{action: x:end, with: {{why: "{{{{ error.details.timeout_type | default(0) }}}}"}}}}]
      steps:
        - {{action: x:a, undo: [x:undo_a]}}
        - {{try: [{{action: x:slow, undo: [x:undo_slow]}}, x:b], catch: [x:caught], continue_on_error: true}}""",
        {"slow": do(takes=3)},
    )
    run = lab.run()
    assert (run.status, lab.calls, lab.args("end")) == ("failed", ["a", "slow", *undone, "end"], {"why": "run"})
    lab.script.clear()
    assert (lab.redrive().status, lab.calls) == ("completed", [*(["a", "slow"] if undone else []), "b", "end"])


def test_the_runs_timeout_wakes_a_run_that_waits(make):
    lab = make("{timeout: 1h, steps: [{wait_for: never}]}")
    lab.start()
    lab.now += 3601
    assert lab.drain()[0].error.details["timeout_type"] == "run"


def test_a_crash_uses_no_attempt_and_no_backoff_of_an_idempotent_action(make):
    lab = action(make, "idempotent: true, retry: {attempts: 2, delay: 5s}", ["crash", "Boom", "ok"])
    lab.crash()
    assert [run.status for run in lab.drain(10)] == ["completed"]
    assert ([call.attempt for call in lab.log], lab.keys("a")) == ([1, 1, 2], 1)
    assert lab.gaps("a")[0] < 1 + lab.reprieve


def test_the_third_crash_in_a_row_is_an_error(make):
    lab = action(make, "idempotent: true, retry: 9", "crash")
    for command in (lab.run, lab.drain, lab.drain):
        lab.crash(command)
    (run,) = lab.drain(10)
    assert (run.error.type, run.error.kind, len(lab.log)) == ("CrashError", "server", 3)


def test_a_heartbeat_outlives_a_crash(make):
    lab = action(make, "idempotent: true", [do(beat={"row": 7}, takes=1, crash=True), "ok"])
    lab.crash()
    lab.drain()
    assert lab.log[-1].last_heartbeat == {"row": 7}


@pytest.mark.parametrize("value", [object(), float("nan"), "x" * 2000], ids=["object", "nan", "large"])
def test_a_result_that_cannot_be_stored_is_in_doubt(make, value):
    lab = make("[{action: x:a, retry: 3}]", {"a": do(returns=value)}, {"limits": {"payload": "1KB"}})
    run = lab.run()
    assert run.error.type == ("PayloadTooLargeError" if isinstance(value, str) else "SerializationError")
    assert (lab.calls, run.error.retryable, run.incidents[0].in_doubt) == (["a"], False, ["a"])


def test_an_input_that_is_too_large_is_never_sent(make):
    lab = make("[{action: x:a, with: {a: '{{ input.s }}', b: '{{ input.s }}'}}]", {}, {"limits": {"payload": "1KB"}})
    error = lab.run(input={"s": "x" * 600}).error
    assert (error.type, error.details["limit"], error.outcome_unknown) == ("PayloadTooLargeError", 1000, False)
    assert lab.calls == []


def test_keys_differ_between_runs_steps_items_and_calls_of_a_handler(make):
    lab = make(
        """
      on_error: {steps: [x:h], then: resume}
      steps: [x:a, x:b, {for_each: [1, 2], steps: [x:c]}]""",
        {"a": "Boom", "b": "Boom"},
    )
    lab.run(), lab.run()
    assert len({call.key for call in lab.log}) == len(lab.log) == 12


def test_a_retried_call_goes_on_inside_the_child(make):
    lab = make("[{call: child, retry: 3}]", {"d": ["Boom", "Boom", "ok"]}, child="[x:c, x:d]")
    run = lab.run()
    assert (run.output, lab.calls, lab.keys("d"), lab.incidents()) == ("d", ["c", "d", "d", "d"], 1, [])


def test_a_retried_call_runs_again_what_the_child_undid(make):
    child = "{on_failure: rollback, steps: [{action: x:c, undo: [x:undo_c]}, x:d]}"
    lab = make("[{call: child, retry: 2}]", {"d": ["Boom", "ok"]}, child=child)
    assert (lab.run().status, lab.calls, lab.keys("c")) == ("completed", ["c", "d", "undo_c", "c", "d"], 2)


@pytest.mark.parametrize("does", [FATAL, UNKNOWN])
def test_a_call_is_not_retried_if_its_cause_must_not_be(make, does):
    lab = make("[{call: child, retry: 3}]", {"c": does}, child="[x:c]")
    error = lab.run().error
    assert (lab.calls, error.type, error.kind) == (["c"], "ChildWorkflowError", "child_workflow")
    assert (error.details["workflow"], error.cause.step, error.retryable) == ("child", "c", error.cause.retryable)


def test_a_call_that_times_out_stops_its_child(make):
    lab = make("[{call: child, timeout: 2s, on_error: resume}]", child="{steps: [{sleep: 9s}, x:c], finalize: [x:end]}")
    run = lab.run()
    assert (handled(run), run.errors[0].type, lab.calls) == ([("child", "resume")], "TimeoutError", ["end"])
    assert {run.status for run in lab.ask("runs")} == {"completed", "cancelled"}
