"""What holds for every dialog."""

import re

import pytest
from console.editing import card, field, save
from console.shop import FILES, SHIP, choose, effects, expect_status, press, press_twice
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
    expect(page.get_by_role("dialog")).to_have_accessible_name("Dismiss this incident? (project shop)")
    page.goto("/workflows")
    press(page, "Pause a")
    expect(page.get_by_role("dialog")).to_have_accessible_name("Pause a? (project other)")
    page.goto("/projects/other/tables/any")
    expect(page.locator(".page-head .tag")).to_have_text("other")


def lose_the_next_reply(page, address):
    """The server carries the request out."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(re.compile(address), lose, times=1)


def group_page(site, browser, workflow, *orders):
    runs = [site.run(workflow, {"id": order, "postcode": "never"}) for order in orders]
    return browser.open(site, f"/projects/shop/groups/{runs[0]['incidents'][0]['group']}")


def deploy(site, workflow, steps):
    site.write(f"workflows/{workflow}.yaml", f"steps: [{steps}]")
    site.call("POST", "/projects/shop/reload")


def test_a_signal_whose_reply_is_lost_arrives_once(site, browser):
    deploy(site, "twice", "{wait_for: approve}, {wait_for: approve}, {wait_for: more}")
    id = site.run("twice", wait=False)["id"]
    page = browser.open(site, f"/runs/{id}")
    press(page, "Signal…")
    page.get_by_role("radio", name="approve").check()
    lose_the_next_reply(page, "/signal")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("It is not known whether the signal has arrived")
    press(page, "Send")
    expect(page.get_by_role("dialog")).to_have_count(0)
    audit = site.call("GET", "/projects/shop/audit?limit=100")["items"]
    assert [each["action"] for each in audit if each["subject"] == id].count("message") == 1


def test_redrive_all_rests_on_its_preview_starts_once_and_is_news_only_for_its_open_group(site, browser):
    deploy(site, "many", SHIP)
    page = group_page(site, browser, "many", *(f"M{number}" for number in range(11)))
    group, dialog = page.url, page.get_by_role("dialog")
    press(page, "Redrive all…")
    expect(dialog).to_contain_text("Repeated")
    page.get_by_label("Starts per second").fill("1000")
    deploy(site, "many", f"{SHIP}, {{id: fee, action: log, with: {{message: fee}}}}")
    press(page, "Redrive 11 incidents")
    expect(dialog.get_by_role("alert")).to_contain_text("have changed since that preview")
    expect(dialog).to_contain_text("fee")

    lose_the_next_reply(page, "/shop/redrives")
    press(page, "Redrive 11 incidents")
    expect(dialog.get_by_role("alert")).to_contain_text("It is not known whether the bulk redrive has started")
    press(page, "Redrive 11 incidents")
    expect_status(page, "Stopped by itself")
    assert len(site.call("GET", "/redrives?all=true")["items"]) == 1

    news = page.get_by_text("has stopped by itself")
    press(page, "Its group", role="link")
    expect(news).to_be_visible()
    other = site.run("batch", {"items": ["bad"]})["incidents"][0]["group"]
    page.evaluate(f"history.pushState(null, '', '{other}'); dispatchEvent(new PopStateEvent('popstate'))")
    expect(news).to_have_count(0)
    page.go_back()
    expect(news).to_be_visible()
    site.call("POST", "/projects/shop/dismissals", {"group": group.rpartition("/")[2]})
    expect(news).to_have_count(0)


def test_a_bulk_rollback_that_a_restart_ends_says_so_also_after_its_dialog_is_closed(site, browser):
    page = group_page(site, browser, "orders", "B1", "B2", "B3")

    def roll_back_all(verb):
        press(page, "More for the whole group")
        page.get_by_role("menuitem", name="Roll back all").click()
        page.get_by_label("Starts per second").fill("0.01")
        press(page, verb)

    roll_back_all("Roll back 3 incidents")
    expect(page.get_by_text("2 open incidents of")).to_be_visible()
    press(page, "Back")
    site.restart()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("is stopping.*not known how far this has come"))

    page.route("**/rollbacks", lambda route: route.abort(), times=1)
    roll_back_all("Roll back 2 incidents")
    page.get_by_label("Starts per second").fill("1000")
    press(page, "Roll back the rest")
    expect(page.get_by_text("Rolled back 2 incidents")).to_be_visible()
    assert [effects(site, each)[2:] for each in ("B1", "B2", "B3")] == [["refund", "release"]] * 3


def test_a_colleagues_note_or_mute_is_not_replaced_unseen(site, browser):
    page = group_page(site, browser, "parent", "N1")
    group, dialog = page.url.removeprefix(site.url), page.get_by_role("dialog")
    press(page, "Add a note…")
    dialog.get_by_label("Note").fill("Mine")
    site.call("PUT", f"{group}/note", {"text": "Do not redrive"})
    expect(dialog).to_contain_text("has written this note since you opened this: Do not redrive")
    press(page, "Replace their note")
    press(page, "Mute…")
    site.call("POST", f"{group}/mute", {"seconds": 86_400})
    expect(dialog).to_contain_text("has muted this group since you opened this")


def test_a_save_whose_reply_is_lost_is_not_taken_for_unsaved_or_for_another_persons(site, browser):
    deploy(site, "edited", "{id: say, action: log, with: {message: one}}")
    page = browser.open(site, "/projects/shop/workflows/edited")
    card(page, "say").click()
    field(page, "message").fill("two")
    lose_the_next_reply(page, "/text")
    press(page, "Save")
    expect(page.get_by_text("It may not be saved")).to_be_visible()
    press(page, "Undo")
    expect(field(page, "message")).to_have_value("one")
    expect_status(page, "Unsaved changes")
    save(page)
    assert "one" in (site.folder / "workflows/edited.yaml").read_text()


def test_an_undo_in_doubt_leads_to_the_rollback_whose_answers_say_what_they_do(site, browser):
    refund = "{id: refund, action: 'steps:charge', with: {order: doubt}}"
    first = f"{{action: 'steps:note', with: {{what: pay, order: U1}}, undo: [{refund}]}}"
    deploy(site, "unsure", f"{first}, {{fail: Sold out}}")
    run = site.run("unsure")
    site.call("POST", f"/incidents/{run['incidents'][0]['id']}/rollback", {})
    page = browser.open(site, f"/runs/{run['id']}")
    press(page, "Roll back…")
    expect(page.get_by_role("radio", name="It did not happen This step of an undo runs again.")).to_be_visible()
    expect(page.get_by_role("button", name="Settle…")).to_have_count(0)
    page.get_by_role("radio", name="It happened This step of an undo is not run again.").check()
    press(page, "Roll back")
    expect(page.get_by_role("region", name="Incident")).to_contain_text("Rolled back")
