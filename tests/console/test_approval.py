"""The expenses example: a request, a reminder, and an approval by link."""

import email
import email.policy
import queue
import re
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller
from playwright.sync_api import expect
from support.ports import own_port

EXAMPLE = Path(__file__).parents[2] / "examples/expenses"


class Inbox(queue.Queue):
    async def handle_DATA(self, server, session, envelope):
        self.put(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mail():
    port = own_port()
    server = Controller(Inbox(), hostname="127.0.0.1", port=port)
    server.start()
    yield server
    server.stop()


def test_an_expense_is_approved_from_its_reminder(serve, browser, mail):
    site = serve(
        {
            "workflows/expense.yaml": (EXAMPLE / "workflows/expense.yaml").read_text().replace("20s", "1s"),
            "mendflow.yaml": (EXAMPLE / "mendflow.yaml").read_text().replace("expenses", "shop"),
        }
    )
    for name, value in (("SMTP_URL", f"smtp://127.0.0.1:{mail.port}"), ("SMTP_FROM", "expenses@example.com")):
        site.call("PUT", f"/projects/shop/secrets/{name}", {"value": value})
    run = site.run("expense", {"id": "E7", "amount": 120}, wait=False)["id"]
    request, reminder = mail.handler.get(timeout=20), mail.handler.get(timeout=20)
    assert (request["subject"], reminder["subject"]) == ("Expense E7 of 120", "Reminder: expense E7")

    page = browser.open(site, re.search(r"Approve: (\S+)", reminder.get_content())[1], role=None)
    expect(page.locator("pre")).to_contain_text('"approved": true')
    assert site.call("GET", f"/runs/{run}")["ended_at"] is None
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("heading")).to_have_text("Your answer was sent")
    page.goto(re.search(r"Reject: (\S+)", request.get_content())[1])
    expect(page.get_by_role("heading")).to_have_text("This link cannot be used")

    ended = site.call("GET", f"/runs/{run}?wait=true")
    assert (ended["output"], {step["status"] for step in ended["steps"]}) == ("approved", {"completed"})
