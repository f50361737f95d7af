"""A run that soon wakes in the same process is not read again, and goes on exactly as one that is."""

import asyncio
import gc
import random
from dataclasses import replace
from functools import partial

import pytest
from support import bodies
from support.lab import Lab, statuses
from support.random_bodies import RandomBody

from mendflow.code import running
from mendflow.engine.runs import cache, journals
from mendflow.engine.runs.live import LiveRun
from mendflow.interpreter import dormant_items
from mendflow.journal.address import WORKFLOW
from mendflow.journal.fields import CURSOR, changed
from mendflow.journal.records import Choice
from mendflow.store import pieces

LONG = [{"id": number, "text": "x" * 50} for number in range(500)]
EACH_WAITS = "{for_each: '{{ input.rows + [0] }}', steps: [{wait_for: go}]}"
ANSWERS = """
Lab.current.noted.append("began")
try:
    while (message := await wait_for("go")) != "stop":
        await s.answer(to=message)
finally:
    Lab.current.noted.append("ended")
return "first"
"""


@pytest.fixture(autouse=True)
def small_runs_too(monkeypatch):
    monkeypatch.setattr(cache, "_SMALLEST", 1)
    monkeypatch.setattr(running, "FEWEST_CALLS", 0)
    monkeypatch.setattr(dormant_items, "_FEWEST_KEPT", 1)


async def send(engine, run, *messages, name="go"):
    for message in messages:
        await engine.idle()
        await engine.omitting_over(0).signal(run.id, name, message)
    await engine.idle()


# Large values


@pytest.mark.parametrize(
    "workflow",
    [
        f"[{EACH_WAITS}]",
        f"{{confidential: true, steps: [{EACH_WAITS}]}}",
        f"[{{for_each: [1], steps: [{EACH_WAITS}]}}]",
    ],
    ids=["plain", "encrypted", "inner"],
)
def test_a_loop_that_waits_in_each_item_decodes_its_list_once(make, monkeypatch, workflow):
    joined, join = [], pieces.join
    monkeypatch.setattr(pieces, "join", lambda *given: (joined.append(1), join(*given))[1])

    async def five_wakings(engine):
        run = await engine.omitting_over(0).start("main", {"rows": LONG})
        for _ in range(5):
            await send(engine, run, None)
            gc.collect()

    make(workflow).within(five_wakings)
    assert len(joined) == 2  # the input, and the loop's list


def test_a_shared_value_has_its_secrets_masked_again(make):
    async def forgets(engine):
        vault = engine.core.vault
        vault.learn({"hunter2hunter2": ["passed"]})
        run = await engine.omitting_over(0).start("main", {"rows": ["hunter2hunter2", *LONG]})
        await send(engine, run, None)
        vault._names, vault._values = {}, frozenset()
        await send(engine, run, None)
        return vault.values()

    assert "hunter2hunter2" in make(f"[{EACH_WAITS}]").within(forgets)


@pytest.mark.parametrize(("limit", "value"), [("_MOST_RUNS", 2), ("_MOST_BYTES", 170_000)])
def test_only_a_few_runs_stay_and_not_for_long(make, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)

    async def values_in_memory(engine):
        for number in range(4):
            await send(engine, await engine.start("main", {"rows": [number, *LONG]}), None)
        gc.collect()
        at_first = len(engine.core.large)
        await asyncio.sleep(61)
        gc.collect()
        return at_first, len(engine.core.large)

    assert make(f"[{EACH_WAITS}]").within(values_in_memory) == (4, 0)


# Wide loops

WIDE = """[{for_each: '{{ input.items }}', concurrency: %d, steps: [
    {id: first, wait_for: go, timeout: '{{ 10 + item }}', on_error: ignore},
    {id: second, wait_for: 'more {{ item }}'}, {action: x:done, with: {got: '{{ [first, second] }}'}}]}]"""


