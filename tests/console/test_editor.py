import re

import pytest
from console.editing import add_step, button, card, field, gap, insert_data, save, text
from console.support import violations
from playwright.sync_api import expect

ORDERS = """\
# Takes an order
name:   Orders   # shown in lists
error_workflow: disabled

steps:
  # The risky part
  - action: shop:charge  # takes the money
    with: {amount: "{{ input.amount }}"}

  - {id: note, action: log, with: {message: done}}  # for the record
"""
SHOP = 'def charge(amount: int, currency: str = "EUR"):\n    """Takes the money."""\n    return {"receipt": "r-1"}\n'


@pytest.fixture(scope="module")
def site(serve):
    return serve({"shop.py": SHOP, "workflows/orders.yaml": ORDERS})


@pytest.fixture
def file(site):
    site.write("workflows/orders.yaml", ORDERS)
    site.call("POST", "/projects/shop/reload")
    return site.folder / "workflows/orders.yaml"


@pytest.fixture
def page(browser, site, file):
    return browser.open(site, "/projects/shop/workflows/orders", role="editor")


def settings(page, tab, entry):
    button(page, "Settings").click()
    page.get_by_role("tablist", name="Settings of").get_by_role("tab", name=tab).click()
    page.get_by_role("button", name=entry).click()
    return page.get_by_role("dialog", name=entry)


def create(page, start):
    button(page, "New workflow").click()
    page.get_by_role("radio", name=start).click()
    button(page, "Create").click()


def test_a_router_handler_and_an_error_workflow_are_built_by_mouse_and_fire(browser, serve):
    site = serve({"workflows/other.yaml": "steps: []\n"})
    page = browser.open(site, "/workflows", role="editor")
    create(page, "Another workflow fails")
    add_step(page, "steps/0", "log")
    insert_data(page, "message", "failure.error_message")
    save(page)
    dialog = settings(page, "Workflow", "Error Handling")
    expect(dialog.get_by_role("radio", name="Override")).to_be_disabled()  # the only handler is this workflow
    button(dialog, "Close").click()

    page.get_by_role("main").get_by_role("link", name="Workflows").click()
    create(page, "On request")
    add_step(page, "steps/0", "router")
    add_step(page, "steps/0/router/0/steps/0", "log")
    insert_data(page, "message", "run.id")
    card(page, "router_1").click(button="right")
    page.get_by_role("menuitem", name="Add error handler").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("radio", name="Stop").click()
    dialog.get_by_label("Route", exact=True).select_option("log")
    dialog.get_by_label("Error types").select_option("DataError")
    assert violations(page) == []
    button(dialog, "Add handler").click()
    insert_data(page, "message", "error.type")
    card(page, "log").click()
    expect(page.get_by_role("table")).to_contain_text("on_error of router_1 runs log_2 → stop")
    expect(page.get_by_text("takes the error")).to_be_visible()

    dialog = settings(page, "Workflow", "Error Handling")
    dialog.get_by_role("radio", name="Override").click()
    button(dialog, "Save").click()
    expect(text(page)).to_contain_text("error_workflow: alert")

    button(page, "Test run").click()
    page.get_by_role("radio", name="Real").click()
    page.get_by_label("Simulate an error at").select_option("log")
    button(page, "Run").click()
    page.wait_for_url("**/runs/*")
    expect(card(page, "log_2")).to_contain_text("completed")
    page.get_by_role("main").get_by_role("link", name="alert").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("alert")
    expect(card(page, "log")).to_contain_text("completed")
    (told,) = site.call("GET", "/runs?workflow=alert")["items"]
    assert "injected on purpose" in site.call("GET", f"/runs/{told['id']}")["steps"][0]["input"]["message"]

    page.goto("/projects/shop/workflows/other")
    dialog = settings(page, "Project", "Error Workflow")
    expect(dialog.get_by_role("option")).to_have_text(["None", "alert"])
    dialog.get_by_label("Handler workflow").select_option("alert")
    button(dialog, "Save").click()
    expect(dialog).to_be_hidden()
    assert "error_workflow: alert" in (site.folder / "mendflow.yaml").read_text()


def test_forms_change_only_their_lines_and_undo_and_redo_take_every_kind_of_change(page, site, file):
    site.run("orders", {"amount": 5})
    card(page, "charge").click()
    field(page, "currency").fill("007")
    page.get_by_role("tab", name="On failure").click()
    field(page, "attempts").fill("4")
    expect(card(page, "charge")).to_contain_text("4 tries")
    assert violations(page) == []
    card(page, "note").click()
    page.get_by_role("tab", name="Settings", exact=True).click()
    insert_data(page, "message", "charge.receipt")
    save(page)
    edited = (ORDERS.replace('amount }}"}\n', 'amount }}", currency: "007"}\n    retry:\n      attempts: 4\n')).replace(
        "message: done", 'message: "done{{ charge.receipt }}"'
    )
    assert file.read_text() == edited

    card(page, "charge").drag_to(gap(page, "steps/2"))
    expect(card(page, "charge")).to_have_attribute("data-pointer", "steps/1")
    expect(card(page, "note")).to_contain_text("Error")  # it now reads a step that has not run
    expect(page.locator(".cm-lintRange-error").first).to_be_visible()
    button(page, "Save").click()
    expect(page.get_by_role("tabpanel", name="Findings")).to_contain_text("has not run yet")
    card(page, "note").press("Delete")
    expect(card(page, "note")).to_be_hidden()
    page.keyboard.press("Control+z")
    expect(card(page, "note")).to_be_visible()
    button(page, "Undo").click()
    expect(button(page, "Save")).to_be_disabled()
    button(page, "Redo").click()
    expect(card(page, "charge")).to_have_attribute("data-pointer", "steps/1")
    assert file.read_text() == edited


