"""A run that wakes replays only those of a wide loop's waiting items whose waits may be over."""

import pytest
from support.lab import statuses

from mendflow.engine.runs.live import LiveRun

ITEMS = {"items": list(range(40))}


def loop(wait, concurrency=40):
    steps = f"[{wait}, {{action: x:done}}]"
    return f"[{{id: loop, for_each: '{{{{ input.items }}}}', concurrency: {concurrency}, steps: {steps}}}]"


OWN_MESSAGE = "{id: wait, wait_for: 'go {{ item }}'}"


@pytest.fixture
def replayed(monkeypatch):
    """The scopes of the items that were read."""
    scopes, load = [], LiveRun.load

    def counting(self, scope):
        scopes.extend([scope] if not scope.endswith("[]") else [])
        return load(self, scope)

    monkeypatch.setattr(LiveRun, "load", counting)
    return scopes


def signal(lab, run, *names):
    for name in names:
        lab.ask("signal", run.id, name, name)
    lab.drain()


def test_a_message_replays_its_own_item(make, replayed):
    lab = make(loop(OWN_MESSAGE))
    run = lab.start(input=ITEMS)
    signal(lab, run, "go 7", "nobody's", "go 31")
    assert replayed == ["[7]", "[31]"]

    async def the_rest(engine):
        for item in set(range(40)) - {7, 31}:
            await engine.signal(run.id, f"go {item}")
        await engine.drain()
        return await engine.show(run.id)

    assert lab.within(the_rest).output == [f"done[{item}]" for item in range(40)]
    assert len(lab.log) == 40


def test_a_timer_replays_the_items_that_are_due(make, replayed):
    lab = make(loop("{sleep: '{{ 60 + item * 60 }}'}"))
    run = lab.start(input=ITEMS)
    lab.now += 130
    lab.drain()
    assert replayed == ["[0]", "[1]"]
    lab.now += 3000
    lab.drain()
    assert lab.show(run).status == "completed"


def test_items_that_wait_for_one_name_take_its_messages_in_order(make, replayed):
    lab = make(loop("{wait_for: go}"))
    run = lab.start(input=ITEMS)
    signal(lab, run, "go", "go", "go")
    assert sorted(call.label for call in lab.log) == ["done[0]", "done[1]", "done[2]"]  # they go on side by side
    assert replayed == ["[0]", "[1]", "[2]"]


def test_an_item_that_ends_makes_room_for_one_more(make):
    lab = make(loop(OWN_MESSAGE, 20))
    run = lab.start(input=ITEMS)
    signal(lab, run, "go 20", "go 3")
    assert [call.label for call in lab.log] == ["done[3]", "done[20]"]
    assert list(statuses(lab.show(run)).values()).count("waiting") == 1 + 20


def test_a_message_that_came_too_late_for_one_item_goes_to_the_next(make):
    lab = make(loop("{wait_for: go, timeout: '{{ 60 + item * 600 }}', on_error: ignore}"))
    run = lab.start(input=ITEMS)
    lab.now += 100
    signal(lab, run, "go")
    assert [call.label for call in lab.log] == ["done[1]"]


def test_a_failure_or_a_cancel_reaches_them_all_and_a_redrive_waits_anew(make):
    lab = make(loop(OWN_MESSAGE), {"done[5]": ["Boom", "ok"]})
    run = lab.start(input=ITEMS)
    signal(lab, run, "go 5")
    assert [statuses(lab.show(run))[f"wait[{item}]"] for item in (0, 39)] == ["cancelled"] * 2
    again = lab.ask("redrive", lab.incidents()[0].id, wait=False)
    signal(lab, again, "go 6")
    assert [call.label for call in lab.log] == ["done[5]", "done[5]", "done[6]"]
    assert lab.cancel(again).status == "cancelled"
