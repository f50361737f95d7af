"""A served project, and pages that are signed in to it."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from functools import cache
from pathlib import Path
from textwrap import dedent
from uuid import uuid4

SOURCE = Path(__file__).parents[2] / "console"
# The shell has the same engine, and does not draw a browser's window for each page.
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DESKTOP, PHONE = {"width": 1360, "height": 850}, {"width": 390, "height": 800}


class Site:
    """`mendflow serve` in its own process. The project is named `shop`, unless the files say otherwise."""

    token = "the-admins-token"

    def __init__(self, folder, files, environment=None, port=0):
        self.folder = folder
        for name, text in ({"mendflow.yaml": "name: shop\n"} | files).items():
            self.write(name, text)
        env = {name: value for name, value in os.environ.items() if not name.startswith("MENDFLOW_")}
        self._environment = env | {"MENDFLOW_TOKEN": self.token} | (environment or {})
        self._start(str(port))

    def _start(self, port):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "mendflow", "serve", "--port", port, "--grace", "1s", "--json"],
            cwd=self.folder,
            env=self._environment,
            stdout=subprocess.PIPE,
        )
        announced = read_json(self.process.stdout)
        self.url, self.sign_in_link = announced["url"], announced["sign_in"]
        self.token = announced.get("token") or self.token

    def restart(self):
        self.close()
        self._start(port=self.url.rpartition(":")[2])

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"))

    def call(self, method, path, body=None):
        """`path` is below /api/v1."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        with urllib.request.urlopen(request) as reply:
            return json.loads(reply.read() or "null")

    def run(self, workflow, input=None, wait=True):
        return self.call("POST", f"/projects/shop/workflows/{workflow}/runs?wait={json.dumps(wait)}", input or {})

    def token_of(self, role):
        return (
            self.token
            if role == "admin"
            else self.call("POST", "/tokens", {"name": f"{role}-{uuid4().hex[:4]}", "role": role})["token"]
        )

    def close(self):
        self.process.terminate()
        self.process.wait(20)
        self.process.stdout.close()


def read_json(stream):
    """One value, from a process that goes on running."""
    text = b""
    while line := stream.readline():
        text += line
        if line.rstrip().endswith(b"}") and not line.startswith(b" "):
            return json.loads(text)
    raise AssertionError(f"The server ended after printing {text!r}")


class Browser:
    def __init__(self, chromium):
        self.faults = []
        self._chromium = chromium
        self._contexts = []

    def open(self, site, path="/", role="admin", theme="light", viewport=DESKTOP):
        """A page at `path`, signed in with that role, or not at all if it is None."""
        context = self._chromium.new_context(
            base_url=site.url, color_scheme=theme, viewport=viewport, reduced_motion="reduce"
        )
        self._contexts.append(context)
        context.set_default_timeout(15_000)
        if role:
            assert context.request.post("/api/v1/session", data={"token": site.token_of(role)}).ok
        page = context.new_page()
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((site.url, "data:")) or self.faults.append(sent.url))
        page.goto(path)
        return page

    def close(self):
        for context in self._contexts:
            context.close()


@cache
def _axe():
    return (SOURCE / "node_modules/axe-core/axe.min.js").read_text()


def violations(page):
    """The serious and critical faults that axe finds in the page as it stands, in the light and the dark theme."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(_axe())
    found = []
    for theme, options in (("dark", {"runOnly": ["color-contrast"]}), ("light", {})):  # only colours differ
        page.emulate_media(color_scheme=theme)
        options |= {"resultTypes": ["violations"], "preload": False}
        rules = page.evaluate("async (options) => (await axe.run(options)).violations", options)
        found += [
            f"{theme}: {rule['id']}: {node['html'][:200]}: {node['failureSummary']}"
            for rule in rules
            for node in rule["nodes"]
            if node["impact"] in ("serious", "critical")
        ]
    return found


def misplaced_buttons(page):
    """The buttons that reach out of their cell, and those of a table or of a phone's page head that show no word."""
    return page.locator(":is(td, .page-head) .button:not(dialog *):visible").evaluate_all("""(all) => all
        .filter((it) => {
            const [own, cell] = [it, it.closest("td, .page-head")].map((each) => each.getBoundingClientRect());
            const hasWord = it.innerText.trim() || getComputedStyle(it, "::after").content !== "none";
            return (!hasWord && (innerWidth <= 760 || !it.closest(".page-head"))) ||
                own.left < cell.left - 1 || own.right > cell.right + 1;
        })
        .map((it) => it.ariaLabel ?? it.textContent)""")


def is_fit(page):
    """It passes axe in both themes, its buttons have room and words, and nothing is wider than a phone."""
    assert (faults := violations(page) + misplaced_buttons(page)) == [], faults
    viewport = page.viewport_size
    page.set_viewport_size(PHONE)
    assert page.evaluate("[...document.querySelectorAll('main, dialog')].every((it) => it.scrollWidth <= innerWidth)")
    assert (faults := misplaced_buttons(page)) == [], faults
    page.set_viewport_size(viewport)
