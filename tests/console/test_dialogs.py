"""What holds for every dialog."""

import pytest
from console.shop import FILES, press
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
    page.get_by_role("button", name="Send").evaluate("(button) => { button.click(); button.click(); }")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [url.rpartition("/")[2].partition("?")[0] for url in sent] == ["signal"]
