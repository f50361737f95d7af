"""No pass over a bulky value is made on the event loop, or in one call."""

import gc
import sys
import threading

import pytest
from support.lab import Crashed, do

from mendflow.base import bulky, values
from mendflow.engine import transaction
from mendflow.engine.maintenance import garbage_collector
from mendflow.store import packing, pieces

ROWS = [{"id": number, "text": "x" * 20} for number in range(40_000)]
ECHO = "{id: echo, action: x:echo, with: {rows: '{{ input.rows }}'}}"


@pytest.fixture
def on_the_loop(monkeypatch):
    """The passes over the rows, or a large piece of them, that the event loop's thread has made."""
    passes = []

    def watch(owner, name, size):
        def watched(*given):
            result = original(*given)
            if threading.current_thread() is threading.main_thread() and size(given, result) > bulky.BYTES // 2:
                passes.append(name)
            return result

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, watched)

    watch(values.json_parts, "encoded", lambda _, data: len(data))
    watch(values.json_parts, "decoded", lambda given, _: len(given[0]))
    watch(pieces.Cutter, "index", lambda given, _: len(values.encode(given[1])))
    watch(pieces, "join", lambda _, value: len(values.encode(value)))
    return passes


def test_a_run_that_passes_it_on_waits_fails_and_is_redriven(make, on_the_loop):
    steps = f"[{ECHO}, {{sleep: 1m}}, {{action: x:last}}, {{call: child, with: {{rows: '{{{{ echo }}}}'}}}}]"
    script = {"echo": do(returns=ROWS[::-1]), "last": ["Boom", "ok"]}
    lab = make(steps, script, child="[{set: '{{ input.rows }}'}]")
    assert lab.start(input={"rows": ROWS}).status == "waiting"
    lab.drain(100)
    run = lab.redrive()
    assert (run.input, run.output) == ({"rows": ROWS}, ROWS[::-1])
    assert lab.args("echo") == {"rows": ROWS}
    assert on_the_loop == []


def test_a_queued_run_and_a_message(make, on_the_loop):
    lab = make("[{wait_for: go}]")
    run = lab.ask("start", "main", {"rows": ROWS}, detach=True)
    assert lab.ask("update", run.id, "go", ROWS[1:]).output == ROWS[1:]
    assert lab.show(run).output == ROWS[1:]
    assert on_the_loop == []


def test_its_pieces_are_decoded_in_short_calls(make, monkeypatch):
    lab = make("[{set: 1}]")
    run = lab.run(input={"rows": (rows := [{"a": 1}] * 140_000)})
    sizes, decode = [], values._decode_bytes
    monkeypatch.setattr(values, "_decode_bytes", lambda data: (sizes.append(len(data)), decode(data))[1])
    assert lab.show(run).input == {"rows": rows}
    assert 0 < max(sizes) <= 2 * values.json_parts.WINDOW


@pytest.fixture
def in_lots(make, monkeypatch):
    monkeypatch.setattr(packing, "_LOT", 20_000)
    lab = make("[{action: x:reverse}, {sleep: 1m}]", {"reverse": do(returns=ROWS[::-1])})
    if lab.store is not None:
        pytest.skip("Only SQLite runs one transaction at a time")
    return lab


def left_over(lab):
    """How many blobs no run uses, how many uses have no run, and how many timers there are."""
    tables = (
        "blobs WHERE hash NOT IN (SELECT hash FROM blob_uses JOIN runs ON id = run)",
        "blob_uses WHERE run NOT IN (SELECT id FROM runs)",
        "timers",
    )
    return lab.within(
        lambda engine: engine.core.store.read(lambda db: [db.row(f"SELECT count(*) FROM {each}")[0] for each in tables])
    )


@pytest.mark.parametrize("is_lost", [False, True], ids=["whole", "lost"])
def test_its_blobs_are_stored_ahead_in_a_draft_that_nothing_relies_on(in_lots, monkeypatch, is_lost):
    lots, add = [], (lambda *_: None) if is_lost else transaction.add_blobs
    monkeypatch.setattr(transaction, "add_blobs", lambda *given: (lots.append(given[1]), add(*given)))
    run = in_lots.start(input={"rows": ROWS})
    assert len(lots) >= 6 and len(set(lots)) == 2
    assert (run.input, run.steps[0].output) == ({"rows": ROWS}, ROWS[::-1])
    assert left_over(in_lots) == [0, 0, 0]


def test_what_a_crash_leaves_of_a_draft_is_removed(in_lots):
    in_lots.drain()
    in_lots.opened = lambda _: in_lots.faults.update({("after", in_lots.writes + 2): "crash"})
    with pytest.raises(Crashed):
        in_lots.start(input={"rows": ROWS})
    del in_lots.opened
    assert all(left_over(in_lots))
    in_lots.now += 3700
    in_lots.drain()
    assert left_over(in_lots) == [0, 0, 0]


@pytest.mark.skipif(not gc.get_threshold()[2], reason="An incremental collector makes no full collections")
def test_a_full_collection_is_put_off_for_a_while_when_the_heap_is_large(monkeypatch):
    def full_threshold_with(blocks):
        monkeypatch.setattr(sys, "getallocatedblocks", lambda: blocks)
        garbage_collector._after_collection("stop", {"generation": 1})
        return gc.get_threshold()[2]

    usual = full_threshold_with(0)
    assert full_threshold_with(10**7) > 10**6 > usual
    assert full_threshold_with(0) == usual
    assert full_threshold_with(10**7) > usual
    monkeypatch.setattr(garbage_collector, "_LONGEST_PUT_OFF", -1)
    assert full_threshold_with(10**7) == usual
