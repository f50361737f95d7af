"""A real server and a real Chromium. The console is built first, if its sources are newer than its bundle."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from console.support import CHROMIUM, CHROMIUM_FLAGS, SOURCE, Browser, Site
from playwright.sync_api import expect, sync_playwright
from support import postgres
from support.ports import own_port

from mendflow.server.console import BUNDLE

expect.set_options(timeout=15_000)


def lacking(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"The console's tests need {what}")


@pytest.fixture(scope="session")
def bundle():
    if not shutil.which("npm") or not (SOURCE / "node_modules").exists():
        lacking("Node.js and `make console`")
    with (SOURCE / "package.json").open() as lock:  # test processes take turns
        fcntl.flock(lock, fcntl.LOCK_EX)
        page = BUNDLE / "index.html"
        # `make console-check` writes the API's types anew, and they are no part of the bundle.
        sources = (path for path in (SOURCE / "src").rglob("*.*") if not path.name.endswith(".d.ts"))
        newest = max(path.stat().st_mtime for path in sources)
        if not page.exists() or page.stat().st_mtime < newest:
            subprocess.run(["npm", "run", "build"], cwd=SOURCE, check=True)


# Playwright holds the thread's event loop while it is open, so it may not outlast its module: other tests need one.
@pytest.fixture(scope="module")
def chromium(bundle):
    if CHROMIUM is None:
        lacking("chromium-headless-shell or chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)


@pytest.fixture
def browser(chromium):
    """A script error, a breach of the security policy or a request to another host fails the test."""
    browser = Browser(chromium)
    yield browser
    browser.close()
    assert browser.faults == []


def store():
    """The settings of a site's store: SQLite, or with MENDFLOW_TEST_STORE=postgres a new PostgreSQL database."""
    if os.environ.get("MENDFLOW_TEST_STORE") != "postgres":
        return {}
    return {"MENDFLOW_STORE": postgres.new_database(), "MENDFLOW_KEY": postgres.KEY}


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """`serve({path: text})` serves a new project of those files until the module's tests are done."""
    sites = []

    def serve(files, **environment):
        sites.append(Site(Path(tmp_path_factory.mktemp("project")), files, store() | environment, own_port()))
        return sites[-1]

    yield serve
    for site in sites:
        site.close()
