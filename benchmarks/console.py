"""The console's main pages and actions at three sizes, as a Markdown table. It needs `make console`, and chromium.

A page's figure runs from the start of navigation, with an empty cache, to the frame that has the content; an action's,
from the click or key to the frame that has its result. Each is a median, against a real server.
"""

import argparse
import asyncio
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from engine import PROJECT
from features import copy_of
from interfaces import Bench, peak_mb
from msgspec.structs import replace
from playwright.sync_api import sync_playwright
from trend import add_month
from workloads import STEP, customers, each, failed_runs, rows

from mendflow.base.values import new_id
from mendflow.store.queries import incidents

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/console"))
from support import CHROMIUM, CHROMIUM_FLAGS, Browser, Site

SCENES = {}
GROUPS = 50
LAST = {"id": "last", "fail": "The end"}
DRAWN = ".graph:not(.unplaced) [data-step=last]"
WATCH = """(selector, text) => {
    window.beganAt = window.shownAt = 0;
    for (const type of ["pointerdown", "keydown"])
        addEventListener(type, (event) => { window.beganAt ||= event.timeStamp }, {once: true, capture: true});
    new MutationObserver((_, observer) => {
        if (![...document.querySelectorAll(selector)].some((each) => each.textContent.includes(text))) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => { window.shownAt = performance.now() }));
    }).observe(document, {subtree: true, childList: true, attributes: true, characterData: true});
}"""


class Visit:
    """One browser's look at the console. It notes the milliseconds of each thing that it waits for."""

    def __init__(self, browser, site, times):
        self._browser, self.site, self._times = browser, site, times

    def open(self, name, address, selector, text="", through=None):
        """`through` is a button on the way."""
        self.page = self._browser.open(self.site, "/healthz")
        self.page.set_default_timeout(120_000)
        self.page.add_init_script(f"({WATCH})({selector!r}, {text!r})")
        self.page.wait_for_timeout(1000)  # for a new profile, Chromium first draws its own window, on the same cores
        self.page.goto(address)
        if through:
            self.page.get_by_role("button", name=through).last.dispatch_event("click")
        self._note(name)

    def press(self, name, button, selector, text=""):
        self.act(name, self.page.get_by_role("button", name=button).last.click, selector, text)

    def enter(self, name, box, typed, selector, text=""):
        self.page.get_by_role("searchbox", name=box).fill(typed)
        self.act(name, lambda: self.page.keyboard.press("Enter"), selector, text)

    def act(self, name, action, selector, text=""):
        self.page.evaluate(f"({WATCH})({selector!r}, {text!r})")
        action()
        self._note(name)

    def _note(self, name):
        taken = self.page.wait_for_function("() => window.shownAt && window.shownAt - window.beganAt", polling=100)
        self._times.setdefault(name, []).append(taken.json_value())


def scene(unit, *sizes, once=False):
    """The function fills the project, and gives what a visit does. `once` is for a visit that changes the store."""

    def register(fill):
        SCENES[fill.__name__] = fill, unit, sizes, once
        return fill

    return register


@scene("incidents", 1_000, 10_000, 100_000)
async def inbox(bench, n):
    """One real failure for each group, then copies of its incident, spread over the last day."""
    bench.write(main=[{"fail": {"type": "{{ input.type }}", "message": "The service said no"}}])
    engine = await bench.open()
    for number in range(GROUPS):
        await engine.run("main", {"type": f"Error{number}"})
    real = await engine.core.store.read(lambda db: incidents.oldest(db, engine.core.project))

    def copy(db):
        for number in range(n - GROUPS):
            at = time.time() - 86_400 * (1 - number / n)
            incidents.save(db, replace(real[number % GROUPS], id=new_id(), created_at=at))

    await engine.core.store.write(copy)

    def look(visit):
        visit.open("the inbox", "/", ".trend")
        visit.act("opening a group", visit.page.locator(".row-link").first.click, "a.row-link[href^='/runs/']")

    return look


