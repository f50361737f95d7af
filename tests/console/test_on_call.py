import json
from urllib.parse import urlsplit

import pytest
from console.shop import FILES, choose, effects, expect_status, press
from console.support import PHONE
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def site(serve):
    return serve(FILES)


def failed(site, browser, order, workflow="orders", postcode="", **options):
    run = site.run(workflow, {"id": order, "postcode": postcode})
    return browser.open(site, f"/runs/{run['id']}", role="operator", **options)


def incident(page):
    return page.get_by_role("region", name="Incident")


def test_an_alerts_link_leads_through_a_fix_and_a_preview_to_a_resolved_incident(site, browser):
    run = site.run("orders", {"id": "A1", "postcode": ""})
    (handler,) = site.call("GET", f"/runs/{run['id']}")["handlers"]
    link = site.call("GET", f"/runs/{handler['id']}?wait=true")["output"]
    page = browser.open(site, urlsplit(link).path, role=None)
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    page.get_by_label("Token").fill(site.token_of("operator"))
    press(page, "Sign in")

    expect(page.locator("[data-step=ship]")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("[data-step=ship]")).to_be_in_viewport()
    expect(page.get_by_role("list", name="Cause chain").get_by_role("listitem")).to_contain_text(
        ["ValueError", "KeyError"]
    )
    expect(page.get_by_role("group", name="Logs of attempt 2")).to_contain_text("Asking the carrier about A1")
    expect(page.get_by_role("link", name="Error workflow alert")).to_be_visible()
    assert page.evaluate("document.cookie") == ""

    press(page, "Redrive…")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("The run's input").fill('{"id": "A1", "postcode": ')
    expect(dialog.get_by_role("button", name="Redrive")).to_be_disabled()
    dialog.get_by_label("The run's input").fill('{"id": "A1", "postcode": "10115", "account": 9007199254740993}')
    expect(dialog.get_by_role("group", name="Kept").get_by_role("listitem")).to_have_text(["reserve", "charge"])
    expect(dialog.get_by_role("group", name="Run", exact=True).get_by_role("listitem")).to_have_text(["ship"])
    assert effects(site, "A1") == ["reserve", "charge"]
    press(dialog, "Redrive")

    expect_status(page, "Completed")
    expect(incident(page)).to_contain_text("Resolved")
    expect(page.get_by_role("group", name="Input")).to_contain_text("9007199254740993")
    assert effects(site, "A1") == ["reserve", "charge", "ship to 10115 for 9007199254740993"]
    page.get_by_role("link", name="Redrive of orders").click()
    expect(page.get_by_role("link", name="Redriven as orders")).to_be_visible()


def test_the_parameters_of_an_action_in_a_child_can_be_fixed_on_a_phone(site, browser):
    page = failed(site, browser, "A2", "parent", viewport=PHONE)
    expect(page.get_by_role("link", name="Child run orders")).to_be_visible()
    press(page, "Redrive…")
    press(page, "Parameters", "tab")
    field = page.get_by_label("Parameters of ship")
    field.fill(json.dumps(json.loads(field.input_value()) | {"postcode": "75001"}))
    press(page, "Redrive")
    expect_status(page, "Completed")
    assert effects(site, "A2") == ["reserve", "charge", "ship to 75001"]


def test_an_action_in_doubt_is_not_redriven_until_someone_says_what_happened(site, browser):
    page = failed(site, browser, "doubt 1", postcode="1000")
    expect(page.locator("[data-step=charge]")).to_contain_text("in doubt")
    press(page, "Settle…")
    expect(page.get_by_role("button", name="Redrive", exact=True)).to_be_disabled()
    page.get_by_label("It did not happen").check()
    expect(page.get_by_role("group", name="Run", exact=True).get_by_role("listitem")).to_have_text(["charge", "ship"])
    page.get_by_label("It happened").check()
    page.get_by_role("textbox", name="Output").fill('{"id": "from the bank"}')
    press(page, "Redrive")
    expect_status(page, "Completed")
    expect(page.get_by_role("group", name="Output")).to_contain_text("from the bank")
    assert effects(site, "doubt 1") == ["reserve", "ship to 1000"]


def test_a_rollback_undoes_an_action_in_doubt_that_is_said_to_have_happened(site, browser):
    page = failed(site, browser, "doubt 2")
    choose(page, "Roll back")
    expect(page.get_by_role("button", name="Roll back")).to_be_disabled()
    page.get_by_label("It happened").check()
    press(page, "Roll back")
    expect(incident(page)).to_contain_text("Rolled back")
    expect(page.locator("[data-step=reserve]")).to_contain_text("undone")
    assert effects(site, "doubt 2") == ["reserve", "refund", "release"]


