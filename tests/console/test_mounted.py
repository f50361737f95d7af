"""The console of an engine that an application has mounted under a prefix."""

import socket
import threading
from types import SimpleNamespace

import uvicorn
from console.shop import choose, press
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

import mendflow


def test_every_page_and_request_stays_under_the_prefix(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("MENDFLOW_TOKEN", token := "the token of this test")
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/orders.yaml").write_text(
        "triggers: [{webhook: {path: new}}]\nsteps: [{id: ship, fail: No postcode}]"
    )
    with mendflow.Engine(tmp_path) as engine, socket.create_server(("127.0.0.1", 0)) as listener:
        host = Starlette(routes=[Mount("/ops/flows", engine.asgi())])
        server = uvicorn.Server(uvicorn.Config(host, log_config=None, loop="asyncio", timeout_graceful_shutdown=1))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            site = SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}/ops/flows/")
            page = browser.open(site, f"runs/{engine.run('orders').id}", role=None)
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            expect(page.get_by_role("region", name="Incident")).to_contain_text("No postcode")
            choose(page, "Roll back")
            press(page, "Roll back")
            expect(page.get_by_role("region", name="Incident")).to_contain_text("Rolled back")
            page.get_by_role("link", name="Workflows").click()
            expect(page).to_have_url(f"{site.url}workflows")
            page.reload()
            expect(page.get_by_role("link", name="orders", exact=True)).to_be_visible()
            page.goto(f"projects/{tmp_path.name}/workflows/orders")
            expect(page.get_by_role("group", name="The address")).to_have_text(f"{site.url}hooks/{tmp_path.name}/new")
            page.get_by_role("link", name="Settings").click()
            page.get_by_role("tab", name="Audit log").click()
            expect(page.get_by_role("table", name="Audit log")).to_contain_text("sign in")
            page.close()
        finally:
            server.should_exit = True
            thread.join()
