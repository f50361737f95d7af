"""Files, secrets and long numbers on their whole way through a run."""

import base64

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from support.lab import Lab

from mendflow.base.values import encode
from mendflow.cli.arguments import _json

SHOP = """
from decimal import Decimal
from pydantic import BaseModel, SecretStr

class Login(BaseModel):
    password: SecretStr
    card: bytes

class Payment(BaseModel):
    amount: Decimal
    rate: float
    extra: dict

def log_in() -> Login:
    return Login(password="canary-" + "hunter2", card=b"\\xff")

def use(login: Login, password: SecretStr):
    assert login == log_in() and password == login.password

def size(data: bytes):
    return len(data)

def book(amount: Decimal, rate: float, payment: Payment):
    assert type(rate) is float and payment.amount == amount
    return [amount, payment]
"""
LONG = "1234567890.123456789012345678"


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    return lambda main: Lab(tmp_path, main)


@pytest.fixture
async def service():
    async def answer(request):
        server.seen.append((request.path_qs, request.headers.get("Authorization"), await request.text()))
        return web.Response(text=f'{{"amount": {LONG}, "padding": "{"x" * 5000}"}}', content_type="application/json")

    async with RawTestServer(answer) as server:
        server.seen = []
        yield server


@pytest.mark.parametrize("isolate", [False, True])
async def test_a_secret_reaches_another_process_whole_and_is_neither_stored_nor_shown(shop, service, tmp_path, isolate):
    bearer = {"bearer": "{{ log_in.password['$secret'] }}"}
    lab = shop(
        [
            {"action": "shop:log_in", "isolate": isolate},
            {"wait_for": "go"},
            {"action": "shop:use", "with": {"login": "{{ log_in }}", "password": "{{ log_in.password }}"}},
            {"action": "http", "with": {"url": str(service.make_url("/")), "auth": bearer}},
            {"action": "log", "with": {"message": "logged in as {{ log_in }}"}},
            {"id": "text", "set": "Bearer {{ log_in.password }}", "continue_on_error": True},
            {"set": ["{{ log_in }}", "as {{ log_in }}"]},
        ]
    )
    async with lab.engine() as engine:
        run = await engine.start("main")
        await engine.drain()
    async with lab.engine() as engine:
        await engine.signal(run.id, "go")
        await engine.drain()
        shown, answered = await engine.show(run.id), await engine.wait(run.id)
    assert shown.status == "completed" and service.seen[0][1] == "Bearer canary-hunter2"
    assert [(error.step, "it is a secret" in error.message) for error in shown.errors] == [("text", True)]
    stored = b"".join(file.read_bytes() for file in tmp_path.glob(".mendflow/**/*") if file.is_file())
    assert b"hunter2" not in encode([shown, answered]) + stored


async def test_bytes_in_a_runs_input_are_a_file(shop):
    async with shop([{"action": "shop:size", "with": "{{ input }}"}]).engine() as engine:
        assert (await engine.run("main", {"data": b"\xff\x00"})).output == 2
        refused = await engine.run("main", {"data": base64.b64encode(b"ab").decode()})
    assert refused.error.type == "DataError"


@pytest.mark.parametrize("source", ["input.amount", "fetch.body.amount"])
async def test_a_long_number_is_not_rounded_by_the_store_a_function_or_a_request(shop, service, source):
    url, amount = str(service.make_url("/")), "{{ kept.amount }}"
    booking = {"amount": amount, "rate": amount, "extra": {"n": amount}}
    lab = shop(
        [
            {"id": "fetch", "action": "http", "with": {"url": url}},
            {"id": "kept", "action": "x:keep", "with": {"amount": "{{ " + source + " }}"}},
            {"wait_for": "go"},
            {
                "id": "a",
                "action": "http",
                "with": {"method": "PUT", "url": url, "query": {"n": amount}, "json": [amount]},
            },
            {"id": "b", "action": "http", "with": {"method": "PUT", "url": url + amount, "form": {"n": amount}}},
            {"action": "shell", "with": {"command": ["echo", amount]}},
            {"action": "datastore", "with": {"action": "upsert", "table": "t", "key": amount, "data": amount}},
            {"action": "shop:book", "isolate": True, "with": {"amount": amount, "rate": amount, "payment": booking}},
            {"set": ["{{ book[0] }}", "{{ book[1].extra }}", "{{ shell.stdout | trim }}", "{{ datastore }}"]},
        ]
    )
    (lab.folder / "x.py").write_text("def keep(**given): return given")
    async with lab.engine() as engine:
        run = await engine.start("main", _json(f'{{"amount": {LONG}}}')[0])
        await engine.drain()
    async with lab.engine() as engine:
        await engine.signal(run.id, "go")
        await engine.drain()
        shown = await engine.show(run.id)
    assert shown.error is None
    assert encode(shown.to_json()["output"]).decode().replace(LONG, "N") == '["N",{"n":N},"N",{"key":"N","data":N}]'
    assert service.seen[1:] == [(f"/?n={LONG}", None, f"[{LONG}]"), (f"/{LONG}", None, f"n={LONG}")]
