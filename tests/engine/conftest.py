import pytest
from aiohttp import web
from engine.support import Shop
from support.postgres import postgres_server, postgres_url  # noqa: F401

from mendflow.store.backends.sqlite import Sqlite
from mendflow.testing import clock


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    for name in ("MENDFLOW_STORE", "MENDFLOW_TEMPORAL", "MENDFLOW_KEY", "MENDFLOW_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """In memory, for a test that is `virtual`."""
    monkeypatch.setattr(Sqlite, "now", lambda _: clock.now())
    return Shop(tmp_path / "shop", ":memory:")


@pytest.fixture
def local(tmp_path):
    return Shop(tmp_path / "shop", None)


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, local):
    if request.param == "postgres":
        local.store = request.getfixturevalue("postgres_url")
    return local


class Inbox(list):
    """A loopback server's requests, as path, headers and body. It answers with `statuses`, then with 200."""

    def __init__(self):
        self.statuses = []

    async def take(self, request):
        status = self.statuses.pop(0) if self.statuses else 200
        self.append((request.path, request.headers, await request.read()))
        return web.json_response({"ok": True, "result": {}}, status=status)


@pytest.fixture
async def inbox():
    inbox = Inbox()
    runner = web.ServerRunner(web.Server(inbox.take))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    inbox.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield inbox
    await runner.cleanup()
