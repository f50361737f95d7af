import json
import re

import pytest
from console.shop import expect_status, press
from playwright.sync_api import expect

FILES = {
    "shop.py": "def need(ok, value=None):\n    if not ok:\n        raise ValueError('not ok')\n    return value\n",
    "workflows/large.yaml": """
        steps:
          - {id: medium, set: "{{ input.medium }}"}
          - {id: huge, set: "{{ input.huge }}"}
          - {id: send, action: "shop:need", with: {ok: "{{ input.ok }}", value: "{{ input.medium }}"}}
          - {set: "{{ input.huge | length }}"}
    """,
    "workflows/long.yaml": """
        steps:
          - for_each: "{{ input }}"
            steps: [{id: send, action: "shop:need", with: {ok: "{{ item }}", value: "{{ index }}"}, on_error: break}]
    """,
    "workflows/pure.yaml": """
        steps:
          - for_each: "{{ input['items'] }}"
            steps:
              - {id: note, set: 1}
              - {id: send, when: "{{ item == input.bad }}", action: "shop:need", with: {ok: false}, on_error: break}
    """,
}
INPUT = {"ok": False, "medium": "m" * 10_000, "huge": "h" * 3_000_000}


@pytest.fixture(scope="module")
def site(serve):
    return serve(FILES)


def test_a_huge_value_is_downloaded_only_when_someone_asks_for_it(site, browser):
    site.run("large", INPUT)
    page, sizes = browser.open(site, "/healthz"), []
    page.on("response", lambda got: "/api/" in got.url and sizes.append(int(got.headers.get("content-length", 0))))
    page.goto("/runs")
    page.get_by_role("link", name="large").first.click()
    expect(page.get_by_role("group", name="Input")).to_contain_text("mmmm")
    page.locator("[data-step=huge]").click()
    expect(page.get_by_role("group", name="Output")).to_contain_text("$omitted")
    assert 10_000 < max(sizes) < 100_000
    press(page, "Show the omitted 3.0 MB")
    expect(page.get_by_role("group", name="Output")).to_contain_text("hhhh")
    expect(page.get_by_role("button", name="Show more of")).to_be_visible()


def test_a_redrive_keeps_an_omitted_value_and_refuses_an_edit_inside_it(site, browser):
    page = browser.open(site, f"/runs/{site.run('large', INPUT)['id']}")
    press(page, "Redrive…")
    field = page.get_by_label("The run's input")
    shown = json.loads(field.input_value())
    assert shown == INPUT | {"huge": {"$omitted": 3_000_002}}
    field.fill(json.dumps(shown | {"huge": shown["huge"] | {"more": 1}}))
    expect(page.get_by_role("dialog")).to_contain_text("too large to edit here")
    expect(page.get_by_role("button", name="Redrive", exact=True)).to_be_disabled()
    field.fill(json.dumps(shown))
    expect(page.get_by_role("dialog")).not_to_contain_text("too large to edit here")
    field.fill(json.dumps(shown).replace('"huge"', '"moved"'))
    expect(page.get_by_role("dialog")).to_contain_text("too large to edit here")
    field.fill(json.dumps(shown | {"ok": True}))
    press(page, "Options", "tab")
    expect(page.get_by_label("Start from").get_by_role("option")).to_have_text(["The failed step", "medium", "huge"])
    press(page, "Redrive")
    expect_status(page, "Completed")
    expect(page.get_by_role("group", name="Output")).to_have_text("3000000")


def test_the_parameters_of_an_early_item_of_a_long_run_can_be_edited(site, browser):
    page = browser.open(site, f"/runs/{site.run('long', [index != 3 for index in range(500)])['id']}")
    press(page, "Redrive…")
    press(page, "Parameters", "tab")
    assert json.loads(page.get_by_label("Parameters of send[3]").input_value()) == {"ok": False, "value": 3}


@pytest.fixture(scope="module")
def very_long(site):
    return site.run("pure", {"items": list(range(12_000)), "bad": 3})["id"]


def reads_of_all_steps(page, run):
    reads = []
    page.on("request", lambda sent: f"/v1/runs/{run}?largest" in sent.url and reads.append(sent.url))
    return reads


def test_a_very_long_run_is_redriven_without_reading_all_of_its_steps(site, browser, very_long):
    page = browser.open(site, "/healthz")
    reads = reads_of_all_steps(page, very_long)
    page.goto(f"/runs/{very_long}")
    expect(page.get_by_role("heading", name="send[3]")).to_be_visible()
    expect(page.locator("[data-step=note]")).to_contain_text(re.compile(r"\d+\+"))
    press(page, "Redrive…")
    expect(page.get_by_role("group", name="Run", exact=True)).to_contain_text("send[3]")
    field = page.get_by_label("The run's input")
    assert json.loads(field.input_value()) == {"items": {"$omitted": 60_891}, "bad": 3}
    field.fill(field.input_value().replace('"bad": 3', '"bad": -1'))
    press(page, "Show the omitted 61 KB")
    expect(field).to_have_value(re.compile("11999"))
    assert json.loads(field.input_value()) == {"items": list(range(12_000)), "bad": -1}
    assert json.loads(page.get_by_role("group", name="Your changes").inner_text()) == {"input": {"bad": -1}}
    press(page, "Parameters", "tab")
    assert json.loads(page.get_by_label("Parameters of send[3]").input_value()) == {"ok": False}
    press(page, "Options", "tab")
    expect(page.get_by_label("Start from")).to_be_visible()
    assert reads == []


@pytest.mark.parametrize("way", ["button", "timeline", "address"])
def test_all_steps_of_a_very_long_run_are_read_when_they_are_needed(site, browser, very_long, way):
    page = browser.open(site, f"/runs/{very_long}" + "?step=note[50]" * (way == "address"))
    if way == "button":
        page.get_by_role("button", name=re.compile(r"Load 23,\d+ earlier steps")).click()
    if way == "timeline":
        press(page, "Timeline", "tab")
        expect(page.locator(".timeline-head")).to_contain_text("24,001 steps")
        press(page, "Graph", "tab")
    expect(page.locator("[data-step=note]")).to_contain_text("12000")
    expect(page.get_by_role("button", name="earlier steps")).to_have_count(0)