@scene("runs", 100, 1_000, 10_000, once=True)
async def bulk_redrive(bench, n):
    await failed_runs(bench, n)
    (group,) = await (await bench.open()).groups()

    def look(visit):
        visit.open("the list of runs", "/runs", ".row-link")
        visit.open("a group of failed runs", f"/projects/shop/groups/{group.group}", ".row-link")
        visit.page.get_by_role("button", name="Redrive all…").click()
        visit.page.get_by_label("Starts per second").fill("1000000")
        visit.press("redriving them all", f"Redrive {n:,} incidents", ".sheet", f"{n:,} mended")

    return look


@scene("runs", 100, 1_000, 10_000, once=True)
async def triage(bench, n):
    await failed_runs(bench, n)
    (group,) = await (await bench.open()).groups()

    def look(visit):
        visit.open("a group to triage", f"/projects/shop/groups/{group.group}", ".triage")
        page = visit.page
        visit.press("taking it", "Take", ".triage", "Taken by")
        visit.press("its note's dialog", "Add a note…", "dialog textarea")
        page.keyboard.type("Known")
        visit.press("saving the note", "Save", ".triage blockquote")
        visit.press("its mute's dialog", "Mute…", "dialog select")
        visit.press("muting it", "Mute", ".triage", "Muted by")
        for verb in ("Roll back", "Dismiss"):
            page.keyboard.press("Escape")
            page.get_by_role("button", name="More for the whole group").click()
            visit.act(f"the dialog of {verb} all", page.get_by_role("menuitem", name=verb).click, "dialog", verb)
        visit.press("dismissing them all", f"Dismiss {n:,} incidents", ".toasts", "Dismissed")

    return look


@scene("audit entries", 1_000, 10_000, 100_000)
async def settings(bench, n):
    bench.write(main={"triggers": [{"webhook": {"path": "told"}}], "steps": [{"set": 1}]})
    engine = await bench.open()
    await engine.operations.set_secret("API_KEY", "a value")
    await engine.core.transact(lambda tx: [tx.audit("ada", "pause", "main") for _ in range(n)])

    def look(visit):
        def tab(name, selector, text=""):
            visit.act(f"its tab {name}", visit.page.get_by_role("tab", name=name).click, selector, text)

        site = visit.site
        hook = f"{{url: '{site.url}/hooks/shop/told', headers: {{Authorization: Bearer {site.token}}}}}"
        site.write("mendflow.yaml", f"name: shop\nnotifications: [{{events: [JOB_FAILED], webhook: {hook}}}]\n")
        site.call("POST", "/projects/shop/reload")
        visit.open("the settings, on Secrets", "/settings", ".table", "API_KEY")
        visit.press("the dialog of a new secret", "Add a secret…", "dialog textarea")
        visit.page.keyboard.press("Escape")
        tab("Tokens", ".admin .state", "No stored tokens")
        visit.press("the dialog of a new token", "Make a token…", "dialog fieldset")
        visit.page.keyboard.type("ada")
        visit.press("making the token", "Make it", "dialog [aria-label=Token]")
        site.call("DELETE", "/tokens/ada")
        visit.page.keyboard.press("Escape")
        tab("Channels", ".admin .entry")
        visit.press("sending a test", "Send a test", ".admin .notice", "accepted")
        tab("Audit log", "[aria-label='Audit log'] tbody")
        tab("Doctor", "[aria-label=Findings]")

    return look


@scene("steps", 1_000, 10_000, 100_000)
async def long_run(bench, n):
    bench.write(main=[each(STEP, concurrency=100)[0], LAST])
    run = await (await bench.open()).run("main", {"items": list(range(n))})

    def look(visit):
        visit.open("a long run, on its failing step", f"/runs/{run.id}", DRAWN)
        visit.press("its redrive dialog", "Redrive…", "dialog [aria-label=Kept]")
        visit.open("its whole timeline", f"/runs/{run.id}?view=timeline", ".timeline-head", f"{n + 2:,} steps")

    return look


@scene("actions", 3, 30, 300)
async def doubts(bench, n):
    bench.write(main=[each({"id": "pay", "action": "steps:lose_reply"}, concurrency=n)[0]])
    run = await (await bench.open()).run("main", {"items": list(range(n))})

    def look(visit):
        visit.open("a run with actions in doubt", f"/runs/{run.id}", ".incident-bar", "In doubt")
        visit.press("its settle dialog", "Settle…", "dialog .questions")

    return look


