"""What the editor says of a saved, a simulated and a drilled text is true."""

from textwrap import dedent

import pytest

PROJECT = "/api/v1/projects/shop"
PAY = f"{PROJECT}/workflows/pay"
FORKED = dedent("""\
    steps:
      - {exit: workflow, when: input.skip}
      - id: sort
        router:
          - {when: input.kind == 'a', steps: [{id: first, action: log, with: {message: a}}]}
          - {when: input.kind == 'b', steps: [{id: second, action: log, with: {message: b}}]}
          - fallback: true
            steps:
              - id: large
                if: input.total > 5
                then: []
                else: [{id: third, when: input.sure, action: log, with: {message: c}}]
        on_error: {errors: [PaymentError], then: commit, steps: [{id: told, action: log, with: {message: d}}]}
""")
ERRORS = """
    import mendflow

    class PaymentError(ValueError): ...
    class CardDeclined(PaymentError): ...
    class Receipt: ...

    def check():
        raise mendflow.StepError("No", type="Fraud")
"""
UNDONE = dedent("""\
    steps:
      - action: shop:charge
        with: {amount: "{{ input.amount }}"}
        undo: [{id: refund, action: log, with: {message: "{{ charge.charged }}"}}]
      - {id: ship, action: log, with: {message: shipped}}
""")


async def ask(site, path, **body):
    answer = await site.post(f"{PAY}/draft/{path}", json=body)
    assert answer.status == 200, answer.body
    return answer.json


async def test_a_simulated_error_is_steered_to_or_said_not_to_be_reached(site):
    data = {"skip": False, "kind": "a", "total": 9, "sure": False}
    reached = await ask(site, "trial", text=FORKED, fail="first", input=data)
    assert (reached["error"]["path"], reached["steered"]) == ("first", [])
    steered = await ask(site, "trial", text=FORKED, fail="third", input=data)
    assert steered["error"]["path"] == "third"
    assert steered["steered"] == [
        "`when` of route 1 of sort was taken to be false",
        "the condition of large was taken to be false",
        "`when` of third was taken to be true",
    ]
    for step in ("first", "second", "third"):  # made-up data takes the `exit`
        assert (await ask(site, "trial", text=FORKED, fail=step))["error"]["path"] == step
    missed = await ask(site, "trial", text=FORKED, fail="told", input=data)
    assert (missed["status"], missed["not_reached"], missed["steered"]) == ("completed", "told", [])


async def test_the_projects_own_error_types_are_offered_and_match_their_bases(serve):
    site = await serve({"errors.py": ERRORS, "workflows/stop.yaml": "steps: [{fail: {type: Stopped}}]"})
    offered = (await site.get(f"{PROJECT}/palette")).json["error_types"]
    assert offered[:5] == ["CardDeclined", "Fraud", "PaymentError", "Stopped", "ValueError"]
    assert "Receipt" not in offered
    assert (await site.post(f"{PAY}/draft", json={"text": FORKED})).json["error_types"] == ["PaymentError"]
    run = await ask(site, "trial", text=FORKED, fail="first=CardDeclined")
    assert [(each["type"], each["directive"]) for each in run["errors"]] == [("CardDeclined", "commit")]


FINAL = """
    from mendflow import StepError

    class Refusal(StepError):
        def __init__(self):
            super().__init__("no", retryable=False)
    class Blocked(Refusal): ...
    class Expired(StepError): ...

    def pay(card=None):
        raise StepError("no", type="Declined", retryable=False)
        raise Expired("no", retryable=False)
        raise Blocked()
        raise StepError("no", type="Busy", retryable=False)
        raise StepError("no", type="Busy")
"""


async def test_an_error_that_the_python_says_is_not_retryable_is_tried_once(serve):
    handler = "{errors: [Declined, Expired, Blocked, Busy], then: stop}"
    text = f"steps: [{{action: 'bank:pay', retry: {{attempts: 3, delay: 1ms}}, on_error: {handler}}}]"
    site = await serve({"bank.py": FINAL, "workflows/pay.yaml": text})
    for type, attempts in {"Declined": 1, "Expired": 1, "Blocked": 1, "Busy": 3}.items():
        assert (await ask(site, "trial", text=text, fail=f"pay={type}"))["error"]["attempts"] == attempts
    real = await site.post(f"{PAY}/runs?wait=true&dev=true&fail=pay%3DDeclined", json={})
    assert real.json["error"]["attempts"] == 1
    fates = (await site.post(f"{PAY}/draft", json={"text": text})).json["fates"]["pay"]
    assert {"Declined", "Busy\xa0(3\xa0tries)"} <= {error for fate in fates for error in fate["errors"]}


@pytest.mark.parametrize("on_failure", ["rollback", "stop"])
async def test_a_drill_starts_from_real_runs_and_finds_an_undo_that_reads_a_wrong_field(site, on_failure):
    right = f"on_failure: {on_failure}\n{UNDONE}"
    wrong = right.replace("charge.charged", "charge.receipt")

    def broken(drill):
        return [each["step"] for each in drill["findings"] if each["kind"] == "broken-handler"]

    guessed = await ask(site, "drill", text=wrong)
    assert (broken(guessed), guessed["assumed"]["charge"]) == ([], {"receipt": "sample"})
    run = await site.client.run("pay", {"amount": 5})
    known = await ask(site, "drill", text=wrong)
    assert (broken(known), known["based_on"], known["assumed"]) == (["refund"], [f"run {run.id}"], {})
    assert broken(await ask(site, "drill", text=right)) == []
    other = await ask(site, "drill", text=wrong.replace("action: shop:charge", "id: charge\n    action: other:pay"))
    assert (broken(other), [*other["assumed"]]) == ([], ["charge"])  # the run shows nothing of that action


@pytest.mark.parametrize(
    ("broken", "is_live"),
    [("mendflow.yaml", False), ("workflows/echo.yaml", False), ("workflows/approve.yaml", True)],
)
async def test_a_saved_text_is_live_or_the_reply_says_why_not(site, broken, is_live):
    good = (site.folder / broken).read_text()
    site.write({broken: good + "nonsense: 1\n"})
    text, version = "steps: [{call: echo}]\noutput: new\n", (await site.get(f"{PAY}/text")).json["version"]
    saved = (await site.ask("PUT", f"{PAY}/text", json={"text": text, "version": version})).json
    assert (broken in [each["file"] for each in saved["held_up"]]) is not is_live
    assert (await site.get(f"{PAY}/draft")).json["held_up"] == saved["held_up"]
    assert (site.server.projects.home.catalog.known("pay").output is not None) is is_live
    if is_live:
        assert (await ask(site, "trial", text=text))["output"] == "new"
    site.write({broken: good})
    await site.post(f"{PROJECT}/reload")
    assert (await site.get(f"{PAY}/draft")).json["held_up"] == []
    assert (await site.client.run("pay", {})).output == "new"
