"""The run page says how things stand: doubts, parked work, waits and messages."""

import pytest
from console.shop import FILES, choose, effects, expect_status, press
from console.support import PHONE, violations
from playwright.sync_api import expect

WORKFLOWS = {
    "three": """
        on_failure: stop
        steps:
          - parallel:
              - {id: card, action: "steps:charge", with: {order: "doubt card"}}
              - {id: gift, action: "steps:charge", with: {order: "doubt gift"}}
              - {id: points, action: "slow:once", with: {order: "{{ input.id }}"}}
        output: "{{ card.id }}"
    """,
    "items": """
        on_failure: stop
        steps:
          - id: loop
            for_each: [fine, a, b]
            steps:
              - id: pack
                action: steps:note
                with: {what: "pack {{ item }}", order: items}
                undo: [{id: unpack, action: "steps:note", with: {what: "unpack {{ item }}", order: items}}]
              - {id: send, action: "slow:send", with: {item: "{{ item }}"}, on_error: break}
    """,
    "asks": """
        labels: {order: "{{ input.id }}"}
        concurrency: {key: "{{ input.id }}", limit: 5}
        steps: [{wait_for: "approve {{ input.id }}"}, {id: later, when: "false", wait_for: deliver}]
    """,
    "tidy": """
        steps: [{sleep: 1h}]
        finalize: [{action: "slow:hold"}]
    """,
    "bursts": """
        debounce: {key: "{{ input.id }}", period: 1h}
        steps: [{set: 1}]
    """,
    "brittle": "{pause_after_failures: 1, steps: [{fail: It broke}]}",
}
SLOW = """
    import asyncio
    from pathlib import Path

    import mendflow

    HERE = Path(__file__).parent

    def once(order):
        if not (tried := HERE / f"tried {order}").exists():
            tried.touch()
            raise mendflow.StepError("No reply", outcome_unknown=True)

    def send(item):
        if item != "fine" and not (HERE / f"mended {item}").exists():
            raise ValueError(f"No address for {item}")

    async def hold():
        await asyncio.Event().wait()
"""
BODY = """
    import mendflow

    @mendflow.step
    def book():
        raise ValueError("No seat")

    @mendflow.step
    def apologise(): ...

    @mendflow.workflow
    async def trip():
        try:
            await book()
        except Exception:
            await apologise()
            raise
"""


@pytest.fixture(scope="module")
def site(serve):
    workflows = {f"workflows/{id}.yaml": text for id, text in WORKFLOWS.items()}
    return serve(FILES | workflows | {"slow.py": SLOW, "workflows/trip.py": BODY})


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_three_actions_in_doubt_get_a_row_and_an_answer_each(site, browser):
    run = site.run("three", {"id": "T1"})
    keys = {each["path"]: each["idempotency_key"] for each in run["incidents"][0]["doubts"]}
    page = browser.open(site, f"/runs/{run['id']}", role="operator", viewport=PHONE)
    press(page, "Settle…")
    rows = {path: page.get_by_role("listitem", name=path) for path in ("card", "gift", "points")}
    for path, row in rows.items():
        expect(row).to_contain_text(keys[path])
        expect(row.locator(":checked")).to_have_count(0)
    expect(rows["gift"].get_by_role("group", name="Parameters of gift")).to_contain_text("doubt gift")
    rows["gift"].get_by_label("It happened").check()
    expect(rows["gift"]).to_contain_text("Not needed")
    press(page, "Only store the answers")
    expect(region(page, "Incident")).to_contain_text("a person says that it happened")

    press(page, "Settle…")
    expect(rows["gift"].get_by_label("It happened")).to_be_checked()
    rows["points"].get_by_label("It did not happen").check()
    rows["card"].get_by_label("It happened").check()
    expect(rows["card"]).to_contain_text("Needed, because the workflow's `output` reads it")
    expect(page.get_by_label("Output of card")).to_have_value("")
    expect(page.get_by_role("button", name="Redrive", exact=True)).to_be_disabled()
    page.get_by_label("Output of card").fill('{"id": "from the bank"}')
    expect(page.get_by_role("group", name="Kept").get_by_role("listitem")).to_have_count(2)
    assert violations(page) == []
    press(page, "Redrive")
    expect_status(page, "Completed")
    expect(page.get_by_role("group", name="Output")).to_have_text('"from the bank"')


def test_each_parked_item_has_its_own_incident_on_every_run_and_the_word_for_its_fate(site, browser):
    run = site.run("items")
    a, _ = run["incidents"]
    site.call("POST", f"/incidents/{a['id']}/redrive?wait=true", {})
    page = browser.open(site, f"/runs/{run['id']}?step=pack[1]", role="operator")
    bar, step = region(page, "Incident"), page.get_by_role("tabpanel", name="Step")
    expect(bar).to_contain_text("No address for a")
    expect(bar.locator(".badge")).to_have_text("Parked")
    press(page, "The one before")
    expect(step.get_by_role("heading", name="pack[0]")).to_be_visible()
    expect(bar).to_have_count(0)

    page.get_by_label("Show an incident").select_option(label="send[2]: parked")
    expect(step.locator(".badge")).to_have_text("Parked")
    choose(page, "Roll back")
    expect(page.get_by_role("dialog")).to_have_accessible_name("Roll back item [2] of loop?")
    assert violations(page) == []
    press(page, "Roll back")
    expect(bar.locator(".badge")).to_have_text("Rolled back")
    expect(step.locator(".badge")).to_have_text("Rolled back")
    assert [each for each in effects(site, "items") if "unpack" in each] == ["unpack b"]

    site.write("mended a", "")
    page.get_by_label("Show an incident").select_option(label="send[1]: parked")
    press(page, "Redrive…")
    press(page, "Redrive")
    expect_status(page, "Completed")
    expect(bar).to_contain_text("No address for a")
    expect(page.locator("[data-step=loop]")).to_contain_text("completed")
    page.go_back()
    expect(step.locator(".badge")).to_have_text("Redriven")


