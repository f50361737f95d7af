"""What `check` says of workflows in Python, and of the work that is open."""

import asyncio

import pytest

from mendflow import Engine
from mendflow.engine.definitions.checking import check_project
from mendflow.secrets import Vault

HEAD = """
import asyncio, mendflow, time, uuid
from datetime import datetime
from pathlib import Path
from random import choice, random
from urllib.request import urlopen
LOCK = asyncio.Lock()
async def helper(n): ...
def release(hold, sku): ...
def find(error, sku): ...
@mendflow.step
def reserve(name): ...
@mendflow.step(undo=release, verify=find)
def fetch(sku): ...
@mendflow.workflow
async def main():
""".lstrip()
LINE = HEAD.count("\n") + 1


def checked(write, line):
    return check_project(write({"workflows/flow.py": f"{HEAD}    {line}\n"}), Vault(None))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("time.time()", "clock"),
        ("datetime.now()", "clock"),
        ("import datetime as d; d.date.today()", "clock"),
        ("choice([1])", "random"),
        ("random()", "random"),
        ("uuid.uuid4()", "mendflow.uuid"),
        ("open('a')", "files"),
        ("Path('a').read_text()", "files"),
        ("urlopen('')", "network"),
        ("async with LOCK: pass", "shared between runs"),
        ("all = [helper(n) for n in (1, 2)]; asyncio.as_completed(all)", "create_task"),
    ],
)
def test_a_body_that_a_replay_would_change_is_warned_of(write, line, words):
    [warning] = checked(write, line).warnings
    assert (warning.file, warning.line) == ("workflows/flow.py", LINE)
    assert words in warning.message


@pytest.mark.parametrize(
    "line",
    [
        "mendflow.now(), mendflow.uuid(), datetime.fromisoformat('')",
        "await mendflow.step(lambda: time.time())()",
        "asyncio.as_completed([fetch(1), asyncio.create_task(helper(1))])",
        "open = print; open(asyncio.Lock())",
        "time.time()  # mendflow: allow unsteady-body",
    ],
)
def test_a_steady_body_is_not(write, line):
    found = checked(write, line)
    assert (found.errors, found.warnings) == ([], [])


@pytest.mark.parametrize(
    "line", ["mendflow.step(reserve, undo=release)", "pass\nother = mendflow.step(reserve, verify=find)"]
)
def test_an_undo_or_verify_takes_only_the_steps_arguments(write, line):
    [error] = checked(write, line).errors
    assert error.line == LINE + line.count("\n")
    assert "needs `sku`, which is no parameter of reserve" in error.message


def test_open_runs_and_incidents_are_tried_against_the_code(write):
    flow = """
        import mendflow
        @mendflow.step
        def charge(): ...
        @mendflow.workflow
        async def main(fails: bool):
            await charge()
            assert not fails
            await mendflow.wait_for("go")
        """
    plain = "steps: [{action: 'shop:done'}, {wait_for: go}, {action: 'shop:ship', with: {to: 1}}]"
    shop = "def done(): ...\ndef ship(to): ..."
    folder = write({"workflows/flow.py": flow, "workflows/plain.yaml": plain, "shop.py": shop})

    async def problems(*starts):
        async with Engine(folder, background=False) as engine:
            for start in starts:
                await engine.start(*start, detach=True)
                await engine.drain()
            before = [await engine.show(run.id) for run in await engine.runs()]
            found = await engine.hosting.check_open()
            assert before == [await engine.show(run.id) for run in await engine.runs()]
            return sorted(each.message for each in found)

    assert asyncio.run(problems(("main", False), ("main", True), ("plain",))) == []
    write({"workflows/flow.py": flow.replace("charge", "pay"), "shop.py": "def ship(where): ..."})
    write({"workflows/plain.yaml": "steps: []"})
    incident, *runs = asyncio.run(problems())
    assert "open incident" in incident
    assert "charge" in incident
    assert any("`main`" in each and "charge" in each for each in runs)
    assert any("`ship` would break" in each for each in runs)
    assert not any("done" in each for each in runs)


@pytest.mark.parametrize(
    ("item", "on_error", "shared"),
    [
        ("nonlocal n; n += 1; await fetch(n)", "break", ["n"]),
        ("await fetch(sku in seen); seen.add(sku)", "break", ["seen"]),
        ("nonlocal n; n += 1; seen.add(sku); own = []; own.append(1); await fetch(own)", "break", []),
        ("nonlocal n; n += 1; await fetch(n)", "ignore", []),
    ],
)
def test_items_that_may_be_parked_and_share_a_variable_are_warned_of(write, item, on_error, shared):
    body = (
        f"n, seen = 0, set()\n    async def one(sku): {item}\n    await mendflow.each([], one, on_error='{on_error}')"
    )
    assert [each.message.split("`")[1] for each in checked(write, body).warnings] == shared
