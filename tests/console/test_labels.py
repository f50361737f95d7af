import pytest
from playwright.sync_api import expect

ORDER = 'labels: {order: "{{ input.id }}"}\nsteps: [{fail: No stock}]'


@pytest.fixture(scope="module")
def site(serve):
    return serve({"mendflow.yaml": "name: shop", "workflows/order.yaml": ORDER})


def test_runs_and_incidents_are_found_by_label_and_runs_by_text(site, browser):
    first = site.run("order", {"id": "A1"})
    site.run("order", {"id": "<b>2", "note": "By the back door"})
    page = browser.open(site, "/runs", role="viewer")
    labels = page.locator(".labels a")
    expect(labels).to_have_text(["order=<b>2", "order=A1"])
    search = page.get_by_role("searchbox", name="Search runs")
    search.fill("BACK DOOR")
    search.press("Enter")
    expect(labels).to_have_text(["order=<b>2"])
    search.fill("")
    expect(labels).to_have_count(2)
    page.get_by_role("link", name="order=A1").click()
    expect(labels).to_have_text(["order=A1"])
    expect(page.get_by_role("searchbox", name="Label")).to_have_value("order=A1")
    page.get_by_label("Go to a run by its id").fill(f"…{first['id'][-8:]}")
    page.keyboard.press("Enter")
    expect(search).to_have_value(first["id"][-8:])
    expect(labels).to_have_text(["order=A1"])

    page = browser.open(site, "/?label=order%3DA1", role="viewer")
    expect(page.get_by_role("table", name="Incidents").locator(".labels a")).to_have_text(["order=A1"])
