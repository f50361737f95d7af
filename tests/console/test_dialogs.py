"""What holds for every dialog."""

import pytest
from console.shop import FILES, choose, press, press_twice
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def site(serve):
    return serve(FILES)


def test_a_double_click_sends_once_and_never_confirms_the_dialog_that_it_opened(site, browser):
    page = browser.open(site, f"/runs/{site.run('approval', wait=False)['id']}")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    press(page, "Terminate…")
    page.get_by_role("button", name="Terminate the run").dispatch_event("click", {"detail": 2})
    press(page, "Back")

    press(page, "Signal…")
    press_twice(page, "Send")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [url.rpartition("/")[2].partition("?")[0] for url in sent] == ["signal"]


def test_a_dialog_says_what_has_changed_meanwhile_and_the_focus_is_never_lost(site, browser):
    run = site.run("orders", {"id": "doubt", "postcode": "1"})
    (incident,) = run["incidents"]
    page = browser.open(site, f"/projects/shop/groups/{incident['group']}")
    dialog, more = page.get_by_role("dialog"), page.get_by_role("table").get_by_role("button", name="More actions")

    def open_dismiss():
        more.click()
        page.get_by_role("menuitem", name="Dismiss").click()

    open_dismiss()
    page.keyboard.press("Escape")
    expect(more).to_be_focused()

    open_dismiss()
    site.call("POST", f"/incidents/{incident['id']}/settle", {"path": "charge", "assume": "applied"})
    expect(dialog).to_contain_text("for charge, a person says that it happened")
    expect(dialog.get_by_role("button", name="Dismiss")).to_be_disabled()
    press(dialog, "Go on from there")

    def after_another_answer(route):
        site.call("POST", f"/incidents/{incident['id']}/settle", {"path": "charge", "assume": "not-applied"})
        route.continue_()

    page.route(lambda url: "/dismiss" in url, after_another_answer, times=1)
    press(dialog, "Dismiss")
    expect(dialog.get_by_role("alert")).to_contain_text("has changed since")
    site.call("POST", f"/incidents/{incident['id']}/rollback", {})
    expect(page.get_by_text("Nothing is open in this group")).to_be_visible()
    expect(dialog).to_contain_text("it was rolled back")
    press(dialog, "Back")
    expect(page.get_by_role("heading", level=1)).to_be_focused()

    waiting = site.run("approval", wait=False)["id"]
    page.goto("/runs?workflow=approval")
    page.locator(f"a.row-link[href='/runs/{waiting}']").press("Enter")
    expect(page.get_by_role("heading", name="approval", level=1)).to_be_focused()
    press(page, "Cancel…")
    site.call("POST", f"/runs/{waiting}/signal", {"name": "approve"})
    expect(dialog).to_contain_text("Its status is completed")
    expect(dialog.get_by_role("button", name="Cancel the run")).to_be_disabled()


def test_a_dialog_names_its_project_if_there_are_several(site, browser):
    page = browser.open(site, f"/runs/{site.run('orders', {'id': 'A', 'postcode': ''})['id']}")
    choose(page, "Dismiss")
    expect(page.get_by_role("dialog")).to_have_accessible_name("Dismiss this incident?")
    files = {"mendflow.yaml": "name: other", "workflows/a.yaml": "steps: [set: 1]"}
    site.call("PUT", "/deployments/other", {"files": files})
    expect(page.get_by_role("dialog")).to_have_accessible_name("Dismiss this incident? in the project shop")