def test_a_failed_child_and_the_first_run_show_the_incident_after_a_redrive_has_failed_again(site, browser):
    run = site.run("parent", {"id": "C1", "postcode": ""})
    latest = site.call("POST", f"/incidents/{run['incidents'][0]['id']}/redrive?wait=true", {})
    page = browser.open(site, f"/runs/{run['id']}")
    for id in (run["id"], run["steps"][0]["child"]):
        page.goto(f"/runs/{id}")
        expect(region(page, "Incident").get_by_role("button", name="Redrive…")).to_be_visible()
    press(page, "The run that it last failed in", "link")
    expect(page.locator(".run-facts")).to_contain_text(latest["id"])


def test_a_waiting_run_offers_its_names_and_shows_a_mistyped_message_to_the_end(site, browser):
    _, run = [site.run("asks", {"id": "W1"}, wait=False) for _ in range(2)]
    page = browser.open(site, f"/runs/{run['id']}", role="operator")
    expect(region(page, "Waiting")).to_contain_text("It waits for the message approve W1")
    expect(region(page, "Waiting")).to_contain_text("1 other run of this workflow is waiting too")
    expect(page.locator(".run-facts")).to_contain_text("order=W1Concurrency key W1")
    press(page, "Signal…")
    expect(page.get_by_role("radio")).to_have_count(3)
    page.get_by_label("Another name").check()
    (name := page.get_by_role("textbox", name="Name")).fill("aprove")
    page.get_by_role("textbox", name="Message").fill('"astray"')
    expect(name).to_have_accessible_description("No step waits for this now. It lies unread until one does.")
    press(page, "Send")
    expect(region(page, "Unread messages")).to_contain_text("It holds 1 message that no step has taken: aprove")
    press(page, "Signal…")
    expect(page.get_by_label("approve W1")).to_be_checked()
    assert violations(page) == []
    press(page, "Send")
    expect_status(page, "Completed")
    expect(region(page, "Unread messages")).to_contain_text("It ended with 1 message")
    press(page, "Show it", "link")
    expect(page.get_by_role("group", name="Message aprove")).to_have_text('"astray"')


def test_a_run_says_that_it_is_cancelling_debounced_or_paused_and_no_shell_is_advised(site, browser):
    page = browser.open(site, f"/runs/{site.run('tidy', wait=False)['id']}", role="operator")
    expect(region(page, "Waiting")).to_contain_text("the end of a sleep")
    press(page, "Cancel…")
    press(page, "Cancel the run")
    expect_status(page, "Cancelling")
    expect(page.get_by_role("button", name="Cancel…")).to_have_count(0)
    press(page, "Terminate…")
    press(page, "Terminate the run")
    expect_status(page, "Terminated")

    *_, burst = [site.run("bursts", {"id": "D1"}, wait=False) for _ in range(3)]
    page.goto(f"/runs/{burst['id']}")
    expect(page.locator(".run-facts")).to_contain_text("Debounce key D1stands for 3 starts")
    expect(region(page, "Waiting")).to_contain_text("It begins in 59m")

    site.run("brittle")
    (pause,) = site.call("GET", "/incidents?workflow=brittle&kind=stuck")["items"]
    queued = site.run("brittle", wait=False)
    page.goto(f"/incidents/{pause['id']}")
    expect(page.get_by_role("button", name="Unpause brittle")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text("mendflow unpause")
    page.goto("/")
    expect(page.get_by_role("row").filter(has_text="PausedError")).to_contain_text("then choose “Unpause”")
    page.goto(f"/runs/{queued['id']}")
    expect(region(page, "Waiting")).to_contain_text("its workflow to be unpaused")
    assert violations(page) == []
    press(page, "Unpause brittle")
    expect_status(page, "Failed")


def test_a_body_in_python_is_redriven_past_the_calls_that_came_after_its_error(site, browser):
    run = site.run("trip")
    page = browser.open(site, f"/runs/{run['id']}", role="operator")
    expect(page.locator(".page-head")).to_contain_text("Python")
    press(page, "Redrive…")
    expect(page.get_by_role("group", name="Called after the error")).to_contain_text("apologise")
    expect(page.get_by_role("button", name="Redrive", exact=True)).to_be_disabled()
    page.get_by_label("Go on without the calls made after the error").check()
    press(page, "Redrive")
    expect(page.get_by_role("link", name="Redrive of trip")).to_be_visible()
