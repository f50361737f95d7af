import asyncio
import email.policy
import json

import pytest
from aiohttp import web

import mendflow
from mendflow.importers import import_file


class Bench:
    """A project to import into, and to run the result in."""

    def __init__(self, folder):
        self.folder, self.project = folder, folder / "project"

    def bring(self, document, name="flow", **options):
        file = self.folder / f"{name}.json"
        file.write_text(json.dumps(document, indent=1))
        self.report = import_file(file, self.project, **options)
        self.yaml = (self.project / self.report.file).read_text()
        return self.report

    def settle(self, **vars):
        self.project.mkdir(exist_ok=True)
        (self.project / "mendflow.yaml").write_text(json.dumps({"vars": vars}))

    def notes(self, kind):
        return "\n".join(f"{note.sources} {note.message}" for note in self.report.notes if note.kind == kind)

    async def run(self, document, input=None):
        self.bring(document, force=True)
        return await self.start(input)

    async def start(self, input=None, **options):
        async with mendflow.Engine(self.project, background=False) as engine:
            self.last = await engine.run("flow", input or {}, **options)
        return self.last

    def outputs(self, id):
        return [step.output for step in self.last.steps if step.id == id and step.status == "completed"]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
async def service():
    """Answers /STATUS with that status and with what it was sent."""

    async def answer(request):
        seen = {
            "query": dict(request.query),
            "body": await request.text(),
            "auth": request.headers.get("Authorization"),
        }
        site.seen.append(seen)
        site.types.append(request.headers.get("Content-Type"))
        site.targets.append(request.raw_path)
        return web.json_response(seen, status=int(request.match_info["status"]), headers={"Location": "/200"})

    app = web.Application()
    app.router.add_route("*", "/{status}{rest:.*}", answer)
    site = type("Service", (), {"seen": [], "targets": [], "types": []})
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    site.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield site
    await runner.cleanup()


@pytest.fixture
async def letters(monkeypatch):
    """What the mail server in the secret SMTP_URL has received."""
    received = []

    async def serve(reader, writer):
        writer.write(b"220 here\r\n")
        while line := await reader.readline():
            if line.upper() == b"DATA\r\n":
                writer.write(b"354 go on\r\n")
                letter = await reader.readuntil(b"\r\n.\r\n")
                received.append(email.message_from_bytes(letter[:-3], policy=email.policy.default))
            writer.write(b"250 ok\r\n")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        monkeypatch.setenv("MENDFLOW_SECRET_SMTP_URL", f"smtp://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield received
