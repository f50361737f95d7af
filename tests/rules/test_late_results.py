"""A `def` that times out goes on in its thread. What it returns in the end settles the doubt."""

import asyncio
import sys
import threading
import types

import pytest

from mendflow import Engine, Refused
from mendflow.engine.runs import late_results

BOOK = "{action: desk:book, timeout: 50ms, undo: [{action: desk:unbook, with: {id: '{{ book.id }}'}}]%s}"


@pytest.fixture
def desk(monkeypatch):
    module = types.ModuleType("desk")
    module.done, module.answers = [], threading.Event()

    def book():
        if "asked" not in module.done:
            module.done.append("asked")
            assert module.answers.wait(60)
        module.done.append("booked")
        return {"id": 7}

    module.book, module.unbook = book, lambda id: module.done.append(f"unbooked {id}")
    module.find = lambda: module.done.append("looked")
    monkeypatch.setitem(sys.modules, "desk", module)
    yield module
    module.answers.set()


def engine_for(folder, text):
    (folder / "workflows").mkdir(exist_ok=True)
    (folder / "workflows/main.yaml").write_text(text)
    return Engine(folder, background=False, grace=0)


async def thread_ends(engine, desk):
    desk.answers.set()
    await asyncio.wait(engine.core.late_results)


async def is_waiting_for_it(engine, monkeypatch):
    looked, is_awaited = asyncio.Event(), late_results.is_awaited

    async def noting(*args):
        found = await is_awaited(*args)
        looked.set() if found else None
        return found

    monkeypatch.setattr(late_results, "is_awaited", noting)
    await looked.wait()


async def test_answers_are_refused_until_it_ends_and_its_result_settles_the_doubt(tmp_path, desk):
    text = f"steps: [{BOOK % ''}]"
    async with engine_for(tmp_path, text) as engine, engine_for(tmp_path, text) as another:
        (incident,) = (await engine.run("main")).incidents
        for ask in (
            another.rollback(incident.id, assume="applied", output={"id": 1}),
            another.redrive(incident.id, assume="not-applied"),
            another.settle(incident.id, "book", assume="applied"),
        ):
            with pytest.raises(Refused, match="still runs in a thread"):
                await ask
        await thread_ends(engine, desk)
        settled = await another.incident(incident.id)
        assert (settled.in_doubt, settled.doubts[0].answered_by) == ([], "attempt")
        assert (await another.rollback(incident.id)).resolution == "rolled_back"
    assert desk.done == ["asked", "booked", "unbooked 7"]


async def test_a_thread_is_waited_for_only_while_its_process_lives(tmp_path, desk):
    text = f"steps: [{BOOK % ''}]"
    async with engine_for(tmp_path, text) as engine:
        (incident,) = (await engine.run("main")).incidents
    async with engine_for(tmp_path, text) as engine:
        assert (await engine.settle(incident.id, "book", assume="not-applied")).in_doubt == []


@pytest.mark.parametrize(
    ("more", "done"),
    [
        (", verify: {after: 0, steps: [desk:find]}", ["asked", "booked", "unbooked 7"]),
        (", idempotent: true, retry: {attempts: 2, delay: 0}", ["asked", "booked", "booked", "unbooked 7"]),
    ],
)
async def test_its_verify_and_its_undo_wait_for_it(tmp_path, desk, monkeypatch, more, done):
    async with engine_for(tmp_path, f"{{on_failure: rollback, steps: [{BOOK % more}, {{fail: no}}]}}") as engine:
        run = await engine.start("main")
        await is_waiting_for_it(engine, monkeypatch)
        desk.answers.set()
        assert (await engine.wait(run.id)).error.type == "WorkflowError"
    assert desk.done == done


@pytest.mark.parametrize(
    ("method", "options", "says"),
    [("redrive", {"assume": "not-applied"}, "done twice"), ("rollback", {"output": {"id": 1}}, "its undo had run")],
)
async def test_a_result_that_contradicts_an_answer_opens_an_incident(
    tmp_path, desk, monkeypatch, method, options, says
):
    monkeypatch.setattr(late_results, "THREAD_PATIENCE", 0)
    async with engine_for(tmp_path, f"steps: [{BOOK % ''}]") as engine:
        run = await engine.run("main")
        await getattr(engine, method)(run.incidents[0].id, **options)
        await thread_ends(engine, desk)
        (incident,) = await engine.incidents()
        assert (says in incident.error.message, incident.error.details) == (True, {"run": run.id, "output": {"id": 7}})
        with pytest.raises(Refused, match="dismiss it"):
            await engine.redrive(incident.id)