def test_a_wide_loop_reads_no_notes_while_they_are_in_memory(make, monkeypatch):
    read, load = [], LiveRun.load
    monkeypatch.setattr(LiveRun, "load", lambda self, scope: (read.append(scope), load(self, scope))[1])
    lab = make(WIDE % 20)

    async def wakings(engine):
        run = await engine.start("main", {"items": list(range(21))})
        await send(engine, run, "a", "b", "c")
        await send(engine, run, "d", name="more 1")
        await asyncio.sleep(13.5)
        await send(engine, run, "e")
        await send(engine, run, "f", name="more 4")
        return run

    run = lab.within(wakings)
    assert read == ["[0]", "[1]", "[2]", "[1]", "[3]", "[4]", "[4]"]
    lab.ask("signal", run.id, "more 2", "g")  # the notes on disk are as good
    lab.drain()
    assert [call.args["got"] for call in lab.log] == [["b", "d"], ["e", "f"], ["c", "g"]]


FOUR_WAIT = "{id: all, for_each: [0, 1, 2, 3], concurrency: 16, steps: [{wait_for: 'go {{ item }}'}, {action: x:done}]}"
ALL_DONE = ["done[0]", "done[1]", "done[2]", "done[3]"]


def answer(lab, run, *items):
    for item in items:
        lab.ask("signal", run.id, f"go {item}", None)
        lab.drain()
    return lab.show(run)


def test_a_cursor_leaves_out_the_waiting_items_even_if_format_5_listed_them(make, monkeypatch):
    def listed():
        def read(core, db):
            return journals.record(core, db, run.id, WORKFLOW.inner("all", ""), CURSOR).open

        return lab.within(lambda engine: engine.core.store.read(partial(read, engine.core)))

    with monkeypatch.context() as format_5:
        format_5.setattr(dormant_items.DormantItems, "_unlist", lambda _: None)
        run = (lab := make(f"[{FOUR_WAIT}]")).start()
    assert listed() == [0, 1, 2, 3]
    for item in (2, 0, 3):
        assert (answer(lab, run, item).status, listed()) == ("waiting", [])
    assert answer(lab, run, 1).output == ALL_DONE


@pytest.mark.parametrize(
    "steps",
    [
        f"[{FOUR_WAIT}]",
        f"[{{fail: 'no', on_error: {{steps: [{FOUR_WAIT}], then: ignore}}}}]",
        f"[{{action: x:a, finalize: [{FOUR_WAIT}]}}]",
    ],
    ids=["main", "handler", "finalize"],
)
def test_a_redrive_goes_on_with_a_wide_loop_that_was_terminated(make, steps):
    lab = make("[{call: child}]", child=steps)
    lab.start()
    lab.terminate(answer(lab, lab.ask("runs", workflow="child")[0], 2))
    lab.drain()
    lab.redrive(wait=False)
    run = answer(lab, lab.ask("runs", workflow="child")[0], 3, 0, 1)
    assert [step.output for step in run.steps if step.id == "all"] == [ALL_DONE]
    assert len(lab.of("done[2]")) == 1


@pytest.mark.parametrize("write", range(1, 9))
def test_a_crash_loses_no_item_that_the_cursor_leaves_out(make, write):
    lab = make(
        "[{for_each: '{{ input.items }}', concurrency: 16, steps: [{sleep: '{{ item }}'}, {wait_for: go, timeout: 5,"
        " on_error: {then: resume}}, {action: x:done, idempotent: true}]}]"
    )
    run = lab.start(input={"items": [10, *[30] * 15, 10, 50]})
    lab.faults["after", lab.writes + 2 * write] = "crash"
    lab.crash(lambda: lab.drain(100))
    lab.drain(100)
    assert lab.show(run).output == [f"done[{index}]" for index in range(18)]


def test_a_long_cursor_leaves_no_blobs_behind(make):
    async def blobs(engine):
        run = await engine.start("main", {"items": [0] * 1100})
        await send(engine, run, 1, 2, 3)
        return await engine.core.store.read(lambda db: db.rows("SELECT 1 FROM blob_uses WHERE run = ?", (run.id,)))

    assert make("[{for_each: '{{ input.items }}', concurrency: 2000, steps: [{wait_for: go}]}]").within(blobs) == []


# Bodies


@pytest.fixture
def answering(make):
    def answering(keys="", body=ANSWERS):
        lab = bodies.write(make(), body, "from support.lab import Lab", keys)
        lab.noted = []
        return lab

    return answering


def answered(lab):
    return [call.args["to"] for call in lab.log]


