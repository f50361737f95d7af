import socket
from xml.etree.ElementTree import fromstring

import pytest

from mendflow.base.errors import Refused
from mendflow.testing import stage
from mendflow.testing.junit import junit
from mendflow.testing.running import run_tests
from mendflow.testing.trial import try_out

ORDERS = """
on_failure: rollback
steps:
  - action: shop:reserve
    undo: [{action: "shop:release", with: {hold: "{{ reserve.hold }}"}}]
  - id: charge
    action: http
    with: {method: POST, url: "https://pay.example.com", auth: {bearer: "{{ secrets.PAY }}"}, accept: [409]}
    retry: {attempts: 4, delay: 1d, backoff: 1, jitter: 0}
    on_error:
      - {errors: RateLimitError, then: break, redrive: {attempts: 2, delay: 1h}}
output: {paid: "{{ charge.status }}"}
"""


def only(folder):
    (result,) = run_tests(folder).tests
    return result


def passes(folder, test):
    result = only(folder.tests(test))
    assert result.passed, "\n".join(result.failure())
    return result


@pytest.fixture
def orders(folder):
    return folder.with_alert().workflow(ORDERS)


def test_three_days_of_backoff_pass_on_the_virtual_clock(orders):
    mocks = {"charge": [{"status": 503, "times": 3}, {"status": 201}]}
    result = passes(orders, {"mocks": mocks, "expect": {"output": {"paid": 201}, "calls": {"charge": 4}}})
    assert result.virtual_seconds == pytest.approx(3 * 86_400)


def test_a_failure_is_undone_and_starts_the_error_workflow(orders):
    passes(
        orders,
        """
        mocks:
          reserve: {output: {hold: H1}}
          charge: {error: {type: CardDeclined, message: no funds, retryable: false}}
        expect:
          error: {type: CardDeclined, step: charge}
          calls: [reserve, charge, release, alert.slack]
          with: {release: {hold: H1}, alert.slack: {text: no funds}, charge: {auth: {bearer: "***"}}}
          undone: [reserve]
          steps: {reserve: undone, charge: failed}
          handlers: [alert]
          incidents: [{kind: failed, state: open}]
        """,
    )


@pytest.mark.parametrize(("reply", "type"), [("timeout", "TimeoutError"), ("crash", "CrashError")])
def test_an_unknown_outcome_is_neither_retried_nor_undone(orders, reply, type):
    expect = {"error": type, "calls": {"charge": 1}, "undone": [], "incidents": [{"in_doubt": ["charge"]}]}
    passes(orders, {"mocks": {"charge": reply}, "expect": expect})


def test_an_automatic_redrive_runs(orders):
    mocks = {"charge": [{"status": 429, "times": 4}, "ok"]}
    expect = {"status": "warning", "calls": {"reserve": 1, "charge": 5}, "incidents": [{"state": "resolved"}]}
    passes(orders, {"mocks": mocks, "expect": expect | {"told": []}})


def test_an_accepted_status_is_no_error(orders):
    passes(orders, {"mocks": {"http": {"status": 409}}, "expect": {"output": {"paid": 409}}})


def test_children_throttles_messages_and_the_datastore_are_real(folder):
    folder.workflow({"triggers": [{"error": {"watch": "all", "throttle": "1h"}}], "steps": ["a:page"]}, "alert")
    folder.workflow(["a:send"], "child").workflow(
        """
        steps:
          - {id: stock, action: datastore, with: {action: get, table: stock, key: A7}}
          - {id: go, wait_for: go}
          - {for_each: [1, 2, 3, 4], steps: [{call: child, wait: false}]}
        output: ["{{ stock.data }}", "{{ go }}", "{{ now() }}"]
        """
    )
    passes(
        folder,
        """
        now: 2030-01-01T00:00Z
        datastore: {stock: {A7: 5}}
        messages: [{name: go, body: yes, after: 2d}]
        mocks: {child.send: [ok, DataError]}
        expect:
          output: [5, yes, "2030-01-03T00:00:00.000Z"]
          incidents: 3
          handlers: [alert, alert]
        """,
    )


def test_a_mock_can_name_one_item_of_a_loop(folder):
    folder.workflow([{"for_each": [1, 2, 3], "steps": [{"action": "a:send", "on_error": "ignore"}]}])
    mocks = {"send": {"output": "sent"}, "send[1]": "DataError"}
    passes(folder, {"mocks": mocks, "expect": {"output": ["sent", "sent"], "errors": [{"path": "send[1]"}]}})


