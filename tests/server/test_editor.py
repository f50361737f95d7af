import asyncio
import threading
from textwrap import dedent

import pytest

from mendflow.server import editing
from mendflow.server.editor.changes import NEW_STEPS

DRAFT = "/api/v1/projects/shop/workflows/pay/draft"
ROUTED = dedent("""\
    steps:
      - {action: "shop:charge", with: {amount: 1}}
      - for_each: "{{ input.lines }}"
        as: line
        steps:
          - {id: inner, action: log, with: {message: hi}}
      - id: split
        router:
          - steps:
              - {id: ship, action: http, with: {url: "https://example.com"}}
        on_error:
          - {errors: [DataError], then: commit, steps: [{id: note, set: 1}]}
""")


async def ask(site, path="", **body):
    answer = await site.post(DRAFT + path, json=body)
    assert answer.status == 200, answer.body
    return answer.json


async def pills(site, text, *at):
    groups = (await ask(site, "/pills", text=text, at=at))["groups"]
    return {pill["written"] for group in groups for pill in group["pills"]}


async def test_a_text_with_errors_is_still_drawn_with_each_finding_on_its_step(site):
    sketch = await ask(site, text=ROUTED.replace("message: hi", "mesage: hi").replace("as: line", "az: line"))
    assert [step["id"] for step in sketch["diagram"]["steps"]] == ["charge", "for_each_1", "split"]
    places = {(each["line"], *each["pointer"]) for each in sketch["findings"] if each["is_error"]}
    assert places == {(4, "steps", 1), (6, "steps", 1, "steps", 0)}
    assert {"pointer": ["steps", 2], "first": 7, "last": 12} in sketch["parts"]


@pytest.mark.parametrize("text", ["steps: [", "- a list", "", "steps: 5", "steps: [5, {}]\non_error: 7\ntriggers: [1]"])
async def test_a_text_that_makes_no_sense_gives_findings(site, text):
    assert (await ask(site, text=text))["findings"]
    assert (await ask(site, "/pills", text=text, at=["steps", 9, "set"]))["groups"] == []


async def test_a_step_keeps_its_kind_while_its_value_is_half_typed(site):
    steps = (await ask(site, text="steps: [{sleep: 5 minu}, {call: ''}, {action: 'shop:'}]"))["diagram"]["steps"]
    assert [step["kind"] for step in steps] == ["sleep", "call", "action"]


async def test_a_step_names_who_takes_each_of_its_errors(site):
    fates = (await ask(site, text=ROUTED))["fates"]["ship"]
    takers = {error: fate["takers"][0] for fate in fates for error in fate["errors"]}
    assert takers["permanent"]["pointer"] == ["steps", 2, "on_error", 0]
    assert (takers["transient"]["pointer"], takers["transient"]["told"]) == (None, [])


async def test_every_kind_of_step_can_be_added(site):
    text = "steps: []\n"
    for kind in NEW_STEPS:
        sketch = await ask(site, text=text, change={"op": "add_step", "into": ["steps"], "kind": "flow", "name": kind})
        text = sketch["text"]
    assert [step["kind"] for step in sketch["diagram"]["steps"]] == list(NEW_STEPS)
    assert {each["pointer"][1] for each in sketch["findings"] if each["is_error"]} == {list(NEW_STEPS).index("call")}


async def test_pills_are_the_names_in_scope_with_the_fields_of_a_recent_run(site):
    await site.post(
        "/api/v1/projects/shop/workflows/pay/runs?wait=true", json={"amount": 5, "lines": [{"unit price": 2}]}
    )
    in_loop = await pills(site, ROUTED, "steps", 1, "steps", 0, "with", "message")
    assert {"{{ charge.charged }}", "{{ input.amount }}", '{{ line["unit price"] }}', "{{ index }}"} <= in_loop
    assert not {"{{ ship }}", "{{ inner }}", "{{ error }}"} & in_loop
    in_filter = await pills(site, ROUTED, "steps", 2, "on_error", 0, "when")
    assert {"error.type", "ship.status"} <= in_filter
    assert not {"item", "inner"} & in_filter
    assert await pills(site, ROUTED, "steps", 0, "name") == set()