@scene("runs", 10, 1_000)
async def waiting(bench, n):
    bench.write(main=[{"wait_for": "approve"}])
    engine = await bench.open()
    run, *_ = await asyncio.gather(*(engine.start("main") for _ in range(n)))
    await engine.idle()

    def look(visit):
        visit.open("one of many waiting runs", f"/runs/{run.id}", "[aria-label=Waiting]", "approve")
        visit.press("its signal dialog", "Signal…", "dialog", "approve")

    return look


@scene("KB", 1, 1_000, 30_000)
async def large_value(bench, n):
    bench.write(main=[{"id": "echo", "action": "steps:echo", "with": {"value": "{{ input.rows }}"}}, LAST])
    engine = await bench.open()
    for first in range(3):
        run = await engine.run("main", {"rows": [first, *rows(n * 10)]})

    def look(visit):
        visit.open("a list of 3 runs with a large input", "/runs", ".row-link")
        visit.open("such a run, on its failing step", f"/runs/{run.id}", DRAWN)
        visit.press("its redrive dialog", "Redrive…", "dialog [aria-label=Kept]")
        asking = "Show the omitted" if n > 2_000 else None
        visit.open("a step's large output", f"/runs/{run.id}?step=echo", "[aria-label=Output]", "xxx", asking)

    return look


@scene("records", 10_000, 100_000, 1_000_000)
async def datastore(bench, n):
    await customers(bench, n)

    def look(visit):
        visit.open("the list of tables", "/tables", ".row-link")
        visit.act("opening a table", visit.page.locator(".row-link").click, ".table", "c0@example.com")
        visit.press("its next page", "Next page", ".table", "c50@example.com")
        visit.press("its previous page", "Previous page", ".row-link", f"{0:09}")
        visit.enter("a look-up by key", "Key", f"{n - 1:09}", ".table", f"c{n - 1}@")
        visit.open("a look-up by field", f"/projects/shop/tables/customers?field=seats={n - 2}", ".table", f"c{n - 2}@")

    return look


@scene("runs", 1_000, 100_000, 1_000_000)
async def history(bench, n):
    bench.write(main=[{"set": 1}])
    await add_month(await bench.open(), n)

    def look(visit):
        visit.open("Activity, with its count", "/runs", ".page-head [role=status]", "runs")
        visit.enter("a search that finds the last run", "Search runs", f"{n - 1}", ".page-head [role=status]", "1 run")
        since, until = (f"{datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%SZ}" for days in (14, 7))
        week = f"since={since}&until={until}"
        visit.open("the runs between two dates", f"/runs?{week}", ".page-head [role=status]", "runs")
        visit.open("a workflow's trend of a day", "/projects/shop/workflows/main/trend", ".plot")
        visit.open("its trend of 30 days", "/projects/shop/workflows/main/trend?range=month", ".plot")
        visit.act("that as a table", visit.page.get_by_role("tab", name="Table").click, ".table")

    return look


@scene("fields", 5, 50, 500)
async def run_dialog(bench, n):
    fields = {f"field{i}": {"type": "integer"} for i in range(n)}
    bench.write(main={"input": {"type": "object", "properties": fields}, "steps": [{"id": "last", "set": 1}]})

    def look(visit):
        visit.open("the list of workflows", "/workflows", ".row-link")
        visit.press("the Run dialog", "Run main", "dialog label", f"field{n - 1}")
        visit.act("from Run to the run's graph", lambda: visit.page.keyboard.press("Enter"), DRAWN)

    return look


@scene("hosts", 5, 50, 500)
async def breakers(bench, n):
    hosts = "".join(f"  host{i}.example: {{breaker: true}}\n" for i in range(n))

    def look(visit):
        visit.site.write("mendflow.yaml", f"name: shop\nhosts:\n{hosts}")
        visit.site.call("POST", "/projects/shop/reload")
        visit.open("the breakers", "/breakers", ".table", f"host{n - 1}.")

    return look


