"""What is stored, sent and asked grows no faster than the work."""

import json

import pytest
from support.lab import Lab

from mendflow.base.values import encode
from mendflow.engine.views import viewer
from mendflow.store import packing
from mendflow.store.queries import outbox, queues

ROWS = [{"id": number, "text": f"row {number} " * 30} for number in range(30)]
EACH_PARKS = "[{for_each: '{{ input.rows }}', steps: [{action: x:send, with: {id: '{{ item.id }}'}, on_error: break}]}]"
HANDLER = "{triggers: [{error: {watch: %s, kinds: [incomplete]}}], steps: [{set: 1}]}"


def test_a_reply_repeats_a_large_input_only_so_often(tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "MOST_REPEATED", 2 * len(encode(ROWS)))
    lab = Lab(tmp_path, EACH_PARKS, {"send": ["Boom", "ok"]}, told=HANDLER % "all")
    handlers = lab.run(input={"rows": ROWS}).handlers
    redriven = lab.ask("redrive_all")
    assert len(handlers) == len(redriven) == 30
    assert sum(run.input == {"rows": ROWS} for run in redriven) == 3
    assert sum(run.input == {"rows": {"$omitted": len(encode(ROWS))}} for run in redriven) == 27
    assert 1 <= encode(handlers).count(encode(ROWS)) <= 3
    assert lab.show(redriven[-1]).input == lab.show(handlers[-1]).input["input"] == {"rows": ROWS}


async def test_a_watching_project_gets_a_large_input_that_no_message_holds(tmp_path, monkeypatch):
    parks = EACH_PARKS.replace("action: x:send, with: {id: '{{ item.id }}'}", "fail: no")
    shop = Lab(tmp_path / "shop", parks, project={"name": "shop", "watchers": ["ops"]})
    ops = Lab(tmp_path / "ops", project={"name": "ops"}, told=HANDLER % "['*/*']")
    sizes, add, packed, keep = [], outbox.add, [], packing.Packer._keep
    monkeypatch.setattr(outbox, "add", lambda db, message: (sizes.append(len(message.body)), add(db, message)))
    async with shop.engine() as engine, ops.engine() as watching:
        await engine.run("main", {"rows": ROWS})
        monkeypatch.setattr(packing.Packer, "_keep", lambda *given: (packed.append(given[1]), keep(*given))[1])
        await engine.operations.link([engine, watching])
        await engine.idle()
        assert [run.input["input"] for run in await watching.runs()] == [{"rows": ROWS}] * 30
    assert len(sizes) == 30
    assert max(sizes) < len(encode(ROWS))
    assert sum(encode(ROWS) in data for data in packed) == 1


@pytest.mark.parametrize("workflows", [1, 12])
def test_a_look_for_due_runs_is_one_query(tmp_path, workflows):
    lab = Lab(tmp_path, **{f"w{number}": json.dumps([{"sleep": "1h"}]) for number in range(workflows)})

    class Counting:
        queries = 0

        def __init__(self, db):
            self.db = db

        def __getattr__(self, name):
            Counting.queries += 1
            return getattr(self.db, name)

    async def look(engine):
        for number in [*range(workflows)] * 2:
            await engine.start(f"w{number}")
        await engine.idle()
        await engine.start("w0", detach=True)
        return await engine.core.store.read(lambda db: queues.every(Counting(db), engine.core.project, None))

    found = lab.within(look)
    assert sorted(queue.workflow for queue in found) == sorted(["w0", *(f"w{number}" for number in range(workflows))])
    assert Counting.queries == 1
