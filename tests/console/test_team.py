"""A team on call: a bulk redrive that tells the truth, taking, noting and muting a group, and giving one up."""

import pytest
from console.shop import FILES, SHIP, effects, expect_status, press, press_twice
from console.support import is_fit
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def site(serve):
    return serve(FILES | {"workflows/asks.yaml": f"steps: [{SHIP}, {{wait_for: go, when: input.id == 'W0'}}]"})


def group_of(site, workflow, *orders, postcode):
    """The address of the group that these orders fail in."""
    runs = [site.run(workflow, {"id": order, "postcode": postcode}) for order in orders]
    return f"/projects/shop/groups/{runs[0]['incidents'][0]['group']}"


def redrive_all(page, count, rate):
    press(page, "Redrive all…")
    page.get_by_label("Starts per second").fill(rate)
    press_twice(page, f"Redrive {count} incidents")
    return page.get_by_role("status", name="Counts")


def test_a_bulk_redrive_counts_live_stops_by_itself_or_by_hand_and_says_what_waits(site, browser):
    group = group_of(site, "asks", *(f"W{number}" for number in range(12)), postcode="down")
    page = browser.open(site, group, role="operator")
    counts = redrive_all(page, 12, "1000")
    expect_status(page, "Stopped by itself")
    expect(counts).to_have_text("0 mended10 failed again0 waiting0 skipped2 not reached")
    expect(page.get_by_role("table", name="Not mended").get_by_text("The carrier is down")).to_have_count(10)
    is_fit(page)
    page.go_back()
    expect(page.get_by_text("has stopped by itself: 10 failed again, 2 not reached")).to_be_visible()

    site.write("carrier is back", "")
    redrive_all(page, 12, "0.01")
    expect(counts).to_have_text("0 mended0 failed again1 waiting0 skipped11 not reached")
    site.restart()
    page.reload()
    expect(counts).to_have_text("1 mended0 failed again1 waiting0 skipped10 not reached")
    press(page, "Stop")
    expect_status(page, "Stopped")
    expect(page.get_by_text("10 incidents that it had not reached stay open")).to_be_visible()

    page.go_back()
    redrive_all(page, 10, "1000")
    expect(counts).to_have_text("10 mended0 failed again0 waiting1 skipped")
    expect_status(page, "Partly mended")
    assert [each["action"] for each in site.call("GET", "/projects/shop/audit?limit=100")["items"]].count(
        "bulk redrive"
    ) == 3


def test_a_group_is_taken_noted_and_muted_by_keyboard_and_a_colleague_sees_it(site, browser):
    group = group_of(site, "orders", "T1", postcode="never")
    page, colleague = browser.open(site, group), browser.open(site, role="operator")
    triage = page.get_by_role("region", name="Triage")
    page.get_by_role("button", name="Take", exact=True).press("Enter")
    expect(page.get_by_role("button", name="Release")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.type("<b>The carrier knows</b>")
    is_fit(page)
    page.get_by_role("button", name="Save").press("Enter")
    expect(triage).to_contain_text("<b>The carrier knows</b>admin")
    page.get_by_role("button", name="Mute…").press("Enter")
    page.get_by_label("For", exact=True).select_option("3 days")
    is_fit(page)
    page.get_by_role("button", name="Mute", exact=True).press("Enter")
    expect(triage).to_contain_text("Muted by admin")
    site.run("orders", {"id": "T2", "postcode": "never"})
    expect(triage).to_contain_text("with 1 failure since")
    is_fit(page)

    row = colleague.get_by_role("row").filter(has_text="Taken by admin")
    expect(row).to_contain_text("Muted for 2d 23h<b>The carrier knows</b>")
    is_fit(colleague)
    row.get_by_role("link").click()
    press(colleague, "Take over")
    press(colleague, "Unmute")
    expect(triage).to_contain_text("Taken by operator")
    expect(triage).not_to_contain_text("Muted by")


def test_a_group_is_dismissed_or_rolled_back_but_no_doubt_is_answered_and_no_newcomer_given_up(site, browser):
    page = browser.open(site, group_of(site, "orders", "R1", "R2", postcode=""), role="operator")

    seen = set()

    def ask(item, verb):
        press(page, "More for the whole group")
        page.get_by_role("menuitem", name=item).click()
        if item not in seen:
            seen.add(item)
            is_fit(page)
        return page.get_by_role("button", name=verb)

    confirm = ask("Roll back all", "Roll back 2 incidents")
    site.run("orders", {"id": "R3", "postcode": ""})
    confirm.click()
    expect(page.get_by_text("Rolled back 2 incidents")).to_be_visible()
    expect(page.get_by_text("1 open incident of")).to_be_visible()
    ask("Dismiss all", "Dismiss 1 incident").click()
    expect(page.get_by_text("Nothing is open in this group")).to_be_visible()
    assert [effects(site, each)[2:] for each in ("R1", "R2", "R3")] == [["refund", "release"]] * 2 + [[]]

    page.goto(group_of(site, "orders", "doubt 1", "doubt 2", postcode=""))
    ask("Roll back all", "Roll back 2 incidents").click()
    left = page.get_by_role("dialog", name="Rolled back 0 incidents")
    expect(left.get_by_text("Nobody knows whether charge took effect. Open it to answer.")).to_have_count(2)
    is_fit(page)
    assert effects(site, "doubt 1") == ["reserve"]
    press(page, "Done")
    ask("Dismiss all", "Dismiss 2 incidents").click()
    expect(page.get_by_role("dialog", name="Dismissed 0 incidents")).to_contain_text("That leaves 2 incidents")
    press(page, "Done")
    confirm = ask("Dismiss all", "Dismiss 2 incidents")
    page.get_by_label("Also those with an action in doubt").check()
    confirm.click()
    expect(page.get_by_text("Nothing is open in this group")).to_be_visible()
