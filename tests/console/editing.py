"""The parts of the editor's page."""

import re

from playwright.sync_api import expect


def button(where, name):
    return where.get_by_role("button", name=name, exact=True)


def card(page, id):
    return page.locator(f'[data-step="{id}"]')


def gap(page, place):
    return page.locator(f'[data-gap="{place}"]')


def text(page):
    return page.get_by_role("textbox", name="YAML")


def field(page, name):
    return page.get_by_role("region", name="Form").get_by_label(name, exact=True)


def save(page):
    button(page, "Save").click()
    expect(page.get_by_role("status").filter(has_text=re.compile("^Saved$"))).to_be_visible()


def add_step(page, place, name):
    gap(page, place).click()
    page.get_by_role("dialog").get_by_role("button", name=re.compile(f"^{name} ")).click()


def insert_data(page, into, path):
    button(page, f"Insert data into {into}").click()
    page.get_by_role("dialog").get_by_text(path, exact=True).click()
    expect(field(page, into)).to_have_value(re.compile(re.escape(path)))
