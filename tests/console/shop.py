"""A project that fails in every way that the on-call views show."""

import json

from playwright.sync_api import expect

SHIP = "{action: 'steps:ship', with: {order: '{{ input.id }}', postcode: '{{ input.postcode }}'}}"
FILES = {
    "mendflow.yaml": """
        name: shop
        error_workflow: alert
        public_url: http://flows.example
        hosts: {api.example.com: {breaker: true}}
    """,
    "steps.py": """
        import json
        import logging
        from pathlib import Path

        import mendflow

        HERE = Path(__file__).parent

        def note(what, order):
            with (HERE / "effects").open("a") as effects:
                print(json.dumps([order, what]), file=effects)
            return {"id": f"{what}-1"}

        def charge(order):
            if order.startswith("doubt"):
                raise mendflow.StepError("The bank hung up", outcome_unknown=True)
            return note("charge", order)

        def ship(order, postcode, account=None):
            logging.getLogger("steps").warning("Asking the carrier about %s", order)
            if not postcode:
                raise ValueError(f"No label for {order!r}") from KeyError("postcode")
            if postcode == "never" or postcode == "down" and not (HERE / "carrier is back").exists():
                raise ConnectionError("The carrier is down")
            return note(f"ship to {postcode}" + (f" for {account}" if account else ""), order)
    """,
    "workflows/orders.yaml": """
        steps:
          - id: reserve
            action: steps:note
            with: {what: reserve, order: "{{ input.id }}"}
            undo: [{id: release, action: "steps:note", with: {what: release, order: "{{ input.id }}"}}]
          - action: steps:charge
            with: {order: "{{ input.id }}"}
            undo: [{id: refund, action: "steps:note", with: {what: refund, order: "{{ input.id }}"}}]
          - action: steps:ship
            with:
              order: "{{ input.id }}"
              postcode: "{{ input.postcode }}"
              account: "{{ input.account | default(none) }}"
            retry: {attempts: 2, delay: 1ms}
        output: {charge: "{{ charge.id }}", shipment: "{{ ship.id }}"}
    """,
    "workflows/alert.yaml": """
        triggers: [{error: {}}]
        steps: [{set: "{{ input.execution.url }}"}]
    """,
    "workflows/approval.yaml": """
        steps:
          - {id: decision, wait_for: approve}
        finalize: [{id: tidy, set: done}]
    """,
    "workflows/patient.yaml": """
        steps: [{action: "steps:ship", with: {order: p, postcode: never}, retry: {attempts: 2, delay: 1h}}]
    """,
    "workflows/parent.yaml": """
        steps: [{call: orders, with: "{{ input }}"}]
    """,
    "workflows/batch.yaml": """
        triggers: [{schedule: {cron: 0 3 1 1 *, timezone: Europe/Berlin}}]
        steps:
          - router:
              - when: input.items is defined
                steps:
                  - for_each: "{{ input.items }}"
                    steps:
                      - {id: check, when: item == 'bad', fail: A bad item, on_error: break}
                      - action: datastore
                        with: {action: upsert, table: seen, key: "{{ item }}", data: {item: "{{ item }}"}}
              - {fallback: true, steps: [{id: nothing, set: 0}]}
            on_error: {errors: [ConnectionError], then: ignore, steps: [{id: told, set: 1}]}
          - {id: harmless, fail: No matter, continue_on_error: true}
    """,
}


def effects(site, order):
    """What the steps did to the world for that order."""
    return [what for of, what in map(json.loads, (site.folder / "effects").read_text().splitlines()) if of == order]


def press(within, name, role="button"):
    within.get_by_role(role, name=name, exact=True).click()


def press_twice(within, name):
    """Faster than the page can disable the button."""
    button = within.get_by_role("button", name=name, exact=True)
    expect(button).to_be_enabled()
    button.evaluate("(button) => { button.click(); button.click(); }")


def choose(page, item):
    """From the incident's menu."""
    press(page, "More actions")
    page.get_by_role("menuitem", name=item).click()


def expect_status(page, status):
    expect(page.locator(".page-head .badge")).to_have_text(status)
