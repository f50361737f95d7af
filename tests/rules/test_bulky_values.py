"""No pass over a bulky value is made on the event loop, or in one call."""

import gc
import sys
import threading

import pytest
from support.lab import do

from mendflow.base import bulky, values
from mendflow.engine.maintenance import garbage_collector
from mendflow.store import pieces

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