@pytest.mark.parametrize(("verify", "inside"), [("[{set: 1}]", ()), ("{after: 1m, steps: [{set: 1}]}", ("steps",))])
async def test_a_verify_has_a_lane_fates_and_pills_in_both_its_forms(site, verify, inside):
    text = f"steps:\n- {{id: first, set: 1}}\n- {{id: note, action: log, with: {{message: hi}}, verify: {verify}}}\n"
    sketch, at = await ask(site, text=text), ["steps", 1, "verify"]
    (lane,) = sketch["diagram"]["steps"][1]["asides"]
    assert (lane["role"], lane["pointer"], lane["steps_pointer"]) == ("verify", at, [*at, *inside])
    assert at in [fate["takers"][0]["pointer"] for fate in sketch["fates"]["note"]]
    offered = await pills(site, text, *at, *inside, 0, "set")
    assert {"{{ error.idempotency_key }}", "{{ first }}"} <= offered
    assert "{{ note }}" not in offered


@pytest.mark.parametrize(
    "verify", ["[]", "{}", "5", "{steps: []}", "{after: soon, steps: [log]}", "{steps: 5}", "[http]"]
)
async def test_a_half_written_verify_gives_findings(site, verify):
    assert (await ask(site, text=f"steps: [{{action: log, with: {{message: hi}}, verify: {verify}}}]"))["findings"]


async def test_an_error_workflow_has_a_pill_for_every_field_that_it_really_gets(serve):
    site = await serve({"mendflow.yaml": "name: shop\nerror_workflow: alert\n"})
    text = "triggers: [{id: failure, error: {}}]\nsteps: [{set: 1}]\n"
    offered = await pills(site, text, "steps", 0, "set")
    run = (await ask(site, "/trial", text=ROUTED, fail="charge"))["handlers"][0]
    assert {f"{{{{ failure.{key} }}}}" for key in run["input"]} <= offered
    assert {f"{{{{ failure.incident.{key} }}}}" for key in run["input"]["incident"]} <= offered


async def test_a_draft_is_tried_and_drilled_without_being_saved_or_run(site):
    before = (site.folder / "workflows/pay.yaml").read_text()
    run = await ask(site, "/trial", text=ROUTED, fail="ship=DataError")
    assert (run["status"], [error["directive"] for error in run["errors"]]) == ("completed", ["commit"])
    assert {row["step"] for row in (await ask(site, "/drill", text=ROUTED))["rows"]} >= {"charge", "ship"}
    assert (site.folder / "workflows/pay.yaml").read_text() == before
    assert (await site.get("/api/v1/runs")).json["items"] == []


async def test_a_viewer_sees_no_secret_and_imports_no_module(serve, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_KEY", "hunter2hunter2")
    text = "steps:\n  - {set: hunter2hunter2, when: input.a, on_error: {when: error.type == 'hunter2hunter2'}}\n"
    script = "open(__file__ + '.ran', 'w').close()\ndef go():\n    'Goes.'\n"
    site = await serve({"workflows/pay.yaml": text, "script.py": script})
    viewer = await site.token_of("viewer")
    opened = await site.get(DRAFT, token=viewer)
    assert opened.status == 200
    assert b"hunter2" not in opened.body
    offered = (await site.get("/api/v1/projects/shop/palette", token=viewer)).json["functions"]
    assert {"name": "script:go", "description": "Goes."} in offered
    assert (await site.get("/api/v1/projects/shop/actions/script:go/schema", token=viewer)).status == 404
    assert not (site.folder / "script.py.ran").exists()
    assert (await site.get("/api/v1/projects/shop/actions/shop:charge/schema")).json["required"] == ["amount"]


async def test_a_step_with_no_limit_on_its_attempts_is_drawn_without_a_number(site):
    text = "steps: [{action: nexus}, {action: log, retry: 3}]"
    assert [step["attempts"] for step in (await ask(site, text=text))["diagram"]["steps"]] == [None, 3]


async def test_the_server_goes_on_while_a_text_is_checked(site, monkeypatch):
    loop, loading, went_on = asyncio.get_running_loop(), editing.Loading, threading.Event()

    def slow(*arguments, **more):
        loop.call_soon_threadsafe(went_on.set)
        assert went_on.wait(5)
        return loading(*arguments, **more)

    monkeypatch.setattr(editing, "Loading", slow)
    findings = (await ask(site, text="steps: [{action: 'shop:charge', with: {amuont: 1}}]"))["findings"]
    assert any("amuont" in each["message"] for each in findings)
