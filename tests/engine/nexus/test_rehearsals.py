"""`check`, `explain`, `test` and `drill` on a step that retries without limit."""

import json

import pytest

from mendflow.definition.project import load_texts
from mendflow.explain import explain
from mendflow.explain.mermaid import diagram
from mendflow.testing.drill import drill
from mendflow.testing.running import run_tests

WORKFLOW = """
steps:
  - id: charge
    action: nexus
    with: {endpoint: "https://pay.example.com/nexus", service: pay, operation: charge}
    on_error: {errors: [NexusOperationError], then: resume, output: declined}
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "tests").mkdir()
    (tmp_path / "workflows/main.yaml").write_text(WORKFLOW)
    return tmp_path


@pytest.mark.parametrize("trigger", ["{operation: a/b}", "{operation: a, auth: {hmac: {style: github, secret: K}}}"])
def test_check_refuses_a_trigger_that_could_not_be_called(trigger):
    assert load_texts({"workflows/a.yaml": f"triggers: [nexus: {trigger}]\nsteps: [{{set: 1}}]"}, "shop").errors


def test_explain_gives_no_longest_time_and_knows_the_errors_type(project):
    explanation = explain(project, "main")
    (step,) = explanation.steps
    takers = {error: path.takers[-1].directive for path in step.paths for error in path.errors}
    assert (step.longest, takers["permanent"], takers["crash"]) == (None, "resume", "stop")
    assert "9,223" not in diagram(explanation)


def test_a_test_of_an_endless_outage_ends_and_says_why(project):
    tests = [
        {"name": "blip", "mocks": {"charge": [{"error": "ConnectionError"}] * 7 + [{"output": 1}]}},
        {"name": "declined", "mocks": {"charge": {"error": "DataError"}}, "expect": {"output": "declined"}},
        {"name": "outage", "mocks": {"charge": {"error": "ConnectionError"}}},
    ]
    (project / "tests/main.yaml").write_text(json.dumps([{"expect": {"output": 1}} | each for each in tests]))
    blip, declined, outage = run_tests(project).tests
    assert (blip.passed, declined.passed, outage.passed) == (True, True, False)
    assert "timeout.total" in str(outage.to_json())


def test_a_drill_sees_an_outage_through(project):
    statuses = {row.fault: row.outcome.status for row in drill(project, "main").rows}
    assert set(statuses.values()) == {"completed"}
    assert {"transient", "outage", "permanent", "timeout", "crash"} <= statuses.keys()
