import itertools

import pytest
from definition.support import project
from jsonschema import Draft202012Validator

from mendflow.definition.schema import json_schema
from mendflow.explain import explain
from mendflow.explain.loading import load
from mendflow.explain.mermaid import diagram
from mendflow.testing.drill import drill
from mendflow.testing.expectations import undone
from mendflow.testing.reading import case_of
from mendflow.testing.running import run_tests
from mendflow.testing.stage import Stage

POST = {"id": "charge", "action": "http", "with": {"method": "POST", "url": "https://example.com"}}
RESERVE = {"action": "a:reserve", "idempotent": True, "retry": 2, "undo": ["a:release"]}
UNKNOWN = {"timeout": "timeout", "crash": "crash", "5xx": {"status": 500}}
FORMS = {"list": ["a:find"], "map": {"steps": ["a:find"], "after": "1m"}}


def ordering(charge, *later):
    return {"on_failure": "rollback", "steps": [RESERVE, charge, *later]}


def paths(explanation, id):
    step = next(step for step in explanation.steps if step.id == id)
    return {error: path for path in step.paths for error in path.errors}


def play(made, **mocks):
    return Stage(load(made)).play(case_of(made, {"workflow": "main", "mocks": mocks}))


@pytest.mark.parametrize(("form", "idempotent"), list(itertools.product(FORMS, [False, True])))
def test_each_answer_of_verify_goes_where_explain_says(form, idempotent):
    made = project(ordering(POST | {"retry": 2, "idempotent": idempotent, "undo": ["a:refund"], "verify": FORMS[form]}))
    explained = paths(explain(made, "main"), "charge")
    for kind, mock in UNKNOWN.items():
        (found, plain), (unsure,) = explained[kind].takers, explained[f"unverified {kind}"].takers
        assert (found.by, found.runs, plain.undoes, unsure.in_doubt) == ("verify", ["find"], ["reserve"], True)
        assert play(made, charge=mock, find={"output": 1}).run.status == found.status
        for find, path in (("ok", explained[kind]), ("DataError", explained[f"unverified {kind}"])):
            played, taker = play(made, charge=mock, find=find), path.takers[-1]
            assert [call.name for call in played.calls].count("charge") == path.attempts
            assert (played.run.status, undone(played)) == (taker.status, taker.undoes)
            assert bool(played.incidents[0].in_doubt) == taker.in_doubt


def test_the_schema_has_both_forms():
    schema = Draft202012Validator(json_schema())
    written = (*FORMS.values(), {"after": "1m"}, {"steps": ["a:find"], "aftr": 1}, [{"sett": 1}])
    assert [schema.is_valid({"steps": [POST | {"verify": each}]}) for each in written] == [True] * 2 + [False] * 3


def test_explain_has_the_steps_and_the_time_of_a_verify():
    explanation = explain(
        project([POST | {"verify": {"after": 5, "steps": [{"action": "a:find", "timeout": 7}]}}]), "main"
    )
    charge, find = explanation.steps
    assert (charge.longest, find.role, find.parent, find.idempotent) == (72, "verify", "charge", True)
    assert [(each.by, each.directive) for each in find.paths[0].takers] == [("verify", "escape")]
    assert "verify of charge runs find" in diagram(explanation)


def test_without_verify_a_5xx_to_a_post_is_explained_as_a_doubt():
    step = POST | {"retry": {"attempts": 3, "errors": ["ServiceError", "ConnectionError"]}}
    explained = paths(explain(project([step]), "main"), "charge")
    seen = [(explained[kind].attempts, explained[kind].takers[0].in_doubt) for kind in explained]
    assert dict(zip(explained, seen, strict=True)).items() >= {
        ("transient", (3, False)),
        ("5xx", (1, True)),
        ("ServiceError", (1, True)),
    }


