"""A large value is stored once and read once, however many runs it is passed to."""

import asyncio
import json
from itertools import product

import pytest
from support.lab import do

from mendflow.store import packing, unpacking

ROWS = [{"id": number, "text": f"row {number} " * 20} for number in range(30)]
EACH_PARKS = "[{for_each: '{{ input.rows }}', steps: [{action: x:send, with: {id: '{{ item.id }}'}, on_error: break}]}]"
TOLD = "{triggers: [{error: {watch: all, kinds: all, %s}}], steps: [{set: '{{ input.input.rows | length }}'}]}"


def copies(lab):
    """Of the rows, among the blobs that this project's runs use."""
    query = (
        "SELECT data FROM blobs WHERE hash IN"
        " (SELECT hash FROM blob_uses JOIN runs ON runs.id = blob_uses.run WHERE project = ?)"
    )

    async def count(engine):
        core = engine.core
        blobs = await core.store.read(lambda db: db.rows(query, (core.project,)))
        return sum(b"row 0 " in (data := packing.unseal(core.vault, blob)) and b"row 29" in data for (blob,) in blobs)

    return lab.within(count)


@pytest.fixture
def codings(monkeypatch):
    """Counts how often the store encodes or decodes the rows."""
    counted = []

    def counting(code):
        def counts(given):
            result = code(given)
            data = given if isinstance(given, bytes) else result
            counted.extend([code] if b"row 0 " in data and b"row 29" in data else [])
            return result

        return counts

    for module, name in product((packing, unpacking), ("encode", "decode")):
        monkeypatch.setattr(module, name, counting(getattr(module, name)))
    return counted


@pytest.mark.parametrize("confidential", [False, True])
def test_redriving_every_parked_item_reads_and_stores_the_list_once(make, codings, confidential):
    lab = make(f"{{confidential: {json.dumps(confidential)}, steps: {EACH_PARKS}}}", {"send": ["Boom", "ok"]})
    lab.run(input={"rows": ROWS})
    codings.clear()
    redriven = lab.ask("redrive_all")
    assert len(codings) <= (10 if lab.store else 5)  # each reading thread may decode it, and PostgreSQL has four
    assert [run.status for run in redriven] == ["completed"] * 30
    assert [run.input for run in redriven] == [None if confidential else {"rows": ROWS}] * 30
    assert sorted(call.args["id"] for call in lab.log if call.finished) == list(range(30))
    assert copies(lab) == 1


def test_the_handlers_of_parked_items_share_their_runs_input(make):
    lab = make(EACH_PARKS, {"send": "Boom"}, alert=TOLD % "")
    handlers = lab.run(input={"rows": ROWS}).handlers
    assert [(run.output, run.input["input"]) for run in handlers] == [(30, {"rows": ROWS})] * 30
    assert [run.input["last_data"] for run in handlers] == ROWS
    assert copies(lab) == 2  # the list, and the input that holds it


def test_a_summary_has_the_last_parked_item(make):
    lab = make(EACH_PARKS, {"send": "Boom"}, alert=TOLD % "throttle: 1m")
    lab.run(input={"rows": ROWS})
    (summary,) = lab.drain(60)
    assert (summary.input["incident"]["occurrences"], summary.input["last_data"]) == (30, ROWS[-1])


def test_children_share_what_their_parent_gives_each_of_them(make):
    lab = make(
        "[{for_each: [0, 1, 29], steps: [{call: child, with: {rows: '{{ input.rows }}', at: '{{ item }}'}}]}]",
        child="[{set: '{{ input.rows[input.at].id }}'}]",
    )
    assert (lab.run(input={"rows": ROWS}).output, copies(lab)) == ([0, 1, 29], 1)


def test_what_a_caller_does_to_a_shown_run_reaches_no_run(make):
    lab = make("[{wait_for: go}, {action: x:slow}, {set: '{{ input.rows | length }}'}]", {"slow": do(takes=5)})
    waiting = lab.start(input={"rows": ROWS})

    async def command(engine):
        await engine.update(waiting.id, "go")
        for run in (await engine.show(waiting.id), *await engine.runs()):
            run.input["rows"].clear()
        return await engine.wait(waiting.id)

    run = lab.within(command)
    assert (run.output, run.input) == (30, {"rows": ROWS})


@pytest.mark.parametrize("given", [{"authorization": "t0ken" * 1000}, {"auth": {"bearer": "t0ken" * 1000}}])
def test_a_large_credential_is_masked_like_a_small_one(make, given):
    lab = make("[x:login]", {"login": [do(returns=given), "ok"]})
    for input in ({}, given):
        run = lab.ask("run", "main", input)
        assert run.output == ("login" if input else given)  # a key's name hides nothing in the answer
        assert "t0ken" not in repr([run.input, run.steps, lab.show(run)])


def test_a_caller_can_leave_large_values_unread(make, codings):
    lab = make("[{action: x:echo, with: {rows: '{{ input.rows }}'}}]", {"echo": do(returns=ROWS)})
    id = lab.run(input={"rows": ROWS, "small": 1}).id
    omitted = {"$omitted": len(json.dumps(ROWS, separators=(",", ":")))}
    codings.clear()
    run = lab.within(lambda engine: engine.omitting_over(omitted["$omitted"] - 1).show(id))
    assert (run.input, run.output, run.steps[0].input) == ({"rows": omitted, "small": 1}, omitted, {"rows": omitted})
    assert codings == []
    assert lab.within(lambda engine: engine.omitting_over(omitted["$omitted"]).runs())[0].output == ROWS


def test_a_bulk_redrive_reports_runs_that_retention_has_removed_meanwhile(make):
    lab = make("[x:send]", {"send": ["Boom", "Boom", "ok"]}, {"limits": {"retention": "1s"}})
    for number in range(2):
        lab.run(input={"rows": ROWS[number:]})

    async def command(engine):
        redriving = asyncio.ensure_future(engine.redrive_all(rate=0.1))
        await asyncio.sleep(5)
        return (await engine.operations.prune()).runs, await redriving

    pruned, runs = lab.within(command)
    assert (pruned, [run.input["rows"] for run in runs]) == (2, [ROWS, ROWS[1:]])