@scene("schedules", 5, 50, 500)
async def schedules(bench, n):
    yearly = {"triggers": [{"schedule": {"cron": "0 3 29 2 *"}}], "steps": [{"set": 1}]}
    bench.write(**{f"rare{i}": yearly for i in range(n)})

    def look(visit):
        visit.open("the schedules", "/schedules", ".table", f"rare{n - 1}")

    return look


@scene("steps", 5, 50, 500)
async def editor(bench, n):
    steps = "".join(f"  - id: s{i}\n    action: steps:step\n    with: {{i: {i}}}\n" for i in range(n))
    (bench.folder / "workflows/main.yaml").write_text(f"steps:\n{steps}")

    def look(visit):
        page = "/projects/shop/workflows/main"
        visit.open("the editor", page, ".graph:not(.unplaced) [data-step=s0]")
        visit.act("choosing a step", visit.page.locator("[data-step=s0]").click, "[aria-label=Form] input")
        visit.page.locator(".cm-line", has_text="id: s1").first.click()
        visit.page.keyboard.press("End")
        visit.act("from a key in the text to the graph", lambda: visit.page.keyboard.press("x"), "[data-step=s1x]")
        visit.open("finding a step", page, ".found-steps button", through="Find a step")
        visit.page.keyboard.type(f"s{n - 1}")
        found = f"[data-step=s{n - 1}][aria-pressed=true]"
        visit.act("going to it", lambda: visit.page.keyboard.press("Enter"), found)

    return look


@scene("workflows", 5, 50, 500)
async def filing(bench, n):
    (bench.folder / "workflows/main.yaml").write_text("triggers: [{webhook: {path: main}}]\nsteps: []\n")
    for i in range(n - 1):
        (bench.folder / f"workflows/caller{i}.yaml").write_text("steps: [{call: main}]\n")

    def look(visit):
        def choose(act):
            visit.page.keyboard.press("Escape")
            visit.page.get_by_role("button", name="Rename, copy or delete").click()
            return visit.page.get_by_role("menuitem", name=act).click

        visit.open("a webhook's address", "/projects/shop/workflows/main", ".webhooks pre", "/hooks/")
        visit.act("the dialog to copy it", choose("Make a copy"), "dialog input")
        visit.act("what stands in the way of deleting it", choose("Delete"), "dialog .reasons")
        choose("Rename")()
        visit.act("what renaming it changes", lambda: visit.page.keyboard.press("x"), "dialog .reasons")

    return look


async def filled(fill, folder, n):
    bench = Bench(folder)
    async with bench.stack:
        look = await fill(bench, n)
    os.environ.pop("BROKEN", None)
    return look


def measure(chromium, name, n, rounds):
    """Gives the milliseconds by what was waited for, and the server's peak of memory."""
    fill, _, _, once = SCENES[name]
    times = {}
    with copy_of(PROJECT) as folder, ThreadPoolExecutor() as thread:  # Playwright holds this thread's event loop
        look = thread.submit(asyncio.run, filled(fill, folder, n)).result()
        site = Site(folder, {})
        try:
            for _ in range(1 if once else rounds):
                look(Visit(browser := Browser(chromium), site, times))
                browser.close()
            return times, peak_mb(f"/proc/{site.process.pid}/status")
        finally:
            site.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", help=f"default: all of {', '.join(SCENES)}")
    parser.add_argument("-n", type=int, help="only this size")
    parser.add_argument("--smallest", action="store_true", help="only each scene's smallest size")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| what | sizes | ms | the server's peak MB |\n" + "|---" * 4 + "|")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)
        for name in options.scenes or SCENES:
            _, unit, sizes, _ = SCENES[name]
            sizes = [options.n] if options.n else sizes[:1] if options.smallest else sizes
            times, peaks = zip(*(measure(chromium, name, n, options.rounds) for n in sizes), strict=True)
            for what in times[0]:
                medians = " / ".join(f"{statistics.median(each[what]):,.0f}" for each in times)
                print(
                    f"| {what} | {' / '.join(f'{n:,}' for n in sizes)} {unit} | {medians} | {peaks[-1]:,} |", flush=True
                )


if __name__ == "__main__":
    main()