def test_the_graph_and_the_text_follow_each_other_and_leaving_asks(page, file):
    text(page).get_by_text("takes the money").click()
    expect(card(page, "charge")).to_have_attribute("aria-pressed", "true")
    card(page, "note").click()
    expect(page.locator(".cm-line.chosen")).to_contain_text("for the record")
    text(page).press("Control+End")
    page.keyboard.insert_text("  - {id: nap, sleep: 1s")
    expect(page.get_by_role("tabpanel", name="Findings")).to_contain_text("not valid YAML")
    page.keyboard.insert_text("}")
    expect(card(page, "nap")).to_be_visible()

    page.get_by_role("main").get_by_role("link", name="Workflows").click()
    assert violations(page) == []
    button(page, "Stay").click()
    page.get_by_role("main").get_by_role("link", name="Workflows").click()
    button(page, "Save and leave").click()
    page.wait_for_url("**/workflows")
    assert file.read_text() == ORDERS + "  - {id: nap, sleep: 1s}"


def test_a_stale_edit_is_refused_and_both_changes_can_be_kept(page, file):
    card(page, "note").click()
    field(page, "message").fill("mine")
    theirs = ORDERS.replace("Takes an order", "Theirs")
    file.write_text(theirs)
    page.keyboard.press("Control+s")
    expect(page.get_by_role("dialog")).to_contain_text("+# Theirs")
    assert file.read_text() == theirs
    assert violations(page) == []
    button(page, "Keep both").click()
    save(page)
    assert file.read_text() == theirs.replace("done", "mine")


def test_a_draft_is_tried_with_a_simulated_error_and_drilled(page):
    card(page, "charge").press("Shift+F10")
    page.get_by_role("menuitem", name="Simulate an error here").press("Enter")
    assert violations(page) == []
    button(page, "Run").click()
    expect(page.get_by_role("tabpanel", name="Test run")).to_contain_text("It failed at charge with DataError")
    expect(card(page, "note")).to_contain_text("not run")
    button(page, "Drill").click()
    expect(page.get_by_role("table", name="Faults")).to_contain_text("nobody")
    assert violations(page) == []


def test_the_other_dialogs_pass_axe_and_say_what_is_missing(page):
    dialog = settings(page, "Project", "Error Workflow")
    expect(dialog).to_contain_text("no error workflow yet")
    expect(dialog.get_by_role("combobox")).to_have_count(0)
    expect(button(dialog, "Save")).to_be_disabled()
    assert violations(page) == []
    page.keyboard.press("Escape")

    dialog = settings(page, "Workflow", "Error Handling")
    expect(dialog.get_by_role("radio", name="Disabled")).to_be_checked()
    expect(dialog.get_by_role("radio", name="Override")).to_be_disabled()
    assert violations(page) == []
    dialog.get_by_role("radio", name="Inherit project default").click()
    button(dialog, "Save").click()
    expect(text(page)).not_to_contain_text("error_workflow")

    gap(page, "steps/2").click()
    expect(page.get_by_role("dialog")).to_contain_text("Takes the money.")
    assert violations(page) == []
    page.keyboard.insert_text("http")
    page.keyboard.press("Enter")
    button(page, "Insert data into url").click()
    expect(page.get_by_role("dialog")).to_contain_text("run.id")
    assert violations(page) == []

    page.on("dialog", lambda asked: asked.accept())
    page.goto("/workflows")
    button(page, "New workflow").click()
    assert violations(page) == []


def test_a_viewer_can_look_but_change_nothing(browser, site, file):
    page = browser.open(site, "/projects/shop/workflows/orders", role="viewer")
    sent = []
    page.on("request", lambda request: request.method != "GET" and sent.append(request.url))
    card(page, "charge").click()
    expect(field(page, "amount")).to_be_disabled()
    expect(page.get_by_role("table")).to_contain_text("no handler")
    card(page, "charge").press("Delete")
    text(page).press("x")
    expect(text(page).locator(".cm-line")).to_have_text(ORDERS.split("\n"))
    expect(page.get_by_role("button", name=re.compile("^(Save|Add|Test run)"))).to_have_count(0)
    assert sent == []
    assert violations(page) == []
    dialog = settings(page, "Workflow", "Error Handling")
    expect(dialog.get_by_role("radio", name="Inherit project default")).to_be_disabled()
    expect(button(dialog, "Save")).to_be_disabled()
