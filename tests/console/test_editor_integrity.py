"""Nothing that a person does in the editor damages a workflow, and what it says of one is true."""

import os
import re
import subprocess

import pytest
from console.editing import add_step, button, card, field, gap, insert_data, save, text
from console.support import PHONE, is_fit, violations
from playwright.sync_api import expect

ORDERS = """\
# Takes an order
steps:
  - set: first
  # The price
  - set: second
  - id: charge
    action: shop:charge
    with: {amount: 1}
    undo: [{id: refund, action: log, with: {message: "{{ charge.reciept }}"}}]
  - router:
      - when: input.kind == 'a'
        steps: [{id: note, action: log, with: {message: "{{ set_2 }} {{ charge.receipt }}"}}]
      - fallback: true
        steps:
          - {id: post, action: http, with: {url: "{{ input.url }}", json: {a: 1, b: [x]}}}
"""
SHOP = """
    class CardDeclined(Exception): ...

    def charge(amount: float):
        return {"receipt": "r-1"}
"""
LARGE = "steps:\n" + "".join(f"  - {{id: s{n}, name: Step number {n}, set: {n}}}\n" for n in range(520))
HOOKED = "triggers: [{webhook: {path: hooked}}]\nsteps: [{wait_for: answer}]\n"


@pytest.fixture(scope="module")
def site(serve):
    others = {"workflows/hooked.yaml": HOOKED, "workflows/caller.yaml": "steps: [{call: hooked}]\n"}
    return serve({"shop.py": SHOP, "workflows/orders.yaml": ORDERS, "workflows/large.yaml": LARGE} | others)


@pytest.fixture
def file(site):
    site.write("workflows/orders.yaml", ORDERS)
    site.call("POST", "/projects/shop/reload")
    return site.folder / "workflows/orders.yaml"


@pytest.fixture
def page(browser, site, file):
    return browser.open(site, "/projects/shop/workflows/orders", role="editor")


def expect_state(page, state):
    expect(page.locator(".page-head .badge")).to_have_text(state)


def choose(page, act):
    button(page, "Rename, copy or delete").click()
    page.get_by_role("menuitem", name=act).click()
    return page.get_by_role("dialog")


def test_undo_never_erases_another_change_unasked_and_a_save_that_is_not_live_says_why(page, site, file):
    card(page, "charge").click()
    field(page, "amount").fill("2")
    save(page)
    file.write_text(theirs := file.read_text().replace("Takes an order", "Theirs"))
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(text(page)).to_contain_text("# Theirs")
    expect(button(page, "Undo")).to_be_disabled()
    text(page).press("Control+z")
    expect_state(page, "Saved")

    field(page, "amount").fill("3")
    file.write_text(theirs := theirs.replace("Theirs", "Theirs again"))
    page.keyboard.press("Control+s")
    button(page, "Keep both").click()
    expect(text(page)).to_contain_text("again")
    button(page, "Undo").click()
    expect(text(page)).not_to_contain_text("again")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("+# Theirs again")
    assert file.read_text() == theirs

    button(page, "Keep both").click()
    site.write("mendflow.yaml", "name: shop\nnonsense: 1\n")
    button(page, "Save").click()
    expect_state(page, "Saved, not live")
    expect(page.get_by_role("main").get_by_role("listitem").filter(has_text="mendflow.yaml, line 2")).to_be_visible()
    assert violations(page) == []
    site.write("mendflow.yaml", "name: shop\n")
    expect_state(page, "Saved")


def test_forms_write_numbers_and_lose_nothing_that_was_typed(page, file):
    card(page, "charge").click()
    for typed, written in [("19.90", "19.9"), (".5", "0.5"), ("2.0", "2.0")]:
        field(page, "amount").fill(typed)
        expect(text(page)).to_contain_text(f"{{amount: {written}}}")
    card(page, "post").press("Enter")  # the reports on `charge` may have pushed it out of view
    for typed, written in [("+49", '"+49"'), ('"1.10"', '"1.10"'), ("1.50", "1.5")]:
        field(page, "a").fill(typed)
        expect(text(page)).to_contain_text(f"{{a: {written},")

    field(page, "Form of json").select_option("Text")
    expect(field(page, "json")).to_have_value('{"a":1.5,"b":["x"]}')
    field(page, "json").fill('{"a":1.5,"b":["y"]}')
    field(page, "Form of json").select_option("Fields")
    expect(field(page, "Item 1")).to_have_value("y")
    field(page, "Form of a").select_option("Fields")
    expect(text(page)).to_contain_text("json: {a: {value: 1.5}, b: [y]}")

    card(page, "note").click()
    field(page, "message").fill("for !")
    field(page, "message").press("ArrowLeft")
    insert_data(page, "message", "run.id")
    page.keyboard.type(" going on")
    expect(text(page)).to_contain_text("for {{ run.id }} going on!")

    page.route("**/draft", lambda route: route.abort())
    field(page, "message").fill("typed in the dark")
    card(page, "charge").click()
    expect(page.get_by_text("It is kept, and goes in when the server answers")).to_be_visible()
    button(page, "Save").click()
    expect(page.get_by_text("Not saved.")).to_be_visible()
    card(page, "note").click()
    expect(field(page, "message")).to_have_value("typed in the dark")
    expect_state(page, "Unsaved changes")
    assert violations(page) == []
    page.unroute("**/draft")
    expect(text(page)).to_contain_text("typed in the dark")
    save(page)
    assert "typed in the dark" in file.read_text()