def test_nothing_reaches_the_outside_or_the_store(folder, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        folder.write("mendflow.yaml", {"notifications": [{"events": ["JOB_FAILED"], "webhook": {"url": url}}]})
        folder.write("shop.py", "def touch():\n    open(__file__ + '.touched', 'w')")
        steps = [
            {"action": "http", "with": {"url": url, "body": "{{ secrets.REAL | upper }}"}},
            {"action": "shell", "with": {"command": ["touch", str(folder.path / "touched")]}},
            {"action": "shop:touch", "isolate": True},
            {"sleep": "1h"},
            {"fail": "no"},
        ]
        folder.workflow({"triggers": [{"schedule": {"every": "1m"}}], "steps": steps})
        monkeypatch.setenv("MENDFLOW_SECRET_REAL", "the-real-one")
        monkeypatch.setenv("MENDFLOW_STORE", str(folder.path / "store.db"))
        monkeypatch.setenv("MENDFLOW_TEMPORAL", url.removeprefix("http://"))
        expect = {"status": "failed", "told": ["webhook notification"], "calls": ["http", "shell", "touch"]}
        passes(folder, {"expect": expect | {"with": {"http": {"body": "STAND-IN-REAL"}}}})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    names = {path.name for path in folder.path.iterdir()} - {"__pycache__"}
    assert names == {"mendflow.yaml", "shop.py", "tests", "workflows"}


def test_a_failed_run_fails_a_test_that_expects_nothing(orders):
    result = only(orders.tests("mocks: {reserve: DataError, charge: ok}"))
    assert [each.diff for each in result.mismatches] == [['- "completed"', '+ "failed"']]
    assert result.notes[0] == "main failed at reserve: DataError: Simulated DataError"
    assert result.notes[-1] == "mocked, but never called: charge"


def test_true_is_not_one(folder):
    (mismatch,) = only(folder.workflow([{"set": {"a": 1}}]).tests("name: a\nexpect:\n  output: {a: true}")).mismatches
    assert (mismatch.key, mismatch.line) == ("output", 3)


def test_a_run_that_waits_for_ever_is_shown_as_waiting(folder):
    result = only(folder.workflow([{"id": "approval", "wait_for": "go"}]).tests("name: a"))
    assert result.run.status == "waiting"
    assert "approval is still waiting" in result.notes[0]


def test_work_without_end_is_given_up(folder, monkeypatch):
    monkeypatch.setattr(stage, "MOST_EVENTS", 50)
    folder.workflow([{"repeat": ["a:b"]}]).tests("name: a")
    assert only(folder).problems == ["it had not ended after 50 calls and runs"]
    folder.workflow([{"action": "a:b", "timeout": "none"}]).tests("mocks: {b: timeout}")
    assert only(folder).problems == ["it had not ended after 10 years"]


def test_parameters_are_held_to_the_real_function(folder):
    folder.write("shop.py", "def pay(amount: int):\n    raise SystemExit")
    folder.workflow([{"action": "shop:pay", "with": {"amount": "7"}}, "placeholder:sheets"])
    passes(folder, {"expect": {"error": "DataError"}})
    folder.workflow([{"action": "shop:pay", "with": {"amont": 7}, "continue_on_error": True}, "placeholder:sheets"])
    assert "did you mean 'amount'" in only(folder.tests("name: a")).problems[0]


def test_only_the_handler_that_took_the_error_counts_as_reached(folder):
    folder.workflow(
        """
        on_failure: rollback
        steps:
          - {action: "a:one", undo: ["a:back"]}
          - try:
              - action: a:two
                on_error:
                  - {when: input.never, then: resume}
                  - {errors: DataError, then: resume}
            catch: [{set: 1}]
        """
    )
    report = run_tests(folder.tests("mocks: {two: DataError}"))
    assert report.error_paths == 4
    assert [(each.kind, each.line) for each in report.unreached] == [("undo", 3), ("catch", 9), ("handler", 7)]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("name: a\nexpects: {}", 2, "did you mean `expect`"),
        ("name: a\nexpect:\n  status: complete", 3, "did you mean `completed`"),
        ("mocks:\n  reserve: ok\n  chrage: ok", 3, "did you mean `charge`"),
        ("mocks:\n  slack2: ok\n", 2, "is no action of `main`"),
        ("mocks:\n  reserve: {hold: H1}", 2, "a reply has no key `hold`"),
        ("mocks:\n  reserve: {output: 1, error: A}", 2, "not both"),
        ("mocks:\n  reserve: []", 2, "empty list"),
        ("mocks: {nope: ok}\ntests:\n- name: a\n- name: b", 1, "`nope` is no action"),
        ("tests:\n- name: a\n- workflow: mian", 3, "did you mean `main`"),
        ("- expect:\n    calls: {reserv: 0}", 2, "did you mean `reserve`"),
        ("expect:\n  steps: {chareg: not-reached}", 2, "did you mean `charge`"),
        ("now: tomorrow", 1, "not a time"),
        ("name: a\n\tinput: 1", 2, "tabs"),
        ("", 1, "is empty"),
    ],
)
def test_a_mistake_in_a_test_file_is_named_with_its_line(orders, text, line, words):
    with pytest.raises(Refused) as refusal:
        run_tests(orders.tests(text))
    (error,) = refusal.value.errors
    assert (error.file, error.line) == ("tests/main.yaml", line)
    assert words in error.message


def test_junit_xml_stays_well_formed_whatever_a_name_holds(orders):
    tests = [{"name": "<a> \x1b"}, {"expect": {"output": 1}}]
    root = fromstring(junit(run_tests(orders.tests(tests))))
    assert (root.get("tests"), root.get("failures")) == ("2", "1")
    assert root.find(".//testcase").get("name") == "<a> \\x1b"
    assert '+ {"paid": 200}' in root.find(".//failure").text


def test_a_trial_run_makes_up_data_and_takes_a_simulated_error(orders):
    run = try_out(orders, "main", fail="charge=CommandError")
    assert (run.status, run.error.type, run.handlers[0].status) == ("failed", "CommandError", "completed")
    assert run.steps[0].status == "undone"
    with pytest.raises(Refused, match="did you mean `charge`"):
        try_out(orders, "main", fail="chrage")


def test_a_name_that_is_a_steps_id_does_not_also_mean_its_action(folder):
    folder.with_alert().workflow([{"action": "slack", "with": {"webhook": "a", "text": "b"}}])
    passes(folder, {"mocks": {"slack": "DataError"}, "expect": {"error": "DataError", "told": ["alert"]}})


def test_a_confidential_workflow_can_be_tested_and_its_handler_still_sees_nothing(folder):
    folder.with_alert().workflow({"confidential": True, "steps": ["a:b"]})
    passes(folder, {"mocks": {"b": {"output": "private"}}, "expect": {"output": "private"}})
    result = passes(folder, {"mocks": {"b": {"error": {"type": "A", "message": "private"}}}, "expect": {"error": "A"}})
    assert "private" not in str(result.run.handlers[0].input)