@pytest.mark.parametrize(
    ("mock", "calls", "in_doubt"),
    [
        *(({"status": status}, 1, ["charge"]) for status in (500, 502, 504, 520, 524)),
        *(({"status": status}, 3, []) for status in (429, 501, 503, 521)),
        ("ConnectionError", 3, []),
        ("ConnectionResetError", 1, ["charge"]),
        ("ReadTimeout", 1, ["charge"]),
        ({"error": {"type": "BankError", "outcome_unknown": True}}, 1, ["charge"]),
    ],
)
def test_a_mock_leaves_a_doubt_where_the_real_failure_would(folder, mock, calls, in_doubt):
    expect = {"status": "failed", "calls": {"charge": calls}}
    wrong = [] if in_doubt else ["charge"]
    folder.workflow([POST | {"retry": 3}])
    folder.tests([{"mocks": {"charge": mock}, "expect": expect | {"in_doubt": each}} for each in (in_doubt, wrong)])
    assert [[each.key for each in test.mismatches] for test in run_tests(folder).tests] == [[], ["in_doubt"]]


@pytest.mark.parametrize(("accept", "status"), [([], "failed"), ([409], "completed")])
def test_a_mocked_409_after_an_unknown_outcome_is_retried_and_accepted_only_at_last(accept, status):
    made = project([POST | {"with": POST["with"] | {"accept": accept}, "idempotent": True, "retry": 4}])
    played = play(made, charge=["timeout", {"status": 409}])
    assert (len(played.calls), played.run.status) == (4, status)
    assert len(play(made, charge={"status": 409}).calls) == 1


def test_coverage_counts_a_verify(folder):
    folder.workflow([POST | {"verify": ["a:find"]}]).tests({"name": "smooth"})
    assert [(address.kind, address.what) for address in run_tests(folder).unreached] == [("verify", "verify of charge")]
    report = run_tests(folder.tests({"mocks": {"charge": "crash", "find": {"output": 1}}}))
    assert (report.passed, report.error_paths, report.unreached) == (1, 1, [])


@pytest.mark.parametrize(("form", "idempotent"), [("list", False), ("map", True)])
def test_a_drill_tries_both_answers(folder, form, idempotent):
    charge = POST | {"idempotent": idempotent, "undo": ["a:refund"], "verify": FORMS[form]}
    result = drill(folder.with_alert().workflow(ordering(charge, {"set": "{{ charge.body.id }}"})), "main")
    rows = {(row.step, row.fault): row.outcome for row in result.rows}
    for kind in ("timeout", "5xx"):
        applied, not_applied = rows["charge", f"{kind}:applied"], rows["charge", f"{kind}:not-applied"]
        assert (applied.status, applied.handled_by) == ("completed", ["verify"])
        assert (not_applied.status, not_applied.undone, not_applied.in_doubt) == ("failed", ["reserve"], [])
    assert rows["find", "permanent"].in_doubt == ["charge"]
    assert [each.kind for each in result.findings] == ["last-resort"]


def test_a_drill_gets_through_the_automatic_redrive_of_a_verified_step(folder):
    charge = POST | {"verify": ["a:find"], "on_error": {"then": "break", "redrive": 1}}
    result = drill(folder.with_alert().workflow([charge]), "main")
    outcome = next(row.outcome for row in result.rows if row.fault == "5xx:not-applied")
    assert "healed by a redrive" in outcome.handled_by


def test_a_drill_cautions_where_a_doubt_needs_a_person(folder):
    result = drill(folder.with_alert().workflow([POST]), "main")
    (caution,) = [each for each in result.findings if each.kind == "in-doubt"]
    assert (caution.step, caution.serious, "`verify`" in caution.remedy) == ("charge", False, True)
    assert caution.faults == ["charge timeout", "charge crash", "charge 5xx"]


@pytest.mark.parametrize(("found", "broken"), [("{{ find.chrage }}", "found"), ("{{ find.charge }}", "later")])
def test_a_drill_finds_a_verify_that_breaks_or_gives_the_wrong_shape(folder, found, broken):
    verify = ["a:find", {"id": "found", "set": found}]
    folder.with_alert().workflow([POST | {"verify": verify}, {"id": "later", "set": "{{ charge.body.id }}"}])
    folder.tests({"mocks": {"charge": {"status": 201, "body": {"id": 1}}, "find": {"output": {"charge": {"id": 1}}}}})
    assert [each.step for each in drill(folder, "main").findings if each.serious] == [broken]
