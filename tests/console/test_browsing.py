"""Activity, a table's records, a workflow's trend, schedules and breakers."""

import re
import threading
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from console.shop import press
from console.support import PHONE, is_fit
from playwright.sync_api import expect

ORDER = """
labels: {order: "{{ input.id }}"}
steps:
  - {action: datastore, with: {action: upsert, table: orders, key: "{{ input.id }}", data: "{{ input }}"}}
  - {fail: No stock, when: input.n % 10 == 0}
"""


class Host(BaseHTTPRequestHandler):
    status = 503

    def do_GET(self):
        self.send_error(Host.status)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host():
    with HTTPServer(("127.0.0.1", 0), Host) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def site(serve, host):
    site = serve(
        {
            "mendflow.yaml": f"name: shop\nhosts: {{'{host}': {{breaker: true}}}}",
            "workflows/order.yaml": ORDER,
            "workflows/ask.yaml": f"steps: [{{action: http, with: {{url: 'http://{host}/stock'}}}}]",
            "workflows/approval.yaml": "steps: [wait_for: approve]",
            "workflows/changing.yaml": "steps: [set: 1]",
        }
    )
    for n in range(110):
        site.run("order", {"id": f"A{n:03}", "n": n, "note": "Gift" if n % 2 else "Plain"})
    return site


def enter(page, box, text):
    page.get_by_role("searchbox", name=box).fill(text)
    page.keyboard.press("Enter")


def test_activity_counts_and_narrows_and_keeps_the_place_on_back(site, browser):
    page = browser.open(site, "/runs?workflow=order", role="viewer")
    count, labels = page.locator(".page-head [role=status]"), page.locator(".labels a")
    expect(count).to_have_text("110 runs")
    row = page.get_by_role("row").filter(has_text="order=A060")  # the last of the page
    expect(row).to_contain_text(re.compile('by admin.*No stock.*"note":"Plain"'))
    row.scroll_into_view_if_needed()
    top = row.bounding_box()["y"]
    row.get_by_role("link", name="order", exact=True).click()
    expect(page.get_by_role("heading", name="order", level=1)).to_be_visible()
    site.run("order", {"id": "B1", "n": 1})
    page.go_back()
    expect(row.get_by_role("link", name="order", exact=True)).to_be_focused()
    assert row.bounding_box()["y"] == pytest.approx(top, abs=1)
    page.get_by_role("button", name="Resume updates").press("Enter")
    expect(count).to_have_text("111 runs")

    enter(page, "Search runs", "GIFT")
    expect(count).to_have_text("55 runs")
    enter(page, "Search runs", "order=a010")
    expect(labels).to_have_text(["order=A010"])
    page.get_by_label("Period").select_option("Between two times…")
    soon = (datetime.now() + timedelta(hours=2)).strftime("%Y-%m-%dT%H:%M")
    page.get_by_label("From", exact=True).fill(soon)
    expect(count).to_have_text("0 runs")
    page.reload()
    expect(page.get_by_label("From", exact=True)).to_have_value(soon)
    page.get_by_label("From", exact=True).fill("")
    page.get_by_label("Before", exact=True).fill(soon)
    expect(count).to_have_text("1 run")
    is_fit(page)


def test_a_search_box_keeps_the_focus_and_shows_only_what_the_list_is_narrowed_by(site, browser):
    waiting = site.run("approval", {"note": "Urgent"}, wait=False)
    page = browser.open(site, "/runs", role="viewer")
    count, rows = page.locator(".page-head [role=status]"), page.get_by_role("table", name="Runs")
    search, label = (page.get_by_role("searchbox", name=name) for name in ("Search runs", "Label"))
    enter(page, "Search runs", "urgent")
    expect(count).to_have_text("1 run")
    expect(search).to_be_focused()
    site.call("POST", f"/runs/{waiting['id']}/cancel", {})
    expect(rows).to_contain_text("Cancelled")
    site.run("approval", {"note": "Urgent too"}, wait=False)
    page.keyboard.press("Enter")
    expect(count).to_have_text("2 runs")
    page.keyboard.press("Control+a")
    page.keyboard.press("Backspace")
    page.keyboard.type("gift")
    page.keyboard.press("Tab")
    expect(count).to_have_text("55 runs")
    expect(label).to_be_focused()
    enter(page, "Label", "A001")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("cannot be looked up.*as in order=A1$"))
    page.go_back()
    expect(label).to_have_value("")
    expect(search).to_have_value("gift")


