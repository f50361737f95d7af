"""The Run dialog is made from the input's schema, rounds no number, and tells the truth about a lost reply."""

import json
import re

import pytest
from console.shop import press, press_twice
from console.support import PHONE, is_fit
from playwright.sync_api import expect

LONG, EXACT = "12345678901234567890123", "0.12345678901234567890123"
FILES = {
    "workflows/pay.yaml": """
        input:
          type: object
          required: [account, amount, zip]
          properties:
            account: {type: integer, description: At the bank.}
            amount: {type: number}
            zip: {type: string}
            floor: {type: integer, default: 9007199254740993}
            urgent: {type: boolean}
            size: {enum: [1, "1", large]}
            tags: {type: array}
            gift: {type: object, required: [to], properties: {to: {type: string}, wrap: {type: string, default: red}}}
        steps: [{set: "{{ input | tojson }}"}]
    """,
    "workflows/typed.py": """
        from dataclasses import dataclass
        from decimal import Decimal

        import mendflow

        @dataclass
        class Order:
            id: int
            price: Decimal
            note: str | None
            copies: int = 2

        @mendflow.workflow
        async def typed(order: Order):
            return repr(order)
    """,
    "workflows/free.yaml": "steps: [set: '{{ input.n }}']",
}


@pytest.fixture(scope="module")
def site(serve):
    return serve(FILES)


def output(site, page):
    expect(page).to_have_url(re.compile("/runs/"))
    return site.call("GET", f"/runs/{page.url.rpartition('/')[2]}?wait=true")["output"]


def fill(page, **texts):
    for label, text in texts.items():
        page.get_by_label(label, exact=True).fill(text)


def test_the_form_follows_the_schema_and_keeps_every_digit(site, browser):
    page = browser.open(site, "/workflows", role="operator", viewport=PHONE)
    press(page, "Run pay")
    expect(page.get_by_label("account")).to_be_focused()
    fill(page, account=LONG, amount="19,90", zip="00501")
    expect(page.get_by_text("with digits and a point")).to_be_visible()
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_disabled()
    is_fit(page)
    fill(page, amount=EXACT)
    page.get_by_label("urgent").select_option("false")
    page.get_by_label("size").select_option(value='"1"')
    press(page, "JSON", "tab")
    box = page.get_by_role("textbox", name="Input")
    written = box.input_value()
    box.fill(written.replace("{", '{"extra": 1,'))
    press(page, "Form", "tab")
    expect(page.get_by_text("cannot hold all of this")).to_be_visible()
    box.fill(written.replace("{", '{"tags": [2.0],'))
    press(page, "Form", "tab")
    expect(page.get_by_label("amount")).to_have_value(EXACT)
    press(page, "Run")
    assert re.sub(r"\s", "", output(site, page)) == (
        f'{{"account":{LONG},"amount":{EXACT},"zip":"00501","floor":9007199254740993,"urgent":false,"size":"1","tags":[2.0]}}'
    )
    press(page, "Run", "tab")
    expect(page.get_by_role("group", name="Input")).to_contain_text(EXACT)
    expect(page.get_by_text(re.compile("Started .* by operator"))).to_be_visible()


def test_the_editor_leads_to_the_trend_and_its_real_test_run_has_the_form(site, browser):
    page = browser.open(site, "/projects/shop/workflows/pay", role="editor")
    press(page, "Test run")
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("textbox", name="Input").fill('{"account": 7}')
    dialog.get_by_role("radio", name="Real").check()
    expect(dialog.get_by_label("account")).to_have_value("7")
    fill(dialog, amount="2.5", zip="007")
    press_twice(dialog, "Run")
    assert json.loads(output(site, page)) == {"account": 7, "amount": 2.5, "zip": "007"}
    assert len(site.call("GET", "/runs?workflow=pay&is_dev=true")["items"]) == 1

    page.goto("/projects/shop/workflows/typed")
    press(page, "Trend", "link")
    press(page, "Run…")
    fill(page, id=LONG, price=EXACT)
    page.keyboard.press("Enter")
    assert output(site, page) == f"Order(id={LONG}, price=Decimal('{EXACT}'), note=None, copies=2)"


def test_after_a_lost_reply_the_new_input_runs_or_the_first_run_is_named(site, browser):
    def lose(*, after_sending):
        def handle(route):
            if after_sending:
                route.fetch()
            route.abort()

        page.route(re.compile(r"/free/runs\?dev"), handle, times=1)
        press(page, "Run free")
        page.get_by_role("textbox", name="Input").fill('{"n": 1}')
        press(page, "Run")
        expect(page.get_by_role("alert")).to_contain_text("not known whether the run has started")
        expect(page.get_by_role("button", name="Run", exact=True)).to_be_focused()
        page.get_by_role("textbox", name="Input").fill('{"n": 2}')
        press(page, "Run")

    def outputs():
        return [run["input"]["n"] for run in site.call("GET", "/runs?workflow=free")["items"]]

    page = browser.open(site, "/workflows")
    lose(after_sending=False)
    assert (output(site, page), outputs()) == (2, [2])
    page.go_back()
    lose(after_sending=True)
    expect(page.get_by_role("alert")).to_contain_text("earlier try did start a run")
    first = site.call("GET", "/runs?workflow=free")["items"][0]["id"]
    expect(page.get_by_role("link", name="Open the run")).to_have_attribute("href", f"/runs/{first}")
    assert outputs() == [1, 2]
    press_twice(page, "Run")
    assert (output(site, page), outputs()) == (2, [2, 1, 2])