def test_dismissing_by_keyboard_undoes_nothing_and_is_on_record(site, browser):
    page = failed(site, browser, "A3")
    page.get_by_role("button", name="More actions").press("Enter")
    for key in ("ArrowUp", "Enter"):
        page.keyboard.press(key)
    page.get_by_role("button", name="Dismiss", exact=True).press("Enter")
    expect(incident(page)).to_contain_text("Dismissed")
    press(page, "Run", "tab")
    expect(page.get_by_role("tabpanel")).to_contain_text("dismiss by operator")
    assert effects(site, "A3") == ["reserve", "charge"]


def test_the_inbox_fills_live_and_a_group_is_redriven_with_progress(site, browser):
    page = browser.open(site, role="operator")
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    for number in range(3):
        site.run("orders", {"id": f"B{number}", "postcode": "down"})
    row = page.get_by_role("row").filter(has_text="The carrier is down")
    expect(row.get_by_role("img")).to_have_accessible_name("3 incidents in 24 hours, 3 in the last")
    row.get_by_role("link").click()
    site.write("carrier is back", "")
    press(page, "Redrive all…")
    expect(page.get_by_role("group", name="Kept")).to_contain_text("charge \N{MULTIPLICATION SIGN}3")
    page.get_by_label("Starts per second").fill("4")
    press(page, "Redrive 3 incidents")
    expect(page.get_by_text("3 mended")).to_be_visible()
    expect_status(page, "Done")
    page.keyboard.type("gi")
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    expect(row).to_have_count(0)
    assert effects(site, "B2") == ["reserve", "charge", "ship to down"]


def test_a_waiting_run_takes_a_signal_of_the_name_that_it_waits_for(site, browser):
    page = browser.open(site, f"/runs/{site.run('approval', wait=False)['id']}")
    expect(page.locator("[data-step=decision]")).to_contain_text("waiting")
    press(page, "Signal…")
    page.get_by_label("Message").fill('"go ahead"')
    press(page, "Send")
    expect_status(page, "Completed")
    expect(page.get_by_role("group", name="Output")).to_have_text('"go ahead"')


@pytest.mark.parametrize(
    ("verb", "status", "tidy"), [("Cancel", "Cancelled", "completed"), ("Terminate", "Terminated", "not run")]
)
def test_a_run_can_be_stopped_with_or_without_its_finalize(site, browser, verb, status, tidy):
    page = browser.open(site, f"/runs/{site.run('approval', wait=False)['id']}")
    press(page, f"{verb}…")
    press(page, f"{verb} the run")
    expect_status(page, status)
    expect(page.locator("[data-step=tidy]")).to_contain_text(tidy)


def test_a_long_loop_opens_on_its_parked_item_and_draws_only_the_rows_in_sight(site, browser):
    run = site.run("batch", {"items": [*map(str, range(150)), "bad", "last"]})
    page = browser.open(site, f"/runs/{run['id']}?view=timeline")
    expect(page.get_by_role("heading", name="check[150]")).to_be_visible()
    rows = page.get_by_role("group", name="Timeline").get_by_role("button")
    expect(rows.filter(has_text="check[150]")).to_be_in_viewport()
    assert rows.count() < 60
    page.get_by_label("Problems only").check()
    expect(rows).to_contain_text(["check[150]", "harmless"])
    expect(rows).to_have_count(2)


def test_a_paused_workflow_queues_what_is_started_and_the_activity_shows_it_live(site, browser):
    activity = browser.open(site, "/runs")
    activity.get_by_label("Status").select_option("queued")
    activity.reload()
    expect(activity.get_by_text("No run matches these filters")).to_be_visible()
    page = browser.open(site, "/workflows")
    press(page, "Pause batch")
    press(page, "Pause")
    expect(page.get_by_text("Paused")).to_be_visible()
    press(page, "Run batch")
    press(page, "Run")
    expect_status(page, "Queued")
    expect(activity.get_by_role("link", name="batch")).to_be_visible()
    site.call("POST", "/projects/shop/workflows/batch/unpause")
    expect_status(page, "Completed")


def test_a_step_between_attempts_is_listed_with_its_last_failure(site, browser):
    page = browser.open(site, f"/runs/{site.run('patient', wait=False)['id']}?panel=run")
    expect(page.get_by_role("button", name="Attempt 2 is waiting")).to_be_visible()
    expect(page.get_by_text("Last failure")).to_contain_text("The carrier is down")