def test_records_are_looked_up_and_paged_both_ways(site, browser):
    page = browser.open(site, "/projects/shop/tables/orders", role="viewer")
    keys = page.locator(".row-link")
    for button, first in (("Next page", "A050"), ("Next page", "A100"), ("Previous page", "A050")):
        press(page, button)
        expect(keys.first).to_have_text(first)
    keys.first.click()
    press(page, "Close")
    press(page, "Previous page")
    expect(keys.first).to_have_text("A000")
    is_fit(page)
    enter(page, "Key", "A10")
    expect(keys).to_have_count(10)
    enter(page, "Field", "n=104")
    expect(keys).to_have_text(["A104"])
    enter(page, "Field", "n=4")
    expect(page.get_by_text("No record matches")).to_be_visible()


def test_a_trend_marks_the_change_after_which_runs_failed(site, browser):
    site.run("changing")
    site.write("workflows/changing.yaml", "steps: [fail: Broken by the change]")
    site.call("POST", "/projects/shop/reload")
    site.run("changing")
    page = browser.open(site, "/workflows", role="operator", viewport=PHONE)
    page.get_by_role("link", name="Trend of changing").press("Enter")
    expect(page.get_by_role("heading", name="2 runs, 1 failed")).to_be_visible()
    expect(page.get_by_role("img", name="Runs and failures").locator(".change")).to_have_text(["1"])
    changes = page.get_by_role("region", name="Changes of the definition")
    expect(changes).to_contain_text(re.compile(r"first: 0 of 1 run failed.*With it, 1 of 1 run failed \(100%\)"))
    is_fit(page)
    page.get_by_role("tab", name="Charts").press("ArrowRight")
    expect(page.get_by_role("table", name="Runs by period").get_by_text("changed")).to_have_count(1)
    is_fit(page)
    page.get_by_role("link", name="Failed runs since").click()
    expect(page.get_by_role("table", name="Runs")).to_contain_text("Broken by the change")
    page.goto("/?workflow=changing")
    page.locator(".row-link").click()
    press(page, "the workflow's trend", "link")
    expect(changes).to_be_visible()


def test_a_breaker_whose_host_is_back_closes_on_a_probe(site, host, browser):
    for _ in range(5):
        site.run("ask")
    page = browser.open(site, "/breakers", role="operator", viewport=PHONE)
    expect(page.get_by_text("Calls wait; next probe in")).to_be_visible()
    page.clock.set_system_time(datetime.now() + timedelta(minutes=2))
    expect(page.get_by_text("The next call goes through")).to_be_visible()
    page.get_by_role("button", name=f"Probe now: {host}").press("Enter")
    expect(page.get_by_text("The breaker stays open")).to_contain_text("503")
    is_fit(page)
    expect(page.get_by_role("button", name="Probe now")).to_be_focused()
    page = browser.open(site, "/settings?tab=doctor")
    page.get_by_role("link", name="Probe it under Breakers").click()
    Host.status = 404
    press(page, f"Probe now: {host}")
    expect(page.get_by_text("The host answers")).to_be_visible()
    expect(page.get_by_role("table", name="Breakers")).to_contain_text("Calls go through")


def test_missed_slots_lead_to_their_incident_and_clear_once_run(serve, browser):
    site = serve({"workflows/tick.yaml": "triggers: [{schedule: {every: 1s}}]\nsteps: [set: 1]"})
    site.call("POST", "/projects/shop/workflows/tick/pause")
    page = browser.open(site, "/schedules", viewport=PHONE)
    expect(page.get_by_text(re.compile(r"Next: .*\d\d:\d\d"))).to_be_visible()
    missed = page.get_by_role("link", name=re.compile(r"\d+ missed"))
    expect(missed).to_be_visible()
    is_fit(page)
    missed.click()
    expect(page).to_have_url(re.compile("/incidents/"))
    site.call("POST", "/projects/shop/workflows/tick/unpause")
    site.call("POST", f"/incidents/{page.url.rpartition('/')[2]}/redrive", {})
    page.go_back()
    expect(page.get_by_role("table", name="Schedules")).not_to_contain_text("missed")
