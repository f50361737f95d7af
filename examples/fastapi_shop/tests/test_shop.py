"""Needs DATABASE_URL. Run it in the example's folder, with `python -m pytest`."""

import uuid

import pytest
from fastapi.testclient import TestClient
from shop.main import app


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("MENDFLOW_TOKEN", token := uuid.uuid4().hex)
    with TestClient(app, "http://localhost", headers={"authorization": f"Bearer {token}"}) as client:
        yield client


def place(web, sku, postcode):
    run = web.post("/orders", json={"id": sku, "sku": sku, "postcode": postcode}).json()["run"]
    return web.get(f"/flows/api/v1/runs/{run}?wait=true").json()


def test_an_order_that_is_sent_twice_is_shipped_once(web):
    sku = uuid.uuid4().hex
    first, second = place(web, sku, "N1"), place(web, sku, "N1")
    assert (first["status"], second["id"], web.get(f"/holds/{sku}").json()) == ("completed", first["id"], 1)


def test_a_failed_order_is_undone_and_can_be_mended_through_the_mounted_api(web):
    failed = place(web, sku := uuid.uuid4().hex, "")
    assert (failed["error"]["path"], web.get(f"/holds/{sku}").json()) == ("ship", 0)
    route = f"/flows/api/v1/incidents/{failed['incidents'][0]['id']}/redrive?wait=true"
    mended = web.post(route, json={"input": {"id": sku, "sku": sku, "postcode": "N1"}}).json()
    assert (mended["status"], web.get(f"/holds/{sku}").json()) == ("completed", 1)


def test_the_mounted_api_needs_a_token(web):
    assert web.get("/flows/api/v1/runs", headers={"authorization": ""}).status_code == 401
