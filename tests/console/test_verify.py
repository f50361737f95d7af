import pytest
import yaml
from console.shop import FILES, choose, effects, expect_status, press
from console.test_editor import button, card, field, save
from playwright.sync_api import expect

STEPS = """
    from pathlib import Path

    def find(order=""):
        if not (Path(__file__).parent / f"{order} can be found").exists():
            raise ValueError("The bank is closed")
        return {"id": "found"}
"""
VERIFIED = """
    steps:
      - action: steps:charge
        with: {order: "{{ input.id }}"}
        verify: {after: 1ms, steps: [{action: "bank:find", with: {order: "{{ input.id }}"}}]}
        undo: [{id: refund, action: "steps:note", with: {what: "refund {{ charge.id }}", order: "{{ input.id }}"}}]
"""
PAIR = """
    steps:
      - for_each: [a, b]
        concurrency: 2
        steps:
          - action: steps:charge
            with: {order: "{{ input.id }}"}
            undo: [{id: refund, action: "steps:note", with: {what: "refund {{ item }}", order: "{{ input.id }}"}}]
"""


@pytest.fixture(scope="module")
def site(serve):
    workflows = {
        "verified": VERIFIED,
        "pair": PAIR,
        "edited": "steps:\n  - action: steps:charge\n    with: {order: a}\n",
    }
    return serve(FILES | {"bank.py": STEPS} | {f"workflows/{id}.yaml": text for id, text in workflows.items()})


def in_doubt(site, browser, workflow, order):
    run = site.run(workflow, {"id": order, "postcode": "1"})
    return run["incidents"][0], browser.open(site, f"/runs/{run['id']}", role="operator")


def bar(page):
    return page.get_by_role("region", name="Incident")


def test_a_redrive_asks_nothing_where_verify_can_tell(site, browser):
    incident, page = in_doubt(site, browser, "verified", "doubt 1")
    expect(bar(page)).to_contain_text(incident["doubts"][0]["idempotency_key"])
    expect(card(page, "find")).to_contain_text("failed")
    site.write("doubt 1 can be found", "")
    press(page, "Settle…")
    expect(page.get_by_role("group", name="Verified first").get_by_role("listitem")).to_have_text(["charge"])
    press(page, "Redrive")
    expect_status(page, "Completed")


def test_a_rollback_asks_nothing_where_verify_can_tell(site, browser):
    _, page = in_doubt(site, browser, "verified", "doubt 2")
    site.write("doubt 2 can be found", "")
    choose(page, "Roll back")
    press(page, "Roll back")
    expect(bar(page)).to_contain_text("Rolled back")
    assert effects(site, "doubt 2") == ["refund found"]


def test_a_redrive_says_that_it_did_not_happen_and_is_refused_on_an_old_preview(site, browser):
    incident, page = in_doubt(site, browser, "orders", "doubt 3")
    press(page, "Settle…")
    expect(page.get_by_role("group", name="In doubt").get_by_role("listitem")).to_have_text(["charge"])
    page.get_by_label("It did not happen").check()
    expect(button(page, "Redrive")).to_be_enabled()

    def after_another_redrive(route):
        """Any earlier, and the dialog would hear of it before the click."""
        site.call("POST", f"/incidents/{incident['id']}/redrive?wait=true", {"assume": "not-applied"})
        route.continue_()

    page.route(lambda url: "/redrive" in url, after_another_redrive, times=1)
    with page.expect_response(lambda reply: "/redrive" in reply.url) as reply:
        press(page, "Redrive")
    assert reply.value.request.post_data_json["answers"] == [{"path": "charge", "assume": "not-applied"}]
    assert "has changed since" in reply.value.text()
    expect(page.get_by_role("dialog")).to_contain_text(
        "it was redriven, and is open again with StepError: The bank hung up"
    )


@pytest.mark.parametrize("settled", [False, True])
def test_a_rollback_takes_an_answer_for_each_doubt(site, browser, settled):
    incident, page = in_doubt(site, browser, "pair", f"doubt {settled}")
    answers = {"charge[0]": ("not-applied", "It did not happen"), "charge[1]": ("applied", "It happened")}
    for path, (assume, _) in answers.items() if settled else ():
        site.call("POST", f"/incidents/{incident['id']}/settle", {"path": path, "assume": assume})
    page.reload()
    choose(page, "Roll back")
    for path, (_, label) in () if settled else answers.items():
        expect(button(page, "Roll back")).to_be_disabled()
        page.get_by_role("group", name=f"Did {path} take effect?").get_by_label(label).check()
    press(page, "Roll back")
    expect(bar(page)).to_contain_text("Rolled back")
    assert effects(site, f"doubt {settled}") == ["refund b"]


def test_a_verify_is_added_given_a_wait_and_deleted_in_the_editor(site, browser):
    page = browser.open(site, "/projects/shop/workflows/edited", role="editor")
    file = site.folder / "workflows/edited.yaml"

    def command(step, name):
        card(page, step).click(button="right")
        page.get_by_role("menuitem", name=name).click()

    def add(name):
        command("charge", "Add verify step")
        page.get_by_role("dialog").get_by_label("Search").fill(name)
        page.get_by_role("dialog").get_by_role("button", name=name).first.click()

    add("bank:find")
    page.locator('[data-pointer="steps/0/verify"]').click()
    field(page, "after").fill("30s")
    expect(page.locator('[data-pointer="steps/0/verify"]')).to_contain_text("after 30s")
    save(page)
    assert yaml.safe_load(file.read_text())["steps"][0]["verify"]["after"] == "30s"
    add("steps:note")
    command("find", "Delete")
    expect(card(page, "find")).to_have_count(0)
    expect(card(page, "note")).to_have_attribute("data-pointer", "steps/0/verify/steps/0")
    command("note", "Delete")
    expect(card(page, "note")).to_have_count(0)
    save(page)
    assert "verify" not in file.read_text()
