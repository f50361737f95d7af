"""A workflow in Python in the console."""

import pytest
from playwright.sync_api import expect

FLOW = """
    import mendflow

    def release(hold): ...

    @mendflow.step(undo=release, retry=3)
    def reserve() -> int:
        return 1

    @mendflow.step
    def ship(): ...

    @mendflow.workflow(on_failure="rollback")
    async def orders():
        await reserve()
        await mendflow.wait_for("go")
        await ship()
    """


@pytest.fixture(scope="module")
def site(serve):
    return serve({"workflows/flow.py": FLOW})


def test_the_editor_shows_its_source_and_steps_and_offers_no_change(browser, site):
    page = browser.open(site, "/projects/shop/workflows/orders")
    expect(page.get_by_role("region", name="Text")).to_contain_text("async def orders():")
    page.locator('[data-step="ship"]').click()
    expect(page.get_by_role("tabpanel", name="If ship fails")).to_contain_text("undoes reserve")
    expect(page.get_by_text("Read only")).to_be_visible()
    expect(page.get_by_role("button", name="Save", exact=True)).to_have_count(0)
    page.get_by_role("button", name="Settings").click()
    page.get_by_role("button", name="Error Handling").click()
    expect(page.get_by_role("radio", name="Disabled")).to_be_disabled()


def test_a_runs_graph_grows_as_its_body_goes_on(browser, site):
    run = site.run("orders", wait=False)["id"]
    page = browser.open(site, f"/runs/{run}")
    expect(page.locator('[data-step="wait_for"]')).to_contain_text("go")
    expect(page.locator('[data-step="ship"]')).to_have_count(0)
    site.call("POST", f"/runs/{run}/signal", {"name": "go"})
    expect(page.locator('[data-step="ship"]')).to_be_visible()