def test_a_new_step_opens_on_its_settings_and_outlasts_the_deletion_of_its_file(page, file):
    card(page, "charge").click(button="right")
    page.get_by_role("menuitem", name="Move to").click()
    gap(page, "steps/0").press("Enter")
    expect(card(page, "charge")).to_be_focused()
    page.get_by_role("tab", name="On failure").click()
    add_step(page, "steps/0", "log")
    field(page, "message").fill("kept")
    file.unlink()
    button(page, "Save").click()
    button(page.get_by_role("dialog", name="The file is gone"), "Create it again").click()
    expect_state(page, "Saved")
    assert "kept" in file.read_text()
    file.unlink()
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect_state(page, "Unsaved changes")


def test_readers_keep_their_step_when_another_goes_or_its_id_changes(page, file):
    card(page, "set_1").press("Delete")
    expect(text(page)).to_contain_text("id: set_2")
    card(page, "charge").click()
    field(page, "id").fill("note")
    field(page, "id").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("already in use")
    field(page, "id").press("End")
    page.keyboard.type("d")
    save(page)
    kept = ORDERS.replace("  - set: first\n", "").replace("- set: second", "- id: set_2\n    set: second")
    assert file.read_text() == re.sub(r"(?<= )charge", "noted", kept)


def test_a_simulated_error_is_steered_to_and_a_drill_starts_from_real_runs(page, site):
    result = page.get_by_role("tabpanel", name="Test run")
    for step, said in [("post", "route 1 of router_1 was taken to be false"), ("refund", "Not reached")]:
        button(page, "Test run").click()
        page.get_by_label("Simulate an error at").select_option(step)
        page.get_by_label("Kind of error").select_option("CardDeclined")
        button(page, "Run").click()
        expect(result).to_contain_text(said)
    expect(result).not_to_contain_text("Completed")
    assert violations(page) == []

    button(page, "Drill").click()
    page.get_by_text("Assumed:").click()
    expect(page.get_by_role("group", name="Assumed data")).to_contain_text("reciept")
    assert violations(page) == []
    page.keyboard.press("Escape")
    button(page, "Test run").click()
    page.get_by_role("radio", name="Real").click()
    page.get_by_label("Input", exact=True).fill('{"kind": "a"}')
    button(page, "Run").click()
    expect(page.get_by_text("The run did not reach refund")).to_be_visible()
    expect(page).to_have_url(re.compile("/runs/"))
    page.go_back()
    button(page, "Drill").click()
    expect(page.get_by_role("dialog")).to_contain_text("refund breaks when it is needed")


def test_a_workflow_shows_its_webhook_and_is_copied_renamed_and_deleted(browser, site):
    page = browser.open(site, "/projects/shop/workflows/hooked", role="editor", viewport=PHONE)
    url = f"{site.url}/hooks/shop/hooked"
    expect(page.get_by_role("group", name="The address")).to_have_text(url)
    expect(page.get_by_role("group", name="The curl command")).to_contain_text(f"curl -X POST {url} -H")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("window.clipboard = navigator.clipboard; delete Navigator.prototype.clipboard")  # as over plain HTTP
    button(page, "Copy the curl command").click()
    command = page.evaluate("clipboard.readText()")
    is_fit(page)
    subprocess.run(command, shell=True, check=True, env={"PATH": os.environ["PATH"], "TOKEN": site.token})

    dialog = choose(page, "Rename")
    page.keyboard.type("orders")
    expect(dialog).to_contain_text("There is a workflow 'orders' already")
    dialog.get_by_label("New id").fill("caught")
    expect(dialog).to_contain_text("Changed, as they name it: workflows/caller.yaml")
    expect(dialog.get_by_role("link", name="1 open run")).to_be_visible()
    is_fit(page)
    page.keyboard.press("Enter")
    page.wait_for_url("**/workflows/caught")
    assert (site.folder / "workflows/caller.yaml").read_text() == "steps: [{id: hooked, call: caught}]\n"

    dialog = choose(page, "Delete")
    expect(dialog.get_by_role("link", name="workflows/caller.yaml, line 1")).to_be_visible()
    expect(button(dialog, "Delete")).to_be_disabled()
    is_fit(page)
    page.keyboard.press("Escape")

    choose(page, "Make a copy")
    is_fit(page)
    page.keyboard.press("Enter")
    page.wait_for_url("**/workflows/caught_copy")
    expect(page.get_by_role("region", name="Webhook")).to_contain_text("not enabled")
    field(page, "name").fill("Never saved")
    button(choose(page, "Delete"), "Delete").click()
    page.wait_for_url("**/workflows")
    assert not (site.folder / "workflows/caught_copy.yaml").exists()


def test_a_step_is_found_in_a_large_graph_in_the_editor_and_in_a_run(browser, site):
    page = browser.open(site, "/projects/shop/workflows/large", role="viewer")
    for path, search, id in [(None, "number 41", "s41"), (f"/runs/{site.run('large')['id']}", "s300", "s300")]:
        if path:
            page.goto(path)
        expect(button(page, "Find a step")).to_be_visible()
        expect(card(page, id)).to_have_count(0)
        page.keyboard.press("f")
        page.keyboard.type(search)
        expect(page.get_by_role("dialog").get_by_role("button", name=f"{id} ·")).to_be_visible()
        page.keyboard.press("Enter")
        expect(card(page, id)).to_be_focused()
        expect(card(page, id)).to_be_in_viewport()
        expect(card(page, id)).to_have_attribute("aria-pressed", "true")
    button(page, "Find a step").click()
    is_fit(page)
