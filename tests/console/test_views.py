"""What holds for every view: it is accessible, fits a phone, shows data as text, and lets a viewer change nothing."""

import re

import pytest
from console.shop import FILES, choose, press
from console.support import DESKTOP, PHONE, misplaced_buttons, violations
from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=alert(1)><b id=injected>"
LOOKING = re.compile(
    r"Account of|Copy|Find a step|Zoom|Show all|(Pause|Resume) updates|The one before|The next one|Next problem"
)


@pytest.fixture(scope="module")
def site(serve):
    overdue = f"name: '{HOSTILE}'\nexpect_success_every: 1ms\nsteps: [{{set: 1}}]"
    return serve(FILES | {"workflows/late.yaml": overdue})


@pytest.fixture(scope="module")
def views(site):
    """Each view's address, with a text that shows once it has loaded."""
    failed = site.run("orders", {"id": HOSTILE, "postcode": ""})
    looped = site.run("batch", {"items": [HOSTILE, "bad"]})
    doubted = site.run("orders", {"id": "doubt"})
    waiting = site.run("approval", wait=False)
    group = failed["incidents"][0]["group"]
    bulk = site.call("POST", "/projects/shop/redrives", {"group": group})
    (again,) = site.call("GET", f"/redrives/{bulk['id']}?wait=20")["runs"]
    return {
        "inbox": ("/", HOSTILE),
        "group": (f"/projects/shop/groups/{group}", "Opened"),
        "bulk": (f"/redrives/{bulk['id']}", HOSTILE),
        "activity": ("/runs", HOSTILE),
        "failed": (f"/runs/{again['id']}", "On request"),
        "looped": (f"/runs/{looped['id']}", "Otherwise"),
        "doubted": (f"/runs/{doubted['id']}?view=timeline&panel=run", "Problems only"),
        "waiting": (f"/runs/{waiting['id']}", "On request"),
        "workflows": ("/workflows", HOSTILE),
        "schedules": ("/schedules", "Europe/Berlin"),
        "breakers": ("/breakers", "api.example.com"),
        "tables": ("/tables", "seen"),
        "records": ("/projects/shop/tables/seen", HOSTILE),
        "no run": ("/runs/nothing", "There is no run"),
        "no page": ("/nothing", "There is no page"),
    }


def show(page, address, text):
    """Without loading the page again, which would take most of the time."""
    for each in ("/elsewhere", address):
        page.evaluate("(to) => { history.pushState(null, '', to); dispatchEvent(new PopStateEvent('popstate')) }", each)
        sign = text if each == address else "There is no page"
        expect(page.get_by_role("main").get_by_text(sign).filter(visible=True).first).to_be_visible()


def test_every_view_is_accessible_in_both_themes_and_shows_hostile_text_as_text(site, views, browser):
    page = browser.open(site, role="editor")
    for name, view in views.items():
        show(page, *view)
        assert (name, violations(page) + misplaced_buttons(page)) == (name, [])
        assert page.locator("#injected, img[src=x]").count() == 0


def test_an_incident_that_has_no_run_has_a_page_of_its_own(site, browser):
    page = browser.open(site, "/?kind=overdue")
    page.get_by_role("table", name="Incident groups").get_by_role("link").click()
    expect(page.get_by_role("table", name="Incidents", exact=True)).to_be_visible()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="Incident")).to_contain_text("resolves itself")
    assert violations(page) == []


def test_dialogs_menus_and_the_sign_in_are_accessible(site, views, browser):
    page = browser.open(site, views["failed"][0])
    press(page, "Redrive…")
    expect(page.get_by_role("button", name="Redrive", exact=True)).to_be_enabled()
    assert violations(page) == []
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Redrive…")).to_be_focused()
    show(page, *views["doubted"])
    choose(page, "Roll back")
    assert violations(page) == []
    press(page, "Back")
    press(page, "Account of admin")
    assert violations(page) == []
    press(page, "Sign out", "menuitem")
    expect(page.get_by_label("Token")).to_be_focused()
    assert violations(page) == []
    assert page.request.get("/api/v1/runs").status == 401


@pytest.mark.parametrize(("role", "viewport"), [("viewer", DESKTOP), ("operator", PHONE)], ids=["viewer", "phone"])
def test_only_an_operator_sees_controls_and_no_view_is_wider_than_its_window(site, views, browser, role, viewport):
    page, with_controls = browser.open(site, role=role, viewport=viewport), set()
    for name, view in views.items():
        show(page, *view)
        labels = page.locator("button.button").evaluate_all("(all) => all.map((it) => it.ariaLabel ?? it.textContent)")
        if not all(map(LOOKING.match, labels)):
            with_controls.add(name)
        assert page.locator("main").evaluate("(main) => main.scrollWidth") <= viewport["width"], name
        assert (name, misplaced_buttons(page)) == (name, [])
    assert with_controls == (
        set() if role == "viewer" else {"group", "failed", "looped", "doubted", "waiting", "workflows"}
    )


def test_the_page_runs_no_script_that_is_written_into_it(site, browser):
    page = browser.open(site)
    with page.expect_console_message(lambda line: "Content Security Policy" in line.text):
        page.evaluate("document.head.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert page.evaluate("window.ran") is None
    browser.faults.clear()
    assert "unsafe" not in page.request.get("/").headers["content-security-policy"]
    assert page.request.get("/assets/..%2Fconsole.py").headers["content-type"].startswith("text/html")


def test_an_empty_project_says_what_will_come_and_a_lost_server_is_not_hidden(serve, browser):
    site = serve({"workflows/one.yaml": "steps: [{set: 1}]"})
    page = browser.open(site, site.sign_in_link, role=None)
    for view in [
        ("/runs", "Nothing has run yet"),
        ("/schedules", "No schedules"),
        ("/breakers", "No circuit breakers"),
        ("/tables", "No tables"),
        ("/", "Nothing needs you"),
    ]:
        show(page, *view)
    site.close()
    expect(page.get_by_text("The connection to the server is lost")).to_be_visible()
    show(page, "/runs?status=failed", "The server cannot be reached")
    assert violations(page) == []
