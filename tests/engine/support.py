"""A project in a folder, with steps that the test scripts."""

import asyncio
import functools
import re
import textwrap
from datetime import datetime

from mendflow import Engine, StepError
from mendflow.testing import clock

START = datetime.fromisoformat("2030-01-01T00:00:00Z").timestamp()


class Shop:
    """Each `http` step is answered here: it waits `json.takes` seconds, and fails if its path is in `broken`."""

    def __init__(self, folder, store):
        self.folder, self.store = folder, store
        self.calls, self.times, self.broken = [], [], set()
        self.running = self.peak = 0

    def write(self, settings="{}", **workflows):
        (self.folder / "workflows").mkdir(parents=True, exist_ok=True)
        (self.folder / "mendflow.yaml").write_text(_named(textwrap.dedent(settings), self.folder.name))
        for id, text in workflows.items():
            (self.folder / "workflows" / f"{id}.yaml").write_text(textwrap.dedent(text))

    def engine(self, **options):
        return _Scripted(self, **options)

    async def perform(self, params, context):
        label = params["url"].rpartition("/")[2]
        self.calls.append(label)
        self.times.append(asyncio.get_running_loop().time())
        self.running += 1
        self.peak = max(self.peak, self.running)
        try:
            await asyncio.sleep(params.get("json", {}).get("takes", 0))
        finally:
            self.running -= 1
        if label in self.broken or label == "fail":
            raise StepError(f"{label} is down <b>", type="ConnectionError")
        return label


def _named(settings, name):
    """With the name that a shared store needs."""
    if re.search(r"^\{?name:", settings, re.MULTILINE):
        return settings
    return f"{{name: {name}, {settings[1:]}" if settings.startswith("{") else f"{settings}\nname: {name}"


class _Scripted(Engine):
    def __init__(self, shop, **options):
        super().__init__(shop.folder, store=shop.store, **{"grace": 0.1} | options)
        self.shop = shop

    async def __aenter__(self):
        await super().__aenter__()
        real = self.core.executor
        self.core.executor = lambda step: self.shop.perform if step.action == "http" else real(step)
        return self


def step(label, takes=0, more="", id=None):
    """`label` may be an expression."""
    id = id or (label if label.isidentifier() else "step")
    return f'{{id: {id}, action: http, with: {{url: "https://api.test/{label}", json: {{takes: {takes}}}}}, {more}}}'


def virtual(test):
    """Runs an async test on virtual time, from `START`. It takes the fixture `lab`."""

    @functools.wraps(test)
    def run(*args, **options):
        clock.run(test(*args, **options), start=START)

    return run


async def until(look):
    """On real time, for what another process or a background task brings about."""
    async with asyncio.timeout(20):
        while not (found := await look()):
            await asyncio.sleep(0.02)
    return found


async def statuses(engine, workflow):
    return [run.status for run in reversed(await engine.runs(workflow=workflow))]


async def metric(engine, name, **labels):
    root_runs = (await engine.operations.metrics()).collect()
    samples = (sample for root_run in root_runs for sample in root_run.samples)
    return next(each.value for each in samples if each.name == f"mendflow_{name}" and each.labels == labels)
