"""Answers for several actions at once, revisions, and finding an incident from each of its runs."""

import pytest

from mendflow import Refused
from mendflow.api.requests import Answer

FILES = {
    "bank.py": """
        import mendflow

        def pay(who, pin=None):
            raise mendflow.StepError("lost", outcome_unknown=True)
    """,
    "workflows/three.yaml": """
        on_failure: stop
        steps:
          - parallel:
              - {id: a, action: "bank:pay", with: {who: ann, pin: "{{ secrets.PIN }}"}, undo: [{set: "{{ a.id }}"}]}
              - {id: b, action: "bank:pay", with: {who: bob}}
              - {id: c, call: one}
        output: ["{{ b.id }}", "{{ c }}"]
    """,
    "workflows/one.yaml": 'steps: [{id: inner, action: "bank:pay", with: {who: cy}}]',
    "workflows/items.yaml": """
        steps: [{id: loop, for_each: [1, 2], steps: [{call: broken, on_error: break}]}]
    """,
    "workflows/hidden.yaml": "{confidential: true, steps: [{call: one}, {wait_for: go}]}",
    "workflows/broken.yaml": "steps: [{fail: It is broken}]",
}


@pytest.fixture
async def site(serve, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_PIN", "a-long-secret")
    return await serve(FILES)


async def test_each_action_in_doubt_is_described_and_all_are_answered_in_one_request(site):
    client = site.client
    (incident,) = (await client.run("three")).incidents
    await client.settle(incident.id, "a", assume="applied", output={"id": "a-long-secret"})
    details = (await site.get(f"/api/v1/incidents/{incident.id}/details")).json
    asked = {each["path"]: each for each in details["questions"]}
    assert details["scope"] is None
    assert {
        path: (each["parameters"]["who"], each["read_in_redrive"], each["read_in_rollback"])
        for path, each in asked.items()
    } == {
        "a": ("ann", None, "its undo"),
        "b": ("bob", "the workflow's `output`", None),
        "inner": ("cy", "its caller", None),
    }
    assert (asked["a"]["output"], "output" in asked["b"], "a-long-secret" in str(details)) == (
        {"id": "***"},
        False,
        False,
    )

    for answers, reason in [
        ([Answer("b", "applied", {"id": 2}), Answer("nope", "applied")], "nope is not in doubt"),
        ([Answer("b", "applied"), Answer("b", "not-applied")], "two answers"),
        ([Answer("b", "not-applied", 1)], "no output"),
        ([Answer("b", "applied", {"id": 2})], "Nobody knows whether inner"),
    ]:
        with pytest.raises(Refused, match=reason):
            await client.redrive(incident.id, answers=answers)
    assert sorted((await client.incident(incident.id)).in_doubt) == ["b", "inner"]
    run = await client.redrive(incident.id, answers=[Answer("b", "applied", {"id": 2}), Answer("inner", "applied", 3)])
    assert (run.status, run.output) == ("completed", [2, 3])


async def test_every_act_on_an_earlier_revision_is_refused(site):
    client = site.client
    (seen,) = (await client.run("one")).incidents
    now = await client.settle(seen.id, "inner", assume="not-applied", revision=seen.revision)
    for act in (client.preview, client.redrive, client.rollback, client.dismiss):
        with pytest.raises(Refused, match="has changed since"):
            await act(seen.id, revision=seen.revision)
    with pytest.raises(Refused, match="has changed since"):
        await client.settle(seen.id, "inner", assume="applied", revision=seen.revision)
    assert (await client.rollback(seen.id, revision=now.revision)).resolution == "rolled_back"


async def test_an_incident_is_found_from_each_of_its_runs_and_from_no_other(site):
    async def related(run):
        return [each["id"] for each in (await site.get(f"/api/v1/runs/{run}/related-incidents")).json["items"]]

    first = await site.client.run("items")
    one, two = (each.id for each in first.incidents)
    assert (await site.get(f"/api/v1/incidents/{two}/details")).json["scope"] == "item [1] of loop"
    second, third = [await site.client.redrive(two) for _ in range(2)]
    children = [step.child for run in (first, second, third) for step in run.steps if step.child]
    assert [await related(run.id) for run in (first, second, third)] == [[two], [two], []]
    assert [await related(child) for child in children] == [[one], [two], [two], [two]]


async def test_a_confidential_run_shows_no_parameters_and_no_message_and_its_child_finds_its_incident(site):
    client = site.client
    failed = await client.run("hidden")
    (incident,) = failed.incidents
    (question,) = (await site.get(f"/api/v1/incidents/{incident.id}/details")).json["questions"]
    assert (question["path"], question["parameters"]) == ("inner", None)
    related = (await site.get(f"/api/v1/runs/{failed.steps[0].child}/related-incidents")).json["items"]
    assert [each["id"] for each in related] == [incident.id]
    run = await client.redrive(incident.id, wait=False, answers=[Answer("inner", "applied", "private")])
    await client.signal(run.id, "stray", "private")
    shown = await client.show(run.id)
    assert (shown.unread_count, "private" in str([shown, await client.audit()])) == (1, False)