def test_a_body_that_waits_often_is_replayed_once(answering):
    async def talk(engine):
        await send(engine, run := await engine.start("main"), 1, 2, 3, 4, "stop")
        return await engine.show(run.id)

    run = (lab := answering()).within(talk)
    assert (run.output, answered(lab), lab.noted) == ("first", [1, 2, 3, 4], ["began", "ended"] * 2)


@pytest.mark.parametrize("seconds", [0, 61], ids=["closed", "expired"])
def test_a_body_that_is_dropped_is_unwound_and_its_records_replay(answering, seconds):
    async def talk(engine):
        await send(engine, run := await engine.start("main"), 1, 2, 3)
        await asyncio.sleep(seconds)
        return run, lab.noted.count("ended")

    run, ended = (lab := answering()).within(talk)
    assert (ended, lab.noted.count("ended")) == (2 if seconds else 1, 2)
    lab.within(lambda engine: asyncio.gather(engine.signal(run.id, "go", 4), engine.signal(run.id, "go", "stop")))
    lab.drain()
    assert (lab.show(run).status, answered(lab)) == ("completed", [1, 2, 3, 4])


async def test_a_body_is_replayed_if_another_process_has_advanced_its_run(tmp_path, monkeypatch):
    lab = bodies.write(Lab(tmp_path), "return [await wait_for('go') for _ in range(4)]")
    async with lab.engine() as engine:
        await send(engine, run := await engine.start("main"), 1)
        with engine.hosting.taking_no_runs():
            async with lab.engine() as other:
                await other.signal(run.id, "go", 2)
                await other.drain()
        await send(engine, run, 3, 4)
        assert (await engine.show(run.id)).output == [1, 2, 3, 4]


def test_a_body_gives_way_to_edited_code(answering):
    async def talk(engine):
        await send(engine, run := await engine.start("main"), 1, 2)
        bodies.write(lab, ANSWERS.replace("first", "the second"), "from support.lab import Lab")
        await engine.core.refresh()
        await send(engine, run, "stop")
        return await engine.show(run.id)

    lab = answering()
    assert lab.within(talk).output == "the second"


@pytest.mark.parametrize(("how", "status"), [("cancel", "cancelled"), ("terminate", "terminated"), (None, "failed")])
def test_a_kept_body_is_stopped_like_any_other(answering, how, status):
    async def talk(engine):
        await send(engine, run := await engine.start("main"), 1, 2)
        await (getattr(engine, how)(run.id) if how else asyncio.sleep(31))
        await engine.idle()
        return await engine.show(run.id)

    run = (lab := answering("timeout='30s'")).within(talk)
    assert (run.status, answered(lab), lab.noted.count("began")) == (status, [1, 2], lab.noted.count("ended"))


def test_a_late_commit_of_an_earlier_claim_takes_no_record_of_a_later_one(answering):
    """A thread that outlived its timeout commits when it ends."""
    claims = []

    def commits_late(call):
        claims.append(core.dispatcher.holding(call.run))
        claims[-1].records.of(WORKFLOW).put(changed(f"at {len(claims)}"), Choice(value=True))
        claims[0].commit()
        return "ok"

    async def talk(engine):
        nonlocal core
        core = engine.core
        await send(engine, run := await engine.start("main"), 1, 2, "stop")
        return await core.store.read(lambda db: journals.record(core, db, run.id, WORKFLOW, changed("at 2")))

    core, lab = None, answering()
    lab.script["answer"] = [commits_late]
    assert lab.within(talk).value is True


class WithoutTies(Lab):
    """No two calls end at the same instant, where either might come first."""

    def behaviour(self, name, call):
        does = super().behaviour(name, call)
        return replace(does, takes=does.takes + random.Random(call.label).random() / 100)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_body_does_the_same_with_and_without_the_cache(tmp_path, monkeypatch, seed):
    def outcome(folder):
        body = RandomBody(seed)
        text = "await sleep(2)\n" + body.text.replace("sleep(0.3)", "sleep(2)").replace("(1.1)", "(4.1)")
        lab = bodies.write(WithoutTies(tmp_path / folder, None, body.script), text, keys=body.keys)
        run = lab.start()
        lab.drain(100)
        return (run := lab.show(run)).status, statuses(run), [call.label for call in lab.log]

    cached = outcome("cached")
    monkeypatch.setattr(cache.CachedRun, "is_current", lambda *_: False)
    assert cached == outcome("replayed")
