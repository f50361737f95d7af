from console.support import violations
from playwright.sync_api import expect


def test_a_used_link_and_a_revoked_session_say_why(serve, browser):
    site = serve({"workflows/one.yaml": "steps: [{set: 1}]"})
    first = browser.open(site, site.sign_in_link, role=None)
    expect(first.get_by_role("button", name="Account of admin")).to_be_visible()
    first.goto(site.sign_in_link)
    expect(first.get_by_text("used already")).to_contain_text("still signed in as admin")

    page = browser.open(site, site.sign_in_link, role=None)
    expect(page.get_by_text("used already")).to_contain_text("Sign in with a token")
    assert violations(page) == []
    page.get_by_label("Token").fill(site.call("POST", "/tokens", {"name": "ada", "role": "viewer"})["token"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Account of ada")).to_be_visible()
    expect(page.get_by_text("used already")).to_have_count(0)
    site.call("DELETE", "/tokens/ada")
    page.keyboard.type("ga")
    expect(page.get_by_text("Your session has ended")).to_contain_text("was revoked")


def test_the_printed_link_lends_no_colleagues_name_after_admin_is_revoked(serve, browser):
    site = serve({"workflows/one.yaml": "steps: [{set: 1}]"}, MENDFLOW_TOKEN="")
    site.token = site.call("POST", "/tokens", {"name": "ada", "role": "admin"})["token"]
    site.call("DELETE", "/tokens/admin")
    page = browser.open(site, site.sign_in_link, role=None)
    expect(page.get_by_text("behind this sign-in link was revoked")).to_contain_text("Sign in with a token")
    assert page.request.get("/api/v1/me").status == 401
