"""Settings for an admin: secrets, tokens, channels, the audit log and `doctor`."""

import pytest
from console.shop import press
from console.support import is_fit
from playwright.sync_api import expect

VALUE = "a value that nobody may see"


@pytest.fixture(scope="module")
def site(serve):
    """Its first channel is a webhook of its own, and its second one that it does not have."""
    site = serve(
        {
            "workflows/hook.yaml": "triggers: [{webhook: {path: told}}]\nsteps: [{set: 1}]",
            "workflows/unwise.yaml": "steps: [{action: log, with: {message: a}, undo: [set: 1]}, fail: No]",
            "workflows/reads.yaml": "steps: [{action: log, with: {message: '{{ secrets.API_KEY }}'}}]",
        }
    )
    headers = f"headers: {{Authorization: Bearer {site.token}}}"
    site.write(
        "mendflow.yaml",
        f"""
        name: shop
        notifications:
          - {{events: [JOB_FAILED], webhook: {{url: "{site.url}/hooks/shop/told", {headers}}}}}
          - {{rule: {{consecutive_failures: 3}}, workflows: [reads], webhook: {{url: "{site.url}/hooks/shop/none"}}}}
        """,
    )
    site.call("POST", "/projects/shop/reload")
    return site


def test_a_secret_is_stored_and_never_shown_back_and_a_token_is_shown_once(site, browser):
    page = browser.open(site)
    press(page, "Settings", "link")
    page.get_by_role("button", name="Add a secret…").press("Enter")
    page.keyboard.type("API KEY")
    expect(page.get_by_text("A name is made of letters")).to_be_visible()
    page.get_by_label("Name").fill("API_KEY")
    page.get_by_label("Value").fill(f"{VALUE}\n")
    is_fit(page)
    press(page, "Add")
    press(page, "Replace API_KEY…")
    expect(page.get_by_label("Value")).to_have_value("")
    page.keyboard.press("Escape")
    is_fit(page)
    assert site.run("reads")["status"] == "completed"
    assert VALUE not in page.content()
    press(page, "Delete API_KEY…")
    press(page, "Delete")
    expect(page.get_by_text("No stored secrets")).to_be_visible()

    page.get_by_role("tab", name="Secrets").press("ArrowRight")
    press(page, "Make a token…")
    page.keyboard.type("ada")
    page.get_by_role("radio", name="operator").check()
    is_fit(page)
    press(page, "Make it")
    token = page.get_by_role("group", name="Token").inner_text()
    expect(page.get_by_role("button", name="Copy token")).to_be_focused()
    is_fit(page)
    press(page, "Done")

    def me():
        return page.request.get("/api/v1/me", headers={"Authorization": f"Bearer {token}"})

    assert (me().json()["role"], token in page.content()) == ("operator", False)
    press(page, "Revoke ada…")
    is_fit(page)
    press(page, "Revoke")
    expect(page.get_by_text("ada is revoked")).to_be_visible()
    assert me().status == 401

    press(page, "Audit log", "tab")
    expect(page.get_by_role("row").nth(1)).to_contain_text("adminrevoke token ada")
    is_fit(page)
    page.get_by_label("Subject").fill("API_KEY")
    page.keyboard.press("Enter")
    expect(page.get_by_role("row").locator("strong")).to_have_text(["delete secret", "set secret"])


def test_each_channel_is_tested_alone_and_doctor_tells_its_findings(site, browser):
    page = browser.open(site, "/settings?tab=channels")
    good, bad = (page.get_by_role("region", name=f"{number}. webhook") for number in (1, 2))
    expect(bad).to_contain_text("When 3 runs fail in a row, in reads.")
    press(bad, "Send a test")
    expect(bad).to_contain_text("did not take it")
    assert site.call("GET", "/runs?workflow=hook")["items"] == []
    press(good, "Send a test")
    expect(good).to_contain_text("accepted the test")
    assert [run["input"]["event"] for run in site.call("GET", "/runs?workflow=hook")["items"]] == ["TEST"]
    assert site.token not in page.content()
    is_fit(page)

    press(page, "Doctor", "tab")
    findings = site.call("GET", "/projects/shop/doctor")["items"]
    expect(page.get_by_role("table", name="Findings").get_by_role("row")).to_have_count(len(findings) + 1)
    is_fit(page)
    expect(page.get_by_role("main")).not_to_contain_text("mendflow secrets")
    expect(page.get_by_role("link", name="Mend it in the editor")).to_have_attribute(
        "href", "/projects/shop/workflows/unwise"
    )
    page.get_by_role("link", name="Add it under Secrets").click()
    expect(page.get_by_role("button", name="Add a secret…")).to_be_visible()

    page = browser.open(site, "/settings", role="editor")
    expect(page.get_by_text("Settings need the role admin")).to_be_visible()
    expect(page.get_by_role("link", name="Settings")).to_have_count(0)
